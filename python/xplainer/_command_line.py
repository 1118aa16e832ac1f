"""The other end of src/cli/python.cc, which has checked the arguments.

usage: run|fetch COMMAND NAME=VALUE... -- INPUT...
"""

import atexit
import logging
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NoReturn

from xplainer import _core
from xplainer._errors import Error, UsageError
from xplainer._inputs import Inputs
from xplainer._options import Options
from xplainer._profile import open

CHANNEL = 3
UNUSABLE = 2


def claim_output(options: Options) -> "closing[_core.OutputClaim]":
    given = dict(options)
    return closing(_core.OutputClaim(given.get(b"output", b"-"), b"force" in given))


def answer(command: str, options: Options, inputs: Sequence[str], force: bool) -> _core.Report:
    if b"scheduler" in dict(options):
        logging.disable(logging.ERROR)  # Dask would log a traceback for each failure that we tell.
    if command == "fleet":
        from xplainer._fleet import run_fleet

        return run_fleet(inputs, options)
    if b"scheduler" in dict(options):
        from xplainer._cluster import run_on_cluster

        return run_on_cluster(command, inputs, options)
    keywords: dict[str, Any] = {}
    for name, value in options:
        keywords.setdefault(name.decode(), []).append(os.fsdecode(value))
    keywords = {name: each if len(each) > 1 else each[0] for name, each in keywords.items()}
    run, salvage = keywords.pop("run", None), bool(keywords.pop("salvage", False))
    if command == "export":
        del keywords["as"]
        output = keywords.pop("output")
        return (
            open(inputs, run=run, salvage=salvage)
            .export(output, "parquet", force=force, **keywords)
            ._report
        )
    if len(inputs) < 2:
        raise UsageError(
            'sql takes profiles and then a query, as in: xplainer sql logs/ "FROM events"'
        )
    return open(inputs[:-1], run=run, salvage=salvage).sql(inputs[-1], **keywords)._report


def run(command: str, options: Options, inputs: Sequence[str]) -> None:
    own = {name.encode() for name in _core.option_names(command)}
    # Parquet's files are claimed one by one.
    with claim_output([] if b"output" in own else options):
        force = b"force" in dict(options)
        report = answer(command, [each for each in options if each[0] in own], inputs, force)
    # As the native command does when its reader has left.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    report.present(command, [each for each in options if each[0] not in own])
    sys.exit(report.outcome)


def fetch_one(inputs: Inputs, command: str, url: str, run: bytes | None) -> bytes:
    sketch = inputs.mirror.sketch(url)
    files = inputs.mirror.files_in(sketch)
    takes_any_record = command in ("view", "report") or command.startswith(("bench", "topo"))
    holds_profiles = any(".xplane.pb" in file.name or "trace.json" in file.name for file in files)
    if not takes_any_record or (holds_profiles and command != "bench show"):
        inputs.mirror.fill_runs(sketch, run, takes_any_record or command == "diff")
    else:
        inputs.mirror.fill(files)
    return os.fsencode(sketch)


def fetch(command: str, options: Options, urls: Sequence[str]) -> None:
    """Sends the copies' paths, and keeps the copies until the native command has ended."""
    inputs = Inputs()
    with socket.socket(fileno=CHANNEL) as channel:
        try:
            # The native command decides what may be replaced; this only guards the inputs.
            with claim_output([*options, (b"force", b"true")]):
                paths = [fetch_one(inputs, command, url, dict(options).get(b"run")) for url in urls]
        except Error as error:
            channel.sendall(os.fsencode(str(error)))
            return
        # The command may take its time over a Ctrl-C.
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        channel.sendall(b"".join(path + b"\0" for path in paths))
        channel.shutdown(socket.SHUT_WR)
        channel.recv(1)


def main() -> None:
    job, command, *rest = sys.argv[1:]
    # Each process that is spawned would be sent them all.
    del sys.argv[1:]
    mark = rest.index("--")
    pairs = (os.fsencode(option).partition(b"=") for option in rest[:mark])
    options = [(name, value) for name, _, value in pairs]
    interruption = signal.SIGINT

    def interrupt(number: int, _: object) -> NoReturn:
        nonlocal interruption
        interruption = signal.Signals(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        (fetch if job == "fetch" else run)(command, options, rest[mark + 1 :])
    except (Error, MemoryError, OSError) as error:
        said = "out of memory" if isinstance(error, MemoryError) else str(error)
        print(f"xplainer: {_core.printable(os.fsencode(said))}", file=sys.stderr)
        sys.exit(UNUSABLE)
    except KeyboardInterrupt:
        # Temporary files go first; then the shell must see the signal.
        atexit._run_exitfuncs()
        signal.signal(interruption, signal.SIG_DFL)
        signal.raise_signal(interruption)
