"""A profile as a DuckDB database, with only the tables that a query names."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from xplainer import _core
from xplainer._errors import Error, UsageError, require
from xplainer._scratch import scratch_folder_of


def name_tables() -> dict[str, dict[str, str]]:
    """For each analysis, the names that its tables have in SQL, besides `analysis.COMMAND`.

    A table keeps its own name if that is free, and else is COMMAND_TABLE. The summary chooses last,
    and only what is free, since it repeats the others' tables.
    """
    commands = [c for c in _core.analyses() if not any(each.required for each in c.options)]
    names: dict[str, dict[str, str]] = {command.name: {} for command in commands}
    taken = set(names)
    for command in sorted(commands, key=lambda each: each.name == "summary"):
        for table in command.tables:
            if table not in taken:
                names[command.name][table] = table
            elif table != command.tables[0] and command.name != "summary":
                names[command.name][f"{command.name}_{table}"] = table
            taken.add(table)
    return names


ANALYSES = name_tables()
# For each table, the command that makes it.
TABLES = dict.fromkeys(("events", "stats", "executions", "instructions"), "sql") | {
    f"analysis.{name}": command for command, own in ANALYSES.items() for name in (command, *own)
}
READS_THE_CATALOG = re.compile(r"(^|;)\s*(show|use)\b|information_schema|duckdb_|search_path")

Value = TypeVar("Value")

ANSWER = "xplainer_answer"
# A larger result stays in DuckDB, which can spill it, and is streamed from there.
MOST_HELD_ROWS = 100_000
NARROW_INTEGERS = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"}
WIDE_INTEGERS = {"ubigint", "hugeint", "uhugeint", "bignum"}
NESTED = {"list", "array", "struct", "map"}


def tables_named_in(query: str) -> list[str]:
    """Never too few: one too many only costs time."""
    text = re.sub(r"\s*\.\s*", ".", re.sub(r"/\*.*?\*/", " ", query.lower().replace('"', "")))
    if READS_THE_CATALOG.search(text):
        return list(TABLES)
    words = set(re.findall(r"analysis\.\w+|\w+", text))
    return [table for table in TABLES if table in words]


def check_files_named_in(query: str) -> None:
    """DuckDB reads files by itself, so it would not notice that one is the output."""
    for _, quoted in re.findall(r"""(['"])([^'"]*\.[^'"]*)\1""", query):
        for path in glob.iglob(os.path.expanduser(quoted)):
            _core.check_input(os.fsencode(path))


def plain_column(connection: Any, name: str, kind: Any) -> tuple[str, str]:
    """An expression for a column in one of the core's types, with no digit lost, and that type."""
    column = '"{}"'.format(name.replace('"', '""'))

    def never(condition: str) -> bool:
        return not connection.execute(f"FROM {ANSWER} WHERE {condition} LIMIT 1").fetchall()

    if kind.id == "boolean":
        return column, "boolean"
    if kind.id in WIDE_INTEGERS or (kind.id == "decimal" and str(kind).endswith(",0)")):
        if not never(f"{column} IS NOT NULL AND try_cast({column} AS BIGINT) IS NULL"):
            return f"{column}::VARCHAR", "json"
        return f"{column}::BIGINT", "integer"
    if kind.id in NARROW_INTEGERS:
        return f"{column}::BIGINT", "integer"
    if kind.id in ("float", "double", "decimal"):
        return f"{column}::DOUBLE", "real"
    text = f"to_json({column})::VARCHAR"
    # JSON has no such numbers.
    if (kind.id in NESTED or str(kind) == "JSON") and never(
        f"{text} ~ '(?is).*(nan|infinity)\\b.*'"
    ):
        return text, "json"
    return f"{column}::VARCHAR", "text"


class Database:
    def __init__(self, run: Callable[[str], _core.Report], threads: int | None) -> None:
        self._duckdb = require("duckdb", "SQL and Parquet", "sql")
        self._run = run
        self._reports: dict[str, _core.Report] = {}
        settings = {
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(scratch_folder_of(self)),
            **({"threads": max(int(threads), 1)} if threads else {}),
        }
        self.connection = self._duckdb.connect(config=settings)
        self.connection.execute(
            "SET enable_progress_bar = false; SET lock_configuration = true; CREATE SCHEMA analysis"
        )

    @property
    def findings(self) -> list[tuple[str, int, str]]:
        """Those of all the analyses that have run."""
        every = (finding for report in self._reports.values() for finding in report.findings)
        return list(dict.fromkeys(every))

    def load(self, tables: Iterable[str]) -> None:
        for name in tables:
            command = TABLES[name]
            if command not in self._reports:
                self._reports[command] = self._run(command)
            made = self._reports[command].tables
            short = name.removeprefix("analysis.")
            own_name = ANALYSES.get(command, {}).get(short, short)
            table = made[0] if short == command else next(t for t in made if t.name == own_name)
            if command == "sql":
                self.connection.register(name, table)
            else:
                self.connection.from_arrow(table).create(name)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Raises DuckDB's errors as ours."""
        try:
            yield
        except self._duckdb.Error as error:
            said = " ".join(str(error).partition("\nLINE ")[0].split())
            if isinstance(error, self._duckdb.OperationalError):
                raise Error(said) from error
            if "Table with name" in said:
                said = f"{said.partition('!')[0]}; the tables are {', '.join(TABLES)}"
            raise UsageError(said) from error

    def interruptibly(self, work: Callable[[], Value]) -> Value:
        """DuckDB does not always notice Ctrl-C, so it works on another thread than this."""
        with ThreadPoolExecutor(1) as thread:
            done = thread.submit(work)
            try:
                while wait([done], timeout=0.1).not_done:
                    pass
            finally:
                while wait([done], timeout=0.01).not_done:
                    self.connection.interrupt()
            return done.result()

    def query(self, query: str) -> _core.Report:
        def answer() -> _core.Table:
            relation = self.connection.sql(query)
            if relation is None:
                relation = self.connection.sql("SELECT true AS done")
            return self.table("result", relation)

        with self.explaining():
            statements = self.connection.extract_statements(query)
            if not statements:
                raise UsageError("the query is empty")
            if any(each.type == self._duckdb.StatementType.LOAD for each in statements):
                raise UsageError("xplainer lets DuckDB download and load no extension")
            check_files_named_in(query)
            self.load(tables_named_in(query))
            return _core.Report([self.interruptibly(answer)], self.findings, 0)

    def table(self, name: str, relation: Any) -> _core.Table:
        relation.create(ANSWER)
        answer = self.connection.table(ANSWER)
        plain = [
            plain_column(self.connection, *each)
            for each in zip(answer.columns, answer.types, strict=True)
        ]
        select = f"SELECT {', '.join(expression for expression, _ in plain)} FROM {ANSWER}"
        return _core.Table.from_streams(
            name,
            [(column, kind) for column, (_, kind) in zip(answer.columns, plain, strict=True)],
            lambda: self.connection.cursor().sql(select).__arrow_c_stream__(),
            answer.shape[0] > MOST_HELD_ROWS,
        )
