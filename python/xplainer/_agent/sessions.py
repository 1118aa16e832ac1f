"""Begins and ends the captures, one at a time. The job comes first, so one may be lost."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

from .beats import Beat
from .bounds import Bounds
from .capture import Capture
from .hooks import Hooks
from .observer import Observer
from .order import Order, Stage
from .owner import TICK_S, Interruption, Owner, on_main_thread
from .phases import Phase
from .process import return_freed_memory
from .profiler import Profiler
from .shelf import Shelf
from .stack import calling_modules, is_in_a_signal_handler, is_in_the_agent

#: How long the devices get to finish their work: at a step's end, and when the script is waiting.
PATIENCE_S, SHORT_PATIENCE_S = 30, 2
#: A capture of this size is saved in about a tenth of a second, which delays no signal's effect.
QUICK_BYTES = 64 * 10**6


class Sessions:
    def __init__(
        self, order: Order, observer: Observer, hooks: Hooks, on_end: Callable[[Capture], object]
    ) -> None:
        self.order = order
        self.observer = observer
        self.on_error = hooks.on_error
        self.on_end = on_end
        self.shelf = Shelf(order, observer)
        self.lock = threading.RLock()
        self.capture: Capture | None = None
        self.owner: Owner | None = None  # The latest capture's.
        self.left_to_main_thread: Capture | None = None  # Lost, but still recording there.
        self.has_failed = self.is_ending = False
        self.has_leaked = False  # What an abandoned capture had recorded is never freed.
        self.interruption = Interruption(lambda frame: hooks.attempt(self.interrupt, frame))

    def prepare(self, profiler: Profiler, beat: Beat) -> None:
        backlog_s = profiler.prepare(self.patience(PATIENCE_S))
        self.observer.whole_run.add_backlog(beat, backlog_s)
        profiler.callers = calling_modules()
        if step_s := beat.untraced_step_s(backlog_s):
            profiler.untraced_step_ns = round(step_s * 1e9)

    def begin(self, profiler: Profiler, beat: Beat) -> None:
        self.order.reached(
            Stage.CAPTURING, "the script was killed before its profiler could save anything"
        )
        bounds = Bounds(self.order, min(beat.threads, threading.active_count()))
        self.capture = Capture(profiler, beat, bounds, self.watch)
        self.owner = self.capture.owner
        self.capture.start()
        self.observer.capture = self.capture.observed

    def advance(self, capture: Capture) -> None:
        whole = capture.end_step()
        if whole and capture.may_stop(sys._getframe()):
            self.end(capture, PATIENCE_S, whole=True)
        elif whole:
            capture.cut = "it had all its steps"
        elif not capture.cut:
            capture.begin_step()

    def expect(self, size_bytes: int) -> None:
        """That much is about to be recorded with no safe point in between."""
        with self.lock:
            capture = self.capture
            if capture and capture.running:
                capture.would_outgrow(capture.profiler.size_bytes() + size_bytes)
                self.end_if_cut(sys._getframe())

    def patience(self, seconds: float) -> Callable[[], bool]:
        deadline_s = time.monotonic() + seconds
        return lambda: time.monotonic() >= deadline_s or self.order.signalled()

    def watch(self) -> None:
        """The owner's thread calls this all through a capture."""
        capture = self.capture
        if capture is None:
            return
        try:
            capture.check_bounds(heed_time=not self.order.signalled())
            if capture.running and self.order.is_withdrawn():
                capture.cut = capture.cut or "`xplainer capture` was interrupted"
            if capture.cut and capture.owner.is_main_thread:
                self.interruption.request()
            elif capture.cut:
                self.end_unless_busy(None)
        except Exception as error:
            self.on_error(error)

    def interrupt(self, frame: FrameType | None) -> None:
        """The main thread runs this at the watch's request, wherever it is."""
        if self.left_to_main_thread:
            self.left_to_main_thread.profiler.abandon()
            self.left_to_main_thread = None
        elif not is_in_the_agent(frame):
            self.end_unless_busy(frame)

    def end_unless_busy(self, frame: FrameType | None) -> None:
        # Whoever holds the lock may be waiting for this thread.
        if self.lock.acquire(blocking=False):
            try:
                self.end_if_cut(frame, SHORT_PATIENCE_S)
            finally:
                self.lock.release()

    def end_soon(self, reason: str, patience_s: float = PATIENCE_S) -> None:
        with self.lock:
            if self.capture:
                self.capture.cut = self.capture.cut or reason
                self.end_if_cut(sys._getframe(), patience_s)

    def end_if_cut(self, frame: FrameType | None, patience_s: float = PATIENCE_S) -> None:
        capture = self.capture
        if capture is None or not capture.cut:
            return
        if capture.may_stop(frame) and not is_in_a_signal_handler(frame):
            self.end(capture, patience_s)
        elif capture.owner.is_at_hand():
            capture.profiler.pause()

    def end(self, capture: Capture, patience_s: float, whole: bool = False) -> None:
        end_phase = self.observer.whole_run.begin(Phase.PROFILER, counts=False)
        try:
            self.save(capture, patience_s, whole)
        finally:
            end_phase()

    def save(self, capture: Capture, patience_s: float, whole: bool) -> None:
        self.observer.capture = None
        capture.frames.stop()
        if not self.has_failed and capture.is_too_large_to_stop() and capture.abandon():
            self.lose(f"in one call, {capture.cut}")
            self.has_leaked = True
            self.order.answer()
            capture.profiler.make_way()
            return
        self.note_loss("the script was interrupted while it was being saved")
        too_slow = is_idle = False
        if capture.running and not self.has_failed:
            # The devices' work is recorded meanwhile.
            out_of_time = self.patience(patience_s)
            began_s = time.monotonic()
            is_idle = capture.profiler.wait(lambda: out_of_time() or capture.is_too_large())
            backlog_s = time.monotonic() - began_s
            self.observer.whole_run.add_backlog(capture.beat, backlog_s, capture.window)
            whole = whole and not capture.is_too_large()
            too_slow = capture.profiler.size_bytes() > QUICK_BYTES
        try:
            capture.stop()
        finally:
            self.capture = capture if capture.running else None
        if too_slow and self.order.signalled():
            self.note_loss("saving it would have delayed what the script does about a signal")
        elif capture.stopped and self.order.stands():
            self.shelf.offer(capture, whole)
        self.on_end(capture)
        capture.profiler.release()
        return_freed_memory()
        if is_idle and capture.stopped and not self.is_ending and not self.order.signalled():
            capture.profiler.leave(self.patience(SHORT_PATIENCE_S))

    def lose(self, reason: str) -> None:
        capture = self.capture
        if capture is None:
            return
        self.observer.capture = None
        if not capture.abandon():
            capture.stop()
        capture.owner.retire()
        if not capture.owner.is_at_hand():
            self.left_to_main_thread = capture
            self.interruption.request()
        self.capture = None
        self.note_loss(reason)

    def note_loss(self, reason: str) -> None:
        self.order.reached(Stage.CAPTURING, f"the capture was lost, since {reason}")

    def end_after_error(self) -> None:
        self.has_failed = True
        if self.capture:
            self.capture.cut = "the profiler failed"
            self.capture.frames.stop()

    def end_for_another_profiler(self) -> None:
        self.end_soon("the script started its own profiler", SHORT_PATIENCE_S)
        # The main thread may yet come by and stop it.
        give_up = self.patience(0 if on_main_thread() else SHORT_PATIENCE_S)
        while self.capture and not give_up():
            time.sleep(TICK_S)
        with self.lock:
            if capture := self.capture:
                self.lose("it could not be stopped before the script's own profiler began")
                capture.profiler.make_way()

    def end_at_exit(self) -> None:
        self.is_ending = True
        interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        hurry = interrupted or self.order.signalled()
        with self.lock:
            capture = self.capture
            try:
                if capture and hurry and not self.is_quick(capture) and capture.abandon():
                    self.lose("saving it would have delayed a signal")
                elif capture:
                    self.end(capture, 0 if hurry else SHORT_PATIENCE_S)
            finally:
                self.lose("the script was interrupted")
        # A thread that comes back from native code while Python is ending aborts the process.
        if self.owner and self.owner.retired:
            self.owner.ended.wait(PATIENCE_S)

    def is_quick(self, capture: Capture) -> bool:
        profiler = capture.profiler
        return not capture.running or (
            profiler.size_bytes() < QUICK_BYTES and profiler.wait(self.patience(0))
        )
