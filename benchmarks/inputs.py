"""The profiles that benchmarks read. Each is made once, and kept in the build folder."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import made_up, many_instructions, tiling, trace_tiling
from benchmarks.timing import ROOT, WORK

CORPUS = Path(os.environ.get("XPLAINER_CORPUS", ROOT.parent / "shared" / "corpus"))
SMALL = ROOT / "samples" / "jax-cpu-train.xplane.pb"
SIZE_BYTES = 200e6


def kept(name: str, make: Callable[[Path], object], suffix: str = ".xplane.pb") -> Path:
    path = WORK / f"{name}{suffix}"
    if not path.exists():
        print(f"making {path.name}", file=sys.stderr)
        WORK.mkdir(parents=True, exist_ok=True)
        make(draft := path.with_suffix(".draft"))
        draft.rename(path)
    return path


def run_jax(out: Path) -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as logs:
        script = ROOT / "workloads" / "jax_train.py"
        subprocess.run([sys.executable, script, logs, "--steps", "4700"], check=True)
        next(Path(logs).rglob("*.xplane.pb")).rename(out)


def tiled(name: str, folder: str) -> dict[str, Path]:
    source = CORPUS / "xplane" / folder / "host.xplane.pb"
    if not source.exists():
        print(f"no {name} input: it is tiled from {source}; set XPLAINER_CORPUS")
        return {}
    return {name: kept(name, lambda out: tiling.tile(source, out, SIZE_BYTES))}


def tiled_trace(name: str, source: Path, size_bytes: float) -> Path:
    return kept(name, lambda out: trace_tiling.tile(source, out, size_bytes), ".pt.trace.json")


def large_profiles() -> dict[str, Path]:
    """200 MB each, by shape."""
    shapes = tiled("tpu", "tpu-inference-4dev") | tiled("gpu", "amd-mi300-conv-jax08")
    return shapes | {"cpu": kept("cpu", run_jax)}


def many_instructions_profile() -> Path:
    return kept("hlo", lambda out: many_instructions.write(out, 100_000, SIZE_BYTES))


def many_names_profile() -> Path:
    return kept("names", lambda out: made_up.write_distinct_kernels(out, 2_000_000))


def huge_profile(source: Path) -> Path:
    """25 times `source`."""
    name = source.name.split(".")[0]
    return kept(f"{name}-huge", lambda out: tiling.repeat_lines(source, out, 25))
