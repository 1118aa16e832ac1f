"""Saves a snapshot of a GPU's memory, and the allocator's own figures: torch_gpu_memory.py OUT CASE

A process can play only one case. PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True cures
`fragmented`.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

GIB = 1 << 30
TAKE_ALL_BUT_A_GIB = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - (1 << 30), dtype=torch.uint8, device="cuda")
print(flush=True)
sys.stdin.read()
"""
#: What is to be live when the snapshot is taken.
held: list[Any] = []


def allow(size_bytes: int) -> None:
    torch.cuda.set_per_process_memory_fraction(size_bytes / torch.cuda.mem_get_info()[1])


def allocate(size_bytes: int) -> Any:
    return torch.empty(size_bytes, dtype=torch.uint8, device="cuda")


def train(*batches: int, checkpointed: bool = False, leaks: bool = False) -> None:
    model = nn.ModuleList(
        nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)) for _ in range(4)
    ).cuda()
    held.append(optimizer := torch.optim.AdamW(model.parameters()))
    for rows in batches:
        x = torch.randn(rows, 1024, device="cuda")
        for block in model:
            x = checkpoint(block, x, use_reentrant=False) if checkpointed else block(x)
        x.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if leaks:
            held.append(x.detach())


def too_large() -> None:
    allow(2 * GIB)
    train(8192, 8192, 32768)


def fragmented() -> None:
    allow(2 * GIB)
    allocate(14 * GIB // 8)
    held.extend([allocate(GIB // 8) for _ in range(14)][::2])
    held.append(allocate(GIB // 2))


def other_process() -> None:
    torch.cuda.mem_get_info()
    command = [sys.executable, "-c", TAKE_ALL_BUT_A_GIB]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout
        other.stdout.readline()
        train(8192)


def graph_and_stream() -> None:
    """Leaves a graph's private pool, and a block that is freed but still in use."""
    x = torch.randn(4096, 4096, device="cuda")
    held.append(x @ x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        held.extend([graph, (x @ x).tanh() @ x])
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(4 * 10**9)
    allocate(GIB // 8).record_stream(side)


CASES = {
    "plain": lambda: train(8192, 8192, 8192),
    "checkpointed": lambda: train(8192, 8192, 8192, checkpointed=True),
    "leak": lambda: train(*[1024] * 6, leaks=True),
    "too-large": too_large,
    "fragmented": fragmented,
    "other-process": other_process,
    "graph-and-stream": graph_and_stream,
}


def save(out: Path, error: str | None) -> None:
    torch.cuda.memory._dump_snapshot(f"{out}.pickle")
    stats = torch.cuda.memory_stats()
    kinds = "allocated_bytes", "requested_bytes", "reserved_bytes"
    names = [f"{kind}.all.{when}" for kind in kinds for when in ("current", "peak")]
    figures = {"error": error, **{name: stats[name] for name in names}}
    Path(f"{out}.json").write_text(json.dumps(figures, indent=1) + "\n")


def main(out: Path, case: str) -> None:
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        CASES[case]()
    except torch.OutOfMemoryError as error:
        save(out, str(error))
    else:
        save(out, None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
