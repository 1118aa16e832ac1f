"""Gives the modules of Flax NNX scopes while JAX traces them, as Linen's have by themselves."""

from __future__ import annotations

import inspect
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from .hooks import Leave
from .libraries import Library

jax: Any = sys.modules["jax"]
nnx: Any = sys.modules["flax.nnx"]


class Thread(threading.local):
    module: object = None  # The innermost one that is being called.


def parts_of(holder: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    """A module's attributes, and what those hold that only hold modules."""
    items: Any = ()
    if isinstance(holder, nnx.Module) and (depth == 0 or not callable(holder)):
        items = vars(holder).items()
    elif type(holder) in (list, tuple, dict):
        items = holder.items() if isinstance(holder, dict) else enumerate(holder)  # type: ignore[arg-type]
    for key, part in items if depth < 3 else ():
        name = f"{path}_{key}" if path else str(key)
        yield name, part
        yield from parts_of(part, name, depth + 1)


class Scopes:
    def __init__(self, library: Library) -> None:
        self.hooks = library.hooks
        self.classes: weakref.WeakSet[type] = weakref.WeakSet()
        self.thread = Thread()

    def on_construct(self, kind: type, *_: object) -> None:
        owner = next((each for each in kind.__mro__ if "__call__" in vars(each)), None)
        if owner is None or owner in self.classes:
            return
        self.classes.add(owner)
        if issubclass(owner, nnx.Module) and inspect.isfunction(vars(owner)["__call__"]):
            self.hooks.install(lambda: self.hooks.around(owner, "__call__", self.on_call, True))

    def on_call(self, arguments: list[Any], _keywords: object) -> Leave | None:
        module, caller = arguments[0] if arguments else None, self.thread.module
        if module is caller or sys.modules["jax._src.core"].trace_state_clean():
            return None
        path = next((path for path, part in parts_of(caller) if part is module), None)
        scope = jax.named_scope(path or type(module).__name__)
        scope.__enter__()
        self.thread.module = module

        def leave(_result: object) -> None:
            self.thread.module = caller
            scope.__exit__(None, None, None)

        return leave


def plan(library: Library) -> None:
    scopes = Scopes(library)
    for name in ("_pytree_meta_construct", "_object_meta_construct"):
        library.settings(f"module.ModuleMeta.{name}", scopes.on_construct)
