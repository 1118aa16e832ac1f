"""What `xplainer run` asks for, and the notes that go back. src/run/order.cc is the other end."""

from __future__ import annotations

import contextlib
import os
import time

#: How long after a signal the script is taken to be acting on it, as schedulers give it time to.
GRACE_S = 60
#: Looking for a request takes about 10 µs.
LOOK_EVERY_S = 0.02


class Stage:
    """How far a process got. If nothing is captured, the furthest one says why."""

    STARTED, IMPORTED, WARMING_UP, WAITING, CAPTURING = range(5)


class Order:
    def __init__(self, scratch: str) -> None:
        self.scratch = scratch  # The command removes this folder when it ends.
        self.read("order")
        self.notes = os.path.join(scratch, "notes")
        self.next_look_s = 0.0
        self.is_asked = False  # Whether a request of `xplainer capture` is being answered.

    def read(self, name: str) -> None:
        with open(os.path.join(self.scratch, name), "rb") as file:
            *numbers, folder = file.read().split(b"\n", 8)
        # Each is 0 if it was not given.
        self.skip, self.steps, duration_ps, self.memory_bytes = map(int, numbers[:4])
        stop, on_demand, after_ps, self.given_ns = map(int, numbers[4:])
        self.duration_s = duration_ps / 1e12
        self.stop, self.on_demand = bool(stop), bool(on_demand)
        #: On the machine's monotonic clock, which the command and all ranks share.
        self.not_before_s = self.given_ns / 1e9 + after_ps / 1e12 if after_ps else 0
        self.folder = os.fsdecode(folder)

    def is_put_off(self) -> bool:
        return bool(self.not_before_s or self.on_demand)

    def captures_once(self) -> bool:
        return bool(self.skip) or self.is_put_off()

    def is_due(self) -> bool:
        return self.is_asked if self.on_demand else time.monotonic() >= self.not_before_s

    def take_request(self) -> bool:
        """Gives whether `xplainer capture` has made a new one, which is then this order."""
        if not self.on_demand or time.monotonic() < self.next_look_s:
            return False
        self.next_look_s = time.monotonic() + LOOK_EVERY_S
        earlier_ns = self.given_ns
        try:
            self.read("request")
        except OSError:
            self.is_asked = False  # The asker has given up.
            return False
        if self.given_ns == earlier_ns:
            return False
        self.is_asked = True
        self.notes = os.path.join(self.scratch, f"notes{self.given_ns}")
        self.note_stepping()
        self.note("asked", "")
        return True

    def is_withdrawn(self) -> bool:
        return self.is_asked and not os.path.exists(os.path.join(self.scratch, "request"))

    def note_waiting(self) -> None:
        if self.on_demand:
            self.reached(Stage.WAITING, "`xplainer capture --pid` did not ask while it took steps")
        else:
            self.reached(Stage.WAITING, "the script took no step after the time of --after")

    def note_stepping(self) -> None:
        """So that `xplainer capture` knows whom to wait for."""
        with contextlib.suppress(OSError):
            open(os.path.join(self.scratch, f"steps{os.getpid()}"), "w").close()

    def answer(self) -> None:
        """The request is dealt with, whether or not a capture came of it."""
        if self.is_asked:
            self.is_asked = False
            self.note("answered", "")

    def stands(self) -> bool:
        """False once this process has outlived the command."""
        return os.path.isdir(self.scratch)

    def signalled(self) -> bool:
        """Whether the job has just been sent a signal. The command sees them, so we need not."""
        try:
            return time.time() - os.stat(os.path.join(self.scratch, "signal")).st_mtime < GRACE_S
        except OSError:
            return False

    def note(self, code: str, message: str) -> None:
        """A later note with the same code, from the same process, replaces this one."""
        line = f"{os.getpid()}\t{code}\t{' '.join(message.split())}\n"
        try:
            with open(self.notes, "ab", buffering=0) as notes:
                notes.write(line.encode(errors="replace"))
        except OSError:
            pass  # Nobody is reading, or the disk is full.

    def reached(self, stage: int, why_nothing: str) -> None:
        self.note(str(stage), why_nothing)
