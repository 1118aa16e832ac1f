"""Where a process of `xplainer run` begins: it waits for a framework to be imported."""

from __future__ import annotations

import functools
import importlib
import time
from typing import TYPE_CHECKING

from .children import Children
from .hooks import FAILED, Hooks, Leave
from .imports import ImportWatch
from .libraries import PLANS, Library
from .order import Order, Stage

if TYPE_CHECKING:
    from .recorder import Recorder

FRAMEWORKS = ("jax", "tensorflow", "torch")


class Agent:
    def __init__(self, scratch: str) -> None:
        self.began_s = time.monotonic()
        self.order = Order(scratch)
        self.order.reached(Stage.STARTED, "the script imported none of JAX, PyTorch and TensorFlow")
        self.children = Children(scratch)
        self.imports = ImportWatch()
        self.hooks = Hooks(self.on_error)
        self.hooks.install(self.plan)

    def plan(self) -> None:
        for name in (*FRAMEWORKS, *PLANS):
            self.imports.around(name, self.hooks, functools.partial(self.on_import, name))

    def on_error(self, error: BaseException) -> None:
        self.order.note("capture_failed", f"the framework cannot be followed: {error!r}")

    def on_import(self, name: str, *_: object) -> Leave:
        attach = self.attach if name in FRAMEWORKS else self.attach_library
        return lambda result: None if result is FAILED or not self.order.stands() else attach(name)

    @functools.cached_property
    def recorder(self) -> Recorder:
        """TensorFlow imports JAX, and the two share one."""
        from .recorder import Recorder

        return Recorder(self.order, self.began_s, self.children.leave_alone)

    def attach(self, framework: str) -> None:
        self.order.reached(
            Stage.IMPORTED,
            "no step was seen: no compiled function, optimizer or module ran; for code without "
            "steps, use xplainer.trace()",
        )

        def plan(hooks: Hooks) -> None:
            module = importlib.import_module(f".in_{framework}", __package__)
            module.plan(hooks, self.recorder, self.imports)

        self.recorder.attach(framework, plan)

    def attach_library(self, name: str) -> None:
        observer = self.recorder.observer
        self.recorder.attach(name, lambda hooks: PLANS[name](Library(name, hooks, observer)))
