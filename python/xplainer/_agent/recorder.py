"""Hears what the frameworks' hooks report, and decides which steps this process captures."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Callable, Hashable

from .beats import Beat, Beats, Kind, Mode
from .bounds import STALL_STEPS
from .capture import Capture
from .hooks import Hooks
from .observer import Observer
from .order import Order, Stage
from .owner import on_main_thread
from .phases import Clock, Phase
from .profiler import Profiler, Unsupported
from .sessions import Sessions
from .shelf import Shelf
from .stack import is_in_a_signal_handler
from .stopper import Stopper

# The first capture is for scripts that end soon. Loaders have by then filled their queues, which
# hides a slow one, so a script that runs on is captured again.
EARLY_STEP, SETTLED_STEP = 2, 32
MOST_CAPTURES = 6
# A capture that was put off waits so long for the chosen loop, while another one runs.
MOST_SILENCE_S = 2
# Few jobs accumulate more gradients for a step. An optimizer that is never seen to step holds
# `--stop` up for so many backward passes.
MOST_MICRO_BATCHES = 256


class Recorder:
    def __init__(self, order: Order, began_s: float, on_own_steps: Callable[[], object]) -> None:
        self.order = order
        self.observer = Observer(order.scratch, began_s)
        # These stay in a forked child, which may be a loader's worker.
        self.in_workers = Hooks(lambda _error: None)
        self.on_own_steps = on_own_steps
        self.frameworks: list[Hooks] = []
        # These stay in to the end, since a profiler that is left running crashes the exit.
        self.hooks = Hooks(self.fail)
        self.reset()
        self.hooks.install(lambda: self.hooks.before(os, "_exit", self.on_sudden_exit))
        atexit.register(self.hooks.attempt, self.on_exit)
        os.register_at_fork(after_in_child=lambda: self.hooks.attempt(self.on_fork))

    def reset(self) -> None:
        self.active = True
        self.beats = Beats()
        self.marker: Beat | None = None
        self.next_step: int | None = None  # Where the marker's next capture begins.
        self.sessions = Sessions(self.order, self.observer, self.hooks, self.on_capture_end)
        self.captures = 0
        self.cut_by_graphs = 0
        self.has_optimizer = False
        self.stopper = Stopper(self.hooks)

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

    def beat(
        self,
        profiler: type[Profiler],
        kind: Kind,
        key: Hashable,
        name: str,
        size: Callable[[], int],
        mode: Mode = Mode.UNKNOWN,
    ) -> None:
        """`size` counts the arrays that the call handles."""
        with self.sessions.lock:
            if not self.active:
                return
            beat = self.beats.count(kind, key, name, size)
            is_traced = self.sessions.capture is not None
            self.observer.whole_run.on_beat(beat, is_traced, profiler.runs_ahead, mode)
            if not self.stopper.has_begun:
                self.follow(profiler, beat)
            is_over = beat is self.marker and self.next_step is None and not self.sessions.capture
            is_over = is_over and not self.may_be_accumulating(beat)
        if is_over and self.order.stop and self.captures:
            self.stopper.stop()

    def on_optimizer_made(self, *_: object, **__: object) -> None:
        self.has_optimizer = True

    def may_be_accumulating(self, beat: Beat) -> bool:
        """Backward passes mark steps only until an optimizer has stepped often enough to."""
        if beat.kind is not Kind.GRADIENT or not self.has_optimizer:
            return False
        known = self.beats.known.values()
        updates = max((each.steps for each in known if each.kind is Kind.OPTIMIZER), default=0)
        return beat.steps <= MOST_MICRO_BATCHES * (1 + min(updates, self.order.skip or EARLY_STEP))

    def on_graph_capture(self) -> None:
        """What ran until now was a warm-up for the graph, whose replays are the real steps."""
        with self.sessions.lock:
            self.beats.end_loops()
            self.sessions.shelf.devalue()
            if self.sessions.capture and self.marker:
                self.cut_by_graphs += 1
                self.captures -= 1
            self.marker = None
            self.sessions.end_soon("a graph was captured")

    def yield_to_script(self, *_: object, **__: object) -> None:
        """The hook on a framework's profiler, of which only one can run."""
        self.order.note(
            "profiles_itself",
            "the script starts a profiler itself, so xplainer stood aside; give xplainer the "
            "folder that the script writes, or take its profiler out",
        )
        self.stand_down()
        self.sessions.end_for_another_profiler()

    def follow(self, profiler: type[Profiler], beat: Beat) -> None:
        sessions = self.sessions
        capture = sessions.capture
        if capture and not capture.cut:
            if beat is capture.beat:
                sessions.advance(capture)
            elif self.beats.has_ceased(capture.beat):
                capture.cut, capture.stalled = "its loop had ended", True
            else:
                capture.frames.catch_up()
        if not capture:
            self.await_order(beat)
        if self.outweighs_marker(beat) and profiler.may_start(sys._getframe()):
            self.marker, self.next_step = beat, beat.steps
            sessions.end_soon("a weightier loop began")
            if self.order.on_demand:
                self.order.note_stepping()
            if not self.order.is_due():
                self.order.note_waiting()
        elif self.marker is None and beat.steps == 1:
            self.order.reached(
                Stage.WARMING_UP,
                f"nothing ran more than {self.order.skip or EARLY_STEP} times, so the script ended "
                "in its warm-up; give it more steps, or a lower --skip",
            )
        sessions.end_if_cut(sys._getframe())
        is_due = beat is self.marker and self.next_step is not None and beat.steps >= self.next_step
        is_due = is_due and self.order.is_due()
        if is_due and not sessions.capture and profiler.may_start(sys._getframe()):
            self.begin_capture(profiler, beat)

    def await_order(self, beat: Beat) -> None:
        """For a capture that is put off until some time, or until it is asked for."""
        if self.order.take_request():
            self.sessions.shelf = Shelf(self.order, self.observer)
            self.captures, self.next_step = 0, 0
        marker = self.marker
        is_put_off = self.order.is_put_off()
        if is_put_off and marker and marker is not beat and self.next_step is not None:
            # Its loop may be long over by now, as a server's warm-up is.
            silence_s = max(MOST_SILENCE_S, STALL_STEPS * marker.period_s)
            if self.order.is_due() and time.monotonic() - marker.last_s > silence_s:
                self.marker = None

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
        if self.captures >= MOST_CAPTURES or self.sessions.has_leaked or not self.order.stands():
            if self.order.is_asked:
                self.order.reached(
                    Stage.WAITING, "it has given up capturing, since earlier ones failed"
                )
            self.order.answer()
            return
        end_phase = self.observer.whole_run.begin(Phase.PROFILER)
        try:
            session = profiler(self.order.scratch)
            self.sessions.prepare(session, beat)
            self.captures += 1
            self.sessions.begin(session, beat)
        except Unsupported as reason:
            self.order.reached(Stage.WAITING, str(reason))
            self.order.answer()
        finally:
            end_phase()

    def on_capture_end(self, capture: Capture) -> None:
        shelf = self.sessions.shelf
        self.beats.forget_periods()
        if self.cut_by_graphs and self.marker is None:
            shelf.devalue()
        if shelf.enough:
            self.on_own_steps()
        if capture.beat is not self.marker:
            return
        self.order.answer()
        if capture.stalled and not shelf.holds_enough_of(capture.beat):
            self.marker = None  # Too little came of it, so any loop may take its place.
        elif not self.order.captures_once() and capture.beat.steps < SETTLED_STEP:
            self.next_step = SETTLED_STEP

    def stand_down(self, in_child: bool = False) -> None:
        """From now on the script runs as it would alone."""
        self.active = False
        self.observer.capture = None
        for hooks in self.frameworks:
            hooks.remove()
        if not in_child:
            self.in_workers.remove()
        self.on_own_steps()

    def fail(self, error: BaseException) -> None:
        self.hooks.on = True
        self.order.note("capture_failed", f"the profiler failed: {error!r}")
        for action in (self.stand_down, self.sessions.end_after_error):
            with contextlib.suppress(Exception):
                action()

    def on_exit(self) -> None:
        self.stopper.is_exiting = True
        was_active = self.active
        self.stand_down()
        self.sessions.end_at_exit()
        if was_active:  # Otherwise the steps since then were not counted.
            self.sessions.shelf.add_end_of_run()

    def on_sudden_exit(self, *_: object, **__: object) -> None:
        """`multiprocessing` ends its processes so. Handlers and watchdogs do too, in a hurry."""
        frame, capture = sys._getframe(), self.sessions.capture
        is_safe = on_main_thread() and (capture is None or capture.may_stop(frame))
        if is_safe and not is_in_a_signal_handler(frame):
            self.on_exit()

    def on_fork(self) -> None:
        capture = self.sessions.capture
        # The child of a process that runs steps is a loader. That of a launcher is a rank.
        is_rank = self.active and self.captures == 0 and self.beats.clock == 0
        self.reset()
        self.observer.whole_run.clock.lock = Clock().lock  # Another thread may have held it.
        if capture:
            capture.abandon()
        if not is_rank:
            self.stand_down(in_child=True)
