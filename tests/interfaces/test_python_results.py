"""The Python package gives what the command line gives, in the forms that Python users want."""

import gzip
import inspect
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from bench_files import steady, write_csv
from command import SAMPLE, report, text
from diff_profiles import Op, write_steps
from profiles import US, Profile
from replay_logs import session_start, step, write_log

import xplainer
from benchmarks.tiling import repeat_lines

ANALYSES = sorted(xplainer._sql.ANALYSES)


def assert_same(result, expected):
    assert {name: result[name].to_pylist() for name in result.tables} == expected
    assert result.findings == expected.findings


def test_every_command_on_a_profile_is_a_method_with_its_options():
    commands = re.findall(r"^  (\w+)", text("--help").partition("Subcommands:")[2], re.MULTILINE)
    assert sorted(commands[commands.index("summary") : commands.index("diff")]) == ANALYSES
    shared = {*xplainer._options.Filters.__annotations__, "run", "salvage"}
    for name in ANALYSES:
        own = set(inspect.signature(getattr(xplainer.Profile, name)).parameters)
        spelled = {each.rstrip("_").replace("_", "-") for each in own | shared}
        assert spelled - {"self", "filters"} == set(xplainer._core.option_names(name))


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_equals_its_command(name, corpus, jax_run):
    for path in (jax_run(), corpus / "xplane" / "tpu-torchxla-train-gz"):
        result = getattr(xplainer.open(path), name)()
        assert_same(result, report(name, path, status=int(result.outcome == "failed")))


def test_keywords_are_the_options():
    result = xplainer.open(SAMPLE).ops(
        "scope", step=(3, 7), device=[0, "CPU:2"], from_="1ms", match=re.compile("MLP", re.I)
    )
    options = "--by scope --step 3:7 --device 0 --device CPU:2 --from 1ms --match mlp"
    assert_same(result, report("ops", SAMPLE, *options.split()))
    assert [row["pass"] for row in result.to_pylist()] == ["backward", "forward"]


def test_bytes_streams_and_odd_paths_read_alike(tmp_path, monkeypatch):
    content = SAMPLE.read_bytes()
    odd = tmp_path / os.fsdecode(b"not \xff utf-8.xplane.pb")
    odd.write_bytes(content)
    monkeypatch.chdir(tmp_path)
    sources = [odd.name, [odd], content, memoryview(content), io.BytesIO(gzip.compress(content))]
    profiles = [xplainer.open(source) for source in sources]
    monkeypatch.chdir("/")
    for profile in profiles:
        assert profile.calls().to_pylist() == report("calls", SAMPLE)["calls"]


def test_a_profile_keeps_the_run_that_it_opened(tmp_path):
    write_steps(tmp_path / "2026_01_01_00_00_00" / "host.xplane.pb", [Op("old", 10)])
    profile = xplainer.open(tmp_path)
    write_steps(tmp_path / "2026_01_02_00_00_00" / "host.xplane.pb", [Op("new", 10)])
    assert [row["name"] for row in profile.ops().to_pylist()] == ["old"]
    assert [row["name"] for row in xplainer.open(tmp_path).ops().to_pylist()] == ["new"]


def test_errors_are_exceptions(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        xplainer.open(tmp_path / "absent")
    cut = SAMPLE.read_bytes()[:500_000]
    with pytest.raises(xplainer.InputError, match="cut off"):
        xplainer.open(cut)
    assert "truncated" in {each.code for each in xplainer.open(cut, salvage=True).info().findings}
    profile = xplainer.open(SAMPLE)
    with pytest.raises(xplainer.UsageError, match="one of op, kernel"):
        profile.ops(by="colour")
    with pytest.raises(ValueError, match="no option --colour"):
        profile.ops(colour="red")
    with pytest.raises(KeyError, match="has steps, step_time, budget"):
        profile.steps()["ops"]
    with pytest.raises(TypeError):
        xplainer.open(7)


READERS = {
    "pyarrow": lambda result: pa.table(result).to_pylist(),
    "polars": lambda result: pl.DataFrame(result).to_dicts(),
    "duckdb": lambda result: pa.table(duckdb.from_arrow(result)).to_pylist(),
    "pandas": lambda result: pa.Table.from_pandas(result.to_pandas()).to_pylist(),
}


@pytest.fixture
def awkward(tmp_path):
    """Unknowns beside integers that a double would round, and names that are not UTF-8."""
    profile = Profile()
    profile.host("bad ?? <b>$x$</b>", 1, 2).offset_ps = 2**53 + 1
    profile.host("summed", 0, 5).num_occurrences = 3
    profile.host("é", 9, 1, thread="other")
    path = profile.save(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"??", b"\xff\xc3"))
    return xplainer.open(path)


@pytest.mark.parametrize("reader", READERS)
def test_data_frames_hold_the_same_values(reader, awkward):
    sample = xplainer.open(SAMPLE)
    events = awkward.all_events()
    assert {row["name"]: row["start_ps"] for row in events.to_pylist()} == {
        "bad \\xff\\xc3 <b>$x$</b>": 2**53 + 1,
        "summed": None,
        "é": 9 * US,
    }
    for result in (
        events,
        awkward.events(),
        sample.steps(),
        sample.roofline(),
        sample.all_events(),
        sample.all_events(match="train")["stats"],
        sample.ops(match="no such op"),
        sample.all_events(match="no such event"),
    ):
        assert READERS[reader](result) == result.to_pylist()
        assert list(result.to_pandas().columns) == result.columns


def test_pandas_reads_a_result_directly():
    ops = xplainer.open(SAMPLE).ops()
    assert pd.DataFrame.from_arrow(ops)["self_ps"].tolist() == ops.to_pandas()["self_ps"].tolist()


def test_a_stream_is_valid_arrow_and_outlives_its_profile():
    stream = pa.RecordBatchReader.from_stream(xplainer.open(SAMPLE.read_bytes()).all_events())
    table = stream.read_all()
    table.validate(full=True)
    assert len(table) == report("summary", SAMPLE)["summary"][0]["events"]


def test_all_events_and_their_stats_equal_the_listing(corpus):
    path = corpus / "xplane" / "amd-mi300-gemm"
    listed = report("events", path, "--list")["events"]
    events = xplainer.open(path).all_events()
    stats = [{} for _ in listed]
    for row in events["stats"].to_pylist():
        number = row["real_value"] if row["int_value"] is None else row["int_value"]
        exact = number is not None and abs(number) < 2**53
        stats[row["event_id"]][row["name"]] = number if exact else row["value"]
    rows = events.to_pylist()
    assert [{"stats": stats[row.pop("event_id")], **row} for row in rows] == listed


def test_a_result_shows_itself_and_its_names_stay_text(awkward):
    assert repr(xplainer.open(SAMPLE).steps()) + "\n" == text(
        "steps", SAMPLE, env={"COLUMNS": "120"}
    )

    class Page(HTMLParser):
        cells, tags = [], set()

        def handle_starttag(self, tag, _):
            self.tags.add(tag)

        def handle_data(self, data):
            self.cells.append(data)

    Page().feed(awkward.events()._repr_html_())
    assert {"bad \\xff\\xc3 <b>$x$</b>", "5.00 µs", "info aggregated_events"} <= set(Page.cells)
    assert {"table", "th", "td"} <= Page.tags
    assert "more rows" in xplainer.open(SAMPLE).all_events()._repr_html_()


def test_a_result_can_be_pickled():
    result = xplainer.open(SAMPLE).steps()
    assert_same(pickle.loads(pickle.dumps(result)), report("steps", SAMPLE))


def test_diff_takes_paths_profiles_and_bytes(tmp_path):
    def runs(side, us):
        return [
            write_steps(tmp_path / f"{side}{i}" / "host.xplane.pb", [Op("fusion.1", us + i)])
            for i in range(3)
        ]

    base, slow = runs("base", 1000), runs("slow", 1200)
    expected = report("diff", "--base", *base, "--candidate", *slow, "--fail-above", "3%", status=1)
    mixed = [xplainer.open(base[0]), base[1].read_bytes(), base[2].parent]
    result = xplainer.diff(mixed, slow, fail_above=0.03)
    assert_same(result, expected)
    assert result.outcome == "failed"
    assert_same(
        xplainer.diff(base[0], slow[0], by="op"), report("diff", base[0], slow[0], "--by", "op")
    )
    with pytest.raises(xplainer.UsageError, match="twice"):
        xplainer.diff([mixed[0], mixed[0]], slow)


def test_the_other_records_equal_their_commands(tmp_path, corpus):
    smi, other = (corpus / "topology" / name / "topo.txt" for name in ("smi-dgx1", "smi-pasted"))
    wiring = xplainer.topology(smi)
    assert_same(wiring, report("topo", "show", smi))
    assert_same(wiring.ring(), report("topo", "ring", smi))
    assert_same(wiring.pick(4), report("topo", "pick", smi, "-n", 4))
    assert_same(wiring.check(), report("topo", "check", smi))
    assert_same(wiring.diff(other), report("topo", "diff", smi, other, status=1))
    assert_same(
        wiring.mesh({"data": 4, "model": 2}, order=range(8)),
        report("topo", "mesh", smi, "--shape", "data=4,model=2", "--order", "0,1,2,3,4,5,6,7"),
    )
    wiring.export(tmp_path / "wiring.pb")
    assert len(xplainer.topology(tmp_path / "wiring.pb")["links"].to_pylist()) >= 56

    base = write_csv(tmp_path / "base.csv", {"step": steady(1)})
    slow = write_csv(tmp_path / "slow.csv", {"step": steady(1.2)})
    results = xplainer.benchmarks(base)
    assert_same(results, report("bench", "show", base))
    assert_same(
        results.compare(xplainer.benchmarks(slow), fail_above="3%"),
        report("bench", "compare", base, slow, "--fail-above", "3%", status=1),
    )
    history = tmp_path / "history"
    for commit, file in enumerate([base] * 6 + [slow] * 6):
        report("bench", "add", history, file, "--commit", f"c{commit}")
    assert_same(xplainer.benchmarks(history).history(), report("bench", "history", history))

    write_log(log := tmp_path / "log.tfrecord", [*session_start(), step()])
    assert_same(xplainer.replay_log(log), report("replay", "show", log))


def test_a_profile_can_be_saved_and_exported(tmp_path):
    profile = xplainer.open(SAMPLE.read_bytes())
    profile.save(tmp_path / "saved.xplane.pb")
    assert report("ops", tmp_path / "saved.xplane.pb")["ops"] == profile.ops().to_pylist()
    profile.export(tmp_path / "stacks", "folded")
    assert (tmp_path / "stacks").read_text() == text("export", SAMPLE, "--as", "folded", "-o", "-")


INTERRUPTED = """
import os, signal, sys, threading, xplainer
signal.signal(signal.SIGINT, signal.default_int_handler)
profile = xplainer.open(sys.argv[1])
small = xplainer.open(sys.argv[2])
for work in (lambda: profile.summary(threads=1), lambda: small.sql(sys.argv[3])):
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        work()
    except KeyboardInterrupt:
        print("interrupted")
print(len(small.steps().to_pylist()))
"""


def test_other_threads_run_meanwhile_and_ctrl_c_ends_the_work(tmp_path):
    # Many minutes of work: the script ends only if its timer's thread gets to run.
    repeat_lines(SAMPLE, first := tmp_path / "0.xplane.pb", 200)
    for number in range(1, 1000):
        os.link(first, tmp_path / f"{number}.xplane.pb")
    query = "SELECT sum(hash(range)) FROM range(10_000_000_000_000)"
    command = [sys.executable, "-c", INTERRUPTED, tmp_path, SAMPLE, query]
    said = subprocess.check_output(command, text=True, timeout=100)
    assert said.split() == ["interrupted", "interrupted", "20"]
    shutil.rmtree(tmp_path)
