"""Parts a script's wall time into its start, its steps, the phases between them and the rest."""

from __future__ import annotations

import collections
import re
import statistics
import sys
import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from .beats import Beat, Kind, Mode
from .owner import on_main_thread
from .pace import WARM_UP_STEPS, Pace, Window, spread
from .phases import Clock, Phase
from .stack import Outward
from .whose_code import is_users

if TYPE_CHECKING:
    from .statement import Statement

EVALUATES = re.compile(r"(^|_)(eval|evaluate|evaluation|val|valid|validate|validation|test)(_|$)")
#: Reinforcement learning runs the model without gradients too, for its training data.
GATHERS = re.compile(r"rollout|collect|experience")
#: What runs more often than after every so many steps is a part of them.
FEWEST_STEPS_BETWEEN_EVALUATIONS = 2
MOST_COMPILED_NAMES = 4096


def in_ns(seconds: float) -> int:
    return max(0, round(seconds * 1e9))


class WholeRun:
    def __init__(self, began_s: float) -> None:
        self.began_s = began_s
        self.clock = Clock()
        self.lead: Beat | None = None  # The weightiest so far.
        self.last_beat_s = began_s
        self.last_beat_evaluated = False
        self.compiled: set[Hashable] = set()
        self.recompiles_s: collections.Counter[str] = collections.Counter()
        self.recompiles = 0
        #: For a loader's batches, and for the first ones of its epochs.
        self.waited_s = self.waited_for_firsts_s = 0.0

    def begin(self, phase: str, counts: bool | None = None) -> Callable[[], None]:
        """What another thread does, such as a save in the background, holds no step up."""
        return self.clock.begin(phase, counts) if self.takes_steps_here() else lambda: None

    def takes_steps_here(self) -> bool:
        return on_main_thread() or bool(self.lead and vars(self.lead.seen))

    def add_wait(self, seconds: float, is_first: bool) -> None:
        lead = self.lead
        if lead and lead.steps >= WARM_UP_STEPS and not self.clock.open and self.takes_steps_here():
            self.waited_s += seconds
            self.waited_for_firsts_s += seconds * is_first

    def add_backlog(self, beat: Beat, backlog_s: float, window: Window | None = None) -> None:
        """The profiler has just waited that long for the steps' own work."""
        if beat.pace and self.clock.is_in(Phase.PROFILER):
            self.clock.totals_s[Phase.PROFILER] -= backlog_s
            self.last_beat_s += backlog_s
            beat.pace.add_backlog(backlog_s, window)

    def is_evaluating(self) -> bool:
        """Whether a library's evaluation has interrupted the steps."""
        lead = self.lead
        return self.clock.is_in(Phase.EVALUATION) and lead is not None and not lead.is_in_evaluation

    def begin_compiling(self, key: Hashable, name: str, counts: bool) -> Callable[[], None]:
        is_outermost = not self.clock.open
        is_late = self.lead is not None and self.lead.steps >= WARM_UP_STEPS
        is_repeated = is_outermost and is_late and key in self.compiled
        if len(self.compiled) < MOST_COMPILED_NAMES:
            self.compiled.add(key)
        before_s = self.clock.totals_s[Phase.COMPILING]
        end = self.begin(Phase.COMPILING, counts)

        def end_recompile() -> None:
            end()
            self.recompiles_s[name] += self.clock.totals_s[Phase.COMPILING] - before_s  # type: ignore[assignment]
            self.recompiles += counts

        return end_recompile if is_repeated else end

    def on_beat(self, beat: Beat, is_traced: bool, runs_ahead: bool, mode: Mode) -> None:
        """With `runs_ahead`, a call returns long before its work is done."""
        if self.lead is None or beat.weight > self.lead.weight:
            self.lead = beat
        if beat.pace is None:
            beat.is_in_evaluation = self.clock.is_in(Phase.EVALUATION)
        if not self.clock.open:
            self.look_for_evaluation(beat, self.lead, runs_ahead, mode)
        now_s = self.read_s(beat)
        if beat.pace is None:
            beat.pace = Pace(now_s)
        else:
            beat.pace.add(now_s, beat.steps - 1, is_traced, self.waited_s)
        self.last_beat_s = self.clock.read_s() if beat.is_in_evaluation else now_s

    def read_s(self, beat: Beat) -> float:
        """A script that only evaluates takes its steps there."""
        now_s = self.clock.read_s()
        return now_s + self.clock.totals_s[Phase.EVALUATION] if beat.is_in_evaluation else now_s

    def look_for_evaluation(self, beat: Beat, lead: Beat, runs_ahead: bool, mode: Mode) -> None:
        """A hand-written one is known by its calls, and takes the time that leads up to each."""
        steps_since = lead.steps - beat.lead_steps
        beat.lead_steps = lead.steps
        if beat is lead or beat.kind is not Kind.CALL:
            beat.evaluates = False
        elif steps_since > 0:
            is_rare = steps_since >= FEWEST_STEPS_BETWEEN_EVALUATIONS
            beat.evaluates = is_rare and self.looks_like_evaluation(beat, lead, mode)
        if not beat.evaluates and not self.last_beat_evaluated:
            return
        spent_s = self.clock.read_s() - self.last_beat_s
        if not beat.evaluates:  # The results were waited for after the last call.
            spent_s = spent_s - lead.pace.usual_s() if runs_ahead and lead.pace else 0
        if not self.last_beat_evaluated:
            self.clock.count(Phase.EVALUATION)
        self.clock.totals_s[Phase.EVALUATION] += max(0, spent_s)
        self.last_beat_evaluated = beat.evaluates

    def looks_like_evaluation(self, beat: Beat, lead: Beat, mode: Mode) -> bool:
        if mode is Mode.WITH_GRADIENTS or EVALUATES.search(lead.name):
            return False
        codes = [frame.f_code for frame in Outward(sys._getframe())]
        if any(GATHERS.search(code.co_name) for code in codes):
            return False
        caller = next((code.co_name for code in codes if is_users(code.co_filename)), "")
        is_named = EVALUATES.search(beat.name) or EVALUATES.search(caller)
        return bool(is_named) or (mode is Mode.EVALUATING and lead.kind > Kind.CALL)

    def state(self, beat: Beat, window: Window, has_ended: bool) -> Statement:
        pace = beat.pace
        if pace is None:
            return {}
        with self.clock.lock:
            now_s, wall_s = self.read_s(beat), time.monotonic() - self.began_s
            totals_s, counts = dict(self.clock.totals_s), dict(self.clock.counts)
        if beat.is_in_evaluation:
            totals_s[Phase.EVALUATION] = counts[Phase.EVALUATION] = 0
        before_s, after_s = pace.first_s - self.began_s, now_s - pace.last_s
        # One step has a single bound. It counts as a usual one, and its warm-up as start-up.
        is_marked_first = beat.kind is Kind.ANNOTATION
        edge_s = min(pace.usual_s(), after_s if is_marked_first else before_s)
        backlog_s = min(pace.likely_backlog_s(), after_s - (edge_s if is_marked_first else 0))
        nearby_s = window.nearby_s
        if pace.steps_ahead == window.steps_after:
            nearby_s = spread(backlog_s, nearby_s, pace.steps_ahead)
        figures_s = {
            "wall": wall_s,
            "start-up": before_s - (0 if is_marked_first else edge_s),
            "steps": pace.last_s - pace.first_s + edge_s + backlog_s,
            **totals_s,
            "recompiling": sum(self.recompiles_s.values()),
            "untraced_steps": pace.untraced_s + backlog_s,
            "untraced_waits": pace.untraced_waits_s,
            "captured_wait": statistics.median(window.captured_waits_s or [0]),
            "waits": self.waited_s,
            "first_waits": self.waited_for_firsts_s,
            **{f"first_{name}": seconds for name, seconds in self.clock.firsts_s.items()},
            "slowest_step": pace.slowest[0],
        }
        for name, periods_s in (("captured", window.captured_s), ("nearby", nearby_s)):
            figures_s[f"{name}_mean"] = statistics.fmean(periods_s or [0])
            figures_s[f"{name}_median"] = statistics.median(periods_s or [0])
        counts.update(
            steps=pace.steps, recompiling=self.recompiles, untraced_steps=pace.untraced_steps
        )
        return {
            **{f"run:{name}_ns": in_ns(seconds) for name, seconds in figures_s.items()},
            **{f"run:{name}_count": count for name, count in counts.items()},
            "run:slowest_step": pace.slowest[1],
            "run:recompiled": next(iter(self.recompiles_s.most_common(1)), ("",))[0],
            "run:ended": int(has_ended),
        }
