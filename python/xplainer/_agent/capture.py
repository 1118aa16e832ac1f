"""One session of a framework's profiler, from one bound of a step to a later one."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from types import FrameType

from .beats import Beat, Kind
from .bounds import MOST_OVERSHOOT, Bounds
from .observer import Observations
from .owner import Owner
from .pace import Window
from .profiler import Profiler


class Capture:
    """A signal's handler may raise anywhere in here, so each method can follow any other."""

    def __init__(
        self, profiler: Profiler, beat: Beat, bounds: Bounds, watch: Callable[[], object]
    ) -> None:
        self.profiler = profiler
        self.beat = beat
        self.bounds = bounds
        self.first_step = beat.steps
        #: Those with a period, which runs to the next one's start.
        self.steps = 0
        self.observed = Observations(profiler.annotate, [profiler.package_folder])
        self.frames = self.observed.frames
        self.window = beat.pace.open_window() if beat.pace else Window([])
        self.end_marker: Callable[[], object] | None = None
        self.running = False
        self.stopped = False
        #: Why it must end as soon as that is safe.
        self.cut: str | None = None
        self.stalled = self.outgrown = False
        self.has_ended_a_step = False
        self.began_s = self.step_began_s = time.monotonic()
        self.slowest_step_s = beat.period_s
        self.size_at_step_bytes = 0
        self.owner = Owner(profiler.needs_main_thread, watch)

    def start(self) -> None:
        def start() -> None:
            with self.abandoning_on_error():
                self.profiler.start()
                self.profiler.begin_measuring()
                self.began_s = self.step_began_s = time.monotonic()
                self.running = True

        self.owner.run(start)
        self.begin_step()

    def begin_step(self) -> None:
        self.step_began_s = time.monotonic()
        if self.beat.kind is not Kind.ANNOTATION:
            self.end_marker = self.profiler.mark_step(self.beat.name, self.beat.steps)
        self.frames.follow_this_thread().begin_step()
        if self.beat.threads > 1:
            self.frames.follow_new_threads()
        if not self.beat.on_main_thread:
            self.frames.follow_event_loop()

    def end_step(self) -> bool:
        """Gives whether that was the last one that was asked for."""
        self.frames.end_step()
        self.observed.samples.end_step()
        self.close_marker()
        self.has_ended_a_step = True
        self.steps = self.beat.steps - self.first_step - 1
        self.slowest_step_s = max(self.slowest_step_s, time.monotonic() - self.step_began_s)
        if self.bounds.is_whole(self.steps, time.monotonic() - self.began_s):
            return True
        if self.running:
            # It is better to end here than in the middle of the next step.
            size_bytes = self.profiler.size_bytes()
            self.would_outgrow(2 * size_bytes - self.size_at_step_bytes)
            self.size_at_step_bytes = size_bytes
        return False

    def close_marker(self) -> None:
        end, self.end_marker = self.end_marker, None
        if end:
            end()

    def would_outgrow(self, size_bytes: int) -> bool:
        reason = self.bounds.too_large(size_bytes)
        if reason and not self.cut:
            self.cut, self.outgrown = reason, True
        return reason is not None

    def is_too_large(self) -> bool:
        return self.would_outgrow(self.profiler.size_bytes())

    def is_too_large_to_stop(self) -> bool:
        """Nothing can interrupt a long native call, such as a loop in TorchScript."""
        return self.running and self.would_outgrow(int(self.profiler.size_bytes() / MOST_OVERSHOOT))

    def check_bounds(self, heed_time: bool) -> None:
        if self.cut or not self.running:
            return
        if not self.is_too_large() and heed_time:
            now_s = time.monotonic()
            times_s = now_s - self.began_s, now_s - self.step_began_s, self.slowest_step_s
            if reason := self.bounds.too_long(*times_s):
                self.cut, self.stalled = reason, True

    def may_stop(self, frame: FrameType | None) -> bool:
        return self.owner.is_at_hand() and self.profiler.may_stop(frame)

    def stop(self) -> None:
        def stop() -> None:
            if self.running:
                with self.abandoning_on_error():
                    self.running = False
                    self.profiler.stop()
                    self.stopped = True

        self.frames.stop()
        self.window.is_open = False
        if self.running and self.profiler.events_end_on_any_thread:
            self.frames.end_other_threads_events()
            self.observed.end_events()
        try:
            self.owner.run(stop)
        finally:
            if not self.running:
                self.owner.retire()
        self.close_marker()

    @contextlib.contextmanager
    def abandoning_on_error(self) -> Iterator[None]:
        """A profiler that is half started, or half stopped, would record without end."""
        try:
            yield
        except BaseException:
            self.running = False
            self.profiler.abandon()
            raise

    def abandon(self) -> bool:
        self.frames.stop()
        if self.running and not self.profiler.abandon():
            return False
        self.running = False
        return True
