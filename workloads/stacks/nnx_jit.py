"""Flax NNX with many small modules, all of which nnx.jit walks on each call."""

import argparse
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from workloads.stacks.stopwatch import Stopwatch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--bind", action="store_true", help="use nnx.jit_partial")
parser.add_argument("--step-file")
options = parser.parse_args()
stopwatch = Stopwatch()


class Block(nnx.Module):
    def __init__(self, rngs: Any) -> None:
        self.up = nnx.Linear(16, 32, rngs=rngs)
        self.down = nnx.Linear(32, 16, rngs=rngs)

    def __call__(self, x: Any) -> Any:
        return x + self.down(nnx.relu(self.up(x)))


def train_step(model: Any, optimizer: Any, batch: Any) -> Any:
    loss, gradients = nnx.value_and_grad(lambda model: jnp.mean(model(batch) ** 2))(model)
    optimizer.update(model, gradients)
    return loss


model = nnx.Sequential(*(Block(nnx.Rngs(seed)) for seed in range(8)))
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
if options.bind:
    step = nnx.jit_partial(train_step, model, optimizer, graph=False)
else:
    step = functools.partial(nnx.jit(train_step), model, optimizer)
for _ in range(options.steps):
    loss = step(np.ones((32, 16), "f4"))
    stopwatch.end_step()
print(float(loss))
stopwatch.write(options.step_file)
