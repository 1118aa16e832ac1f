"""Profiles one PyTorch loop in several shapes: torch_loop.py OUT NAME:KEY=VALUE,... ...

Each goes to OUT/NAME, with a trace for each rank; the keys are those of Shape. The host's work is
a sleep, and each rank computes on one thread.
"""

import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["GLOO_SOCKET_IFNAME"] = "lo"

import torch
from torch import distributed, nn
from torch.profiler import profile, record_function, schedule

WIDTH = 384
WARM_UP_STEPS = 6


@dataclass(frozen=True)
class Shape:
    steps: int = 40
    mlp: int = 8  # Products in that scope; attention has 2.
    load: int = 0  # Milliseconds for a batch.
    workers: int = 0
    ranks: int = 1
    delay: int = 0  # Milliseconds by which the last rank is late.


class Model(nn.Module):
    def __init__(self, mlp: int, width: int = WIDTH) -> None:
        super().__init__()
        self.products = {"attention": 2, "mlp": mlp}
        self.linear = nn.Linear(width, width, bias=False)

    def forward(self, x: Any) -> Any:
        for scope, products in self.products.items():
            with record_function(scope):
                for _ in range(products):
                    x = self.linear(x).tanh()
        return x


@dataclass
class Batches:
    count: int
    load_ms: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> int:
        time.sleep(self.load_ms / 1000)
        return index


def train(rank: int, shape: Shape, out: Path, store: str) -> None:
    torch.set_num_threads(1)
    model = Model(shape.mlp)
    if shape.ranks > 1:
        distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=shape.ranks)
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    data = Batches(2 * (WARM_UP_STEPS + shape.steps), shape.load)
    loader = torch.utils.data.DataLoader(data, batch_size=None, num_workers=shape.workers)
    batches = iter(loader)
    x = torch.randn(WIDTH, WIDTH)
    with profile(
        schedule=schedule(wait=0, warmup=WARM_UP_STEPS, active=shape.steps, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(f"{out}/rank{rank}.pt.trace.json"),
    ) as profiler:
        for _ in range(WARM_UP_STEPS + shape.steps):
            next(batches)
            if shape.delay and rank == shape.ranks - 1:
                with record_function("delay"):
                    time.sleep(shape.delay / 1000)
            model(x).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    if shape.ranks > 1:
        distributed.barrier()
        distributed.destroy_process_group()


def main(out: Path, runs: list[str]) -> None:
    for run in runs:
        name, _, settings = run.partition(":")
        pairs = (setting.split("=") for setting in settings.split(",") if setting)
        shape = Shape(**{key: int(value) for key, value in pairs})
        (out / name).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            arguments = shape, out / name, f"{folder}/store"
            if shape.ranks == 1:
                train(0, *arguments)
            else:
                torch.multiprocessing.spawn(train, arguments, nprocs=shape.ranks)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
