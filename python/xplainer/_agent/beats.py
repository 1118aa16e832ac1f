"""Chooses, among the things that a script does again and again, the one that marks its steps."""

from __future__ import annotations

import enum
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable

from .owner import on_main_thread
from .pace import Pace

#: So many steps tell a loop's pace, and it is taken from at most so many.
FEWEST_TIMED_STEPS, MOST_TIMED_STEPS = 5, 32
#: One step that takes so many times as long as any other is no part of that pace.
STALL_RATIO = 1.5


class Kind(enum.IntEnum):
    """The later ones are surer signs of a step."""

    CALL = enum.auto()  # A compiled function, a graph or a module has returned.
    GRADIENT = enum.auto()
    OPTIMIZER = enum.auto()
    ANNOTATION = enum.auto()  # The script is about to mark a step itself.


class Mode(enum.Enum):
    """How a model was called, where its framework can tell."""

    UNKNOWN = enum.auto()
    WITH_GRADIENTS = enum.auto()
    WITHOUT_GRADIENTS = enum.auto()
    EVALUATING = enum.auto()  # Without them, and in its mode for evaluation.


class Beat:
    """One thing that repeats, on the main thread or on any of the others."""

    def __init__(self, kind: Kind, name: str, size: int) -> None:
        self.kind = kind
        self.name = name
        self.on_main_thread = on_main_thread()
        # A training step handles more arrays than loading, sampling or evaluation do.
        self.weight = (self.on_main_thread, kind, "train" in name.lower(), size)
        #: The steps that have ended, which is also the number of the one that now begins.
        self.steps = -1 if kind is Kind.ANNOTATION else 0
        self.first_step = 0  # Of its present loop.
        self.last = 0  # On the clock of `Beats`, as is the next.
        self.longest_period = 0
        self.outweighed = False  # Whether a weightier beat came during its last period.
        self.last_s = time.monotonic()
        self.period_s = 0.0
        #: The latest, since the last capture.
        self.untraced_periods_s: deque[float] = deque(maxlen=MOST_TIMED_STEPS)
        self.seen = threading.local()  # Ids of threads that have ended are given out again.
        self.threads = 0
        # The rest is kept by WholeRun.
        self.pace: Pace | None = None
        self.lead_steps = 0  # Those of the weightiest beat, at this one's last call.
        self.evaluates = self.is_in_evaluation = False

    def untraced_step_s(self, backlog_s: float) -> float | None:
        """`backlog_s` is how far the devices were behind the host after the last of them."""
        periods_s = list(self.untraced_periods_s)[1:]  # The first may have a capture's end in it.
        if len(periods_s) < FEWEST_TIMED_STEPS or self.threads > 1:
            return None
        # Not the median, since a loader's workers make every few steps long, and the rest short.
        *usual_s, longest_s = sorted(periods_s)
        is_stall = longest_s > STALL_RATIO * usual_s[-1]
        return statistics.fmean(usual_s if is_stall else periods_s) + backlog_s / len(periods_s)

    def note_thread(self) -> None:
        if not vars(self.seen):
            self.seen.here = True
            self.threads += 1


class Beats:
    MOST = 256  # A script may make new functions or modules without end.

    def __init__(self) -> None:
        self.clock = 0  # Counts every beat's every call.
        self.known: dict[Hashable, Beat] = {}

    def count(self, kind: Kind, key: Hashable, name: str, size: Callable[[], int]) -> Beat:
        self.clock += 1
        key = (on_main_thread(), kind, key)
        # The dictionary stays in the order of the last calls.
        beat = self.known.pop(key, None) or Beat(kind, name, size())
        beat.outweighed = False
        if beat.last:
            beat.longest_period = max(beat.longest_period, self.clock - beat.last)
            for other in reversed(self.known.values()):
                if other.last < beat.last:
                    break
                beat.outweighed |= other.weight > beat.weight
        beat.steps += 1
        beat.last = self.clock
        now_s = time.monotonic()
        beat.period_s, beat.last_s = now_s - beat.last_s, now_s
        beat.untraced_periods_s.append(beat.period_s)
        beat.note_thread()
        self.known[key] = beat
        if len(self.known) > self.MOST:
            del self.known[next(iter(self.known))]
        return beat

    def end_loops(self) -> None:
        """Whatever repeats from now on is warming up again."""
        for beat in self.known.values():
            beat.first_step = beat.steps

    def forget_periods(self) -> None:
        for beat in self.known.values():
            beat.untraced_periods_s.clear()

    def has_ceased(self, beat: Beat) -> bool:
        """Whether so much else has run since that its loop must be over."""
        return self.clock - beat.last > 4 * beat.longest_period + 100
