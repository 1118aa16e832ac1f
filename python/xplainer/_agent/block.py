"""Gives a block of code in this process the names that `xplainer run` gives a script."""

from __future__ import annotations

import importlib
import sys
import threading
import time
from collections.abc import Sequence
from types import FrameType
from typing import Any

from . import statement
from .hooks import Hooks, Leave
from .libraries import PLANS, Library
from .observer import Observations, Observer
from .owner import TICK_S, Interruption, on_main_thread, start_thread
from .profiler import Profiler
from .stack import is_in_the_agent

#: The block has no steps to give a tracer new budgets, so it gets that much more in time.
EVENTS_PER_S = 25_000


def profiler_of(framework: str) -> type[Profiler]:
    name = "torch_profiler" if framework == "torch" else f"in_{framework}"
    kind: type[Profiler] = importlib.import_module(f".{name}", __package__).PROFILER
    return kind


class Block:
    """The frameworks' profilers must run from before `begin` until after `end`."""

    def __init__(self, frameworks: Sequence[str], scratch: str) -> None:
        self.frameworks = frameworks
        self.profilers = [profiler_of(name) for name in frameworks]
        self.observer = Observer(scratch, time.monotonic())
        folders = [each.package_folder for each in self.profilers]
        self.capture = Observations(self.annotate, folders)
        self.hooks = Hooks(lambda _error: self.end())
        self.in_workers = Hooks(lambda _error: None)
        self.ended = threading.Event()
        self.interruption = Interruption(lambda frame: self.hooks.attempt(self.catch_up, frame))
        if "torch" in frameworks:
            # It notes how modules are called when it is imported, and must find no hook there.
            importlib.import_module("torch._dynamo")

    def annotate(self, name: str) -> Any:
        ends = [each.annotate(name) for each in self.profilers]
        return ends[0] if len(ends) == 1 else lambda: [end() for end in ends]

    def begin(self) -> None:
        self.observer.capture = self.capture
        self.hooks.install(self.plan)
        if on_main_thread():
            start_thread(self.keep_waking)
        tracer = self.capture.frames.follow_this_thread()
        tracer.events_per_s = EVENTS_PER_S
        tracer.begin_step()

    def plan(self) -> None:
        if "torch" in sys.modules:
            from . import in_loaders, torch_profiler

            self.hooks.is_being_compiled = torch_profiler.is_being_compiled
            in_loaders.plan(self.hooks, self.in_workers, self.observer)
        if "torch" in self.frameworks:
            self.name_modules()
        if "jax" in self.frameworks:
            importlib.import_module(".in_jax", __package__).mark_waits(self.hooks, self.observer)
        for name, plan in PLANS.items():
            if name in sys.modules:
                plan(Library(name, self.hooks, self.observer))

    def name_modules(self) -> None:
        from .torch_modules import Modules, hide_from_compiler

        module_type = sys.modules["torch"].nn.Module
        compiler: Any = sys.modules["torch._dynamo.convert_frame"]
        modules = Modules(self.capture, None)

        def on_module(arguments: list[Any], _keywords: object) -> Leave:
            end = modules.enter(arguments[0])
            return lambda _result: end()

        def leave_alone(*_: object, **__: object) -> None:
            self.hooks.restore(module_type, "__call__")

        hide_from_compiler(self.hooks)
        if not compiler.FRAME_COUNTER:  # What is compiled may check how modules are called.
            self.hooks.around(module_type, "__call__", on_module)
            self.hooks.before(compiler, "_compile", leave_alone)

    def keep_waking(self) -> None:
        """A tracer whose budget ran out hears of nothing until it is woken."""
        while not self.ended.wait(TICK_S):
            if any(tracer.is_resting() for tracer in self.capture.frames.all):
                self.interruption.request()

    def catch_up(self, frame: FrameType | None) -> None:
        if not is_in_the_agent(frame):
            self.capture.frames.catch_up()

    def end(self) -> None:
        self.ended.set()
        self.capture.frames.stop()
        self.capture.end_events()
        self.observer.capture = None
        self.hooks.remove()
        self.in_workers.remove()

    def add_to(self, path: str) -> None:
        statement.append(path, self.capture.state(self.observer.settings), path.endswith(".json"))
