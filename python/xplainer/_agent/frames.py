"""Records which of the user's functions a thread is in, at a bounded cost.

The frameworks' own Python tracers record every call, and can multiply the host's time. This one
switches itself off inside the framework, and inside any function that makes many calls. It learns
that such a function has returned when Python frees its frame, and with it the frame's `f_trace`.
It gives way to any tracer of the script's, and leaves nothing behind.
"""

from __future__ import annotations

import inspect
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Generator
from types import CodeType, FrameType
from typing import Any

from . import WRAPPER_FILE
from .stack import Outward, is_the_scripts, stack
from .whose_code import Files, Whose

#: Begins an event of this name, and gives the function that ends it.
Annotate = Callable[[str], Callable[[], object]]

BURST = 40  # Calls and lines after which the function that holds most of them is left alone.
#: A step's budget of those. One costs about 4 µs, so a long step's share of 2% is added.
MOST_IN_A_STEP, EVENTS_PER_S = 400, 5000
#: A library's calls are only counted. So many are a burst, and cost as much as so many events.
LIBRARY_BURST, EVENTS_IN_A_LIBRARY_BURST = 100, 5
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
#: Older versions copy a function's variables for each event, and write the copies back after it.
COPIES_VARIABLES = sys.version_info < (3, 11)
#: There, a frame with an `f_trace` keeps its line number while tracing is off, also in a traceback.
FREEZES_LINES = sys.version_info < (3, 10)

gettrace, settrace = sys.gettrace, sys.settrace


def name_of(code: CodeType, line: int | None) -> str:
    """With no line it is that of the `def`, and 0 for a file's own code, which has none."""
    line = line or (0 if code.co_name == "<module>" else code.co_firstlineno)
    return f"${os.path.basename(code.co_filename)}:{line} {code.co_name}"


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

    __slots__ = ("by_line", "code", "end", "entered", "frame_id", "is_loop", "watch")

    def __init__(self, frame: FrameType, entered: int, by_line: bool) -> None:
        self.frame_id = id(frame)
        self.entered = entered
        self.code = frame.f_code
        self.by_line = by_line
        self.is_loop = False  # It was running when the step began.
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

    def __init__(self, annotate: Annotate, files: Files) -> None:
        self.annotate = annotate
        self.files = files
        self.thread = threading.get_ident()
        self.spans: list[Span] = []
        self.muted_in: Span | None = None
        self.events = self.burst_began = self.library_calls = 0
        self.events_per_s = EVENTS_PER_S
        self.began_s = 0.0
        self.resting_since_s: float | None = None  # When its budget ran out.
        #: The libraries' frames at their last burst, unless the user's code has run since.
        self.in_last_burst: set[tuple[int, int]] = set()
        self.names_lines = True
        self.trace = self.on_event
        self.freed: Any = self.notice_freed_frames()
        next(self.freed)
        # A debugger, or a coverage tool, was there first.
        self.enabled = gettrace() is None and not FREEZES_LINES
        self.has_adopted = False

    def begin_step(self) -> None:
        self.renew_budget()
        self.adopt(stack())

    def begin_call(self, names_lines: bool = True) -> None:
        """Follows only what the hook around the caller goes on to call."""
        self.renew_budget()
        self.names_lines = names_lines
        hook = None
        for frame in reversed(stack()):
            if frame.f_code.co_filename.startswith(WRAPPER_FILE):
                break
            hook = frame
        if self.enabled and hook:
            self.mute(self.enter(hook))

    def begin_between_calls(self) -> None:
        """Follows what the running libraries call from now on, or gives that a new budget."""
        is_following = self.began_s > 0 and self.resting_since_s is None
        self.renew_budget()
        if is_following or not self.enabled:
            return
        self.resting_since_s = None
        frames = stack()
        for frame in frames:
            self.files.note_driver(frame)
        self.pass_over(
            next(
                each
                for each in frames
                if self.is_passed_over(each) and not each.f_code.co_flags & SUSPENDS
            )
        )

    def renew_budget(self) -> None:
        self.events = self.burst_began = 0
        self.began_s = time.monotonic()

    def budget(self) -> float:
        return MOST_IN_A_STEP + self.events_per_s * (time.monotonic() - self.began_s) - self.events

    def end_step(self) -> None:
        """Ends every event, so that none crosses the step's bound."""
        if threading.get_ident() == self.thread:
            self.listen(False)
            self.muted_in = self.resting_since_s = None
            self.close_from(0)

    def rest(self) -> None:
        """Until it is woken. A line's event would outlast its line, so all end here."""
        self.end_step()
        self.resting_since_s = time.monotonic()

    def is_resting(self) -> bool:
        muted_in = self.muted_in
        return self.resting_since_s is not None or (muted_in is not None and muted_in.is_loop)

    def stop(self) -> None:
        """On another thread, the followed one does the rest at its next event."""
        self.enabled = False
        self.end_step()
        if threading.get_ident() == self.thread and self.has_adopted:
            self.has_adopted = False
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
        """For the ends that cannot be noticed: of a generator's turn, a loop and a rest.

        A library that was left alone, and now proves to run the model, is followed again too.
        """
        muted_in = self.muted_in
        if (muted_in is None and not self.is_resting()) or self.budget() < BURST:
            return
        frames = stack()
        ids = list(map(id, frames))
        if muted_in is None or muted_in.is_loop or muted_in.frame_id not in ids:
            self.end_step()
            self.adopt(frames)
        elif self.budget() > MOST_IN_A_STEP // 2 + BURST:
            inside = frames[ids.index(muted_in.frame_id) :]
            if (
                not self.is_passed_over(inside[0])
                and self.files.whose(inside[0]) is not Whose.USERS
            ):
                self.close_from(self.spans.index(muted_in))
                self.release(inside[0])
                self.adopt(inside)

    def is_passed_over(self, frame: FrameType) -> bool:
        is_labelled = self.files[frame.f_code.co_filename].label_of(frame) is not None
        return is_labelled or self.files.whose(frame) is Whose.OPAQUE

    def adopt(self, frames: list[FrameType]) -> None:
        """Follows the frames that are already running. They hold the loop, so lines are named."""
        if gettrace() not in (None, self.trace):
            self.stop()
        if not self.enabled:
            return
        self.has_adopted = True
        below: list[FrameType] = []
        for frame in frames:
            code, whose = frame.f_code, self.files.whose(frame)
            if whose is Whose.USERS:
                below.clear()
                span = self.enter(frame, by_line=True)
                span.is_loop = True
                # The copies would keep the step's arrays alive.
                if COPIES_VARIABLES and code.co_flags & inspect.CO_OPTIMIZED:
                    frame.f_trace_lines = False
                self.name(span, frame.f_lineno if frame.f_trace_lines else None)
            elif self.is_passed_over(frame):
                if not code.co_flags & SUSPENDS:  # Its turn would end unnoticed.
                    below.append(frame)
            else:
                self.files.note_driver(frame)
        self.pass_over(below[0])

    def pass_over(self, frame: FrameType) -> None:
        span = self.enter(frame)
        if label := self.files[frame.f_code.co_filename].label_of(frame):
            span.end = self.annotate(label)
        self.mute(span)

    def enter(self, frame: FrameType, by_line: bool = False) -> Span:
        span = Span(frame, self.events, by_line)
        watch = Watch(self, span)
        span.watch = weakref.ref(watch, self.freed.send)
        # A generator may be suspended when the capture ends, where we could not undo it.
        frame.f_trace_lines = by_line or bool(frame.f_code.co_flags & SUSPENDS)
        frame.f_trace = watch
        self.spans.append(span)
        return span

    def name(self, span: Span, line: int | None = None) -> None:
        span.close()
        span.end = self.annotate(name_of(span.code, line))
        if not self.enabled:  # Another thread has stopped it meanwhile.
            span.close()

    def leave(self, span: Span) -> None:
        if span not in self.spans:
            return
        self.close_from(self.spans.index(span))
        if self.muted_in is not None and self.muted_in not in self.spans:
            self.muted_in = None
            self.burst_began = self.events
            if self.budget() > 0:
                self.listen(True)
            else:
                self.rest()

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
                if threading.get_ident() == self.thread:
                    self.stop()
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
        file = self.files[code.co_filename]
        if file.whose is Whose.USERS:
            self.on_users_call(frame)
        elif (file.whose is Whose.OPAQUE and code.co_name not in file.passages) or (
            file.labels and file.label_of(frame)
        ):
            if not code.co_flags & SUSPENDS and not self.freed.gi_running:
                self.count(frame)
                if self.muted_in is None and self.resting_since_s is None:
                    self.pass_over(frame)
        else:
            self.library_calls += 1
            if self.library_calls >= LIBRARY_BURST:
                self.on_library_burst(frame)

    def on_users_call(self, frame: FrameType) -> None:
        code, caller = frame.f_code, frame.f_back
        is_named = bool(code.co_flags & SUSPENDS) or code.co_name[0] != "<"
        is_callback = caller is not None and self.files.whose(caller) is not Whose.USERS
        self.in_last_burst.clear()
        # A callback or a handler is all that the user has written of the loop.
        by_line = is_named and is_callback and self.names_lines and not COPIES_VARIABLES
        span = self.enter(frame, by_line)
        if is_named:
            self.name(span, frame.f_lineno if by_line else None)
        self.count(frame)

    def on_library_burst(self, frame: FrameType) -> None:
        """Leaves alone the innermost function that has held two, unless it is a driver's."""
        self.library_calls = 0
        innermost = self.spans[-1].frame_id if self.spans else None
        frames = list(itertools.takewhile(lambda each: id(each) != innermost, Outward(frame)))
        earlier = self.in_last_burst
        self.in_last_burst = {(id(each), id(each.f_code)) for each in frames}
        self.events += EVENTS_IN_A_LIBRARY_BURST - 1
        for each in frames:
            if (id(each), id(each.f_code)) in earlier and not each.f_code.co_flags & SUSPENDS:
                if self.files.whose(each) is Whose.LIBRARYS:
                    self.mute(self.enter(each))
                    return
                break
        self.count(frame)

    def on_line(self, frame: FrameType, span: Span) -> None:
        if self.spans and self.spans[-1] is span:
            if span.by_line:
                self.name(span, frame.f_lineno)
            self.count(frame)

    def count(self, frame: FrameType) -> None:
        self.events += 1
        if self.events - self.burst_began < BURST:
            return
        self.burst_began = self.events
        for span in reversed(self.spans):
            if not span.is_loop and self.events - span.entered >= BURST // 2:
                self.leave_alone(span)
                return
        if self.budget() <= MOST_IN_A_STEP // 2:
            self.leave_loop_alone(frame)

    def leave_loop_alone(self, frame: FrameType) -> None:
        """Its body is dense, or its driver's. It is followed again from a later launch."""
        loops = [span for span in self.spans if span.is_loop]
        loop = loops[-1] if loops else None
        called = None
        for each in Outward(frame) if loop else ():
            if loop and id(each) == loop.frame_id:
                if called is None or self.files.whose(called) is not Whose.DRIVERS:
                    self.leave_alone(loop)
                else:
                    self.close_from(self.spans.index(loop) + 1)
                    self.mute(self.enter(called))
                return
            called = each
        self.rest()

    def leave_alone(self, span: Span) -> None:
        """From here on it goes by its function's name, since no line would be the right one."""
        if span.by_line:
            self.close_from(self.spans.index(span) + 1)
            self.name(span)
        self.mute(span)
