"""Estimates what a profiler has recorded, from how this process's memory grows."""

from __future__ import annotations

import collections
import ctypes
import threading
import time

from .process import libc

#: Asking the heap takes its locks, so that waits until there is growth to explain.
NOTICEABLE_BYTES = 16 * 10**6
SHORTEST_TICK_S = 0.015
STEADY_TICKS = 3


class HeapFigures(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped_bytes", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("in_use_bytes", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def heap_bytes() -> int | None:
    """None where the C library cannot tell, or another allocator has replaced its own."""
    if not hasattr(libc, "mallinfo2"):
        return None
    libc.mallinfo2.restype = HeapFigures
    figures = libc.mallinfo2()
    size_bytes: int = figures.in_use_bytes + figures.mapped_bytes
    return size_bytes if size_bytes > NOTICEABLE_BYTES else None


def status_bytes(field: bytes) -> int:
    with open("/proc/self/status", "rb") as status:
        return next((int(row.split()[1]) * 1024 for row in status if row.startswith(field)), 0)


class Growth:
    """A profiler's memory grows without a pause, and the script's arrays come and go in jumps."""

    def __init__(self) -> None:
        self.resident_bytes = status_bytes(b"VmRSS")
        self.peak_bytes = max(self.resident_bytes, status_bytes(b"VmHWM"))
        self.heap_at_start_bytes = heap_bytes()
        self.steady_bytes = 0.0
        self.samples: collections.deque[tuple[float, int]] = collections.deque(
            maxlen=STEADY_TICKS + 1
        )
        self.lock = threading.RLock()

    def size_bytes(self) -> int:
        resident_bytes = status_bytes(b"VmRSS")
        if self.heap_at_start_bytes is None:
            return max(0, resident_bytes - self.peak_bytes)
        growth_bytes = max(0, resident_bytes - self.resident_bytes)
        if growth_bytes < NOTICEABLE_BYTES:
            return growth_bytes
        with self.lock:
            self.sample()
            in_use_bytes = self.samples[-1][1] - self.heap_at_start_bytes
        return max(0, min(growth_bytes, in_use_bytes, NOTICEABLE_BYTES + int(self.steady_bytes)))

    def sample(self) -> None:
        now_s = time.monotonic()
        if self.samples and now_s - self.samples[-1][0] < SHORTEST_TICK_S:
            return
        self.samples.append((now_s, heap_bytes() or 0))
        rates = []
        for index in range(1, len(self.samples)):
            (from_s, before), (to_s, after) = self.samples[index - 1], self.samples[index]
            rates.append((after - before) / (to_s - from_s))
        if len(rates) == STEADY_TICKS and (min(rates) > 0 or max(rates) < 0):
            tick_s = now_s - self.samples[-2][0]
            self.steady_bytes = max(0, self.steady_bytes + sorted(rates)[1] * tick_s)
