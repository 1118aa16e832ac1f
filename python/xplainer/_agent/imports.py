"""Runs hooks around the first import of a module."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .hooks import Enter, Hooks, Leave


class ImportWatch:
    """An import finder that only adds to what the others find."""

    def __init__(self) -> None:
        self.watched: dict[str, tuple[Hooks, Enter]] = {}
        sys.meta_path.insert(0, self)

    def around(self, name: str, hooks: Hooks, enter: Enter) -> None:
        if name not in sys.modules:
            self.watched[name] = hooks, enter
        elif leave := enter([sys.modules[name]], {}):
            leave(None)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.watched:
            return None
        return self.watched[name][0].attempt(self.hooked_spec, name, path, target)  # type: ignore[no-any-return]

    def hooked_spec(self, name: str, *rest: Any) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, *rest) for each in others)), None)
        if spec is None or spec.loader is None:
            return spec
        loader = spec.loader
        hooks, enter = self.watched[name]

        def on_load(arguments: list[Any], keywords: dict[str, Any]) -> Leave | None:
            if arguments[0].__name__ != name:  # An archive's modules share one loader.
                return None
            vars(loader).pop("exec_module", None)
            return enter(arguments, keywords)

        vars(loader)["exec_module"] = hooks.wrap(loader.exec_module, on_load)
        return spec
