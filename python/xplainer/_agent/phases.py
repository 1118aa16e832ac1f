"""Times what a script does besides its steps."""

from __future__ import annotations

import _thread
import time
from collections.abc import Callable


class Phase:
    """A profile has them under these names. src/activity/stated_run.h is the other end."""

    COMPILING, EVALUATION, CHECKPOINT, PROFILER = (
        "compiling",
        "evaluation",
        "checkpoint",
        "profiler",
    )
    ALL = (COMPILING, EVALUATION, CHECKPOINT, PROFILER)


class Clock:
    """Each moment goes to the phase that began last, or to none."""

    def __init__(self) -> None:
        self.totals_s = dict.fromkeys(Phase.ALL, 0.0)
        self.counts = dict.fromkeys(Phase.ALL, 0)
        self.firsts_s: dict[str, float] = {}  # Known once there is a second.
        self.open: dict[object, str] = {}
        self.since_s = 0.0
        self.lock = _thread.RLock()

    def settle(self) -> float:
        now_s = time.monotonic()
        if self.open:
            self.totals_s[next(reversed(self.open.values()))] += now_s - self.since_s
        self.since_s = now_s
        return now_s

    def is_in(self, phase: str) -> bool:
        return phase in list(self.open.values())

    def count(self, phase: str) -> None:
        self.counts[phase] += 1
        if self.counts[phase] == 2:
            self.firsts_s[phase] = self.totals_s[phase]

    def begin(self, phase: str, counts: bool | None = None) -> Callable[[], None]:
        """Gives the function that ends it. Unless told, it counts the outermost of its kind."""
        key = object()
        with self.lock:
            self.settle()
            if not self.is_in(phase) if counts is None else counts:
                self.count(phase)
            self.open[key] = phase

        def end() -> None:
            with self.lock:
                self.settle()
                self.open.pop(key, None)

        return end

    def read_s(self) -> float:
        """A time that stands still during the phases."""
        with self.lock:
            return self.settle() - sum(self.totals_s.values())
