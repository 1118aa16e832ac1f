"""Tells the user's code from a library's, and which parts of a framework call the user's."""

from __future__ import annotations

import enum
import os
import sysconfig
from collections.abc import Iterable
from types import FrameType

from . import OPEN_WRAPPER_FILE, OWN_FILES

PYTHONS_FILES = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")


class Whose(enum.Enum):
    USERS = enum.auto()
    LIBRARYS = enum.auto()  # It is followed until it proves to make many calls.
    DRIVERS = enum.auto()  # It runs the loop or calls the user's code, so it is always followed.
    OPAQUE = enum.auto()  # The framework's or ours, and never followed.


#: By the end of a file's path, the framework's functions that pass a call on to the user's code.
PASSAGES = {
    "torch/utils/_contextlib.py": ("decorate_context",),
    "torch/utils/data/_utils/fetch.py": ("fetch", "<listcomp>"),
    "torch/utils/data/dataset.py": ("__getitem__", "__getitems__", "<listcomp>"),
    "torch/amp/autocast_mode.py": ("decorate_autocast",),
}
#: An optimizer calls its closure, which in Lightning is the whole of `training_step`.
OPTIMIZERS, OPTIMIZER_PASSAGES = "/torch/optim/", ("wrapper", "_use_grad", "step")
#: Library code whose time has a remedy of its own: by file and function, the caller and the name.
#: src/activity/host_timeline.h has these names too.
LABELS = {
    "flax/nnx/transforms/compilation.py": {"__call__": {"": "nnx.jit"}},
    "/selectors.py": {
        "select": {"_run_once": "event loop idle", "serve_forever": "waiting for requests"}
    },
}


def is_users(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return not installed and not file.startswith(PYTHONS_FILES + OWN_FILES)


class File:
    __slots__ = ("labels", "passages", "whose")

    def __init__(self, path: str, opaque: tuple[str, ...]) -> None:
        self.whose = Whose.USERS if is_users(path) else Whose.LIBRARYS
        if path.startswith(opaque):
            self.whose = Whose.DRIVERS if path == OPEN_WRAPPER_FILE else Whose.OPAQUE
        self.passages = next((each for end, each in PASSAGES.items() if path.endswith(end)), ())
        if OPTIMIZERS in path:
            self.passages = OPTIMIZER_PASSAGES
        self.labels = next((each for end, each in LABELS.items() if path.endswith(end)), None)

    def label_of(self, frame: FrameType) -> str | None:
        by_caller = self.labels and self.labels.get(frame.f_code.co_name)
        if not by_caller:
            return None
        return by_caller.get("") or by_caller.get(
            frame.f_back.f_code.co_name if frame.f_back else ""
        )


class Files(dict[str, File]):
    def __init__(self, framework_folders: Iterable[str]) -> None:
        self.opaque = (*(folder + os.sep for folder in framework_folders), *OWN_FILES)

    def __missing__(self, path: str) -> File:
        return self.setdefault(path, File(path, self.opaque))

    def whose(self, frame: FrameType) -> Whose:
        file = self[frame.f_code.co_filename]
        return Whose.DRIVERS if frame.f_code.co_name in file.passages else file.whose

    def note_driver(self, frame: FrameType) -> None:
        file = self[frame.f_code.co_filename]
        if file.whose is Whose.LIBRARYS:
            file.whose = Whose.DRIVERS
