"""`xplainer fleet`: has workers read the files, and hands their parts to the core in order."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

from xplainer import _core
from xplainer._dask import NoResult, check_version, connected, results_of
from xplainer._errors import Error, InputError, MissingPackageError, UsageError
from xplainer._inputs import Inputs, check_local_url, path_of, shown
from xplainer._options import Options
from xplainer._processes import map_on_processes
from xplainer._progress import progress
from xplainer._results import with_findings

MOST_PROCESSES = 16


# What the core made of one file, or why it could not.
Part = _core.Report | str
Reader = Callable[[str], Part]


def read_part(file: str, options: Options, version: str) -> Part:
    """Runs on a worker."""
    check_version(version)
    inputs = Inputs()
    try:
        return _core.run("fleet", [inputs.whole(file)], options, inputs.copies, [])
    except MissingPackageError:
        raise
    except (Error, MemoryError) as error:
        said = str(error) if isinstance(error, Error) else "out of memory"
        return said if said.startswith(shown(file)) else f"{shown(file)}: {said}"


def read_on_cluster(
    read: Reader, files: Sequence[str], scheduler: str
) -> Generator[Part | None, None, None]:
    """None stands for a file on which workers kept dying."""
    with connected(scheduler) as client:
        # Not pure: a file may have changed since the cluster last read it.
        tasks = partial(client.map, key="xplainer-fleet", pure=False)
        for part in results_of(client, scheduler, tasks(read, files)):
            if part is not NoResult.NOT_YET:
                yield None if part is NoResult.WORKERS_DIED else part


def list_files(
    sources: Sequence[str], run: str | None, fleet: _core.Fleet
) -> tuple[list[str], list[tuple[str, int, str]]]:
    """Paths and URLs that any worker can open, and the findings of choosing runs."""
    inputs = Inputs()
    readable = []
    for source in sources:
        try:
            given = _core.Input(os.path.join(os.getcwdb(), inputs.listed(source, None)))
            _core.find_profiles([given], None, inputs.copies)
            readable.append(given)
        except InputError as error:
            fleet.add_unreadable(os.fsencode(str(error)))
    chosen, found = _core.find_profiles(readable, os.fsencode(run) if run else None, inputs.copies)
    urls = inputs.urls
    return [urls.get(path, str(path)) for path in map(path_of, chosen)], found.findings


def run_fleet(sources: Sequence[str], options: Options) -> _core.Report:
    given = {name.decode(): os.fsdecode(value) for name, value in options}
    scheduler = given.get("scheduler")
    cpus = len(os.sched_getaffinity(0))
    processes = int(given.get("processes", min(int(given.get("threads", cpus)), MOST_PROCESSES)))
    if processes < 1:
        raise UsageError("--processes and --threads take 1 or more")
    if scheduler and "processes" in given:
        raise UsageError("--processes is for this machine; with --scheduler, the cluster decides")
    fleet = _core.Fleet(options)
    files, findings = list_files(sources, given.get("run"), fleet)
    for file in files:
        check_local_url(file)

    own = [option for option in options if option[0] != b"run"]
    if not scheduler or "threads" not in given:
        # The workers share the CPUs.
        threads = (
            1 if scheduler else int(given.get("threads", cpus)) // min(processes, len(files) or 1)
        )
        own = [
            *(each for each in own if each[0] != b"threads"),
            (b"threads", b"%d" % max(threads, 1)),
        ]
    read = partial(read_part, options=own, version=_core.version)
    parts = (
        read_on_cluster(read, files, scheduler)
        if scheduler
        else map_on_processes(read, files, processes)
    )
    with closing(parts), progress("Reading") as show:
        show(f"0 of {len(files)} files")
        for done, (part, file) in enumerate(zip(parts, files, strict=True), 1):
            if part is None:
                said = f"{shown(file)}: each worker that read it died, perhaps for lack of memory"
                fleet.add_unreadable(os.fsencode(said))
            elif isinstance(part, str):
                fleet.add_unreadable(os.fsencode(part))
            else:
                fleet.add(os.fsencode(file), part)
            show(f"{done} of {len(files)} files")
    return with_findings(fleet.finish(), findings)
