"""What `xplainer run` asks for, and the notes that go back. src/run/script.cc is the other end."""

from __future__ import annotations

import os
import time

#: How long after a signal the script is taken to be acting on it, as schedulers give it time to.
GRACE_S = 60


class Stage:
    """How far a process got. If nothing is captured, the furthest one says why."""

    STARTED, IMPORTED, WARMING_UP, CAPTURING = range(4)


class Order:
    def __init__(self, scratch: str) -> None:
        self.scratch = scratch  # The command removes this folder when it ends.
        with open(os.path.join(scratch, "order"), "rb") as file:
            *numbers, folder = file.read().split(b"\n", 5)
        # Each is 0 if it was not given.
        self.skip, self.steps, duration_ps, self.memory_bytes, stop = map(int, numbers)
        self.duration_s = duration_ps / 1e12
        self.stop = bool(stop)
        self.folder = os.fsdecode(folder)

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
            with open(os.path.join(self.scratch, "notes"), "ab", buffering=0) as notes:
                notes.write(line.encode(errors="replace"))
        except OSError:
            pass  # Nobody is reading, or the disk is full.

    def reached(self, stage: int, why_nothing: str) -> None:
        self.note(str(stage), why_nothing)
