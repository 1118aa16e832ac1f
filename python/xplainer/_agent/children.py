"""Passes the agent on to the processes that this one starts, unseen by the script.

It travels in PYTHONPATH, of which `os.environ` shows the value that the user gave.
"""

from __future__ import annotations

import _posixsubprocess
import os
import sys
from typing import Any

from .hooks import FAILED, Hooks, Leave

PATH = b"PYTHONPATH"


class Children:
    def __init__(self, folder: str) -> None:
        self.folder = os.fsencode(folder)
        self.hooks = Hooks(lambda _error: None)
        given = os.environb.pop(PATH, b"").split(b":")
        if theirs := [each for each in given if each != self.folder]:
            os.environb[PATH] = b":".join(theirs)
        self.bequeath(os.environb.get(PATH))
        self.hooks.install(self.plan)

    def plan(self) -> None:
        self.hooks.around(_posixsubprocess, "fork_exec", self.on_fork_exec)
        if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
            self.hooks.around(sys.modules["subprocess"], "_fork_exec", self.on_fork_exec)
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            self.hooks.around(os, name, self.on_exec)
        self.hooks.around(os, "putenv", self.on_change)
        self.hooks.around(os, "unsetenv", self.on_change)

    def with_ours(self, theirs: bytes | None) -> bytes:
        return self.folder + b":" + theirs if theirs else self.folder

    def bequeath(self, theirs: bytes | None) -> None:
        """For children that are given no environment of their own."""
        os.putenv(PATH, self.with_ours(theirs))

    def on_change(self, arguments: list[Any], _keywords: object) -> Leave | None:
        if not arguments or os.fsencode(arguments[0]) != PATH:
            return None
        theirs = arguments[1] if len(arguments) > 1 else b""
        return lambda result: None if result is FAILED else self.bequeath(os.fsencode(theirs))

    def on_fork_exec(self, arguments: list[Any], _keywords: object) -> None:
        at, start = 5, PATH + b"="
        if arguments[at] is None:
            return
        theirs = next((each for each in arguments[at] if each.startswith(start)), start)
        others = [each for each in arguments[at] if each is not theirs]
        arguments[at] = [*others, start + self.with_ours(theirs.removeprefix(start))]

    def on_exec(self, arguments: list[Any], _keywords: object) -> None:
        if len(arguments) < 3 or arguments[2] is None:
            return
        variables = {os.fsencode(name): value for name, value in arguments[2].items()}
        variables[PATH] = self.with_ours(os.fsencode(variables.get(PATH, b"")))
        arguments[2] = variables

    def leave_alone(self) -> None:
        """The children of a process that runs the steps are not ranks."""
        self.hooks.remove()
        if PATH in os.environb:
            os.putenv(PATH, os.environb[PATH])
        else:
            os.unsetenv(PATH)
