"""The hooks that see PyTorch's steps and name its modules."""

from __future__ import annotations

import inspect
import sys
import threading
from typing import Any

from .beats import Kind
from .hooks import FAILED, Enter, Hooks, Leave
from .imports import ImportWatch
from .recorder import Recorder
from .stack import is_ours, outward
from .torch_cupti import cupti
from .torch_profiler import TorchProfiler, is_in_autograd

torch: Any = sys.modules["torch"]

OPTIMIZER_STEP = "Optimizer.step#"
#: A backward pass records about this many events for each of its forward pass.
BACKWARD_OVER_FORWARD = 3


class Thread(threading.local):
    inside = False  # A call that will count as a beat, and whose parts do not.
    module: Any = None
    step: tuple[object, Leave | None] = None, None  # The annotation of an optimizer's.


def count_parameters(owner: object) -> int:
    if isinstance(owner, torch.optim.Optimizer):
        return sum(len(group["params"]) for group in owner.param_groups)
    if isinstance(owner, torch.nn.Module):
        return sum(1 for _ in torch.nn.Module.parameters(owner))
    return 0


def first_parameter(optimizer: Any) -> object:
    groups = optimizer.param_groups if isinstance(optimizer, torch.optim.Optimizer) else ()
    return next((id(each) for group in groups for each in group["params"]), None)


class Steps:
    def __init__(self, hooks: Hooks, recorder: Recorder) -> None:
        self.hooks = hooks
        self.recorder = recorder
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
        name = name or f"{type(owner).__name__} call"
        key = (name, id(owner))
        self.recorder.beat(TorchProfiler, kind, key, name, lambda: count_parameters(owner))
        if kind is not Kind.CALL:
            profiler = self.profiler()
            self.size_before_forward_bytes = profiler.size_bytes() if profiler else 0

    def continues_update(self, optimizer: object) -> bool:
        """DeepSpeed's ZeRO steps one optimizer for each group of parameters in turn."""
        first = first_parameter(optimizer)
        return self.updated.setdefault(id(optimizer), first) != first

    def on_module(self, arguments: list[Any], _keywords: object) -> Leave | None:
        module, profiler = arguments[0], self.profiler()
        count = self.count(Kind.CALL, None, module)
        if profiler is None or self.is_compiling():
            return count
        caller, self.thread.module = self.thread.module, module
        end = profiler.annotate(profiler.scope_of(module, caller))

        def leave(result: object) -> None:
            end()
            self.thread.module = caller
            if count:
                count(result)

        return leave

    def on_backward(self, _arguments: object, _keywords: object) -> Leave | None:
        self.updated.clear()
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
            caller = next(each for each in outward(sys._getframe(1)) if not is_ours(each))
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
            # It may trace through a wrapper, but must not compile one as a function of its own.
            compiler.skip_code(self.hooks.wrap(len, self.on_module).__code__)
            self.hooks.before(compiler.OptimizeContext, "__init__", self.leave_modules_alone)

    def leave_modules_alone(self, *_: object, **__: object) -> None:
        if not self.has_compiled:
            self.has_compiled = True
            self.hooks.restore(torch.nn.Module, "__call__")
            compiled = sys.modules["torch._dynamo.eval_frame"].OptimizedModule
            enter = self.counting(Kind.CALL)
            self.hooks.install(lambda: self.hooks.around(compiled, "__call__", enter))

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
    known_to_compiler = getattr(torch.compiler, "is_dynamo_compiling", None)
    hooks.is_being_compiled = known_to_compiler or torch._utils.is_compiling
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
