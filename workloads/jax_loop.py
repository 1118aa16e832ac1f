"""Profiles one JAX loop in several shapes: jax_loop.py OUT NAME:KEY=VALUE,... ...

Each goes to OUT/NAME; the keys are those of Shape. The host's work is a sleep and XLA computes on
one thread, so that neither slows the other. JAX_PLATFORMS=cuda runs it on a GPU.
"""

import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
os.environ.setdefault("JAX_PLATFORMS", "cpu")

import jax
import jax.numpy as jnp
from jax.profiler import StepTraceAnnotation, TraceAnnotation

WARM_UP_STEPS = 4


@dataclass(frozen=True)
class Shape:
    steps: int = 40
    width: int = 512
    mlp: int = 8  # Products in that scope; attention has 2.
    host: int = 0  # Milliseconds in `preprocess`.
    load: int = 0  # Milliseconds in `load`.
    prefetch: int = 0  # Whether a thread loads.
    lag: int = 0  # It waits for the result of this many steps ago.
    tracer: int = 0  # The Python tracer's level.


@functools.partial(jax.jit, static_argnums=2)
def train_step(x: Any, w: Any, mlp: int) -> Any:
    for scope, products in ("attention", 2), ("mlp", mlp):
        with jax.named_scope(scope):
            for _ in range(products):
                x = jnp.tanh(x @ w)
    return x


def batches(shape: Shape, count: int) -> Iterator[None]:
    def load() -> None:
        with TraceAnnotation("load"):
            time.sleep(shape.load / 1000)

    def fill() -> None:
        for _ in range(count):
            load()
            ready.put(None)

    ready: queue.Queue[None] = queue.Queue(2)
    if shape.prefetch:
        threading.Thread(target=fill).start()
    for _ in range(count):
        with TraceAnnotation("next_batch"):
            ready.get() if shape.prefetch else load()
        yield


def train(shape: Shape, steps: int) -> None:
    w = jnp.eye(shape.width)
    results = [jax.block_until_ready(w)] * (shape.lag + 1)
    source = batches(shape, steps)
    for step in range(steps):
        with StepTraceAnnotation("train", step_num=step):
            next(source)
            with TraceAnnotation("preprocess"):
                time.sleep(shape.host / 1000)
            results = [*results[1:], train_step(results[-1], w, shape.mlp)]
            results[0].block_until_ready()
    jax.block_until_ready(results)


def main(out: Path, runs: list[str]) -> None:
    for run in runs:
        name, _, settings = run.partition(":")
        pairs = (setting.split("=") for setting in settings.split(",") if setting)
        shape = Shape(**{key: int(value) for key, value in pairs})
        train(shape, WARM_UP_STEPS)
        tracers = jax.profiler.ProfileOptions()
        tracers.python_tracer_level = shape.tracer
        with jax.profiler.trace(out / name, profiler_options=tracers):
            train(shape, shape.steps)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
