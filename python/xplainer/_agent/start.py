"""Where a process of `xplainer run` begins: it waits for a framework to be imported."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .children import Children
from .hooks import FAILED, Hooks, Leave
from .order import Order, Stage

if TYPE_CHECKING:
    from .recorder import Recorder

FRAMEWORKS = ("jax", "tensorflow", "torch")


class ImportWatch:
    """An import finder that only adds `attach` to what the others find."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.children = Children(order.scratch)
        self.hooks = Hooks(self.on_error)
        self.hooks.install(lambda: sys.meta_path.insert(0, self))

    def on_error(self, error: Exception) -> None:
        self.order.note("capture_failed", f"the framework cannot be followed: {error!r}")

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return self.hooks.attempt(self.watched, name, path, target) if name in FRAMEWORKS else None

    def watched(self, name: str, *rest: Any) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, *rest) for each in others)), None)
        if spec is None or spec.loader is None:
            return spec
        loader = spec.loader

        def on_load(arguments: list[Any], _keywords: object) -> Leave | None:
            if arguments[0].__name__ != name:  # An archive's modules share one loader.
                return None
            vars(loader).pop("exec_module", None)
            return lambda result: None if result is FAILED else self.attach(name)

        vars(loader)["exec_module"] = self.hooks.wrap(loader.exec_module, on_load)
        return spec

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
            importlib.import_module(f".in_{framework}", __package__).plan(hooks, self.recorder)

        self.recorder.attach(framework, plan)


def start(scratch: str) -> None:
    order = Order(scratch)
    order.reached(Stage.STARTED, "the script imported none of JAX, PyTorch and TensorFlow")
    watch = ImportWatch(order)
    for framework in FRAMEWORKS:
        if framework in sys.modules:
            watch.hooks.attempt(watch.attach, framework)
