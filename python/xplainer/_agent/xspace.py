"""Adds to an XSpace, which takes no more than appending a field."""

from __future__ import annotations

from .profiler import UNTRACED_STEP


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def state_untraced_step(path: str, step_ns: int | None) -> None:
    """In a plane of its own, with no lines."""
    if not step_ns:
        return
    stat_name = field(1, 1) + field(2, field(1, 1) + field(2, UNTRACED_STEP.encode()))
    stat = field(1, 1) + field(4, step_ns)
    with open(path, "ab") as file:
        file.write(field(1, field(2, b"xplainer run") + field(5, stat_name) + field(6, stat)))
