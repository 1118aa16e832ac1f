"""Private folders that no end of the process leaves behind."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from xplainer import _core


@contextmanager
def scratch_folder(inside: Path | None = None) -> Iterator[Path]:
    """In the temp folder, or hidden in another."""
    folder = tempfile.mkdtemp(prefix=".xplainer-" if inside else "xplainer-", dir=inside)
    with closing(_core.Janitor(os.fsencode(folder))):
        yield Path(folder)


def scratch_folder_of(owner: object) -> Path:
    """One that lasts as long as `owner`."""
    folder = tempfile.mkdtemp(prefix="xplainer-")
    weakref.finalize(owner, _core.Janitor(os.fsencode(folder)).close)
    return Path(folder)
