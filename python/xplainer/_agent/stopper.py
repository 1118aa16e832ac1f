"""Ends the script for `--stop`, whatever thread takes its steps and whatever it catches."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

from .hooks import Hooks
from .owner import TICK_S, Interruption, on_main_thread, start_thread

#: How long its other threads get once the main one has ended. A loader's may never end.
LINGER_S = 10


def exit_now() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(0)


class Stopper:
    def __init__(self, hooks: Hooks) -> None:
        self.interruption = Interruption(lambda _frame: hooks.attempt(self.stop_main_thread))
        self.has_begun = self.main_thread_was_stopped = self.is_exiting = False

    def stop(self) -> None:
        """The thread that has just ended a step calls this."""
        if not self.has_begun:
            self.has_begun = True
            start_thread(self.outwait_threads)
        if not on_main_thread():
            if threading.main_thread().is_alive():
                self.interruption.request()
            raise SystemExit(0)
        self.stop_main_thread()
        exit_now()  # It caught our SystemExit, and went on to another step.

    def stop_main_thread(self) -> None:
        if not self.main_thread_was_stopped and not self.is_exiting:
            self.main_thread_was_stopped = True
            raise SystemExit(0)

    def outwait_threads(self) -> None:
        while threading.main_thread().is_alive():
            time.sleep(TICK_S)
        time.sleep(LINGER_S)
        if any(each.is_alive() and not each.daemon for each in threading.enumerate()):
            exit_now()
