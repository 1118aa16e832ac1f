"""The pairs of `whatif` on an NVIDIA GPU, with JAX and PyTorch built for it."""

import os
import shutil
from unittest import mock

from benchmarks.bench_whatif import JAX, RUNS, Pair, check_predictions, jax_pairs, step_ms

TORCH = "torch_gpu.py"
JAX_SIZE = "width=6144"


def torch_pairs(device_ms: int) -> list[Pair]:
    def torch(title: str, shape: str, key: str, before: int, factor: float, name: str) -> Pair:
        first, second = (f"{shape},{key}={round(before * by)}".lstrip(",") for by in (1, factor))
        return Pair(f"PyTorch: {title}", TORCH, first, second, f"{name}={factor}")

    short, long = device_ms // 2, 2 * device_ms
    small = "rows=256,width=512,mlp=40"
    return [
        torch("compute halves", "", "mlp", 8, 0.5, "mlp"),
        torch("hidden host work goes", "", "host", short, 0, "preprocess"),
        torch("exposed host work halves", "sync=1", "host", device_ms, 0.5, "preprocess"),
        torch("device to host", f"host={long}", "mlp", 24, 0.5, "mlp"),
        torch("host to device", "", "host", long, 0.25, "preprocess"),
        torch("hidden host work triples", "", "host", short, 3, "preprocess"),
        torch("inline loader halves", "sync=1", "load", long, 0.5, "input"),
        torch("worker speeds up", "workers=1", "load", long, 0.25, "input"),
        torch("starved, compute halves", f"workers=1,load={long}", "mlp", 8, 0.5, "mlp"),
        torch("pageable copy halves", "", "copy", 128, 0.5, "copy"),
        torch("pinned copy shrinks", "pinned=1", "copy", 512, 0.25, "copy"),
        torch("hidden copy shrinks", "pinned=2", "copy", 256, 0.25, "copy"),
        torch("copy on another stream shrinks", "pinned=2", "copy", 1024, 0.25, "copy"),
        Pair("PyTorch: eager to graph", TORCH, small, f"{small},graph=1", "dispatch=0"),
    ]


def main() -> None:
    if not shutil.which("nvidia-smi"):
        print("no NVIDIA GPU")
        return
    shutil.rmtree(RUNS, ignore_errors=True)
    with mock.patch.dict(os.environ, JAX_PLATFORMS="cuda"):
        jax_ms, torch_ms = step_ms(JAX, JAX_SIZE), step_ms(TORCH, "mlp=8")
        check_predictions([*jax_pairs(jax_ms, JAX_SIZE), *torch_pairs(torch_ms)])
