"""How long and how large a capture may get. docs/run.md states these."""

from __future__ import annotations

from .order import Order

STEPS = 10
MEMORY_BYTES = 10**9
#: Sizes are estimated with that much room.
MOST_OVERSHOOT = 1.25
LONGEST_S = 600
#: A loop is over when no step has ended for this long, or for this many of its slowest steps.
STALL_S, STALL_STEPS = 10, 10
#: `--duration` gets the default memory for each stretch of this length, as `--steps` for STEPS.
DURATION_S = 10
#: Requests that run side by side get STEPS for each thread, up to so many threads.
MOST_THREADS = 10


class Bounds:
    def __init__(self, order: Order, threads: int) -> None:
        usual_steps = STEPS * max(1, min(threads, MOST_THREADS))
        self.steps = order.steps or (None if order.duration_s else usual_steps)
        self.duration_s = order.duration_s
        asked = [order.steps / STEPS, order.duration_s / DURATION_S]
        scale = max(1, min(filter(None, asked), default=1))
        self.memory_bytes = order.memory_bytes or int(MEMORY_BYTES * scale)
        self.longest_s = LONGEST_S * max(1, order.steps / STEPS) + order.duration_s

    def is_whole(self, steps: int, elapsed_s: float) -> bool:
        out_of_time = 0 < self.duration_s <= elapsed_s
        return steps == self.steps or (out_of_time and steps > 0)

    def too_large(self, size_bytes: int) -> str | None:
        if size_bytes < self.memory_bytes:
            return None
        return f"more would take over {self.memory_bytes / 1e9:.3g} GB (--max-memory-gb)"

    def too_long(self, elapsed_s: float, in_step_s: float, slowest_step_s: float) -> str | None:
        if elapsed_s > self.longest_s:
            return f"it had run for {self.longest_s:.0f} s"
        if in_step_s > max(STALL_S, STALL_STEPS * slowest_step_s):
            return f"no step had ended for {in_step_s:.0f} s"
        return None
