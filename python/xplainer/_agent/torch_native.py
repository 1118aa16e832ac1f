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
KEEP_LEDGER = "FLAGS_caffe2_report_cpu_memory_usage"
LEDGER = "_ZN3c1025profiledCPUMemoryReporterEv"
NOTE_FREE = "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"
CLEAR_CALLBACKS = "_ZN2at25clearThreadLocalCallbacksEv"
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
def setting(name: str, value: int, kind: Any = ctypes.c_int) -> Iterator[None]:
    held = variable(name, kind)
    if held is None:
        held = kind()
    usual = held.value
    try:
        held.value = value
        yield
    finally:
        if held.value == value:  # Kineto sets its own log level when it first starts.
            held.value = usual


class Block(ctypes.Structure):
    _fields_ = (("next", ctypes.c_void_p), ("address", ctypes.c_void_p))


class Ledger(ctypes.Structure):
    """The books that the CPU's allocator keeps while a profiler records allocations."""

    _fields_ = (
        ("mutex_and_buckets", ctypes.c_void_p * 7),
        ("first_block", ctypes.POINTER(Block)),
        ("blocks", ctypes.c_size_t),
        ("rest_of_map_and_total", ctypes.c_void_p * 4),
        ("unknown_blocks", ctypes.c_size_t),
    )

    @staticmethod
    def find() -> Ledger | None:
        """Call it in a capture. The layout is trusted only if it is seen to count."""
        if not (hasattr(library(), LEDGER) and hasattr(library(), NOTE_FREE)):
            return None
        get = library()[LEDGER]
        get.restype = ctypes.c_void_p
        ledger = Ledger.from_address(get())
        before = ledger.unknown_blocks
        ledger.note_free(ctypes.addressof(ledger))
        return ledger if ledger.unknown_blocks == before + 1 else None

    def note_free(self, address: int) -> None:
        with setting(C10_LOG_LEVEL, FATAL_ONLY):
            library()[NOTE_FREE](ctypes.byref(self), ctypes.c_void_p(address))

    def put_off_warning(self) -> None:
        """It warns of each thousandth freed block that is older than the capture."""
        self.unknown_blocks = 1

    def clear(self) -> None:
        """It sees no block go once the capture is over, so the next would inherit them all."""
        with setting(C10_LOG_LEVEL, FATAL_ONLY), setting(KEEP_LEDGER, True, ctypes.c_bool):
            for _ in range(self.blocks):
                if self.first_block:
                    self.note_free(self.first_block.contents.address)


def forget_session() -> None:
    """Takes it from this thread, and never frees it, since that would call into Kineto."""
    if all(hasattr(library(), name) for name in (CLEAR_CALLBACKS, THREAD_STATE, SET_THREAD_STATE)):
        library()[CLEAR_CALLBACKS]()
        leak = library()[THREAD_STATE]
        leak.restype = SharedPointer
        leak()
        library()[SET_THREAD_STATE](ctypes.byref(SharedPointer()))
