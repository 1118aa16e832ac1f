"""The hooks that see PyTorch's steps and name its modules."""

from __future__ import annotations

import inspect
import io
import itertools
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import in_loaders
from .beats import Kind, Mode
from .hooks import FAILED, Enter, Hooks, Leave, if_possible
from .imports import ImportWatch
from .phases import Phase
from .recorder import Recorder
from .stack import Outward, is_ours
from .torch_cupti import cupti
from .torch_modules import Modules, hide_from_compiler
from .torch_profiler import TorchProfiler, is_being_compiled, is_in_autograd

torch: Any = sys.modules["torch"]

OPTIMIZER_STEP = "Optimizer.step#"
#: A backward pass records about this many events for each of its forward pass.
BACKWARD_OVER_FORWARD = 3


class Thread(threading.local):
    inside = False  # A call that will count as a beat, and whose parts do not.
    step: tuple[object, Leave | None] = None, None  # The annotation of an optimizer's.


def count_parameters(owner: object) -> int:
    if isinstance(owner, torch.optim.Optimizer):
        return sum(len(group["params"]) for group in owner.param_groups)
    if isinstance(owner, torch.nn.Module):
        return sum(1 for _ in torch.nn.Module.parameters(owner))
    return 0


def first_parameter(optimizer: Any) -> object:
    groups = optimizer.param_groups if isinstance(optimizer, torch.optim.Optimizer) else ()
    return next(map(id, itertools.chain(*[group["params"] for group in groups])), None)


def mode_of(owner: object) -> Mode:
    if torch.is_grad_enabled():
        return Mode.WITH_GRADIENTS
    return Mode.WITHOUT_GRADIENTS if getattr(owner, "training", True) else Mode.EVALUATING


class Steps:
    def __init__(self, hooks: Hooks, recorder: Recorder) -> None:
        self.hooks = hooks
        self.recorder = recorder
        self.observer = recorder.observer
        self.modules: Modules | None = None  # The latest capture's.
        self.backward_passes = 0  # Since an optimizer's last step.
        self.thread = Thread()
        self.size_before_forward_bytes = 0
        self.has_compiled = False
        # By optimizer, the first parameter that it has updated since the last backward pass.
        self.updated: dict[int, object] = {}
        self.is_compiling = getattr(torch.compiler, "is_compiling", bool)

    def profiler(self) -> TorchProfiler | None:
        profiler = getattr(self.recorder.sessions.capture, "profiler", None)
        return profiler if isinstance(profiler, TorchProfiler) and profiler.recording else None

    def count(self, kind: Kind, name: str | None, owner: Any) -> Leave | None:
        """Makes a beat of each outermost call."""
        if self.thread.inside:
            return None

        def leave(result: object) -> None:
            self.thread.inside = False
            if result is not FAILED:
                self.beat(kind, name, owner)

        self.thread.inside = True
        return leave

    def counting(self, kind: Kind, name: str | None = None) -> Enter:
        """For a method of what beats."""
        return lambda arguments, _: self.count(kind, name, arguments[0] if arguments else None)

    def beat(self, kind: Kind, name: str | None, owner: Any) -> None:
        # A loader's transforms are often modules, and checkpointing runs them again in autograd.
        if torch.utils.data.get_worker_info() is not None or is_in_autograd():
            return
        if self.is_compiling() or torch._C._get_tracing_state():
            return
        if TorchProfiler.is_capturing_a_graph():
            self.recorder.on_graph_capture()
            return
        if kind is Kind.OPTIMIZER and self.continues_update(owner):
            return
        if kind is Kind.OPTIMIZER:
            self.note_update(owner)
        name = name or f"{type(owner).__name__} call"
        mode = mode_of(owner) if kind is Kind.CALL else Mode.UNKNOWN
        key = (name, id(owner), mode is Mode.WITH_GRADIENTS)
        self.recorder.beat(TorchProfiler, kind, key, name, lambda: count_parameters(owner), mode)
        if kind is not Kind.CALL:
            profiler = self.profiler()
            self.size_before_forward_bytes = profiler.size_bytes() if profiler else 0

    def note_update(self, optimizer: Any) -> None:
        passes, self.backward_passes = self.backward_passes, 0
        if capture := self.observer.capture:
            capture.settings.put("accumulation", passes or ())
            defaults = getattr(optimizer, "defaults", {})
            for name in ("fused", "foreach"):
                capture.settings.put(name, defaults.get(name, ()))

    def continues_update(self, optimizer: object) -> bool:
        """DeepSpeed's ZeRO steps one optimizer for each group of parameters in turn."""
        first = first_parameter(optimizer)
        return self.updated.setdefault(id(optimizer), first) != first

    def captured_modules(self) -> Modules | None:
        capture = self.observer.capture
        if capture is None or self.profiler() is None or self.is_compiling():
            return None
        if self.modules is None or self.modules.capture is not capture:
            self.modules = Modules(capture, self.observer.model())
            if not self.has_compiled:  # Otherwise the calls inside a model are not seen.
                capture.settings.update(compiled="False", autocast="off")
        return self.modules

    def count_call(
        self, modules: Modules | None, arguments: list[Any], keywords: dict[str, Any]
    ) -> Leave | None:
        count = self.count(Kind.CALL, None, arguments[0])
        is_outermost = modules and modules.thread.module is None and not is_in_autograd()
        if modules and is_outermost and not self.observer.whole_run.is_evaluating():
            if_possible(modules.note_call, arguments[0], arguments[1:], keywords)
        return count

    def on_compiled_module(self, arguments: list[Any], keywords: dict[str, Any]) -> Leave | None:
        return self.count_call(self.captured_modules(), arguments, keywords)

    def on_module(self, arguments: list[Any], keywords: dict[str, Any]) -> Leave | None:
        if self.thread.inside and self.observer.capture is None:
            return None
        modules = self.captured_modules()
        count = self.count_call(modules, arguments, keywords)
        if modules is None:
            return count
        end = modules.enter(arguments[0])

        def leave(result: object) -> None:
            end()
            if count:
                count(result)

        return leave

    def on_backward(self, _arguments: object, _keywords: object) -> Leave | None:
        self.updated.clear()
        self.backward_passes += not is_in_autograd()
        profiler = self.profiler()
        if profiler and not is_in_autograd():
            forward_bytes = profiler.size_bytes() - self.size_before_forward_bytes
            self.recorder.sessions.expect(BACKWARD_OVER_FORWARD * forward_bytes)
        return self.count(Kind.GRADIENT, "backward", None)

    def on_scope(self, arguments: list[Any], _keywords: object) -> None:
        """An optimizer's step is seen by its annotation, which the compiler leaves out anyway."""
        scope = arguments[0]
        if profiler := self.profiler():
            profiler.note_scope(scope)
        if scope.name.startswith(OPTIMIZER_STEP) and not self.thread.inside:
            caller = next(itertools.filterfalse(is_ours, Outward(sys._getframe(1))))
            name = scope.name.removeprefix(OPTIMIZER_STEP)
            self.thread.step = scope, self.count(Kind.OPTIMIZER, name, caller.f_locals.get("self"))

    def on_scope_end(self, arguments: list[Any], _keywords: object) -> Leave | None:
        if profiler := self.profiler():
            profiler.scopes.discard(arguments[0])
        scope, leave = self.thread.step
        if scope is not arguments[0] or leave is None:
            return None
        self.thread.step = None, None
        has_raised = len(arguments) > 1 and arguments[1] is not None
        return lambda result: leave(FAILED if has_raised else result)

    def on_compiler_import(self, _arguments: object, _keywords: object) -> Leave:
        """The compiler notes how modules are called, and must find that unchanged when it runs."""
        self.hooks.restore(torch.nn.Module, "__call__")
        return lambda result: None if result is FAILED else self.hooks.install(self.watch_modules)

    def watch_modules(self) -> None:
        self.hooks.around(torch.nn.Module, "__call__", self.on_module)
        if compiler := sys.modules.get("torch._dynamo.eval_frame"):
            hide_from_compiler(self.hooks)
            self.hooks.before(compiler.OptimizeContext, "__init__", self.leave_modules_alone)

    def leave_modules_alone(self, *_: object, **__: object) -> None:
        if not self.has_compiled:
            self.has_compiled = True
            self.hooks.restore(torch.nn.Module, "__call__")
            self.observer.settings.put("compiled", True)
            self.hooks.install(self.watch_compiler)

    def watch_compiler(self) -> None:
        compiled = sys.modules["torch._dynamo.eval_frame"].OptimizedModule
        self.hooks.around(compiled, "__call__", self.on_compiled_module)
        self.hooks.around(sys.modules["torch._dynamo.convert_frame"], "_compile", self.on_compile)
        # A backward pass is compiled when it first runs.
        if handler := getattr(sys.modules.get("torch._dynamo.callback"), "callback_handler", None):
            ends: list[Callable[[], None]] = []

            def on_start(*_: object) -> None:
                ends.append(self.observer.whole_run.begin(Phase.COMPILING, counts=False))

            self.hooks.before(type(handler), "run_start_callbacks", on_start)
            self.hooks.before(
                type(handler), "run_end_callbacks", lambda *_: ends.pop()() if ends else None
            )

    def on_compile(self, arguments: list[Any], _keywords: object) -> Leave:
        code = arguments[0]
        key = code.co_filename, code.co_firstlineno, torch.is_grad_enabled()
        end = self.observer.whole_run.begin_compiling(key, code.co_name, counts=True)
        return lambda _result: end()

    def on_save(self, arguments: list[Any], keywords: dict[str, Any]) -> Leave | None:
        """A job that trains nothing saves its results, and what goes into memory is a message."""
        to = arguments[1] if len(arguments) > 1 else keywords.get("f")
        if not self.recorder.has_optimizer or isinstance(to, io.BytesIO):
            return None
        return self.observer.timing(Phase.CHECKPOINT)(arguments, keywords)

    def watch_compiled(self, made: Any) -> Any:
        if not (inspect.isfunction(made) and hasattr(made, "_torchdynamo_orig_callable")):
            return None
        name = made.__name__
        watched = self.hooks.wrap(made, lambda *_: self.count(Kind.CALL, name, None))
        # Compiling it again then finds the script's function behind both wrappers.
        if hasattr(made, "_torchdynamo_wrapper_id"):
            watched._torchdynamo_wrapper_id = id(watched)
        return watched

    def on_graph_begin(self, arguments: list[Any], _keywords: object) -> Leave:
        if not self.thread.inside:  # The compiler's own graphs are a part of its function.
            self.recorder.on_graph_capture()
        graph = arguments[0]
        cupti.must_stay = True
        TorchProfiler.graphs.add(graph)
        return lambda result: TorchProfiler.graphs.discard(graph) if result is FAILED else None

    def on_graph_end(self, arguments: list[Any], _keywords: object) -> Leave:
        return lambda _result: TorchProfiler.graphs.discard(arguments[0])


def plan(hooks: Hooks, recorder: Recorder, imports: ImportWatch) -> None:
    steps = Steps(hooks, recorder)
    hooks.is_being_compiled = recorder.in_workers.is_being_compiled = is_being_compiled
    recorder.observer.settings.note_version("torch")
    # Every profiler of PyTorch's, `emit_nvtx` included, goes through one of these.
    hooks.before(torch.profiler.profile, "start", recorder.yield_to_script)
    for name in ("_prepare_profiler", "_enable_profiler"):
        hooks.before(torch.autograd.profiler, name, recorder.yield_to_script)
    if legacy := sys.modules.get("torch.autograd.profiler_legacy"):
        hooks.before(legacy, "_enable_profiler_legacy", recorder.yield_to_script)

    scope = torch.autograd.profiler.record_function
    hooks.around(scope, "__enter__", steps.on_scope)
    hooks.around(scope, "__exit__", steps.on_scope_end)
    hooks.around(torch.autograd, "backward", steps.on_backward)
    hooks.before(torch.optim.Optimizer, "_patch_step_function", recorder.on_optimizer_made)
    hooks.around(torch, "compile", lambda *_: steps.watch_compiled)
    if "torch._dynamo" not in sys.modules:
        imports.around("torch._dynamo", hooks, steps.on_compiler_import)
    steps.watch_modules()
    graph = torch.cuda.CUDAGraph
    hooks.around(graph, "capture_begin", steps.on_graph_begin)
    hooks.around(graph, "capture_end", steps.on_graph_end)
    hooks.around(graph, "replay", steps.counting(Kind.CALL, "CUDAGraph.replay"))
    hooks.around(torch, "save", steps.on_save)
    in_loaders.plan(hooks, recorder.in_workers, recorder.observer)
