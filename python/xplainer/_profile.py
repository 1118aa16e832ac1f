"""Profiles, and the comparison of two."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from xplainer import _core, _parquet, _sql
from xplainer._analyses import Analyses
from xplainer._errors import InputError, UsageError
from xplainer._inputs import Inputs, Source, flatten, path_of, run_among
from xplainer._options import Filters, Grouping, Regex, options_of
from xplainer._results import Result, with_findings

if TYPE_CHECKING:
    from typing_extensions import Unpack

Format = Literal["perfetto", "chrome", "pprof", "folded", "pgle", "parquet"]


class Profile(Analyses):
    """The hosts of one capture. `xplainer.open` makes one.

    Each analysis is a method with the name of its command. The files stay open: if one is replaced,
    answers stay those of the old file, and if it is written to, they raise InputError.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        run: str | None,
        salvage: bool,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        if not sources:
            raise UsageError("no profile was given")
        self._inputs = Inputs(storage_options)
        self._salvage = salvage
        self._has_paths = all(map(has_path, sources))
        self._findings: list[tuple[str, int, str]] = []
        self._job, self._hosts, self._file_count = _core.open_job(
            [self._inputs.profiles(source, run) for source in sources],
            os.fsencode(run) if run else None,
            salvage,
            self._inputs.copies,
        )

    @property
    def hosts(self) -> list[str]:
        return list(self._hosts)

    @property
    def changed_on_disk(self) -> bool:
        """Whether a file was replaced, written to or removed since it was opened."""
        return _core.changed_on_disk(self._job)

    def all_events(self, **filters: Unpack[Filters]) -> Result:
        """Every event, streamed: the quick way to a data frame. Table `stats` has their stats."""
        return self._ask("sql", **filters)

    def sql(self, query: str, **filters: Unpack[Filters]) -> Result:
        """Runs DuckDB's SQL on the tables `events`, `stats` and `analysis.NAME`."""
        database = _sql.Database(lambda name: self._run(name, **filters), filters.get("threads"))
        return Result(with_findings(database.query(query), self._findings), "sql", self)

    def export(
        self,
        output: str | os.PathLike[str],
        format: Format,
        *,
        stacks: Literal["ops", "events"] | None = None,
        force: bool = False,
        **filters: Unpack[Filters],
    ) -> Result:
        """Writes the profile in another tool's format."""
        if format != "parquet" or stacks:
            return self._ask(
                "export", output=output, as_=format, stacks=stacks, force=force, **filters
            )
        database = _sql.Database(lambda name: self._run(name, **filters), filters.get("threads"))
        return Result(_parquet.export(database, os.fspath(output), force), "export")

    def save(self, output: str | os.PathLike[str], *, force: bool = False) -> Result:
        """Writes all hosts as one .xplane.pb file, as `xplainer merge` does."""
        return self._ask("merge", output=output, force=force)

    def __repr__(self) -> str:
        more = f" and {self._file_count - 1} more" if self._file_count > 1 else ""
        return f"<xplainer.Profile of {path_of(self._job).name!r}{more}>"

    def _run(self, command: str, **keywords: object) -> _core.Report:
        if keywords.get("scheduler"):
            check_on_disk(self)
        report = self._inputs.run(command, [self._job], salvage=self._salvage, **keywords)
        return with_findings(report, self._findings)

    def _ask(self, command: str, **keywords: object) -> Result:
        return Result(self._run(command, **keywords), command, self)


def has_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and source != "-"


def check_on_disk(source: Profile | Source) -> None:
    """A cluster's workers read the files anew."""
    if not (source._has_paths if isinstance(source, Profile) else has_path(source)):
        raise UsageError("workers cannot read bytes or a stream; give files or URLs")
    if isinstance(source, Profile) and source.changed_on_disk:
        raise InputError(f"{path_of(source._job)}: it changed while it was open; open it again")


def open(
    *sources: Source | Sequence[Source],
    run: str | None = None,
    salvage: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Profile:
    """Opens one capture: files, run or log folders, fsspec URLs, bytes or open files.

    `run` picks a run of a log folder, by default the newest. `salvage` reads what is whole of a
    cut-off file. `storage_options` go to fsspec.
    """
    return Profile(flatten(sources), run, salvage, storage_options)


def diff(
    base: Profile | Source | Sequence[Profile | Source],
    candidate: Profile | Source | Sequence[Profile | Source],
    *,
    by: Grouping = "scope",
    calls: Regex | None = None,
    fail_above: float | str | None = None,
    fail_on: str | Sequence[str] = (),
    strict: bool = False,
    scheduler: str | None = None,
    base_topology: str | os.PathLike[str] | None = None,
    candidate_topology: str | os.PathLike[str] | None = None,
    **filters: Unpack[Filters],
) -> Result:
    """Whether the step got slower; table `causes` says why. A list on a side is several runs.

    With `fail_above`, such as "3%" or 0.03, or `fail_on`, such as "flops=0%", the result's
    outcome is that of a gate.
    """
    inputs = Inputs()
    sides: dict[str, Any] = {"base": base, "candidate": candidate}
    given: list[tuple[str, Any]] = [
        (side, run) for side, runs in sides.items() for run in flatten([runs])
    ]
    opened = [(side, run) for side, run in given if isinstance(run, Profile)]
    if scheduler:
        for _, run in given:
            check_on_disk(run)
    runs = [
        (
            side,
            [run._job if isinstance(run, Profile) else inputs.profiles(run, None, each_run=True)],
        )
        for side, run in given
    ]
    keywords = {
        "by": by,
        "calls": calls,
        "fail_above": fail_above,
        "fail_on": fail_on,
        "strict": strict,
        "scheduler": scheduler,
        "salvage": any(profile._salvage for _, profile in opened),
        "base_topology": base_topology and path_of(inputs.whole(base_topology)),
        "candidate_topology": candidate_topology and path_of(inputs.whole(candidate_topology)),
        **filters,
    }
    owners = [inputs, *(profile._inputs for _, profile in opened)]
    report = run_among(owners, "diff", [], options_of(keywords), runs)
    choices = [
        (code, severity, f"{side}: {message}")
        for side, profile in opened
        for code, severity, message in profile._findings
    ]
    return Result(with_findings(report, choices), "diff")
