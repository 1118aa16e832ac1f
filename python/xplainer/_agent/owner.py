"""The one thread on which a capture's profiler starts and stops, and the watch that is kept."""

from __future__ import annotations

import _thread
import ctypes
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType
from typing import ClassVar

from .hooks import this_thread

TICK_S = 0.02


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def start_thread(function: Callable[[], object]) -> None:
    """The script sees nothing of it: `threading` does not list it, trace it or wait for it."""

    def run() -> None:
        this_thread.at_work = True
        function()

    _thread.start_new_thread(run, ())


def settle(future: Future[None], job: Callable[[], object]) -> None:
    try:
        job()
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(None)


def finishes(job: Callable[[], object], give_up: Callable[[], bool]) -> bool:
    """Runs what may block for ever on a thread of its own, and waits for it only so long."""
    if give_up():
        return False
    future: Future[None] = Future()
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    try:
        start_thread(lambda: settle(future, job))
    except RuntimeError:  # Some versions of Python start no thread once they are ending.
        return False
    while not done.wait(TICK_S):
        if give_up():
            return False
    future.result()
    return True


class Interruption:
    """Has the main thread call a function between two of its instructions, with no signal."""

    #: The interpreter holds no reference, and the main thread may sleep for longer than a capture.
    requested: ClassVar[set[Interruption]] = set()

    def __init__(self, function: Callable[[FrameType | None], object]) -> None:
        self.function = function
        self.pending = False

    def request(self) -> None:
        # The interpreter gets a C function, so what a signal's handler raises is not swallowed.
        api = ctypes.pythonapi
        if not self.pending:
            self.pending = True
            self.requested.add(self)
            self.pending = api.Py_AddPendingCall(api.PyObject_IsTrue, ctypes.py_object(self)) == 0

    def __bool__(self) -> bool:
        self.requested.discard(self)
        self.pending = False
        self.function(sys._getframe().f_back)
        return False


class Owner:
    """Its thread runs the jobs, unless they are the main thread's, and calls `watch` in between."""

    def __init__(self, is_main_thread: bool, watch: Callable[[], object]) -> None:
        self.is_main_thread = is_main_thread
        self.watch = watch
        self.jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self.thread: int | None = None
        self.retired = False
        self.ended = threading.Event()
        self.posting = threading.RLock()  # No job comes after the last one.
        start_thread(self.serve)

    def serve(self) -> None:
        self.thread = threading.get_ident()
        while True:
            try:
                job = self.jobs.get(timeout=TICK_S)
            except queue.Empty:
                job = self.watch
            if job is None:
                self.ended.set()
                return
            job()

    def is_at_hand(self) -> bool:
        """Whether the calling thread can have a job run now."""
        return not self.is_main_thread or on_main_thread()

    def run(self, job: Callable[[], object]) -> None:
        """Once it has retired, there is no profiler for a job to work on."""
        if self.is_main_thread or threading.get_ident() == self.thread:
            job()
            return
        future: Future[None] = Future()
        with self.posting:
            if self.retired:
                return
            self.jobs.put(lambda: settle(future, job))
        future.result()

    def retire(self) -> None:
        with self.posting:
            self.retired = True
            self.jobs.put(None)
