"""What the agent needs of the operating system and the C library."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

libc = ctypes.CDLL(None)


def memory_bytes(*fields: bytes) -> list[int]:
    with open("/proc/self/status", "rb") as status:
        rows = {row[0]: row[1:] for row in map(bytes.split, status) if row}
    return [int(rows[field + b":"][0]) * 1024 if field + b":" in rows else 0 for field in fields]


class Growth:
    """How far this process has grown, less what the script's own arrays can explain."""

    def __init__(self) -> None:
        self.resident_bytes, self.peak_bytes = memory_bytes(b"VmRSS", b"VmHWM")

    def size_bytes(self, between_steps: bool) -> int:
        """Inside a step arrays come and go, so only what passes the earlier peak counts there."""
        (resident_bytes,) = memory_bytes(b"VmRSS")
        before = self.resident_bytes if between_steps else max(self.resident_bytes, self.peak_bytes)
        return max(0, resident_bytes - before)


def return_freed_memory() -> None:
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


@contextlib.contextmanager
def without_native_messages() -> Iterator[None]:
    """Profilers announce themselves on C's `stderr`. Python's own, and descriptor 2, stay."""
    stream = ctypes.c_void_p.in_dll(libc, "stderr")
    usual = stream.value
    try:
        stream.value = NOWHERE or usual
        yield
    finally:
        stream.value = usual


def open_nowhere() -> int | None:
    # With no functions, a stream drops what it is given, and takes no descriptor.
    class Functions(ctypes.Structure):
        _fields_ = (("four", ctypes.c_void_p * 4),)

    if not hasattr(libc, "fopencookie"):
        return None
    libc.fopencookie.restype = ctypes.c_void_p
    return libc.fopencookie(None, b"w", Functions())  # type: ignore[no-any-return]


NOWHERE = open_nowhere()


@contextlib.contextmanager
def native_variable(name: str, value: str) -> Iterator[None]:
    """Sets it for C alone, unless the script has."""
    if libc.getenv(name.encode()):
        yield
        return
    try:
        os.putenv(name, value)
        yield
    finally:
        os.unsetenv(name)


def skip_native_destructors() -> None:
    """Once Python has ended, the process will flush its streams and exit with its status."""
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)
