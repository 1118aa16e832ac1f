"""The frame tracers of one capture: one for each thread that takes its steps."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType

from .frames import Annotate, FrameTracer
from .hooks import Hooks
from .owner import Interruption
from .stack import Outward, is_in_the_agent
from .whose_code import Files

EVENT_LOOPS = ("asyncio/base_events.py", "asyncio/runners.py")


class Tracers:
    def __init__(self, annotate: Annotate, framework_folders: Iterable[str]) -> None:
        self.annotate = annotate
        self.files = Files(framework_folders)
        self.own = threading.local()
        self.all: list[FrameTracer] = []
        self.hooks = Hooks(lambda _error: self.stop())
        self.interruption = Interruption(
            lambda frame: self.hooks.attempt(self.on_main_thread, frame)
        )
        self.has_stopped = self.follows_new_threads = False

    def of_this_thread(self) -> FrameTracer | None:
        return getattr(self.own, "tracer", None)

    def follow_this_thread(self) -> FrameTracer:
        tracer = self.of_this_thread()
        if tracer is None:
            tracer = self.own.tracer = FrameTracer(self.annotate, self.files)
            self.all.append(tracer)
        tracer.enabled &= not self.has_stopped
        if tracer.enabled and not self.hooks.on:
            self.hooks.install(self.hide)
        return tracer

    def hide(self) -> None:
        # Tracing is off inside a hook, so the script is told of no tracer, and restores none.
        self.hooks.before(sys, "gettrace", lambda: None)
        self.hooks.before(sys, "settrace", lambda *_: self.here(FrameTracer.stop))

    def follow_new_threads(self) -> None:
        """Some servers start one for each request."""
        if self.follows_new_threads or not self.hooks.on:
            return
        self.follows_new_threads = True

        def begin(*_: object) -> None:
            self.follow_this_thread().begin_call()

        self.hooks.install(
            lambda: self.hooks.around(threading.Thread, "_bootstrap_inner", begin, is_open=True)
        )

    def follow_event_loop(self) -> None:
        """Its coroutines handle the requests, and give the model's calls to other threads."""
        main = sys._current_frames().get(threading.main_thread().ident or 0)
        if [each for each in Outward(main) if each.f_code.co_filename.endswith(EVENT_LOOPS)]:
            self.interruption.request()

    def on_main_thread(self, frame: FrameType | None) -> None:
        if not is_in_the_agent(frame):
            self.follow_this_thread().begin_between_calls()

    def here(self, action: Callable[[FrameTracer], object]) -> None:
        if tracer := self.of_this_thread():
            action(tracer)

    def catch_up(self) -> None:
        self.here(FrameTracer.catch_up)

    def end_step(self) -> None:
        self.here(FrameTracer.end_step)

    def stop(self) -> None:
        self.has_stopped = True
        self.hooks.remove()
        for tracer in self.all:
            tracer.enabled = False
        self.here(FrameTracer.stop)

    def end_other_threads_events(self) -> None:
        for tracer in self.all:
            for span in reversed(tracer.spans[:]):
                span.close()
