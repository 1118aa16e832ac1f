"""JAX's profiler, and the hooks that see its steps."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import OWN_FILES
from .beats import Kind
from .hooks import FAILED, Hooks, Leave, if_possible
from .jax_batches import Arguments
from .observer import Observer
from .owner import finishes
from .process import without_native_messages
from .profiler import Profiler, Unsupported
from .recorder import Recorder
from .waits import empty_program, queue_behind_jax

jax: Any = sys.modules["jax"]
internals: Any = sys.modules["jax._src"]


class JaxProfiler(Profiler):
    package_folder: str = os.path.dirname(jax.__file__)
    ending = ".xplane.pb"
    runs_ahead = True

    def __init__(self, scratch: str) -> None:
        super().__init__(scratch)
        if getattr(jax.config, "jax_enable_pgle", False):
            raise Unsupported("jax_enable_pgle is on, and so JAX needs the profiler for itself")

    def prepare(self, give_up: Callable[[], bool]) -> float:
        if not give_up():
            queue_behind_jax()  # It compiles, which is no backlog of the script's.
        return super().prepare(give_up)

    def start(self) -> None:
        self.own_rank = int(jax.process_index()) if jax.process_count() > 1 else None
        # Below `start_trace`, whose other end also turns the profile into JSON.
        native = getattr(internals.profiler, "_profiler", None) or internals.lib.xla_client.profiler
        options = native.ProfileOptions()
        options.python_tracer_level = 0
        options.enable_hlo_proto = True
        with without_native_messages():
            self.session = native.ProfilerSession(options)

    def rank(self) -> int | None:
        return self.own_rank

    @classmethod
    def may_start(cls, _frame: object) -> bool:
        return bool(internals.core.trace_state_clean())

    @staticmethod
    def annotate(name: str, **stats: int) -> Callable[[], object]:
        event = jax.profiler.TraceAnnotation(name, **stats)
        return lambda: event.__exit__(None, None, None)

    def mark_step(self, name: str, number: int) -> Callable[[], object]:
        return self.annotate(name, _r=1, step_num=number)

    def wait(self, give_up: Callable[[], bool]) -> bool:
        return not give_up() and finishes(queue_behind_jax(), give_up)

    def stop(self) -> None:
        with without_native_messages():
            self.profile = self.session.stop()

    def write(self, path: str) -> None:
        Path(path).write_bytes(self.profile)

    def release(self) -> None:
        self.session, self.profile = None, b""
        empty_program.cache_clear()  # Its argument is among the script's live arrays.


PROFILER = JaxProfiler


class SharedPostHook:
    """JAX calls one function after each launch, and sets it itself for `jax_debug_nans`."""

    def __init__(self, state: Any, hook: Callable[..., None]) -> None:
        self.state = state
        self.hook = hook

    def with_ours(self, theirs: Callable[..., None] | None) -> Callable[..., None]:
        if theirs is None:
            return self.hook

        def both(*arguments: object) -> None:
            theirs(*arguments)
            self.hook(*arguments)

        return both

    def set_global(self, theirs: Callable[..., None] | None) -> None:
        self.state.set_global(self.with_ours(theirs))

    def set_local(self, theirs: Callable[..., None] | None) -> None:
        self.state.set_local(self.with_ours(theirs))


def is_jax_itself(function: object) -> bool:
    """Each `jnp` operation outside `jit` is a compiled function too."""
    module = str(getattr(function, "__module__", ""))
    return module.startswith("jax.") and module != "jax._src.pmap"


def name_of(function: Any) -> str:
    """`pmap` gives all that it compiles one name, and keeps the user's function in a closure."""
    if getattr(function, "__module__", "") == "jax._src.pmap":
        inner = inspect.unwrap(function)
        names = inner.__code__.co_freevars
        if "fun" in names:
            function = getattr(inner.__closure__[names.index("fun")].cell_contents, "f", function)
    return str(getattr(function, "__name__", "function"))


class SlowCall:
    """The way through Python that a call takes when it compiles, or has effects."""

    def __init__(self, call: Any, watched: Any) -> None:
        self.call = call
        self.watched = watched

    @property
    def __call__(self) -> Any:
        return self.watched

    def __reduce__(self) -> tuple[object, ...]:
        """A jitted function that is pickled leaves without us."""
        return operator.getitem, ([self.call], 0)


def watch_launches(hooks: Hooks, launched: Callable[..., None]) -> None:
    """The functions stay JAX's own objects, so nothing that the script does with them changes."""

    def after_launch(function: Any, arguments: object, _keywords: object, output: object) -> None:
        if not is_jax_itself(function):
            launched(name_of(function), output, function, arguments)

    def on_jit(arguments: list[Any], _keywords: object) -> Leave | None:
        name, function, slow_call = arguments[:3]
        if is_jax_itself(function):
            return None
        # What was compiled ahead of time has only its name.
        known_as = name if function is None else name_of(function)

        def after_slow_call(result: Any) -> None:
            if result is not FAILED and internals.core.trace_state_clean():
                launched(known_as, result[0])

        arguments[2] = SlowCall(slow_call, hooks.wrap(slow_call, lambda *_: after_slow_call))
        return lambda jitted: None if jitted is FAILED else setattr(jitted, "__name__", name)

    # Slow calls miss the hook that JAX offers.
    hooks.around(internals.lib.xla_client._xla, "pjit", on_jit)
    # Otherwise the ops of a function that calls another would have our code as their source.
    for files in OWN_FILES:
        internals.source_info_util.register_exclusion(files)
    # It cannot be taken out again, so it comes last, and does nothing unless the rest is in.
    post_hook = functools.partial(hooks.attempt, after_launch)
    if hasattr(internals.api, "_post_hook_state"):
        shared = SharedPostHook(internals.api._post_hook_state, post_hook)
        hooks.replace(internals.api, "_post_hook_state", shared)
        shared.set_global(shared.state.value)
    elif internals.lib.jax_jit.global_state().post_hook is None:
        internals.lib.jax_jit.global_state().post_hook = post_hook


def mark_waits(hooks: Hooks, observer: Observer) -> None:
    """XLA records no event for them, so they would pass for the user's own code."""

    def on_wait(_arguments: object, _keywords: object) -> Leave | None:
        if observer.capture is None:
            return None
        event = jax.profiler.TraceAnnotation("$jax block_until_ready")
        return lambda _result: event.__exit__(None, None, None) and None

    # Pickle finds a function by its name, so both names must lead to the same one.
    marked = hooks.wrap(jax.block_until_ready, on_wait)
    for module in (jax, internals.api):
        hooks.replace(module, "block_until_ready", marked)
    hooks.around(internals.array.ArrayImpl, "block_until_ready", on_wait)


def time_compiles(hooks: Hooks, observer: Observer) -> None:
    """JAX times each tracing, lowering and compiling itself, for its own log."""
    dispatch = internals.dispatch
    timer = getattr(dispatch, "LogElapsedTimeContextManager", None)
    ends: dict[int, Callable[[], None]] = {}

    def on_enter(self: Any) -> None:
        name = str(self.fun_name).removeprefix("jit(").removesuffix(")")
        counts = self.event == dispatch.BACKEND_COMPILE_EVENT
        ends[id(self)] = observer.whole_run.begin_compiling((self.event, name), name, counts)

    if timer:
        hooks.before(timer, "__enter__", on_enter)
        hooks.before(timer, "__exit__", lambda self, *_: ends.pop(id(self), bool)() and None)  # type: ignore[arg-type]


def plan(hooks: Hooks, recorder: Recorder, _imports: object) -> None:
    beat = functools.partial(recorder.beat, JaxProfiler)

    given = Arguments()
    recorder.observer.settings.note_version("jax")

    def launched(name: str, output: object, function: Any = None, arguments: Any = ()) -> None:
        capture = recorder.observer.capture
        if capture and function and not recorder.observer.whole_run.is_evaluating():
            if_possible(given.count, capture.samples, name, function, arguments, output)
        beat(Kind.CALL, name, name, lambda: len(jax.tree_util.tree_leaves(output)))

    def on_gradient(*_: object, **__: object) -> None:
        if internals.core.trace_state_clean():
            beat(Kind.GRADIENT, None, "grad", int)

    def on_annotation(_self: object, name: str = "", **__: object) -> None:
        beat(Kind.ANNOTATION, name.rstrip("0123456789"), name, int)

    for module in (jax.profiler, internals.profiler):
        hooks.before(module, "start_trace", recorder.yield_to_script)
    if hasattr(internals.profiler, "ProfileSession"):
        hooks.before(internals.profiler.ProfileSession, "start", recorder.yield_to_script)
    hooks.before(jax.profiler.StepTraceAnnotation, "__init__", on_annotation)
    hooks.before(internals.api, "_vjp" if hasattr(internals.api, "_vjp") else "vjp", on_gradient)
    mark_waits(hooks, recorder.observer)
    time_compiles(hooks, recorder.observer)
    watch_launches(hooks, launched)
