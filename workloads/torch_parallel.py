"""Profiles FSDP2, DTensor and a pipeline on two ranks over Gloo: torch_parallel.py OUT [MODE ...]

Each mode's traces go to OUT/MODE. Rank 1 is late in `augment`, once in every step.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.profiler import profile, record_function, schedule

RANKS, LATE_RANK = 2, 1
WARM_UP = 2
WIDTH, BATCH = 64, 16

# Runs the forward and the backward pass of one batch.
Passes = Callable[[Any], Any]


def blocks() -> Any:
    def block() -> nn.Module:
        return nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))

    return nn.Sequential(block(), block())


def fsdp(model: Any, mesh: Any) -> Passes:
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return lambda batch: model(batch).square().mean().backward()


def tensor(model: Any, mesh: Any) -> Passes:
    for block in model:
        parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return lambda batch: model(batch).square().mean().backward()


def pipeline(model: Any, mesh: Any) -> Passes:
    rank = mesh.get_rank()
    stage = PipelineStage(model[rank], rank, RANKS, torch.device("cpu"))
    plan = ScheduleGPipe(stage, n_microbatches=2, loss_fn=nn.functional.mse_loss)
    return lambda batch: plan.step(batch) if rank == 0 else plan.step(target=batch)


MODES = {"fsdp": fsdp, "tensor": tensor, "pipeline": pipeline}


def train(mode: str, mesh: Any, options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    rank, model = mesh.get_rank(), blocks()
    passes = MODES[mode](model, mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    (options.out / mode).mkdir(parents=True, exist_ok=True)
    path = options.out / mode / f"rank{rank}.pt.trace.json"
    with profile(
        schedule=schedule(wait=0, warmup=WARM_UP, active=options.steps, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(str(path)),
        record_shapes=True,
    ) as profiler:
        for _ in range(WARM_UP + options.steps):
            with record_function("augment"):
                batch = torch.randn(BATCH, WIDTH)
                if rank == LATE_RANK:
                    time.sleep(options.late_ms / 1000)
            passes(batch)
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    distributed.barrier()


def run_rank(rank: int, options: argparse.Namespace, store: str) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    for mode in options.modes or MODES:
        train(mode, mesh, options)
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("modes", nargs="*", help=f"of {', '.join(MODES)}; all by default")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--late-ms", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments = (options, os.path.join(folder, "store"))
        torch.multiprocessing.start_processes(run_rank, arguments, RANKS, start_method="fork")


if __name__ == "__main__":
    main()
