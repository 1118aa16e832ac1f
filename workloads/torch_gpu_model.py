"""Trains a small language model on a GPU, with no profiler, and prints its late steps' mean."""

import argparse
import time
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

WIDTH, HEADS, LAYERS, WORDS, BATCH, LENGTH = 1024, 16, 2, 8192, 8, 1024
STEPS, TIMED_STEPS = 100, 50


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Any) -> Any:
        heads = self.attention(self.norm(x)).view(BATCH, LENGTH, 3, HEADS, -1)
        mixed = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        return x + self.mlp(mixed.transpose(1, 2).reshape(x.shape))


class Model(nn.Module):
    def __init__(self, checkpointed: bool) -> None:
        super().__init__()
        self.checkpointed = checkpointed
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Any) -> Any:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=True) if self.checkpointed else block(x)
        return functional.cross_entropy(self.head(x).flatten(0, 1), tokens.flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--f32", action="store_true")
    parser.add_argument("--checkpoint", action="store_true")
    parser.add_argument("--compile", metavar="MODE")
    options = parser.parse_args()
    model = Model(options.checkpoint).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    loss_of = torch.compile(model, mode=options.compile) if options.compile else model
    tokens = torch.randint(WORDS, (BATCH, LENGTH), device="cuda")
    for step in range(STEPS):
        if step == STEPS - TIMED_STEPS:
            torch.cuda.synchronize()
            began = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=not options.f32):
            loss = loss_of(tokens)
        loss.backward()
        optimizer.step()
    torch.cuda.synchronize()
    print(f"{(time.perf_counter() - began) / TIMED_STEPS * 1e3:.2f} ms a step")


if __name__ == "__main__":
    main()
