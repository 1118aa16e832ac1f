"""What the recorder needs of a framework."""

from __future__ import annotations

import abc
import time
from collections.abc import Callable
from types import FrameType

from .growth import Growth

#: The name under which a profile states the period of the steps that came just before it.
UNTRACED_STEP = "untraced_step_ns"
#: The same for the modules whose code drives its steps, which tell what the job is built on.
CALLERS = "callers"


class Unsupported(Exception):
    """This loop cannot be captured safely. Another one may be."""


class Profiler(abc.ABC):
    """One session of a framework's profiler."""

    package_folder: str
    ending: str  # Of its files' names.
    #: Whether the main thread must start and stop it. Otherwise a thread of ours does.
    needs_main_thread = False
    #: If so, they are ended before it stops, since none may outlive it.
    events_end_on_any_thread = False
    #: Whether calls return long before their work is done, even on a CPU.
    runs_ahead = False
    #: What stopping and saving make of each byte that was recorded. For XLA it is 5 to 6.
    GROWTH = 8

    def __init__(self, scratch: str) -> None:
        self.scratch = scratch  # A folder for files on their way.
        self.untraced_step_ns: int | None = None
        self.callers: list[str] = []

    def prepare(self, give_up: Callable[[], bool]) -> float:
        """Gives the seconds until earlier work ended. Raises Unsupported if it cannot start."""
        began_s = time.monotonic()
        self.wait(give_up)
        return time.monotonic() - began_s

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None: ...

    @abc.abstractmethod
    def write(self, path: str) -> None:
        """Saves what was stopped."""

    @abc.abstractmethod
    def wait(self, give_up: Callable[[], bool]) -> bool:
        """Waits for the devices, in a way that signals interrupt. Gives whether they are idle."""

    @staticmethod
    @abc.abstractmethod
    def annotate(name: str) -> Callable[[], object]:
        """Begins an event, and gives the function that ends it."""

    @abc.abstractmethod
    def mark_step(self, name: str, number: int) -> Callable[[], object]:
        """Likewise. A step that has not ended when the profiler stops is not in the profile."""

    @abc.abstractmethod
    def release(self) -> None:
        """Frees what was stopped."""

    def state(self) -> dict[str, int | str]:
        """What `write` has not put into the profile."""
        return {UNTRACED_STEP: self.untraced_step_ns} if self.untraced_step_ns else {}

    def rank(self) -> int | None:
        """This process's number, if the framework runs as several."""
        return None

    def begin_measuring(self) -> None:
        self.growth = Growth()

    def size_bytes(self) -> int:
        """The memory that it would take to stop and save now."""
        return self.GROWTH * self.growth.size_bytes()

    @classmethod
    def may_start(cls, frame: FrameType | None) -> bool:
        """Whether the calling thread, which is in that frame, is at a safe point."""
        return True

    def may_stop(self, frame: FrameType | None) -> bool:
        return True

    def pause(self) -> None:  # noqa: B027
        """Records no more until it can be stopped."""

    def abandon(self) -> bool:
        """Ends it at once, on any thread or in a forked child. False if only `stop` can."""
        return False

    def leave(self, give_up: Callable[[], bool]) -> None:  # noqa: B027
        """Undoes what would slow the rest of the job, once it is stopped and the devices idle."""

    def make_way(self) -> None:  # noqa: B027
        """Lets another session start on this thread, once this one is abandoned."""
