"""`sql` and `export --as parquet`, which the native command hands to Python."""

import csv
import io
import os
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import SAMPLE, refusal, report, run, text
from profiles import US, Profile

import xplainer
from xplainer._sql import ANALYSES, TABLES

TOTALS = """
    SELECT host, plane, name, count(*) AS count, sum(duration_ps) AS total_ps,
           sum(self_ps) AS self_ps, min(duration_ps) AS min_ps, max(duration_ps) AS max_ps
    FROM events GROUP BY ALL ORDER BY total_ps DESC, host, plane, name
"""


def rows(query, path=SAMPLE, **filters):
    return xplainer.open(path).sql(query, **filters).to_pylist()


@pytest.mark.parametrize("folder", ["tpu-inference-4dev", "amd-mi300-conv-jax08"])
def test_a_group_by_over_all_events_equals_the_events_command(corpus, folder):
    path = corpus / "xplane" / folder
    assert report("sql", path, TOTALS) == {"result": report("events", path)["events"]}


def test_filters_formats_and_pipes_work_as_in_other_commands(tmp_path):
    filters = ["--step", "3:4", "--match", "fusion", "--threads", "1"]
    expected = report("events", SAMPLE, *filters)["events"]
    assert report("sql", "-", TOTALS, *filters, input=SAMPLE.read_bytes())["result"] == expected
    run("sql", SAMPLE, TOTALS, *filters, "--format", "csv", "--top", 2, "-o", tmp_path / "out.csv")
    written = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert [int(row["total_ps"]) for row in written] == [row["total_ps"] for row in expected[:2]]
    assert "more rows" in text("sql", SAMPLE, "FROM events")


def test_every_analysis_is_a_table(jax_run):
    profile = xplainer.open(jax_run())
    for command, others in ANALYSES.items():
        result = getattr(profile, command)()
        for name, table in [(command, result.tables[0])] + [
            (name, name.removeprefix(f"{command}_")) for name in others
        ]:
            queried = profile.sql(f'FROM ANALYSIS . "{name}"')
            assert queried.to_pylist() == pa.table(result[table]).to_pylist()
            assert queried.findings == result.findings
    shown = profile.sql("SELECT table_schema, table_name FROM information_schema.tables")
    names = {".".join(row.values()).removeprefix("main.") for row in shown.to_pylist()}
    assert names - {"xplainer_answer"} == set(TABLES)


def test_stats_join_their_events(tmp_path):
    profile = Profile()
    profile.gpu().kernel("k", 1, 2, constants={"of_type": "t"}, small=-3, huge=2**64 - 1, real=0.5)
    profile.gpu().kernel("other", 4, 1, raw=b"\x00\xff")
    found = rows(
        "SELECT e.name AS event, s.name, value, int_value, real_value "
        "FROM events e JOIN stats s USING (event_id) ORDER BY ALL",
        profile.save(tmp_path),
    )
    assert [tuple(row.values()) for row in found] == [
        ("k", "huge", str(2**64 - 1), None, 2.0**64),
        ("k", "of_type", "t", None, None),
        ("k", "real", "0.5", None, 0.5),
        ("k", "small", "-3", -3, -3),
        ("other", "raw", "00ff", None, None),
    ]


def test_a_table_can_be_read_twice_in_one_query():
    query = "SELECT count(*) AS n FROM events a JOIN events b USING (event_id)"
    assert rows(query) == [{"n": report("summary", SAMPLE)["summary"][0]["events"]}]


def test_no_digit_of_an_answer_is_lost():
    query = f"""SELECT sum({2**62 + 1}) AS fits, 4 * sum({2**62 + 1}) AS wide, 1.5 AS real,
                NULL AS nothing, [1, 2] AS list, {{'a': 'b'}} AS struct, ['nan'::DOUBLE] AS odd,
                DATE '2026-01-02' AS day, 1 = 1 AS yes, 1 AS twice, 2 AS twice, 3 AS "a""b" """
    (row,) = report("sql", SAMPLE, query)["result"]
    assert list(row.values()) == [
        *(2**62 + 1, 2**64 + 4, 1.5, None, [1, 2], {"a": "b"}, "[nan]", "2026-01-02", True, 1, 2, 3)
    ]
    assert rows(query) == [row]


def test_a_large_answer_is_whole_and_can_be_read_again():
    result = xplainer.open(SAMPLE).sql("SELECT range AS i, i::TEXT AS t FROM range(1_200_000)")
    assert result.to_pandas()["i"].tolist() == list(range(1_200_000))
    assert duckdb.sql("SELECT count(DISTINCT t) FROM result").fetchall() == [(1_200_000,)]


def test_findings_and_text_from_the_file_reach_the_user_safely(tmp_path):
    profile = Profile()
    profile.host("=cmd() \x1b[31m'; DROP TABLE events; --", 0, -1)
    path = profile.save(tmp_path)
    assert "negative_duration" in report("sql", path, "SELECT count(*) FROM events").codes
    assert "\x1b" not in text("sql", path, "SELECT name FROM events")
    assert "'=cmd()" in text("sql", path, "SELECT name FROM events", "--format", "csv")


def test_bad_queries_get_one_line():
    assert "then a query" in refusal("sql", SAMPLE)
    assert "syntax error" in refusal("sql", SAMPLE, "SELEC 1")
    assert "analysis.budget" in refusal("sql", SAMPLE, "FROM analysis.opz")
    assert "colour" in refusal("sql", SAMPLE, "SELECT colour FROM events")
    assert "empty" in refusal("sql", SAMPLE, " ")
    assert "no such file" in refusal("sql", "absent.xplane.pb", "SELECT 1")
    assert "not" in refusal("sql", __file__, "SELECT 1")


def test_duckdb_downloads_no_extension():
    setting = "SELECT current_setting('autoinstall_known_extensions') AS on"
    assert rows(setting) == [{"on": False}]
    with pytest.raises(xplainer.UsageError, match="locked"):
        rows("SET autoinstall_known_extensions = true")
    with pytest.raises(xplainer.UsageError, match="no extension"):
        rows("INSTALL httpfs FROM '/no/such/folder'")


def test_the_command_says_what_is_missing(tmp_path):
    def without(*packages):
        for package in packages:
            (tmp_path / f"{package}.py").write_text(f"raise ImportError('no {package}')")
        return {**os.environ, "PYTHONPATH": str(tmp_path)}

    hidden = without("duckdb", "fsspec", "distributed")
    install = f"{sys.executable} -m pip install"
    assert f"{install} duckdb" in refusal("sql", SAMPLE, "SELECT 1", env=hidden)
    assert "xplainer[cloud]" in refusal("ops", "memory://a.xplane.pb", env=hidden)
    assert "xplainer[cluster]" in refusal("fleet", SAMPLE, "--scheduler", "127.0.0.1:1", env=hidden)
    for arguments in (["fleet", SAMPLE], ["ops", "memory://a.xplane.pb"]):
        assert f"{install} '.[" in refusal(*arguments, env=without("xplainer"))
        assert "XPLAINER_PYTHON" in refusal(*arguments, env={"XPLAINER_PYTHON": "absent"})


def test_modules_in_the_working_folder_are_not_imported(tmp_path):
    (tmp_path / "duckdb.py").write_text("raise SystemExit(9)")
    assert report("sql", SAMPLE, "SELECT 1 AS one", cwd=tmp_path)["result"] == [{"one": 1}]


def test_parquet_holds_the_same_tables(tmp_path):
    out = tmp_path / "it's here"
    exported = report("export", SAMPLE, "--as", "parquet", "-o", out)["exported"]
    assert sorted(row["output"] for row in exported) == sorted(map(str, out.rglob("*.parquet")))
    profile = xplainer.open(SAMPLE)
    for name, row in zip(TABLES, exported, strict=True):
        table = pq.read_table(out / f"{name.replace('.', '/')}.parquet")
        assert table.to_pylist() == profile.sql(f"FROM {name}").to_pylist()
        assert len(table) == row["count"]
    assert [path.name for path in tmp_path.iterdir()] == [out.name]


def test_one_parquet_file_holds_the_events(tmp_path):
    profile = Profile()
    profile.host("a", 1, 2)
    path, out = profile.save(tmp_path), tmp_path / "events.parquet"
    assert "only_events" in report("export", path, "--as", "parquet", "-o", out).codes
    assert pq.read_table(out)["self_ps"].to_pylist() == [2 * US]
    assert "to a folder" in refusal("export", path, "--as", "parquet", "-o", "-")
    assert "cannot write" in refusal(
        "export", path, "--as", "parquet", "-o", tmp_path / "no" / "dir"
    )
