"""Times whole processes, and prints ratios beside their targets."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
XPLAINER = Path(os.environ.get("XPLAINER_BINARY", ROOT / "build" / "xplainer"))
WORK = ROOT / "build" / "benchmarks"

Command = Sequence[str | Path]
MISSES: list[str] = []


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    output: bytes
    written_bytes: int = 0  # To any disk, the temp folder's too.

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_bytes / 1e6:.0f} MB"


def time_once(
    command: Command, env: Mapping[str, str] | None = None, statuses: Sequence[int] = (0,)
) -> Timing:
    # A child's peak memory starts at its parent's, so a small parent (GNU time) measures it.
    with tempfile.NamedTemporaryFile() as peak:
        began = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M %O", "-o", peak.name, *command],
            capture_output=True,
            env=env,
            check=False,
        )
        seconds = time.perf_counter() - began
        if done.returncode not in statuses:
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout, done.stderr)
        peak_kib, blocks = map(int, peak.read().split()[-2:])
        return Timing(seconds, peak_kib * 1024, done.stdout, blocks * 512)


def time_in_turns(
    commands: Sequence[Command], repeats: int = 7, statuses: Sequence[int] = (0,)
) -> list[Timing]:
    """Each command's median time and highest peak. Taking turns shares any drift among them."""
    rounds = [[time_once(c, statuses=statuses) for c in commands] for _ in range(repeats + 1)]
    return [
        Timing(
            statistics.median(run.seconds for run in runs),
            max(run.peak_bytes for run in runs),
            runs[0].output,
            max(run.written_bytes for run in runs),
        )
        for runs in zip(*rounds[1:], strict=True)
    ]


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians_in_turns(works: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    rounds = [[seconds_of(work) for work in works] for _ in range(repeats)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


@cache
def yardstick(source: Path, *libraries: str) -> Path:
    """Compiles a program that ours is timed beside."""
    program = WORK / source.stem
    subprocess.run(["c++", "-O2", "-std=c++20", source, *libraries, "-o", program], check=True)
    return program


def judge(met: bool, line: str) -> None:
    print("met " if met else "MISS", line, flush=True)
    if not met:
        MISSES.append(line)


def at_least(label: str, value: float, target: float) -> None:
    judge(value >= target, f"{label}: {value:.3g} (at least {target:g})")


def at_most(label: str, value: float, target: float) -> None:
    judge(value <= target, f"{label}: {value:.3g} (at most {target:g})")
