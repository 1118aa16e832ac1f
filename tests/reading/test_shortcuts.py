"""Reading takes shortcuts, and none of them may show in an answer."""

import csv
import gzip
import io
import json
import random
import resource
import subprocess

import pytest
from command import report, text
from kineto import Trace
from profiles import US, Profile, by, column


def test_stats_that_are_laid_out_alike_keep_their_own_meanings(tmp_path):
    """All are of one size, and begin with the same stat."""
    profile, chance = Profile(), random.Random(1)
    ways = [
        {"program_id": 1, "other": 300},
        {"program_id": 300, "other": 1},
        {"other": 2, "program_id": 400},
        {"program_id": 3, "other": "a"},
    ]
    expected = {}
    for number in range(400):
        way = chance.choice(ways)
        profile.gpu().kernel("k", 10 * number, 5, hlo_op="fusion", **way)
        expected[str(way["program_id"])] = expected.get(str(way["program_id"]), 0) + 5
    ops = report("ops", profile.save(tmp_path))["ops"]
    assert column(ops, "total_ps", key="program_id") == expected


def test_a_compressed_traces_text_is_never_stored(tmp_path):
    trace = Trace()
    for step in range(5):
        trace.step(step, 1000 * step, 1000).run("aten::mm", 1000 * step + 20, 1000 * step + 30, 500)
    document = json.loads(trace.text())
    events = ("," + " " * 2_000_000).join(map(json.dumps, document.pop("traceEvents")))
    content = f'{json.dumps(document)[:-1]}, "traceEvents": [{events}]}}'.encode()
    (packed := tmp_path / "trace.json.gz").write_bytes(gzip.compress(content, 1))
    most = len(content) // 10
    result = report(
        "ops", packed, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    )
    assert column(result["ops"], "total_ps") == {"aten::mm": 2500}


def test_zstd_with_a_long_window_is_read(tmp_path):
    content = Trace().run("aten::mm", 20, 30, 500).text().encode()
    packed = subprocess.check_output(["zstd", "--long=30"], input=content)
    assert column(report("ops", "-", input=packed)["ops"], "total_ps") == {"aten::mm": 500}


def test_a_text_that_looks_like_events_holds_none(tmp_path):
    trace = Trace().run("aten::mm", 20, 30, 500, args={"note": '{"ph": "X"},' * 100_000})
    result = report("ops", trace.run("aten::add", 600, 610, 7).save(tmp_path))
    assert column(result["ops"], "total_ps") == {"aten::mm": 500, "aten::add": 7}
    assert not result.findings


def test_thousands_of_waits_for_thousands_of_streams_fit_in_little_memory(tmp_path):
    trace, streams = Trace(), 2000
    for step in range(4):
        trace.step(step, step * streams * 100, streams * 100)
        for stream in range(streams):
            start = (step * streams + stream) * 100
            trace.kernel("gemm", start + 1, start + 10, 60, stream=stream)
            trace.call("cudaDeviceSynchronize", start + 5, 70)
    small = resource.RLIMIT_DATA, (300 << 20,) * 2
    command = "whatif", trace.save(tmp_path), "--scale", "compute=0.5", "--threads", 1
    (row,) = report(*command, preexec_fn=lambda: resource.setrlimit(*small))["prediction"]
    assert row["predicted_ps"] == pytest.approx(streams * 70 * US, rel=0.001)


@pytest.fixture(scope="module")
def many_ops(tmp_path_factory):
    """Many are tied, and the longest come last."""
    profile = Profile()
    for number in range(30_000):
        profile.gpu().kernel(f"kernel_{number % 300}", 100 * number, 1 + number % 300 // 7)
    return profile.save(tmp_path_factory.mktemp("many"))


@pytest.mark.parametrize("match", [".", "1$"])
def test_the_rows_on_the_screen_are_the_first_of_all(many_ops, match):
    def rows(top):
        lines = text("ops", many_ops, "--top", top, "--match", match).splitlines()
        return [line.split() for line in lines if line.startswith("kernel_")], lines

    (few, lines), (every, _) = rows(9), rows(0)
    assert len(every) == (300 if match == "." else 30)
    assert few == every[:9]
    assert any(f"{len(every) - 9} more" in line for line in lines)


@pytest.mark.parametrize("threads", [1, 7])
def test_a_listing_that_is_written_in_parts_is_in_order(many_ops, threads):
    listing = text("events", many_ops, "--list", "--format", "csv", "--threads", threads)
    starts = [int(row["start_ps"]) for row in csv.DictReader(io.StringIO(listing))]
    assert starts == list(range(0, 3_000_000 * US, 100 * US))


def test_runs_of_one_program_that_overlap_keep_their_own_ops(tmp_path):
    profile = Profile()
    program = {"hlo_module": "jit_f", "program_id": 1}
    for run in range(50):
        profile.gpu().kernel("first", 10 * run, 2, stream=run, hlo_op="first", **program)
        profile.gpu().kernel("last", 10 * run + 2, 1000, stream=run, hlo_op="last", **program)
    row = by(report("calls", profile.save(tmp_path))["calls"])["jit_f"]
    assert (row["count"], row["min_ps"], row["max_ps"]) == (50, 1002 * US, 1002 * US)
