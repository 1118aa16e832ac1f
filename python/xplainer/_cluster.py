"""--scheduler for questions about one job. The core writes the orders and merges the answers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xplainer import _core
from xplainer._dask import NoResult, check_version, connected, results_of
from xplainer._errors import Error, InputError
from xplainer._inputs import Inputs, check_local_url, is_url, path_of, shown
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
class Opening:
    location: str
    # What the core calls it on the user's machine.
    name: bytes
    stamp: tuple[int, int] | None
    names_from: str | None
    salvage: bool
    threads: int
    version: str


class HeldFile:
    """Stays on its worker, so that a trace is converted once. A copy opens the file again."""

    def __init__(self, opening: Opening) -> None:
        self.opening = opening
        self.inputs = Inputs()
        self.file: _core.WorkersFile | None = None

    def __reduce__(self) -> tuple[type, tuple[Opening]]:
        return HeldFile, (self.opening,)

    def __sizeof__(self) -> int:
        """Dask weighs this when it thinks of moving a task."""
        return self.opening.stamp[0] if self.opening.stamp else 1 << 24

    def fulfil(self, question: bytes) -> bytes:
        if self.file is None:
            self.file = self.open()
        return self.file.fulfil(question)

    def open(self) -> _core.WorkersFile:
        opening = self.opening
        check_version(opening.version)
        if not is_url(opening.location) and not os.path.exists(opening.location):
            raise InputError(
                f"{opening.location}: a worker does not see this file; all must share its path"
            )
        if stamp_of(opening.location) != opening.stamp:
            raise InputError(f"{opening.location}: the file changed while it was read; try again")
        file = self.inputs.whole(opening.location)
        return _core.WorkersFile(
            file,
            self.inputs.whole(opening.names_from) if opening.names_from else None,
            opening.salvage,
            opening.threads,
            [(file.path, opening.name), *self.inputs.copies],
        )


class Carrier:
    """Takes the core's orders to the workers."""

    def __init__(self, client: Any, inputs: Inputs, given: dict[str, str]) -> None:
        self.client = client
        self.inputs = inputs
        self.given = given
        self.held: dict[bytes, Any] = {}

    def location_of(self, name: bytes) -> str:
        path = Path(os.fsdecode(name))
        remote = self.inputs.mirror.files if self.inputs.copies else {}
        return remote[path].url if path in remote else str(path.absolute())

    def opening_of(self, name: bytes) -> Opening:
        location = self.location_of(name)
        check_local_url(location)
        lender = self.given.get("names-from")
        return Opening(
            location,
            name,
            stamp_of(location),
            lender if lender is None or is_url(lender) else os.path.abspath(lender),
            "salvage" in self.given,
            int(self.given.get("threads", 1)),
            _core.version,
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
                        f"{shown(self.location_of(names[done]))}: each worker that read it died, "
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
    with connected(given["scheduler"]) as client:
        return _core.run(command, files, options, inputs.copies, [], Carrier(client, inputs, given))
