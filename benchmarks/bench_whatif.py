"""`whatif` beside reality: pairs of real runs, of which the second makes the change.

The pairs take minutes, and need two cores with nothing else on them.
"""

import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.timing import WORK, XPLAINER, at_most

RUNS = WORK / "whatif"
JAX, TORCH, JAX_RANKS = "jax_loop.py", "torch_loop.py", "jax_two_hosts.py"
NO_STRAGGLERS = "--no-stragglers"
ROUNDS = 3  # A shared machine drifts by a fifth between one run and the next.


@dataclass(frozen=True)
class Pair:
    title: str
    script: str
    before: str
    after: str
    change: str  # NAME=FACTOR, or NO_STRAGGLERS.


def jax_pairs(device_ms: int, size: str = "") -> list[Pair]:
    """The host's times follow this machine's time for a step, so that each limit is where meant."""

    def jax(title: str, shape: str, key: str, before: float, factor: float, name: str) -> Pair:
        # Multiples of 4 stay whole under every factor below.
        value = 8 if key == "mlp" else 4 * max(round(before * device_ms / 4), 1)
        first, second = (
            ",".join(filter(None, (size, shape, f"{key}={round(value * by)}")))
            for by in (1, factor)
        )
        return Pair(f"JAX: {title}", JAX, first, second, f"{name}={factor}")

    slow, hidden = 2 * device_ms, round(0.7 * device_ms)
    return [
        jax("hidden host work goes", "lag=1", "host", 0.5, 0, "preprocess"),
        jax("exposed host work halves", "tracer=1", "host", 1, 0.5, "preprocess"),
        jax("device to host", f"lag=1,host={hidden}", "mlp", 0, 0.25, "mlp"),
        jax("host to device", "lag=1,tracer=1", "host", 2, 0.25, "preprocess"),
        jax("hidden host work triples", "lag=1", "host", 0.5, 3, "preprocess"),
        jax("compute doubles", f"host={hidden}", "mlp", 0, 2, "mlp"),
        jax(
            "never waits, compute shrinks", f"lag=99,steps=80,host={hidden}", "mlp", 0, 0.25, "mlp"
        ),
        jax("inline loader halves", "", "load", 2, 0.5, "load"),
        jax("prefetching loader speeds up", "prefetch=1", "load", 2, 0.25, "load"),
        jax("starved, compute halves", f"prefetch=1,tracer=1,load={slow}", "mlp", 0, 0.5, "mlp"),
        jax("device to hidden loader", f"prefetch=1,load={hidden}", "mlp", 0, 0.25, "mlp"),
    ]


def cpu_pairs(jax_ms: int, torch_ms: int) -> list[Pair]:
    def torch(title: str, before: str, after: str, change: str) -> Pair:
        return Pair(f"PyTorch: {title}", TORCH, before, after, change)

    starved = f"workers=1,load={2 * torch_ms}"
    return [
        *jax_pairs(jax_ms),
        Pair("JAX: late rank", JAX_RANKS, "--delay-ms=20", "--delay-ms=0", NO_STRAGGLERS),
        torch("compute halves", "mlp=8", "mlp=4", "mlp=0.5"),
        torch("inline loader halves", f"load={2 * torch_ms}", f"load={torch_ms}", "input=0.5"),
        torch("worker speeds up", starved, f"workers=1,load={torch_ms // 2}", "input=0.25"),
        torch("starved, compute halves", starved, f"{starved},mlp=4", "mlp=0.5"),
        torch("late rank", f"ranks=2,delay={torch_ms}", "ranks=2", NO_STRAGGLERS),
    ]


def tables(*arguments: str | Path) -> Any:
    output = subprocess.check_output([XPLAINER, *arguments, "--format", "json"])
    return json.loads(output)["tables"]


def folder_of(runs: Path, script: str, shape: str) -> Path:
    return runs / Path(script).stem / shape.lstrip("-")


def capture(runs: Path, script: str, shapes: list[str]) -> None:
    command: list[str | Path] = [sys.executable, "-m", f"workloads.{Path(script).stem}"]
    new = [shape for shape in dict.fromkeys(shapes) if not folder_of(runs, script, shape).exists()]
    if script == JAX_RANKS:
        for shape in new:
            options = [shape, "--steps=60", "--rows=8192"]
            subprocess.run([*command, folder_of(runs, script, shape), *options], check=True)
    elif new:
        named = [f"{shape}:{shape}" for shape in new]
        subprocess.run([*command, runs / Path(script).stem, *named], check=True)


def mean_ms(folder: Path) -> float:
    return float(tables("steps", folder)["step_time"][0]["mean_ps"] / 1e9)


def step_ms(script: str, shape: str) -> int:
    """To a multiple of 4."""
    capture(RUNS, script, [shape])
    return 4 * round(mean_ms(folder_of(RUNS, script, shape)) / 4)


def naive_ms(pair: Pair, before: Path) -> float:
    """What the budget suggests: the named rows scale, or all communication goes."""
    name, _, factor = pair.change.partition("=")
    if pair.change == NO_STRAGGLERS:
        name, factor = "communication", "0"
    # The budget names a wait for a loader's thread after the annotation around the wait.
    names = {name, "next_batch"} if name == "load" else {name}
    return float(
        sum(
            row["per_step_ps"] / 1e9 * float(factor)
            if names & {row["name"], row["kind"], row["cause"]}
            else row["per_step_ps"] / 1e9
            for row in tables("steps", before)["budget"]
        )
    )


def measure(runs: Path, chosen: list[Pair]) -> list[tuple[float, ...]]:
    """For each pair, in milliseconds: before, after, predicted, and what the budget suggests."""
    for script in dict.fromkeys(pair.script for pair in chosen):
        capture(
            runs, script, [s for p in chosen if p.script == script for s in (p.before, p.after)]
        )
    figures: list[tuple[float, ...]] = []
    for pair in chosen:
        before, after = (folder_of(runs, pair.script, s) for s in (pair.before, pair.after))
        change = pair.change if pair.change == NO_STRAGGLERS else f"--scale={pair.change}"
        (row,) = tables("whatif", before, change)["prediction"]
        # To decline is to miss by all of it.
        predicted_ms = (row["predicted_ps"] or 0) / 1e9
        figures.append((row["base_ps"] / 1e9, mean_ms(after), predicted_ms, naive_ms(pair, before)))
    return figures


def check_predictions(chosen: list[Pair]) -> None:
    rounds = [measure(RUNS / f"round{number}", chosen) for number in range(ROUNDS)]
    print("| Pair | Change | Before | After | Predicted | Error | From the budget | Error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    errors, naive_errors = [], []
    for pair, *own in zip(chosen, *rounds, strict=True):
        before, after, predicted, naive = map(statistics.median, zip(*own, strict=True))
        errors.append(predicted / after - 1)
        naive_errors.append(naive / after - 1)
        print(
            f"| {pair.title} | `{pair.change}` | {before:.1f} ms | {after:.1f} ms "
            f"| {predicted:.1f} ms | {errors[-1]:+.1%} | {naive:.1f} ms | {naive_errors[-1]:+.1%} |"
        )
    print(f"\n     mean error from the budget: {statistics.mean(map(abs, naive_errors)):.1%}")
    at_most("mean error, %", 100 * statistics.mean(map(abs, errors)), 5)
    at_most("largest error, %", 100 * max(map(abs, errors)), 10)


def main() -> None:
    shutil.rmtree(RUNS, ignore_errors=True)
    check_predictions(cpu_pairs(step_ms(JAX, "mlp=8"), step_ms(TORCH, "mlp=8")))
