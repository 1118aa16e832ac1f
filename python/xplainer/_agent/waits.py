"""Waits until the devices have done all that was launched, and runs no op to do so."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


@functools.cache
def empty_program(*devices: Any) -> tuple[Any, Any]:
    """A program that does nothing on these devices, and its argument."""
    jax = sys.modules["jax"]

    def xplainer_wait(_: object) -> None:
        pass

    def build() -> tuple[Any, Any]:
        everywhere = jax.sharding.NamedSharding(
            jax.sharding.Mesh(devices, "all"), jax.sharding.PartitionSpec()
        )
        # Without an argument, the program would go to the default device.
        with jax.log_compiles(False), jax.transfer_guard("allow"), jax.disable_jit(False):
            argument = jax.device_put(sys.modules["numpy"].int32(0), everywhere)
            program = jax.jit(xplainer_wait, keep_unused=True).lower(argument).compile()
        return program.runtime_executable(), argument

    # A new thread has none of the caller's contexts, such as a mesh.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(build).result()


def queue_behind_jax() -> Callable[[], object]:
    """Gives a function, for any thread, that waits for all that this thread has launched.

    The first call compiles, so it belongs before the capture.
    """
    # A result that was dropped cannot be waited for. But a device runs its programs in order.
    programs: list[Any] = []
    for backend in sys.modules["jax._src.xla_bridge"].backends().values():
        devices = backend.local_devices()
        programs += map(empty_program, devices)
        # On the CPU, programs that span devices have a queue of their own.
        if backend.platform == "cpu" and len(devices) > 1:
            programs.append(empty_program(*devices))
    tokens = [
        program.execute_sharded([argument], with_tokens=True).consume_token()
        for program, argument in programs
    ]
    return lambda: [token.block_until_ready() for token in tokens]


def wait_for_jax() -> None:
    queue_behind_jax()()


def wait_for_tensorflow() -> None:
    tf = sys.modules["tensorflow"]
    sys.modules["tensorflow.python.eager.context"].async_wait()
    # Only accelerators run behind their kernels' launches, and waiting for them is itself an op.
    if any(device.device_type != "CPU" for device in tf.config.list_logical_devices()):
        tf.test.experimental.sync_devices()
