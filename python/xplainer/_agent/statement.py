"""Adds what the agent knows to a saved profile. Of two values with one name, the later holds."""

from __future__ import annotations

import json
import os

#: src/producers/stated_run.cc reads these. "job:" comes before a setting, and "run:" a figure.
Statement = dict[str, "int | str"]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def as_plane(statement: Statement) -> bytes:
    """It has no lines. An XSpace takes one more by having it appended."""
    plane = field(2, b"xplainer run")
    for key, (name, value) in enumerate(statement.items(), 1):
        plane += field(5, field(1, key) + field(2, field(1, key) + field(2, encoded(name))))
        held = field(4, value) if isinstance(value, int) else field(5, encoded(value))
        plane += field(6, field(1, key) + held)
    return field(1, plane)


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def append(path: str, statement: Statement, is_json: bool) -> None:
    """If that fails, the file is as it was."""
    if not statement:
        return
    with open(path, "r+b", buffering=0) as file:
        size = place = file.seek(0, os.SEEK_END)
        replaced, added = b"", as_plane(statement)
        if is_json:
            file.seek(max(0, size - 64))
            tail = file.read()
            replaced = tail[tail.rindex(b"}") :]
            place, added = size - len(replaced), b",\n" + json.dumps(statement).encode()[1:]
        written = 0
        try:
            written = os.pwrite(file.fileno(), added, place)
        finally:
            if written < len(added):
                file.truncate(size)
                os.pwrite(file.fileno(), replaced, place)
