"""Writes the tables of SQL as Parquet files."""

import os
import shutil
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from xplainer import _core
from xplainer._errors import Error, UsageError
from xplainer._inputs import is_url
from xplainer._scratch import scratch_folder
from xplainer._sql import TABLES, Database

ONLY_EVENTS = (
    "only_events",
    0,
    "a Parquet file holds one table, here events; give -o a folder's name for all of them",
)


def place(draft: Path, path: Path) -> None:
    """A pipe or a device is written through, and a link is followed."""
    if path.exists() and not path.is_file():
        with draft.open("rb") as content, path.open("wb") as target:
            shutil.copyfileobj(content, target)
    elif path.is_symlink():
        # It may lead to another file system.
        with scratch_folder(path.resolve().parent) as near:
            os.replace(shutil.move(draft, near), path.resolve())
    else:
        draft.replace(path)


def write_whole(database: Database, paths: dict[str, Path], beside: Path) -> dict[str, int]:
    """Gives each table's rows. No file appears before all are written."""
    rows = {}
    with scratch_folder(beside) as drafts:
        for table in paths:
            draft = os.path.join(drafts, table).replace("'", "''")
            copy = f"COPY (FROM {table}) TO '{draft}' (FORMAT parquet, COMPRESSION zstd)"
            copied = database.interruptibly(partial(database.connection.execute, copy))
            (rows[table],) = copied.fetchone()
        for path in paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        for table, path in paths.items():
            place(Path(drafts, table), path)
    return rows


def export(database: Database, output: str, force: bool) -> _core.Report:
    target = Path(output)
    one_file = output.endswith(".parquet") and not target.is_dir()
    if output == "-" or is_url(output) or (not one_file and target.is_file()):
        raise UsageError(f"{output}: Parquet goes to a folder, or to a file NAME.parquet")
    in_folder = {table: target / f"{table.replace('.', '/')}.parquet" for table in TABLES}
    paths = {"events": target} if one_file else in_folder
    with database.explaining(), ExitStack() as claims:
        for path in paths.values():
            claims.enter_context(closing(_core.OutputClaim(os.fsencode(path), force)))
        database.load(paths)
        try:
            rows = write_whole(database, paths, target if target.is_dir() else target.parent)
        except OSError as error:
            raise Error(f"{output}: cannot write: {error.strerror}; check the path") from error
        database.connection.execute(
            "CREATE TABLE exported"
            "(output TEXT, format TEXT, count BIGINT, unit TEXT, size_bytes BIGINT)"
        )
        database.connection.executemany(
            "INSERT INTO exported VALUES (?, 'parquet', ?, 'rows', ?)",
            [(str(path), rows[table], path.stat().st_size) for table, path in paths.items()],
        )
        exported = database.table("exported", database.connection.table("exported"))
    return _core.Report([exported], database.findings + [ONLY_EVENTS] * one_file, 0)
