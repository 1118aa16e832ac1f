"""How long the steps of one loop take over the whole run, in a fixed amount of memory."""

from __future__ import annotations

import statistics
from collections import deque

#: So many steps on each side of a capture tell the pace around it.
NEARBY_STEPS = 32
#: The steps up to this one may still be warming up.
WARM_UP_STEPS = 3


def spread(seconds: float, periods_s: list[float], steps: int) -> list[float]:
    """Over the last so many steps, of which the list may lack the earlier ones."""
    first = len(periods_s) - steps
    return [
        each + seconds / steps if place >= first else each for place, each in enumerate(periods_s)
    ]


class Window:
    """The periods in one capture, and those around it."""

    def __init__(self, before_s: list[float]) -> None:
        self.captured_s: list[float] = []
        self.captured_waits_s: list[float] = []  # For a loader.
        self.nearby_s = before_s
        self.steps_after = 0
        self.is_open = True


class Pace:
    """Its times are those of `Clock.read_s`."""

    def __init__(self, now_s: float) -> None:
        self.first_s = self.last_s = now_s
        self.steps = 1
        self.recent_s: deque[float] = deque(maxlen=NEARBY_STEPS)
        self.untraced_s = 0.0
        self.untraced_steps = 0
        self.untraced_waits_s = self.waited_s = 0.0  # The second is the run's, at the last step.
        #: How far the devices fell behind in so many steps, and the steps since they caught up.
        self.backlog = 0.0, 1
        self.steps_ahead = 0
        self.slowest = 0.0, 0  # An untraced step's period and number.
        self.windows: list[Window] = []

    def add(self, now_s: float, number: int, is_traced: bool, waited_s: float) -> None:
        period_s, self.last_s = max(0.0, now_s - self.last_s), now_s
        wait_s, self.waited_s = waited_s - self.waited_s, waited_s
        self.steps += 1
        if is_traced:
            for window in self.windows:
                if window.is_open:
                    window.captured_s.append(period_s)
                    window.captured_waits_s.append(wait_s)
        elif self.steps > WARM_UP_STEPS:
            self.recent_s.append(period_s)
            self.untraced_s += period_s
            self.untraced_steps += 1
            self.steps_ahead += 1
            self.untraced_waits_s += wait_s
            self.slowest = max(self.slowest, (period_s, number))
            for window in self.windows[:]:
                window.nearby_s.append(period_s)
                window.steps_after += 1
                if window.steps_after == NEARBY_STEPS:
                    self.windows.remove(window)

    def add_backlog(self, backlog_s: float, window: Window | None) -> None:
        """The devices took that much longer than the host, in a window or in the latest steps."""
        self.last_s += backlog_s
        if window:
            window.captured_s = spread(backlog_s, window.captured_s, len(window.captured_s))
        elif self.steps_ahead:
            self.untraced_s += backlog_s
            self.backlog = backlog_s, self.steps_ahead
            latest = spread(backlog_s, list(self.recent_s), self.steps_ahead)
            self.recent_s = deque(latest, NEARBY_STEPS)
        self.steps_ahead = 0

    def likely_backlog_s(self) -> float:
        """Nobody waits for the devices after the last step, so this goes by the last wait."""
        backlog_s, steps = self.backlog
        return backlog_s * min(1, self.steps_ahead / steps)

    def open_window(self) -> Window:
        self.windows.append(Window(list(self.recent_s)))
        return self.windows[-1]

    def usual_s(self) -> float:
        if self.recent_s:
            return statistics.median(self.recent_s)
        return (self.last_s - self.first_s) / max(1, self.steps - 1)
