"""What the hooks in frameworks and libraries report to, apart from the steps."""

from __future__ import annotations

import collections
import enum
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING

from .frames import Annotate
from .hooks import Enter, Leave
from .samples import Samples
from .tracers import Tracers
from .whole_run import WholeRun, in_ns

if TYPE_CHECKING:
    from .statement import Statement

#: A setting's value is a number or a word. Anything else may be a path, a secret or data.
PLAIN = re.compile(r"[\w.+-]{1,40}")


class Settings(dict[str, str]):
    def put(self, name: str, value: object) -> None:
        value = value.value if isinstance(value, enum.Enum) else value
        is_simple = value is None or isinstance(value, (bool, int, float, str))
        if is_simple and PLAIN.fullmatch(str(value)):
            self[name] = str(value)

    def copy_from(self, owner: object, names: Iterable[str]) -> None:
        for name in names:
            self.put(name, getattr(owner, name, ()))

    def note_version(self, package: str) -> None:
        self.put(f"{package}_version", getattr(sys.modules.get(package), "__version__", ()))


class Loading:
    """What a loader did with the time that it took to make some batches."""

    def __init__(self) -> None:
        self.batches = 0
        self.wall_s = self.cpu_s = 0.0
        self.by_function_s: dict[str, float] = collections.defaultdict(float)

    def add(self, other: Loading) -> None:
        self.batches += other.batches
        self.wall_s += other.wall_s
        self.cpu_s += other.cpu_s
        for name, seconds in other.by_function_s.items():
            self.by_function_s[name] += seconds


class Loader:
    MOST_FUNCTIONS = 3

    def __init__(self) -> None:
        self.settings = Settings()
        self.waited_s = 0.0
        self.loading = Loading()
        self.worker_pids: set[int] = set()
        self.read_reports: Callable[[set[int]], Loading] = lambda _pids: Loading()
        self.only_function: str | None = None  # Of one that cannot be followed.
        self.last_samples = 0

    def state(self) -> Statement:
        loading = self.loading if self.loading.batches else self.read_reports(self.worker_pids)
        slowest = sorted(loading.by_function_s.items(), key=lambda each: -each[1])
        return {
            "run:loader_batches": loading.batches,
            "run:loader_ns": in_ns(loading.wall_s),
            "run:loader_cpu_ns": in_ns(loading.cpu_s),
            "run:loader_function": self.only_function or "",
            "run:cores": len(os.sched_getaffinity(0)),
            **{f"run:loader_in:{name}": in_ns(s) for name, s in slowest[: self.MOST_FUNCTIONS]},
        }


class Observations:
    """Those of one capture."""

    def __init__(self, annotate: Annotate, framework_folders: Iterable[str]) -> None:
        self.annotate_always = annotate
        self.frames = Tracers(annotate, framework_folders)
        self.samples = Samples()
        self.loaders: dict[Hashable, Loader] = collections.defaultdict(Loader)
        self.settings = Settings()
        self.open_events: dict[object, Callable[[], object]] = {}

    def annotate(self, name: str) -> Callable[[], object]:
        """For an event that may last longer than the capture."""
        key = object()
        self.open_events[key] = self.annotate_always(name)
        return lambda: self.open_events.pop(key, bool)()

    def end_events(self) -> None:
        for key in reversed(list(self.open_events)):
            self.open_events.pop(key, bool)()

    def state(self, settings: Settings) -> Statement:
        loader = max(self.loaders.values(), key=lambda each: each.waited_s, default=None)
        known = {**settings, **self.settings, **(loader.settings if loader else {})}
        return {
            **{f"job:{name}": value for name, value in known.items()},
            **self.samples.state(),
            **(loader.state() if loader else {}),
        }


class Observer:
    def __init__(self, scratch: str, began_s: float) -> None:
        self.scratch = scratch
        self.whole_run = WholeRun(began_s)
        self.settings = Settings()
        self.capture: Observations | None = None
        #: Gives the module whose methods a library calls, and whose parts are named after it.
        self.model: Callable[[], object] = bool

    def timing(
        self, phase: str | None, name: str | None = None, counts: bool | None = None
    ) -> Enter:
        """The hook on a call that is a phase of the run, or has that name in a capture."""

        def enter(*_: object) -> Leave:
            end_phase = self.whole_run.begin(phase, counts) if phase else bool
            end_event = self.capture.annotate(name) if self.capture and name else bool

            def leave(_result: object) -> None:
                end_event()
                end_phase()

            return leave

        return enter
