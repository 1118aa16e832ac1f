"""Keeps the best capture of this process, in one file."""

from __future__ import annotations

import contextlib
import os

from . import statement
from .beats import Beat, Kind
from .capture import Capture
from .observer import Observer
from .order import Order
from .pace import Window

ENOUGH_STEPS = 5
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


class Shelf:
    def __init__(self, order: Order, observer: Observer) -> None:
        self.order = order
        self.observer = observer
        self.held: tuple[Beat, Window] | None = None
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
            if self.order.on_demand:  # An asker that gives up removes it.
                os.makedirs(self.order.folder, exist_ok=True)
            capture.profiler.write(draft)
            statement.append(draft, self.state(capture), capture.profiler.ending.endswith(".json"))
            self.path = self.path or self.claim_path(capture)
            os.replace(draft, self.path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(draft)
        self.beat, self.enough, self.merit = capture.beat, enough, merit
        self.held = capture.beat, capture.window
        self.describe(capture, whole)

    def state(self, capture: Capture) -> statement.Statement:
        return {
            **capture.profiler.state(),
            **capture.observed.state(self.observer.settings),
            **self.observer.whole_run.state(capture.beat, capture.window, has_ended=False),
            "run:threads": capture.beat.threads,
            "run:put_off": int(self.order.is_put_off()),
        }

    def add_end_of_run(self) -> None:
        """Until now, the file has told of the run up to its capture."""
        if self.path and self.held and not self.order.on_demand and self.order.stands():
            whole_run = self.observer.whole_run.state(*self.held, has_ended=not self.order.stop)
            with contextlib.suppress(OSError):
                statement.append(self.path, whole_run, self.path.endswith(".json"))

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
