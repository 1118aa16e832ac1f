"""Profiles one PyTorch loop on a GPU in several shapes.

usage: python -m workloads.torch_gpu OUT NAME:KEY=VALUE,... ...

Each goes to OUT/NAME, with its mean step when no profiler runs in untraced.json. The keys are those
of Shape. The host's work is a sleep.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.profiler import profile, record_function, schedule

from workloads.torch_loop import Batches, Model

WARM_UP_STEPS = 8


@dataclass(frozen=True)
class Shape:
    steps: int = 12
    rows: int = 8192
    width: int = 4096
    mlp: int = 8  # Products in that scope; attention has 2.
    host: int = 0  # Milliseconds in `preprocess`.
    load: int = 0  # Milliseconds for a batch.
    workers: int = 0
    sync: int = 0  # Whether each step reads its loss.
    copy: int = 0  # Megabytes that each step sends to the GPU.
    pinned: int = 0  # 1 sends them without a wait, and 2 on another stream, a step ahead.
    graph: int = 0  # Whether the step is a CUDA graph.
    stacks: int = 0


def update_of(shape: Shape) -> Callable[[], Any]:
    """A function that trains on one batch, and gives its loss."""
    with torch.device("cuda"):
        model = Model(shape.mlp, shape.width)
        nn.init.orthogonal_(model.linear.weight)  # Products of zeros would run faster.
        model.bfloat16()
        x = torch.randn(shape.rows, shape.width).bfloat16()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def update() -> Any:
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    if not shape.graph:
        return update
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        update()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = update()

    def replay(_kept: object = update) -> Any:  # The graph keeps none of its tensors alive.
        graph.replay()
        return loss

    return replay


def loop(shape: Shape) -> Iterator[None]:
    update = update_of(shape)
    sent = torch.ones(shape.copy * 10**6, dtype=torch.uint8, pin_memory=shape.pinned > 0)
    received = torch.empty_like(sent, device="cuda")
    main = torch.cuda.current_stream()
    copying = torch.cuda.Stream() if shape.pinned == 2 else main
    batches = Batches(4 * (WARM_UP_STEPS + shape.steps), shape.load)
    for _ in torch.utils.data.DataLoader(batches, None, num_workers=shape.workers):
        if shape.host:
            with record_function("preprocess"):
                time.sleep(shape.host / 1000)
        if copying != main:
            main.wait_stream(copying)
            copying.wait_stream(main)
        if shape.copy:
            with torch.cuda.stream(copying):
                received.copy_(sent, non_blocking=shape.pinned > 0)
        loss = update()
        if shape.sync:
            loss.item()
        yield


def mean_step_s(steps: Iterator[None], count: int) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        next(steps)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


def time_untraced(shape: Shape, out: Path) -> None:
    steps = loop(shape)
    mean_step_s(steps, WARM_UP_STEPS)
    out.mkdir(parents=True, exist_ok=True)
    (out / "untraced.json").write_text(json.dumps({"step_s": mean_step_s(steps, shape.steps)}))


def trace(shape: Shape, out: Path) -> None:
    steps = loop(shape)
    with profile(
        schedule=schedule(wait=0, warmup=WARM_UP_STEPS, active=shape.steps, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(f"{out}/host.pt.trace.json"),
        with_stack=bool(shape.stacks),
    ) as profiler:
        for _ in range(WARM_UP_STEPS + shape.steps):
            next(steps)
            profiler.step()


def main(out: Path, runs: list[str]) -> None:
    shapes = {}
    for run in runs:
        name, _, settings = run.partition(":")
        pairs = (setting.split("=") for setting in settings.split(",") if setting)
        shapes[name] = Shape(**{key: int(value) for key, value in pairs})
    # Launches stay slower once a profiler has run.
    for measure in time_untraced, trace:
        for name, shape in shapes.items():
            measure(shape, out / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
