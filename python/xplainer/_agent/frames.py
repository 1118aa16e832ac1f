"""Records which of the user's functions a thread is in, at a bounded cost.

The frameworks' own Python tracers record every call, and can multiply the host's time. This one
switches itself off inside the framework, and inside any function that makes many calls. It learns
that such a function has returned when Python frees its frame, and with it the frame's `f_trace`.
It gives way to any tracer of the script's, and leaves nothing behind.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable, Generator
from types import FrameType
from typing import Any

from . import OWN_FILES
from .hooks import Hooks
from .stack import is_the_scripts, stack

#: Begins an event of this name, and gives the function that ends it.
Annotate = Callable[[str], Callable[[], object]]

BURST = 40  # Calls and lines after which the function that holds most of them is left alone.
MOST_IN_A_STEP = 400
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
#: Older versions copy a function's variables for each event, and write the copies back after it.
COPIES_VARIABLES = sys.version_info < (3, 11)
#: There, a frame with an `f_trace` keeps its line number while tracing is off, also in a traceback.
FREEZES_LINES = sys.version_info < (3, 10)

gettrace, settrace = sys.gettrace, sys.settrace


@functools.cache
def is_users(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return not installed and not file.startswith(LIBRARIES)


def raise_in(frame: FrameType, error: BaseException) -> None:
    """Has the frame's next instruction raise it, which also ends the tracing."""

    def trace(*_: object) -> None:
        frame.f_trace_opcodes = False
        raise error

    frame.f_trace, frame.f_trace_opcodes = trace, True
    if gettrace() is None:
        settrace(lambda *_: None)


class Span:
    """A frame that is running. It holds no reference to it, which would keep it alive."""

    __slots__ = ("by_line", "end", "entered", "frame_id", "watch")

    def __init__(self, frame: FrameType, entered: int, by_line: bool) -> None:
        self.frame_id = id(frame)
        self.entered = entered
        self.by_line = by_line
        self.end: Callable[[], object] | None = None
        self.watch: weakref.ref[Watch] | None = None

    def close(self) -> None:
        end, self.end = self.end, None
        if end:
            end()


class Watch:
    """A frame's `f_trace`."""

    __slots__ = ("__weakref__", "span", "tracer")

    def __init__(self, tracer: FrameTracer, span: Span) -> None:
        self.tracer = tracer
        self.span = span

    def __call__(self, frame: FrameType, event: str, _: object) -> None:
        self.tracer.on_event(frame, event, self.span)


class FrameTracer:
    """It follows the thread that made it. Any thread may stop it."""

    def __init__(self, annotate: Annotate, framework_folder: str) -> None:
        self.annotate = annotate
        self.opaque = (framework_folder + os.sep, *OWN_FILES)
        self.thread = threading.get_ident()
        self.spans: list[Span] = []
        self.muted_in: Span | None = None
        self.events = self.burst_began = 0
        self.trace = self.on_event
        self.freed: Any = self.notice_freed_frames()
        next(self.freed)
        self.hooks = Hooks(lambda _error: self.stop())
        # A debugger, or a coverage tool, was there first.
        self.enabled = gettrace() is None and not FREEZES_LINES
        self.has_begun = False

    def plan(self) -> None:
        # Tracing is off inside a hook, so the script is told of no tracer, and restores none.
        self.hooks.before(sys, "gettrace", lambda: None)
        self.hooks.before(sys, "settrace", self.give_way)

    def give_way(self, *_: object) -> None:
        if threading.get_ident() == self.thread:
            self.stop()

    def begin_step(self) -> None:
        if self.enabled and not self.has_begun:
            self.has_begun = True
            self.hooks.install(self.plan)
        self.events = self.burst_began = 0
        self.adopt(stack())

    def end_step(self) -> None:
        """Ends every event, so that none crosses the step's bound."""
        if threading.get_ident() == self.thread:
            self.listen(False)
            self.muted_in = None
            self.close_from(0)

    def stop(self) -> None:
        """On another thread, the followed one does the rest at its next event."""
        self.enabled = False
        self.hooks.remove()
        self.end_step()
        if threading.get_ident() == self.thread and self.has_begun:
            self.has_begun = False
            for frame in stack():
                self.release(frame)
                frame.f_trace_lines = True  # A debugger may have replaced our `f_trace` already.

    def listen(self, on: bool) -> None:
        if gettrace() in (None, self.trace):
            settrace(self.trace if on else None)
        else:
            self.enabled = False

    def close_from(self, depth: int) -> None:
        while len(self.spans) > depth:
            span = self.spans.pop()
            span.watch = None
            span.close()

    def release(self, frame: FrameType) -> None:
        if type(frame.f_trace) is Watch:
            frame.f_trace, frame.f_trace_lines = None, True

    def catch_up(self) -> None:
        """For the ends that cannot be noticed: those of a generator's turn, and of a loop."""
        muted_in = self.muted_in
        if muted_in is None or self.events >= MOST_IN_A_STEP:
            return
        if threading.get_ident() != self.thread:
            return
        frames = stack()
        if muted_in.by_line or muted_in.frame_id not in map(id, frames):
            self.end_step()
            self.adopt(frames)

    def adopt(self, frames: list[FrameType]) -> None:
        """Follows the frames that are already running. They hold the loop, so lines are named."""
        if gettrace() not in (None, self.trace):
            self.stop()
        if not self.enabled:
            return
        below: list[FrameType] = []
        for frame in frames:
            code = frame.f_code
            if code.co_filename.startswith(self.opaque):
                below.append(frame)
            elif is_users(code.co_filename):
                below.clear()
                span = self.enter(frame, by_line=True)
                # The copies would keep the step's arrays alive.
                if COPIES_VARIABLES and code.co_flags & inspect.CO_OPTIMIZED:
                    frame.f_trace_lines = False
                self.name(span, frame, frame.f_lineno if frame.f_trace_lines else None)
        self.mute(self.enter(below[0]))

    def enter(self, frame: FrameType, by_line: bool = False) -> Span:
        span = Span(frame, self.events, by_line)
        watch = Watch(self, span)
        span.watch = weakref.ref(watch, self.freed.send)
        # A generator may be suspended when the capture ends, where we could not undo it.
        frame.f_trace_lines = by_line or bool(frame.f_code.co_flags & SUSPENDS)
        frame.f_trace = watch
        self.spans.append(span)
        return span

    def name(self, span: Span, frame: FrameType, line: int | None = None) -> None:
        code = frame.f_code
        span.close()
        place = f"{os.path.basename(code.co_filename)}:{line or code.co_firstlineno}"
        span.end = self.annotate(f"${place} {code.co_name}")

    def leave(self, span: Span) -> None:
        if span not in self.spans:
            return
        self.close_from(self.spans.index(span))
        if self.muted_in is not None and self.muted_in not in self.spans:
            self.muted_in = None
            self.burst_began = self.events
            if self.events < MOST_IN_A_STEP:
                self.listen(True)
            else:
                # Until the next step. A line's event would outlast its line, so all end here.
                self.close_from(0)

    def mute(self, span: Span) -> None:
        self.muted_in = span
        self.listen(False)

    def notice_freed_frames(self) -> Generator[None, weakref.ref[Watch], None]:
        """Python drops what a finalizer raises, and a signal's handler may raise at any time.

        A generator is inside its `try` from its first instruction, so it can pass that on.
        """
        while True:
            try:
                while True:
                    freed = yield
                    if threading.get_ident() != self.thread:
                        continue
                    if not self.enabled:
                        self.stop()
                    for span in [each for each in self.spans if each.watch is freed]:
                        self.leave(span)
            except GeneratorExit:
                return
            except BaseException as error:
                self.stop()
                if is_the_scripts(error):
                    raise_in(sys._getframe(1), error)

    def on_event(self, frame: FrameType, event: str, span: Any) -> None:
        try:
            if not self.enabled or threading.get_ident() != self.thread:
                self.give_way()
                self.release(frame)
            elif event == "call":
                self.on_call(frame)
            elif event == "return":
                self.leave(span)
            elif event == "line":
                self.on_line(frame, span)
        except BaseException as error:
            self.stop()
            if is_the_scripts(error):
                raise
        if COPIES_VARIABLES and (frame.f_code.co_freevars or frame.f_code.co_cellvars):
            _ = frame.f_locals  # Else what another thread has just assigned would be undone.

    def on_call(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_filename.startswith(self.opaque):
            if not code.co_flags & SUSPENDS and not self.freed.gi_running:
                self.events += 1
                self.mute(self.enter(frame))
            return
        span = self.enter(frame)
        if is_users(code.co_filename) and (code.co_flags & SUSPENDS or code.co_name[0] != "<"):
            self.name(span, frame)
        self.count(frame)

    def on_line(self, frame: FrameType, span: Span) -> None:
        if self.spans and self.spans[-1] is span:
            if span.by_line:
                self.name(span, frame, frame.f_lineno)
            self.count(frame)

    def count(self, frame: FrameType) -> None:
        self.events += 1
        if self.events - self.burst_began < BURST:
            return
        self.burst_began = self.events
        for span in reversed(self.spans):
            if not span.by_line and self.events - span.entered >= BURST // 2:
                self.mute(span)
                return
        if self.events >= MOST_IN_A_STEP // 2:
            self.leave_loop_alone(frame)

    def leave_loop_alone(self, frame: FrameType | None) -> None:
        """The loop's own body is dense. It goes by its function's name until the next launch."""
        loop = next((span for span in reversed(self.spans) if span.by_line), None)
        while loop is not None and frame is not None and id(frame) != loop.frame_id:
            frame = frame.f_back
        if loop is None or frame is None:
            self.end_step()
            return
        self.close_from(self.spans.index(loop) + 1)
        self.name(loop, frame)
        self.mute(loop)
