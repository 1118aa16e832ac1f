"""Tells from a thread's frames where it is."""

from __future__ import annotations

import signal
import sys
from types import FrameType, TracebackType

from . import OWN_FILES, WRAPPER_FILE


class Outward:
    """It is no generator, since closing one drops what a signal's handler raises meanwhile."""

    def __init__(self, frame: FrameType | None) -> None:
        self.frame = frame

    def __iter__(self) -> Outward:
        return self

    def __next__(self) -> FrameType:
        frame = self.frame
        if frame is None:
            raise StopIteration
        self.frame = frame.f_back
        return frame


def calling_modules() -> list[str]:
    """Those of packages, as paths from the package's own folder."""
    names = {str(frame.f_globals.get("__name__")) for frame in Outward(sys._getframe(1))}
    return sorted(
        name.replace(".", "/") + ".py"
        for name in names
        if "." in name and not name.startswith(f"{__package__}.")
    )


def stack() -> list[FrameType]:
    """The frames around the caller's, outermost first.

    With its own it could make a cycle, which would keep the script's arrays from being freed.
    """
    return list(Outward(sys._getframe(2)))[::-1]


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(OWN_FILES)


def is_in_the_agent(frame: FrameType | None) -> bool:
    """A wrapper does not count, since it stays on the stack while the script's call runs."""
    files = [each.f_code.co_filename for each in Outward(frame) if is_ours(each)]
    return bool([file for file in files if not file.startswith(WRAPPER_FILE)])


def is_in_a_signal_handler(frame: FrameType | None) -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    return any(each.f_code in codes for each in Outward(frame))


def part_in_a_signal_handler(error: BaseException) -> TracebackType | None:
    """A handler runs wherever the main thread is, and is given the frame that it interrupts."""
    outer = error.__traceback__
    while outer and (inner := outer.tb_next):
        if not is_ours(inner.tb_frame):
            values = list(inner.tb_frame.f_locals.values())
            values += [each for value in values if type(value) is tuple for each in value]
            if any(value is outer.tb_frame for value in values):
                return inner
        outer = inner
    return None


def is_the_scripts(error: BaseException) -> bool:
    """Whether an error in our code is meant for the script. If so, our frames are taken from it."""
    part = part_in_a_signal_handler(error)
    if part is None and isinstance(error, Exception):
        return False
    error.__traceback__ = part
    return True
