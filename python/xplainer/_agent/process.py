"""What the agent needs of the operating system and the C library."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

libc = ctypes.CDLL(None)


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
