"""Trains a small language model in JAX, with no profiler, and prints its late steps' mean."""

import argparse
import functools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HEADS, LAYERS, WORDS, BATCH, LENGTH = 768, 12, 2, 16384, 8, 1024
STEPS, TIMED_STEPS = 100, 50
LOAD_S = 0.01


def block(x: Any, weights: Any) -> tuple[Any, None]:
    with jax.named_scope("attention"):
        heads = (x @ weights["attention"]).reshape(BATCH, LENGTH, 3, HEADS, -1)
        x += jax.nn.dot_product_attention(*jnp.moveaxis(heads, 2, 0)).reshape(x.shape)
    with jax.named_scope("mlp"):
        return x + jax.nn.gelu(x @ weights["up"]) @ weights["down"], None


def loss_of(weights: Any, tokens: Any, scan: bool) -> Any:
    x = weights["embedding"][tokens]
    if scan:
        x, _ = jax.lax.scan(jax.checkpoint(block), x, weights["blocks"])
    else:
        for layer in range(LAYERS):
            x, _ = block(x, {name: each[layer] for name, each in weights["blocks"].items()})
    with jax.named_scope("head"):
        return jax.nn.logsumexp(x @ weights["embedding"].T, axis=-1).mean()


@functools.partial(jax.jit, static_argnums=2)
def train_step(weights: Any, tokens: Any, scan: bool) -> Any:
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens, scan)
    return jax.tree.map(lambda each, slope: each - 1e-4 * slope, weights, gradients), loss


def load_batch(random: Any) -> Any:
    time.sleep(LOAD_S)
    return random.integers(WORDS, size=(BATCH, LENGTH), dtype=np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--type", default="bfloat16")
    parser.add_argument("--scan", action="store_true", help="over checkpointed layers")
    options = parser.parse_args()
    random = np.random.default_rng(0)

    def weight(*shape: int) -> Any:
        return jnp.asarray((0.02 * random.standard_normal(shape)).astype(jnp.dtype(options.type)))

    weights = {
        "embedding": weight(WORDS, WIDTH),
        "blocks": {
            "attention": weight(LAYERS, WIDTH, 3 * WIDTH),
            "up": weight(LAYERS, WIDTH, 4 * WIDTH),
            "down": weight(LAYERS, 4 * WIDTH, WIDTH),
        },
    }
    for step in range(STEPS):
        if step == STEPS - TIMED_STEPS:
            began = time.perf_counter()
        weights, loss = train_step(weights, load_batch(random), options.scan)
        float(loss)
    print(f"{(time.perf_counter() - began) / TIMED_STEPS * 1e3:.2f} ms a step")


if __name__ == "__main__":
    main()
