"""A job's own measure of its steps, with no profiler."""

import time

WARM_UP_STEPS = 10


class Stopwatch:
    def __init__(self) -> None:
        self.ends_s: list[float] = []

    def end_step(self) -> None:
        self.ends_s.append(time.perf_counter())

    def write(self, path: str | None) -> None:
        """The mean step, in seconds."""
        ends_s = self.ends_s[WARM_UP_STEPS:]
        if path:
            with open(path, "w") as file:
                print((ends_s[-1] - ends_s[0]) / (len(ends_s) - 1), file=file)
