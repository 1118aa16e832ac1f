"""Keeps the best capture of this process, in one file."""

from __future__ import annotations

import contextlib
import os

from .beats import Beat, Kind
from .capture import Capture
from .order import Order

ENOUGH_STEPS = 5
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


class Shelf:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.path: str | None = None
        self.beat: Beat | None = None  # Whose steps the file holds.
        self.enough = False
        self.merit: tuple[object, ...] = ()

    def holds_enough_of(self, beat: Beat) -> bool:
        return self.enough and self.beat is not None and self.beat.weight == beat.weight

    def devalue(self) -> None:
        """What it holds was only a warm-up, so any loop that is captured as fully replaces it."""
        self.merit, self.beat = self.merit[:1], None

    def offer(self, capture: Capture, whole: bool) -> None:
        enough = whole or capture.steps >= ENOUGH_STEPS
        # Steps that are too large to capture are still the steps, and not the calls inside them.
        # Of two whole captures, the later is kept.
        merit = (enough or capture.outgrown, capture.beat.weight, whole, whole or capture.steps)
        if merit < self.merit:
            return
        draft = os.path.join(self.order.folder, f".{os.getpid()}.draft")
        try:
            capture.profiler.write(draft)
            self.path = self.path or self.claim_path(capture)
            os.replace(draft, self.path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(draft)
        self.beat, self.enough, self.merit = capture.beat, enough, merit
        self.describe(capture, whole)

    def claim_path(self, capture: Capture) -> str:
        rank, ending = capture.profiler.rank(), capture.profiler.ending
        given = next(filter(None, map(os.environ.get, RANK_VARIABLES)), "")
        if rank is None and given.isdigit():
            rank = int(given)
        name = os.uname().nodename if rank is None else f"rank{rank}"
        path = os.path.join(self.order.folder, name + ending)
        try:
            open(path, "x").close()
        except FileExistsError:
            path = os.path.join(self.order.folder, f"{name}-{os.getpid()}{ending}")
        return path

    def describe(self, capture: Capture, whole: bool) -> None:
        name = capture.beat.name
        if capture.beat.kind is Kind.ANNOTATION:
            said = f"a step is the script's own annotation {name}"
        else:
            said = f"a step ends with each {name}"
        said += f"; the first {capture.first_step} were skipped"
        short = f"the loop ended with only {capture.steps} whole steps captured"
        if capture.cut and not whole:
            short = f"the capture ended after only {capture.steps} whole steps, since {capture.cut}"
            if self.enough:
                said += f"; the capture ended after {capture.steps}, since {capture.cut}"
        self.order.note("captured", said)
        self.order.note(
            "no_step", "" if capture.has_ended_a_step or not capture.outgrown else "yes"
        )
        self.order.note("short_capture", "" if self.enough else short)
