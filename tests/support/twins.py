"""Runs a script alone and under `xplainer run`, and checks that nothing tells the two apart."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from command import BINARY, Report, report

from scripts import script, timed_steps

PYTHON = os.environ.get("XPLAINER_TWIN_PYTHON", sys.executable)
ADDED_BYTES = 10**9
#: For what PyTorch 2.1 or JAX 0.4.38 cannot do, even alone.
recent = pytest.mark.recent

PRELUDE = """
    import atexit, hashlib, os, signal, sys, threading, time

    def tell_state():
        handlers = [signal.getsignal(number) for number in sorted(signal.valid_signals())]
        tracers = sys.gettrace(), sys.getprofile()
        print([getattr(each, "__qualname__", each) for each in (*handlers, *tracers)])
        print(sorted(os.environ.items()), sys.path, sys.argv, signal.pthread_sigmask(0, []))
        print(sorted(thread.name for thread in threading.enumerate() if not thread.daemon))
        if "weights" in globals():
            print(hashlib.sha256(weights()).hexdigest(), flush=True)

    atexit.register(tell_state)
"""

TORCH = """
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    net = nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.1), nn.ReLU(), nn.Linear(16, 1))
    optimizer = torch.optim.SGD(net.parameters(), 0.01)

    def weights():
        return b"".join(each.detach().numpy().tobytes() for each in net.parameters())

    def step(model=None):
        optimizer.zero_grad()
        (model or net)(torch.randn(8, 16)).square().mean().backward()
        optimizer.step()
"""

JAX = """
    import jax, jax.numpy as jnp, numpy as np

    state = jnp.ones((16, 16))

    @jax.jit
    def update(w):
        return w - 0.01 * jax.grad(lambda w: jnp.tanh(w @ w).sum())(w / 16)

    def weights():
        return np.asarray(state).tobytes()

    def step():
        global state
        state = update(state)
"""


@dataclass
class Ran:
    status: int
    out: str
    errors: str
    peak_bytes: int
    ended_s: float


@dataclass
class Twin:
    """What became of the run under xplainer."""

    status: int
    out: str
    said: str
    summary: Report | None
    logs: Path
    #: From the moment of the script's `mark()`, over the time that it takes alone.
    delay_s: float

    def steps(self):
        return timed_steps(report("steps", self.logs))

    def ops(self):
        return {row["name"]: row["count"] for row in report("ops", self.logs)["ops"]}


def heed_interrupts():  # A shell's background jobs ignore them.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def run_in(folder, command, meanwhile):
    (folder / "mark").unlink(missing_ok=True)
    with open(folder / "out", "wb") as out, open(folder / "errors", "wb") as errors:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
            start_new_session=True,
            preexec_fn=heed_interrupts,
        )
    deadline_s = time.monotonic() + 240
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if meanwhile and (folder / "mark").exists():
            meanwhile, act = None, meanwhile
            act(process.pid)
        if time.monotonic() > deadline_s:
            os.killpg(process.pid, signal.SIGKILL)
        time.sleep(0.01)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    assert time.monotonic() < deadline_s, f"it hung: {command}"
    marked_s = (folder / "mark").stat().st_mtime if (folder / "mark").exists() else time.time()
    texts = [(folder / name).read_text() for name in ("out", "errors")]
    return Ran(process.returncode, *texts, ended[2].ru_maxrss * 1024, time.time() - marked_s)


def twins(folder, *parts, options=(), launcher=(), status=0, meanwhile=None):
    """`meanwhile` gets the id of the outermost process, once the script has called `mark()`."""
    mark = "def mark():\n    open('mark', 'w').close()\n"
    command = [PYTHON, *launcher, script(folder, PRELUDE, mark, *parts, "\ntell_state()\n").name]
    alone = run_in(folder, command, meanwhile)
    assert alone.status == status, alone.errors
    logs = folder / "logs"
    run = [BINARY, "run", "-o", logs, "--format", "json", *map(str, options), "--"]
    under = run_in(folder, run + command, meanwhile)

    lines = under.errors.splitlines(keepends=True)
    ours = "".join(line for line in lines if line.startswith("xplainer: "))
    assert "".join(line for line in lines if not line.startswith("xplainer: ")) == alone.errors
    assert under.status == alone.status
    assert under.out[: len(alone.out)] == alone.out
    assert under.peak_bytes < alone.peak_bytes + ADDED_BYTES
    rest = under.out[len(alone.out) :]
    summary = Report(json.loads(rest)) if rest else None
    return Twin(under.status, alone.out, ours, summary, logs, under.ended_s - alone.ended_s)


def captured(folder, *parts, **settings):
    """For a script that must also yield a profile."""
    twin = twins(folder, *parts, **settings)
    assert twin.summary, twin.said
    assert "capture_failed" not in twin.summary.codes, twin.summary.findings
    return twin
