"""A model behind HTTP on loopback, with a thread for each request and a slow tokenizer.

It prints its port, and ends when its standard input does.
"""

import argparse
import json
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--framework", choices=["torch", "jax"], default="torch")
options = parser.parse_args()


def torch_model() -> Callable[[Any], float]:
    import torch

    torch.manual_seed(0)
    net = torch.nn.Linear(64, 1).eval().requires_grad_(False)
    return lambda features: net(torch.from_numpy(features)).sum().item()


def jax_model() -> Callable[[Any], float]:
    import jax

    @jax.jit
    def predict(weights: Any, features: Any) -> Any:
        return jax.numpy.tanh(features @ weights).sum()

    weights = jax.numpy.ones((64, 64))
    return lambda features: float(predict(weights, features))


def tokenize(text: str) -> Any:
    time.sleep(0.02)
    return np.full((8, 64), len(text), "f4")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        answer = json.dumps(model(tokenize(self.path))).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass


model = torch_model() if options.framework == "torch" else jax_model()
for _ in range(3):
    model(tokenize("warm-up"))
with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    server.shutdown()
