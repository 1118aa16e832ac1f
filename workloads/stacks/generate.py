"""Transformers' generate(), with or without its cache. It may have a slow stopping criterion."""

import argparse
import time
from typing import Any

import torch
import transformers

parser = argparse.ArgumentParser()
parser.add_argument("--no-cache", action="store_true")
parser.add_argument("--compile", action="store_true")
parser.add_argument("--check-ms", type=float, default=0)
options = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"


class Moderator(transformers.StoppingCriteria):
    def __call__(self, input_ids: Any, *_: object, **__: object) -> Any:
        time.sleep(options.check_ms / 1000)
        return torch.zeros(len(input_ids), dtype=torch.bool, device=device)


transformers.set_seed(0)
config = transformers.LlamaConfig(
    vocab_size=128,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=1,
    num_attention_heads=4,
)
model = transformers.LlamaForCausalLM(config).eval().to(device)
if options.compile:
    model.forward = torch.compile(model.forward, backend="eager")
for request in range(3):
    prompt = torch.randint(3, 128, (1, 200 + 16 * request), device=device)
    text = model.generate(
        prompt,
        max_new_tokens=24,
        min_new_tokens=24,
        do_sample=False,
        use_cache=not options.no_cache,
        pad_token_id=0,
        stopping_criteria=[Moderator()],
    )
    print(text[0, -24:].tolist())
