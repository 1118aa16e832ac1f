"""usage: FRAMEWORK LAYERS. Prints the seconds of a step that is nearly all calls."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

layers = int(sys.argv[2])


def torch_step() -> Callable[[], object]:
    import torch

    net = torch.nn.Sequential(*(torch.nn.ReLU() for _ in range(layers - 1)), torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    batches = iter(torch.utils.data.DataLoader(torch.ones(10**4, 2)))

    def step() -> None:
        net(next(batches)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def jax_step() -> Callable[[], object]:
    import jax

    @jax.jit
    def train_step(weights: list[Any]) -> list[Any]:
        return [0.9 * each for each in weights]

    weights = [jax.numpy.ones(2) for _ in range(layers)]
    return lambda: train_step(weights)[0].block_until_ready()


step = torch_step() if sys.argv[1] == "torch" else jax_step()
periods_s = []
for _ in range(3000):
    began_s = time.perf_counter()
    step()
    periods_s.append(time.perf_counter() - began_s)
print(statistics.median(periods_s))
