"""Decides when this process captures. The job comes first, so a capture may be lost."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable
from types import FrameType

from .beats import Beat, Beats, Kind
from .bounds import Bounds
from .capture import Capture
from .hooks import Hooks
from .order import Order, Stage
from .owner import TICK_S, Interruption, Owner, on_main_thread
from .process import return_freed_memory
from .profiler import Profiler, Unsupported
from .shelf import Shelf
from .stack import is_in_a_signal_handler, is_in_the_agent

# The first capture is for scripts that end soon. Loaders have by then filled their queues, which
# hides a slow one, so a script that runs on is captured again.
EARLY_STEP, SETTLED_STEP = 2, 32
MOST_CAPTURES = 6
#: How long the devices get to finish their work: at a step's end, and when the script is waiting.
PATIENCE_S, SHORT_PATIENCE_S = 30, 2
#: A capture of this size is saved in about a tenth of a second, which delays no signal's effect.
QUICK_BYTES = 64 * 10**6


class Recorder:
    def __init__(self, order: Order, on_own_steps: Callable[[], object]) -> None:
        self.order = order
        self.on_own_steps = on_own_steps
        self.bounds = Bounds(order)
        self.frameworks: list[Hooks] = []
        self.interruption = Interruption(lambda frame: self.hooks.attempt(self.interrupt, frame))
        self.reset()
        # These stay in to the end, since a profiler that is left running crashes the exit.
        self.hooks = Hooks(self.fail)
        self.hooks.install(lambda: self.hooks.before(os, "_exit", self.on_sudden_exit))
        atexit.register(self.hooks.attempt, self.on_exit)
        os.register_at_fork(after_in_child=lambda: self.hooks.attempt(self.on_fork))

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.active = True
        self.beats = Beats()
        self.marker: Beat | None = None
        self.next_step: int | None = None  # Where the marker's next capture begins.
        self.capture: Capture | None = None
        self.left_to_main_thread: Capture | None = None  # Lost, but still recording there.
        self.owner: Owner | None = None  # The latest capture's.
        self.captures = 0
        self.cut_by_graphs = 0
        self.shelf = Shelf(self.order)
        self.failed = False
        self.stopping = self.main_thread_was_stopped = False  # For `--stop`.

    def attach(self, framework: str, plan: Callable[[Hooks], object]) -> None:
        def on_error(error: BaseException) -> None:
            if hooks in self.frameworks:
                self.fail(error)
            else:
                self.order.note("capture_failed", f"this {framework} cannot be followed: {error!r}")

        hooks = Hooks(on_error)
        if self.active:
            hooks.install(lambda: plan(hooks))
        if hooks.on:
            self.frameworks.append(hooks)

    # What the frameworks' hooks tell us.

    def beat(
        self,
        profiler: type[Profiler],
        kind: Kind,
        key: Hashable,
        name: str,
        size: Callable[[], int],
    ) -> None:
        """`size` counts the arrays that the call handles."""
        with self.lock:
            if self.active and not self.stopping:
                self.follow(profiler, self.beats.count(kind, key, name, size))
        if self.stopping:
            self.stop_script()

    def stop_script(self) -> None:
        if not on_main_thread():
            if threading.main_thread().is_alive():
                self.interruption.request()
            raise SystemExit(0)
        if not self.main_thread_was_stopped:  # After that it is cleaning up.
            self.main_thread_was_stopped = True
            raise SystemExit(0)

    def expect(self, size_bytes: int) -> None:
        """That much is about to be recorded with no safe point in between."""
        with self.lock:
            capture = self.capture
            if capture and capture.running:
                capture.would_outgrow(capture.profiler.size_bytes() + size_bytes)
                self.end_if_cut(sys._getframe())

    def on_graph_capture(self) -> None:
        """What ran until now was a warm-up for the graph, whose replays are the real steps."""
        with self.lock:
            self.beats.end_loops()
            self.shelf.devalue()
            if self.capture and self.marker:
                self.cut_by_graphs += 1
                self.captures -= 1
            self.marker = None
            self.end_soon("a graph was captured")

    def yield_to_script(self, *_: object, **__: object) -> None:
        """The hook on a framework's profiler, of which only one can run."""
        self.order.note(
            "profiles_itself",
            "the script starts a profiler itself, so xplainer stood aside; give xplainer the "
            "folder that the script writes, or take its profiler out",
        )
        self.stand_down()
        with self.lock:
            self.end_soon("the script started its own profiler", SHORT_PATIENCE_S)
        # The main thread may yet come by and stop it.
        give_up = self.patience(0 if on_main_thread() else SHORT_PATIENCE_S)
        while self.capture and not give_up():
            time.sleep(TICK_S)
        with self.lock:
            if capture := self.capture:
                self.lose_capture("it could not be stopped before the script's own profiler began")
                capture.profiler.make_way()

    # When to capture.

    def follow(self, profiler: type[Profiler], beat: Beat) -> None:
        capture = self.capture
        if capture and not capture.cut:
            if beat is capture.beat:
                self.advance(capture)
            elif self.beats.has_ceased(capture.beat):
                capture.cut = "its loop had ended"
                capture.stalled = True
            else:
                capture.frames.catch_up()
        if self.outweighs_marker(beat) and profiler.may_start(sys._getframe()):
            self.marker, self.next_step = beat, beat.steps
            self.end_soon("a weightier loop began")
        elif self.marker is None and beat.steps == 1:
            self.order.reached(
                Stage.WARMING_UP,
                f"nothing ran more than {self.order.skip or EARLY_STEP} times, so the script ended "
                "in its warm-up; give it more steps, or a lower --skip",
            )
        self.end_if_cut(sys._getframe())
        if beat is not self.marker or self.capture:
            return
        if self.next_step is None:
            self.stopping = self.order.stop and self.shelf.path is not None
        elif beat.steps >= self.next_step and profiler.may_start(sys._getframe()):
            self.begin_capture(profiler, beat)

    def outweighs_marker(self, beat: Beat) -> bool:
        # A server captures dozens of graphs in turn, each after a few runs.
        warm_up = min(self.order.skip or EARLY_STEP, EARLY_STEP) << self.cut_by_graphs
        if beat is self.marker or beat.outweighed or beat.steps - beat.first_step < warm_up:
            return False
        if beat.steps < self.order.skip:
            return False
        return self.marker is None or beat.weight > self.marker.weight

    def begin_capture(self, profiler: type[Profiler], beat: Beat) -> None:
        if self.order.signalled():
            return
        self.next_step = None
        if self.captures >= MOST_CAPTURES or not self.order.stands():
            return
        try:
            session = profiler(self.order.scratch)
        except Unsupported as reason:
            self.order.reached(Stage.WARMING_UP, str(reason))
            return
        self.captures += 1
        self.order.reached(
            Stage.CAPTURING, "the script was killed before its profiler could save anything"
        )
        self.capture = Capture(session, beat, self.bounds, self.watch)
        self.owner = self.capture.owner
        self.capture.start(self.patience(PATIENCE_S))

    def advance(self, capture: Capture) -> None:
        whole = capture.end_step()
        if whole and capture.may_stop(sys._getframe()):
            self.end_capture(whole=True)
        elif whole:
            capture.cut = "it had all its steps"
        elif not capture.cut:
            capture.begin_step()

    def plan_next(self, capture: Capture) -> None:
        if capture.beat is not self.marker:
            return
        if capture.stalled and not self.shelf.holds_enough_of(capture.beat):
            self.marker = None  # Too little came of it, so any loop may take its place.
        elif not self.order.skip and capture.beat.steps < SETTLED_STEP:
            self.next_step = SETTLED_STEP

    # How a capture ends.

    def patience(self, seconds: float) -> Callable[[], bool]:
        deadline_s = time.monotonic() + seconds
        return lambda: time.monotonic() >= deadline_s or self.order.signalled()

    def watch(self) -> None:
        """The owner's thread calls this all through a capture."""
        capture = self.capture
        try:
            if capture:
                capture.check_bounds(heed_time=not self.order.signalled())
            if capture and capture.cut and capture.owner.is_main_thread:
                self.interruption.request()
            elif capture and capture.cut:
                self.end_unless_busy(None)
        except Exception as error:
            self.fail(error)

    def interrupt(self, frame: FrameType | None) -> None:
        """The main thread runs this at the watch's request, wherever it is."""
        if self.left_to_main_thread:
            self.left_to_main_thread.profiler.abandon()
            self.left_to_main_thread = None
        elif self.stopping:
            self.stop_script()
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
        if self.capture:
            self.capture.cut = self.capture.cut or reason
            self.end_if_cut(sys._getframe(), patience_s)

    def end_if_cut(self, frame: FrameType | None, patience_s: float = PATIENCE_S) -> None:
        capture = self.capture
        if capture is None or not capture.cut:
            return
        if capture.may_stop(frame) and not is_in_a_signal_handler(frame):
            self.end_capture(patience_s=patience_s)
        elif capture.owner.is_at_hand():
            capture.profiler.pause()

    def end_capture(self, whole: bool = False, patience_s: float = PATIENCE_S) -> None:
        capture = self.capture
        assert capture
        capture.frames.stop()
        if not self.failed and capture.is_too_large_to_stop() and capture.abandon():
            self.lose_capture(f"in one call, {capture.cut}")
            capture.profiler.make_way()
            self.captures = MOST_CAPTURES  # What it had recorded is never freed.
            return
        self.note_loss("the script was interrupted while it was being saved")
        too_slow = False
        if capture.running and not self.failed:
            # The devices' work is recorded meanwhile.
            out_of_time = self.patience(patience_s)
            capture.profiler.wait(lambda: out_of_time() or capture.is_too_large())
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
        if self.cut_by_graphs and self.marker is None:
            self.shelf.devalue()
        if self.shelf.enough:
            self.on_own_steps()
        self.plan_next(capture)
        capture.profiler.release()
        return_freed_memory()

    def lose_capture(self, reason: str) -> None:
        capture = self.capture
        if capture is None:
            return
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

    def stand_down(self) -> None:
        """From now on the script runs as it would alone."""
        self.active = False
        for hooks in self.frameworks:
            hooks.remove()
        self.on_own_steps()

    def fail(self, error: BaseException) -> None:
        self.hooks.on = self.failed = True
        self.order.note("capture_failed", f"the profiler failed: {error!r}")
        with contextlib.suppress(Exception):
            self.stand_down()
            if self.capture:
                self.capture.frames.stop()
                self.capture.cut = "the profiler failed"

    # How the process ends, or becomes two.

    def on_exit(self) -> None:
        self.end_at_exit()
        # A thread that comes back from native code while Python is ending aborts the process.
        if self.owner and self.owner.retired:
            self.owner.ended.wait(PATIENCE_S)

    def end_at_exit(self) -> None:
        with self.lock:
            self.stand_down()
            self.stopping = False
            capture = self.capture
            if capture is None:
                return
            interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
            hurry = interrupted or self.order.signalled()
            try:
                if hurry and capture.running and not self.is_quick(capture) and capture.abandon():
                    self.lose_capture("saving it would have delayed a signal")
                else:
                    self.end_capture(patience_s=0 if hurry else SHORT_PATIENCE_S)
            finally:
                self.lose_capture("the script was interrupted")

    def is_quick(self, capture: Capture) -> bool:
        profiler = capture.profiler
        return profiler.size_bytes() < QUICK_BYTES and profiler.wait(self.patience(0))

    def on_sudden_exit(self, *_: object, **__: object) -> None:
        """`multiprocessing` ends its processes so. Handlers and watchdogs do too, in a hurry."""
        frame = sys._getframe()
        capture = self.capture
        if capture and on_main_thread() and capture.may_stop(frame):  # noqa: SIM102
            if not is_in_a_signal_handler(frame):
                self.on_exit()

    def on_fork(self) -> None:
        capture = self.capture
        # The child of a process that runs steps is a loader. That of a launcher is a rank.
        is_rank = self.active and self.captures == 0 and self.beats.clock == 0
        self.reset()
        if capture:
            capture.abandon()
        if not is_rank:
            self.stand_down()
