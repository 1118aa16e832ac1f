"""TensorFlow's profiler, and the hooks that see its steps."""

from __future__ import annotations

import functools
import importlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .beats import Kind
from .hooks import FAILED, Hooks, Leave
from .owner import finishes
from .process import without_native_messages
from .profiler import Profiler
from .recorder import Recorder
from .waits import wait_for_tensorflow

tf: Any = sys.modules["tensorflow"]


def internal(name: str) -> Any:
    return importlib.import_module(f"tensorflow.python.{name}")


class TensorFlowProfiler(Profiler):
    package_folder: str = os.path.dirname(tf.__file__)
    ending = ".xplane.pb"

    def start(self) -> None:
        self.logs = Path(self.scratch, str(os.getpid()))
        self.session = internal("profiler.internal._pywrap_profiler").ProfilerSession()
        with without_native_messages():
            self.session.start(str(self.logs), {"python_tracer_level": 0})

    @staticmethod
    def annotate(name: str, **stats: int) -> Callable[[], object]:
        return internal("profiler.internal._pywrap_traceme").TraceMe(name, **stats).Stop  # type: ignore[no-any-return]

    def mark_step(self, name: str, number: int) -> Callable[[], object]:
        return self.annotate(name, _r=1, step_num=number)

    def wait(self, give_up: Callable[[], bool]) -> bool:
        internal("eager.context").async_wait()  # Each thread has a queue of its own.
        return finishes(wait_for_tensorflow, give_up)

    def stop(self) -> None:
        with without_native_messages():
            self.session.export_to_tb()

    def write(self, path: str) -> None:
        shutil.copyfile(next(self.logs.rglob("*.xplane.pb")), path)

    def release(self) -> None:
        self.session = None
        shutil.rmtree(self.logs, ignore_errors=True)


PROFILER = TensorFlowProfiler


def plan(hooks: Hooks, recorder: Recorder, _imports: object) -> None:
    beat = functools.partial(recorder.beat, TensorFlowProfiler)
    sizes: dict[object, int] = {}  # By function, the variables that it uses.

    def on_call(arguments: list[Any], _keywords: object) -> Leave:
        function = arguments[0]

        def leave(result: object) -> None:
            if result is not FAILED and tf.executing_eagerly():
                # Each tracing has its own number, as in "__inference_train_step_12".
                name = re.sub(r"^__[a-z]+_|_\d+$", "", tf.compat.as_str(function.name))
                # Keras gives training and validation one name, but the optimizer has variables too.
                if function.name not in sizes:
                    sizes[function.name] = len(function.captured_inputs)
                size = sizes[function.name]
                beat(Kind.CALL, (name, size), name, lambda: size)

        return leave

    def on_gradient(*_: object, **__: object) -> None:
        if tf.executing_eagerly():
            beat(Kind.GRADIENT, None, "gradient", int)

    def on_annotation(_self: object, name: str = "", **stats: object) -> None:
        if "step_num" in stats:
            beat(Kind.ANNOTATION, name, name, int)

    def on_tracing(arguments: list[Any], _keywords: object) -> Leave:
        name = str(getattr(arguments[-1], "name", "function"))
        key = id(getattr(arguments[-1], "function_cache", None))
        end = recorder.observer.whole_run.begin_compiling(key, name, counts=True)
        return lambda _result: end()

    recorder.observer.settings.note_version("tensorflow")
    tracing = sys.modules.get("tensorflow.python.eager.polymorphic_function.tracing_compilation")
    if hasattr(tracing, "_create_concrete_function"):
        hooks.around(tracing, "_create_concrete_function", on_tracing)
    for module in (tf.profiler.experimental, internal("profiler.profiler_v2")):
        hooks.before(module, "start", recorder.yield_to_script)
    hooks.before(tf.profiler.experimental.Trace, "__init__", on_annotation)
    # Below the tape's own method, which AutoGraph must find as it is.
    hooks.before(internal("eager.imperative_grad"), "imperative_grad", on_gradient)
    function_type = internal("eager.polymorphic_function.concrete_function").ConcreteFunction
    hooks.around(function_type, "_call_flat", on_call)
