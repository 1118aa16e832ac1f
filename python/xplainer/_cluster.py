"""--scheduler for questions about one job. The core writes the orders and merges the answers."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xplainer import _core
from xplainer._dask import NoResult, check_version, results_of
from xplainer._errors import Error, InputError, MissingInputError
from xplainer._inputs import (
    Inputs,
    check_local_url,
    check_shareable,
    is_url,
    path_of,
    run_among,
    shown,
)
from xplainer._options import Options
from xplainer._progress import progress

RUN_OPTIONS = (b"base", b"candidate")
FILE_OPTIONS = (b"topology", b"base-topology", b"candidate-topology")


def stamp_of(location: str) -> tuple[int, int] | None:
    """The size and time of a file, which are the same on every machine."""
    if is_url(location):
        return None
    try:
        status = os.stat(location)
    except OSError as error:
        raise InputError(f"{location}: cannot open: {error.strerror}; check the path") from error
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class SharedFile:
    # As the user gave it, or its URL.
    name: str
    # Where any machine finds it.
    location: str
    stamp: tuple[int, int] | None

    @staticmethod
    def named(name: str) -> "SharedFile":
        check_local_url(name)
        return SharedFile(
            name, name if is_url(name) else str(Path(name).absolute()), stamp_of(name)
        )

    def fetch(self, inputs: Inputs) -> _core.Input:
        """Runs on a worker."""
        if not is_url(self.location) and not os.path.exists(self.location):
            raise InputError(
                f"{self.location}: a worker does not see this file; all must share its path"
            )
        if stamp_of(self.location) != self.stamp:
            raise InputError(f"{self.name}: the file changed while it was read; try again")
        try:
            return inputs.whole(self.location)
        except MissingInputError as error:
            raise InputError(str(error)) from None  # Dask cannot send an error of two kinds.


@dataclass(frozen=True)
class Opening:
    file: SharedFile
    names_from: SharedFile | None
    salvage: bool
    threads: int
    version: str


class HeldFile:
    """Stays on its worker, so that a trace is converted once. A copy opens the file again."""

    def __init__(self, opening: Opening) -> None:
        self.opening = opening
        self.file: _core.WorkersFile | None = None

    def __reduce__(self) -> tuple[type, tuple[Opening]]:
        return HeldFile, (self.opening,)

    def __sizeof__(self) -> int:
        """Dask weighs this when it thinks of moving a task."""
        return self.opening.file.stamp[0] if self.opening.file.stamp else 1 << 24

    def fulfil(self, question: bytes) -> bytes:
        if self.file is None:
            self.file = self.open()
        return self.file.fulfil(question)

    def open(self) -> _core.WorkersFile:
        opening = self.opening
        check_version(opening.version)
        # An open file outlives its name, and thousands of download folders would each hold a lock.
        with closing(Inputs()) as inputs:
            file = opening.file.fetch(inputs)
            names = [(file.path, os.fsencode(opening.file.name))]
            lender = None
            if opening.names_from:
                lender = opening.names_from.fetch(inputs)
                names.append((lender.path, os.fsencode(opening.names_from.name)))
            return _core.WorkersFile(file, lender, opening.salvage, opening.threads, names)


class Carrier:
    """Takes the core's orders to the workers."""

    def __init__(self, client: Any, urls: Mapping[Path, str], options: Options) -> None:
        self.client = client
        self.urls = urls
        self.given = {name.decode(): os.fsdecode(value) for name, value in options}
        self.held: dict[bytes, Any] = {}

    def name_of(self, path: bytes) -> str:
        name = os.fsdecode(path)
        return self.urls.get(Path(name), name)

    def opening_of(self, path: bytes) -> Opening:
        lender = self.given.get("names-from")
        if lender is not None:
            check_shareable(lender)
        return Opening(
            names_from=None if lender is None else SharedFile.named(lender),
            file=SharedFile.named(self.name_of(path)),
            salvage="salvage" in self.given,
            threads=int(self.given.get("threads", 1)),
            version=_core.version,
        )

    def __call__(self, orders: Sequence[tuple[bytes, bytes]]) -> Iterator[bytes | None]:
        names = [name for name, _ in orders]
        new = [name for name in dict.fromkeys(names) if name not in self.held]
        # Not pure: a file may have changed since the cluster last read it.
        files = self.client.map(HeldFile, [*map(self.opening_of, new)], pure=False)
        self.held.update(zip(new, files, strict=True))
        answers = results_of(
            self.client,
            self.given["scheduler"],
            self.client.map(
                HeldFile.fulfil,
                [self.held[name] for name in names],
                [question for _, question in orders],
                key="xplainer",
                pure=False,
            ),
        )
        done = 0
        with progress("Reading") as show:
            for answer in answers:
                if answer is NoResult.WORKERS_DIED:
                    raise Error(
                        f"{shown(self.name_of(names[done]))}: each worker that read it died, "
                        "perhaps for lack of memory"
                    )
                done += answer is not NoResult.NOT_YET
                show(f"{done} of {len(names)} hosts")
                yield None if answer is NoResult.NOT_YET else answer


def run_on_cluster(command: str, sources: Sequence[str], options: Options) -> _core.Report:
    given = {name.decode(): os.fsdecode(value) for name, value in options}
    inputs = Inputs()

    def listed(source: str) -> bytes:
        return inputs.listed(source, given.get("run"), each_run=command == "diff")

    def local(name: bytes, value: bytes) -> bytes:
        if name in RUN_OPTIONS:
            return listed(os.fsdecode(value))
        if name in FILE_OPTIONS and is_url(os.fsdecode(value)):
            return os.fsencode(path_of(inputs.whole(os.fsdecode(value))))
        return value

    files = [_core.Input(listed(source)) for source in sources]
    options = [(name, local(name, value)) for name, value in options]
    return run_among([inputs], command, files, options)
