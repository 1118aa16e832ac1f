"""PyTorch's profiler, and where it is safe to start and stop it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys
import time
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, ClassVar

from . import torch_native as native
from .owner import on_main_thread
from .process import native_variable, skip_native_destructors, without_native_messages
from .profiler import CALLERS, Profiler, Unsupported
from .stack import Outward
from .torch_cupti import POLL_S, TEARDOWN, cupti, devices_in_use, wait_for_all_streams

torch: Any = sys.modules["torch"]
FOLDER = os.path.dirname(torch.__file__)

# PyTorch can only be given annotations, which would be scopes. These become its Python frames.
FRAME = re.compile(rb'"cat": ?"user_annotation",(\s*)"name": ?"\$([^":]*):(\d+) ')
#: What stopping takes for each op with its shapes, allocations and kernels. On a CPU it is 6 kB.
OP_BYTES = 8000
#: Before this version, stopping it crashes other threads that are running an op.
FIRST_FOR_ALL_THREADS = (2, 14)

COMPILERS = tuple(
    os.path.join(FOLDER, name)
    for name in (
        *("_dynamo/convert_frame", "_inductor/compile_fx", "_functorch/aot_autograd"),
        *("export/", "fx/_symbolic_trace", "jit/_trace", "onnx/"),
    )
)
#: These hold an event open, which must not outlive its session into the next.
OPEN_EVENTS = tuple(os.path.join(FOLDER, name) for name in ("autograd/", "_dynamo/", "_ops.py"))


#: True only to the compiler, as it traces the call.
is_being_compiled = (
    getattr(torch.compiler, "is_dynamo_compiling", None) or torch._utils.is_compiling
)


def as_frames(events: bytes) -> bytes:
    return FRAME.sub(rb'"cat": "python_function",\1"name": "\2(\3): ', events)


def is_inside(files: tuple[str, ...], frame: FrameType | None) -> bool:
    return any(each.f_code.co_filename.startswith(files) for each in Outward(frame))


def is_in_autograd() -> bool:
    """There, the thread's profiler is a borrowed one."""
    return bool(torch._C._current_graph_task_id() != -1)


def accelerators() -> set[Any]:
    """Only those in use, since tracing another would start its driver."""
    return {
        activity
        for activity in torch.profiler.supported_activities()
        if getattr(getattr(torch, activity.name.lower(), None), "is_initialized", bool)()
    }


class TorchProfiler(Profiler):
    package_folder = FOLDER
    ending = ".pt.trace.json"
    GROWTH = 14
    events_end_on_any_thread = True
    #: The CUDA graphs that are being captured, on any thread.
    graphs: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()
    has_run = False

    def __init__(self, scratch: str) -> None:
        super().__init__(scratch)
        # Only a session of one thread records allocations, but no other thread can stop it.
        self.needs_main_thread = on_main_thread()
        version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
        if not self.needs_main_thread and version < FIRST_FOR_ALL_THREADS:
            raise Unsupported(
                "its steps do not run on the main thread, where they are safe to capture only "
                "from PyTorch {}.{} on".format(*FIRST_FOR_ALL_THREADS)
            )
        if torch.autograd._profiler_enabled():
            raise Unsupported("another profiler was running")
        self.recording = self.paused = False
        self.result: Any = None
        self.open_step: str | None = None
        self.scopes: set[Any] = set()  # The script's own annotations that are open.
        self.ledger: native.Ledger | None = None
        self.own_rank: int | None = None
        self.traces_cuda = False

    @classmethod
    def is_capturing_a_graph(cls) -> bool:
        return bool(cls.graphs) or (
            torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        )

    @classmethod
    def may_start(cls, frame: FrameType | None) -> bool:
        unsafe = cls.is_capturing_a_graph() or is_in_autograd()
        return not unsafe and not is_inside(COMPILERS + OPEN_EVENTS, frame)

    def may_stop(self, frame: FrameType | None) -> bool:
        if frame is None:  # Our own thread, which has no stream and must not start one.
            return not self.graphs
        return not (self.is_capturing_a_graph() or is_in_autograd() or is_inside(COMPILERS, frame))

    def rank(self) -> int | None:
        return self.own_rank

    def options(self) -> Any:
        make = torch._C._profiler._ExperimentalConfig
        options = {} if self.needs_main_thread else {"profile_all_threads": True}
        if hasattr(make, "trace_only"):
            options["trace_only"] = True
        return make(**options)

    def prepare(self, give_up: Callable[[], bool]) -> float:
        backlog_s = super().prepare(give_up)
        if not cupti.is_attached and (self.graphs or not wait_for_all_streams(give_up)):
            raise Unsupported(
                "a stream of its GPU never fell idle, and starting the profiler would wait for that"
            )
        return backlog_s

    def start(self) -> None:
        # Below `torch.profiler.profile`, which imports the compiler, changes the environment, and
        # waits for the device without a limit.
        session = torch.autograd.profiler.profile(
            record_shapes=True,
            profile_memory=self.needs_main_thread,
            use_kineto=True,
            experimental_config=self.options(),
        )
        self.session = session
        session.kineto_activities |= accelerators()
        self.traces_cuda = torch.cuda.is_initialized()
        cupti.is_attached |= self.traces_cuda
        cupti.unread_captures += self.traces_cuda
        if not TorchProfiler.has_run:
            TorchProfiler.has_run = True
            # Kineto's thread is not in a forked child, whose exit would wait for it for ever.
            os.register_at_fork(after_in_child=skip_native_destructors)
        with self.quietly():
            session._prepare_trace()
        with self.quietly():
            self.recording = True
            session._start_trace()
        self.describe_job()
        if self.needs_main_thread:
            self.ledger = native.Ledger.find()

    def quietly(self) -> contextlib.ExitStack:
        """Kineto's lines would mix with the script's. `check` finds what they warn of."""
        contexts = contextlib.ExitStack()
        contexts.enter_context(native.setting(native.KINETO_LOG_LEVEL, native.SILENT))
        contexts.enter_context(without_native_messages())
        return contexts

    def describe_job(self) -> None:
        add = torch.autograd._add_metadata_json
        add("record_shapes", "1")
        if self.needs_main_thread:
            add("profile_memory", "1")
        add(CALLERS, json.dumps(" ".join(self.callers)))
        if job := torch.profiler.profile._get_distributed_info(None):
            self.own_rank = job["rank"]
            add("distributedInfo", json.dumps(job, default=lambda number: number.item()))

    def note_scope(self, scope: object) -> None:
        if self.needs_main_thread and on_main_thread():
            self.scopes.add(scope)

    def begin_measuring(self) -> None:
        super().begin_measuring()
        self.ops_before = native.ops_recorded()

    def size_bytes(self) -> int:
        ops = native.ops_recorded()
        if ops is None or self.ops_before is None:
            return super().size_bytes()
        return OP_BYTES * (ops - self.ops_before)

    @staticmethod
    def annotate(name: str) -> Callable[[], object]:
        handle = torch.autograd._record_function_with_args_enter(name)
        return functools.partial(torch.autograd._record_function_with_args_exit, handle)

    def mark_step(self, name: str, number: int) -> Callable[[], object]:
        if self.ledger:
            self.ledger.put_off_warning()
        self.open_step = f"ProfilerStep#{number}"
        end = self.annotate(self.open_step)

        def end_step() -> None:
            end()
            if self.recording:
                self.open_step = None

        return end_step

    def wait(self, give_up: Callable[[], bool]) -> bool:
        """It only asks the current streams. Another may hold a receive that is not sent yet."""
        for stream in map(torch.cuda.current_stream, devices_in_use()):
            while self.graphs or not stream.query():
                if give_up():
                    return False
                time.sleep(POLL_S)
        return True

    def pause(self) -> None:
        if self.needs_main_thread and self.recording:
            self.paused = True
            torch.autograd._enable_record_function(False)

    def wind_down(self) -> None:
        if self.recording:
            self.recording = False
            getattr(torch.autograd.profiler, "_run_on_profiler_stop", bool)()
        if self.paused and on_main_thread():
            torch.autograd._enable_record_function(True)

    def stop(self) -> None:
        # One that the script ended in the next session would write to this one's freed memory.
        # Ending it twice does nothing.
        for scope in list(self.scopes):
            if scope.run_callbacks_on_exit and scope.record is not None:
                torch.ops.profiler._record_function_exit._RecordFunction(scope.record)
        if not accelerators():  # So a GPU that is not in the trace had no work.
            torch.autograd._add_metadata_json("accelerators_in_use", "0")
        self.scopes.clear()
        self.wind_down()
        with self.quietly(), native_variable(TEARDOWN, "0"):  # `leave` knows when that is safe.
            self.result = torch.autograd._disable_profiler()
        if self.ledger:
            self.ledger.clear()

    def abandon(self) -> bool:
        self.wind_down()
        if not self.needs_main_thread:
            torch._C._autograd._clear_callbacks()
        elif on_main_thread():
            native.forget_session()
        skip_native_destructors()  # They crash on a session that was never stopped.
        return True

    def make_way(self) -> None:
        # Kineto still runs, and only a thread that has a session can stop it.
        if self.needs_main_thread:
            with self.quietly():
                self.session._start_trace()
                torch.autograd._disable_profiler()

    def write(self, path: str) -> None:
        exported = os.path.join(self.scratch, f"{os.getpid()}.json")
        with self.quietly():
            self.result.save(exported)
        self.release()
        with open(exported, "rb") as trace, open(path, "wb") as file:
            os.remove(exported)
            text = b""
            while more := trace.read(1 << 20):
                text += more
                whole = max(0, text.rfind(b'"ph":'))
                cupti.must_stay |= b"GraphLaunch" in text
                file.write(self.with_frames(text[:whole]))
                text = text[whole:]
            if not text.rstrip().endswith(b"}"):
                raise OSError(f"the trace was cut short in {self.scratch}, whose disk may be full")
            file.write(self.with_frames(text))
        cupti.unread_captures -= self.traces_cuda

    def with_frames(self, events: bytes) -> bytes:
        if self.open_step:
            events = events.replace(f'"{self.open_step}"'.encode(), b'"after the last step"')
        return as_frames(events)

    def release(self) -> None:
        self.result = None

    def leave(self, give_up: Callable[[], bool]) -> None:
        if cupti.may_detach() and not self.graphs and wait_for_all_streams(give_up):
            with self.quietly():
                cupti.detach()


PROFILER = TorchProfiler
