"""Where a process of `xplainer run` begins: it waits for a framework to be imported."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING

from .children import Children
from .hooks import FAILED, Hooks, Leave
from .imports import ImportWatch
from .order import Order, Stage

if TYPE_CHECKING:
    from .recorder import Recorder

FRAMEWORKS = ("jax", "tensorflow", "torch")


class Agent:
    def __init__(self, scratch: str) -> None:
        self.order = Order(scratch)
        self.order.reached(Stage.STARTED, "the script imported none of JAX, PyTorch and TensorFlow")
        self.children = Children(scratch)
        self.imports = ImportWatch()
        self.hooks = Hooks(self.on_error)
        self.hooks.install(self.plan)

    def plan(self) -> None:
        for framework in FRAMEWORKS:
            self.imports.around(framework, self.hooks, functools.partial(self.on_import, framework))

    def on_error(self, error: BaseException) -> None:
        self.order.note("capture_failed", f"the framework cannot be followed: {error!r}")

    def on_import(self, framework: str, *_: object) -> Leave:
        return lambda result: None if result is FAILED else self.attach(framework)

    @functools.cached_property
    def recorder(self) -> Recorder:
        """TensorFlow imports JAX, and the two share one."""
        from .recorder import Recorder

        return Recorder(self.order, self.children.leave_alone)

    def attach(self, framework: str) -> None:
        if not self.order.stands():
            return
        self.order.reached(
            Stage.IMPORTED,
            "no step was seen: no compiled function, optimizer or module ran; for code without "
            "steps, use xplainer.trace()",
        )

        def plan(hooks: Hooks) -> None:
            module = importlib.import_module(f".in_{framework}", __package__)
            module.plan(hooks, self.recorder, self.imports)

        self.recorder.attach(framework, plan)
