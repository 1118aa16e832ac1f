"""Turns what users give (paths, URLs, bytes and open files) into the core's inputs."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from xplainer import _core
from xplainer._errors import MissingInputError, UsageError
from xplainer._options import Options, options_of
from xplainer._scratch import scratch_folder_of

if TYPE_CHECKING:
    from xplainer._remote import Mirror

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


def flatten(sources: Iterable[Source | Sequence[Source]]) -> list[Source]:
    """Takes f(a, b) and f([a, b]) alike."""
    groups: list[Any] = [each if isinstance(each, list | tuple) else [each] for each in sources]
    return [source for group in groups for source in group]


def is_url(source: object) -> bool:
    return isinstance(source, str) and _core.is_url(os.fsencode(source))


def shown(path_or_url: str) -> str:
    """Without a URL's password and query."""
    return os.fsdecode(_core.shown_url(os.fsencode(path_or_url)))


def check_local_url(url: str) -> None:
    """Refuses a path, or a URL of a file on this machine, that is the output too."""
    last = url.rpartition("::")[2]
    _core.check_input(os.fsencode(last.removeprefix("file://").removeprefix("local://")))


def check_shareable(source: str) -> None:
    """Refuses what only this process can read."""
    own = source in ("-", "/dev/stdin") or source.startswith(("/dev/fd/", "/proc/self/"))
    if own or Path(source).is_fifo():
        raise UsageError(f"{source}: workers cannot read a pipe or a stream; give files or URLs")


def path_of(file: _core.Input) -> Path:
    return Path(os.fsdecode(file.path))


class Inputs:
    """Owns the downloads and spooled pipes behind some inputs, which go when it does."""

    def __init__(self, storage_options: Mapping[str, Any] | None = None) -> None:
        self._storage_options = storage_options or {}
        self._mirror: Mirror | None = None

    @property
    def mirror(self) -> Mirror:
        from xplainer._remote import Mirror

        if self._mirror is None:
            self._mirror = Mirror(self._storage_options)
        return self._mirror

    @property
    def copies(self) -> list[tuple[bytes, bytes]]:
        return self._mirror.copies if self._mirror else []

    @property
    def urls(self) -> dict[Path, str]:
        """By each file's path here."""
        return {path: file.url for path, file in self._mirror.files.items()} if self._mirror else {}

    def close(self) -> None:
        """Removes the downloads now."""
        if self._mirror:
            self._mirror.close()

    def whole(self, source: Source) -> _core.Input:
        """A file, or a folder with all that is in it."""
        given = self._sketched(source)
        if is_url(source):
            self.mirror.fill(self.mirror.files_in(path_of(given)))
        return given

    def profiles(self, source: Source, run: str | None, *, each_run: bool = False) -> _core.Input:
        """A profile, or a folder with the files of its run, or of each of its repeats."""
        given = self._sketched(source)
        if is_url(source):
            self.mirror.fill_runs(path_of(given), os.fsencode(run) if run else None, each_run)
        return given

    def listed(self, source: str, run: str | None, *, each_run: bool = False) -> bytes:
        """A path here that shows which files workers must read. A URL's are not downloaded."""
        check_shareable(source)
        if not is_url(source):
            return os.fsencode(source)
        sketch = self.mirror.sketch(source)
        self.mirror.choose(sketch, os.fsencode(run) if run else None, each_run)
        return os.fsencode(sketch)

    def run(self, command: str, inputs: Sequence[_core.Input], **keywords: object) -> _core.Report:
        return run_among([self], command, inputs, options_of(keywords))

    def _sketched(self, source: Source) -> _core.Input:
        if isinstance(source, bytes | bytearray | memoryview):
            return _core.Input(b"bytes", bytes(source))
        if hasattr(source, "read"):
            return self._spooled(source, getattr(source, "name", None))
        name = os.fspath(source)
        if is_url(name):
            return _core.Input(os.fsencode(self.mirror.sketch(name)))
        if name == "-":
            return self._spooled(sys.stdin.buffer, "stdin")
        # It must stay the same file if the working folder changes.
        path = Path(os.path.expanduser(name)).absolute()
        if not name or not os.path.exists(path):
            raise MissingInputError(f"{name}: there is no such file or folder; check the path")
        if path.is_fifo():
            with path.open("rb") as pipe:
                return self._spooled(pipe, name)
        return _core.Input(os.fsencode(path))

    def _spooled(self, stream: Any, name: object) -> _core.Input:
        """A stream can be read only once, and may not fit in memory."""
        folder = scratch_folder_of(self)
        path = Path(folder, Path(name).name if isinstance(name, str) and name else "stream")
        with path.open("wb") as spool:
            shutil.copyfileobj(stream, spool)
        return _core.Input(os.fsencode(path))


def run_among(
    owners: Sequence[Inputs],
    command: str,
    inputs: Sequence[_core.Input],
    options: Options,
    runs: Sequence[tuple[str, list[_core.Input]]] = (),
) -> _core.Report:
    """Runs a command on inputs of these owners, and on a cluster if the options name one."""
    copies = [copy for owner in owners for copy in owner.copies]
    scheduler = dict(options).get(b"scheduler")
    if scheduler is None or "scheduler" not in _core.option_names(command):
        return _core.run(command, inputs, options, copies, runs)
    from xplainer._cluster import Carrier
    from xplainer._dask import connected

    urls = {path: url for owner in owners for path, url in owner.urls.items()}
    with connected(os.fsdecode(scheduler)) as client:
        return _core.run(command, inputs, options, copies, runs, Carrier(client, urls, options))
