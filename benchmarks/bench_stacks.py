"""`run` on real libraries: its advice is followed, and its cost outside a capture is timed."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass, field

from benchmarks.timing import WORK, XPLAINER, at_most

RUNS = WORK / "stacks"
ROUNDS = 3
STEP_S = 0.01


@dataclass
class Case:
    job: str
    code: str  # Of the advice that must lead.
    remedy: list[str]
    variables: dict[str, str] = field(default_factory=dict)


CASES = [
    Case("trainer_lora", "input_bound", ["--workers", "8"]),
    Case("lightning_fit", "input_bound", ["--workers", "16"]),
    Case("keras_fit", "input_bound", ["--workers", "16"], {"KERAS_BACKEND": "jax"}),
    Case("nnx_jit", "host_bound", ["--bind"]),
]


def output_of(command: list[str], variables: dict[str, str]) -> str:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def step_s(case: Case, arguments: list[str]) -> float:
    """By the job's own clock, over enough steps for a loader's queue to run dry."""
    longer = ["--batches" if case.job == "keras_fit" else "--steps", "200"]
    command = [sys.executable, "-m", f"workloads.stacks.{case.job}", *longer, *arguments]
    output_of([*command, "--step-file", str(RUNS / "step")], case.variables)
    return float((RUNS / "step").read_text())


def follow_advice(case: Case) -> None:
    job = [sys.executable, "-m", f"workloads.stacks.{case.job}"]
    predicted, real = [], []
    for _ in range(ROUNDS):
        output_of([str(XPLAINER), "run", "-o", str(RUNS / case.job), "--", *job], case.variables)
        summary = output_of([str(XPLAINER), str(RUNS / case.job), "--format", "json"], {})
        advice = json.loads(summary)["tables"]["advice"][0]
        if advice["code"] != case.code:
            sys.exit(f"{case.job} is told {advice['code']}, and not {case.code}")
        gain_ps = advice["predicted_saving_ps"] or advice["saving_ps"]
        predicted.append(advice["share"] * gain_ps / advice["saving_ps"])
        real.append(1 - step_s(case, case.remedy) / step_s(case, []))
    gains = statistics.median(predicted), statistics.median(real)
    label = "{} {}: a gain of {:.0%} predicted, and of {:.0%} real; error"
    at_most(label.format(case.job, " ".join(case.remedy), *gains), abs(gains[0] - gains[1]), 0.15)


def cost_outside_a_capture(framework: str, modules: int) -> None:
    job = [sys.executable, "-m", "workloads.stacks.idle_hooks", framework, str(modules)]
    under = [str(XPLAINER), "run", "--on-demand", "-o", str(RUNS / "idle"), "--", *job]
    rounds = [[float(output_of(each, {})) for each in (job, under)] for _ in range(5)]
    alone_s, under_s = map(min, zip(*rounds, strict=True))
    added = f"{(under_s - alone_s) * 1e6:.0f} µs added to {alone_s * 1e6:.0f}"
    label = f"{framework}, {modules} layers, {added}; as a share of a 10 ms step"
    at_most(label, (under_s - alone_s) / STEP_S, 0.01)


def main() -> None:
    shutil.rmtree(RUNS, ignore_errors=True)
    RUNS.mkdir(parents=True)
    for framework, modules in (("jax", 10), ("torch", 10), ("torch", 100)):
        cost_outside_a_capture(framework, modules)
    for case in CASES:
        follow_advice(case)
