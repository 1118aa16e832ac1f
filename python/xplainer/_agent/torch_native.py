"""The few things of PyTorch's profiler that only its libraries' symbols reach.

Each is optional: a build that lacks one is captured without it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

OP_BLOCKS = (
    "_ZZN5torch8profiler4impl19ThreadLocalSubqueue14TorchOpStorage10EventBlock"
    "INS1_21KinetoObserverContext5EventELm512EEC4EvE8counter_"
)
OPS_IN_A_BLOCK = 512
KINETO_LOG_LEVEL = "_ZN9libkineto6Logger14severityLevel_E"
C10_LOG_LEVEL = "FLAGS_caffe2_log_level"
SILENT = 6
FATAL_ONLY = 3
REPORTER = "_ZN3c1025profiledCPUMemoryReporterEv"
REPORT_FREE = "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"
THREAD_STATE = "_ZN3c1020ThreadLocalDebugInfo7currentEv"
SET_THREAD_STATE = "_ZN3c1020ThreadLocalDebugInfo22_forceCurrentDebugInfoESt10shared_ptrIS0_E"


class SharedPointer(ctypes.Structure):
    # It has two words. With a third, C returns it through a hidden pointer, as C++ does.
    _fields_ = (("words", ctypes.c_void_p * 3),)


@functools.cache
def library() -> ctypes.CDLL:
    """A lookup in this module also searches the libraries that it has loaded."""
    return ctypes.PyDLL(sys.modules["torch._C"].__file__, os.RTLD_NOLOAD | os.RTLD_LAZY)


@functools.cache
def variable(name: str, kind: Any) -> Any:
    try:
        return kind.in_dll(library(), name)
    except ValueError:
        return None


def ops_recorded() -> int | None:
    """By all sessions so far, to the next whole block."""
    blocks = variable(OP_BLOCKS, ctypes.c_uint64)
    return None if blocks is None else int(blocks.value) * OPS_IN_A_BLOCK


@contextlib.contextmanager
def log_level(name: str, value: int) -> Iterator[None]:
    level = variable(name, ctypes.c_int)
    if level is None:
        level = ctypes.c_int()
    usual = level.value
    try:
        level.value = value
        yield
    finally:
        if level.value == value:  # Kineto sets its own when it first starts.
            level.value = usual


def find_count_of_unknown_blocks() -> Any:
    """The CPU's allocator warns of each thousandth freed block that is older than the capture."""
    if not (hasattr(library(), REPORTER) and hasattr(library(), REPORT_FREE)):
        return None
    get = library()[REPORTER]
    get.restype = ctypes.c_void_p
    reporter = ctypes.c_void_p(get())
    # It follows a mutex, a map and a total. It is taken only if it is seen to count.
    count = ctypes.c_size_t.from_address((reporter.value or 0) + 13 * ctypes.sizeof(reporter))
    before = count.value
    with log_level(C10_LOG_LEVEL, FATAL_ONLY):
        library()[REPORT_FREE](reporter, reporter)
    return count if count.value == before + 1 else None


def forget_session() -> None:
    """Takes it from this thread, and never frees it, since that would call into Kineto."""
    if hasattr(library(), THREAD_STATE) and hasattr(library(), SET_THREAD_STATE):
        leak = library()[THREAD_STATE]
        leak.restype = SharedPointer
        leak()
        library()[SET_THREAD_STATE](ctypes.byref(SharedPointer()))
