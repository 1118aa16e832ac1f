"""`export --as perfetto` and `--as chrome`."""

import gzip
import json
import random
import subprocess
from collections import Counter

import pytest
from command import BINARY, refusal, report, run
from profiles import US, Profile
from traces import READERS

from benchmarks.wire import message

every_format = pytest.mark.parametrize("form", READERS)


def exported(form, *arguments):
    return READERS[form](run("export", *arguments, "--as", form, "-o", "-").stdout)


def assert_holds_every_event(form, *arguments):
    tick = 1000 if form == "perfetto" else 1
    rows = report("events", *arguments, "--list")["events"]
    rows = [row for row in rows if row["start_ps"] is not None]
    assert rows
    shift_ps = -min(0, min(row["start_ps"] for row in rows) // 1000 * 1000)

    def rounded(ps):
        return (ps + shift_ps + tick // 2) // tick * tick

    def stats(values):
        # Both formats spell out a stat with no value, each in its own way.
        return frozenset((k, "" if v is None else str(v)) for k, v in comparable(values))

    def comparable(values):
        for key, value in values.items():
            whole = isinstance(value, float) and value.is_integer()
            yield key, int(value) if whole else value

    timeline = exported(form, *arguments)
    assert Counter(
        (s.process, s.line, s.name, s.start_ps, s.end_ps, stats(s.args)) for s in timeline.slices
    ) == Counter(
        (
            f"{row['host']} {row['plane']}",
            row["line"] or row["line_id"],
            row["name"],
            rounded(row["start_ps"]),
            rounded(row["start_ps"] + row["duration_ps"]),
            stats(row["stats"]),
        )
        for row in rows
    )
    return timeline


@every_format
def test_a_real_run_keeps_every_event_and_stat(form, jax_run):
    timeline = assert_holds_every_event(form, jax_run(), "--step", "0:2")
    assert any(b.name == f"end: {a.name}" for a, b in timeline.arrows)
    assert_holds_every_event(form, jax_run(), "--step", "3:4", "--match", "dot|train")


@every_format
@pytest.mark.parametrize("name", ["tpu-inference-4dev", "amd-mi300-gemm", "tf-macos-cpu-2020"])
def test_other_producers(form, name, corpus):
    assert_holds_every_event(form, corpus / "xplane" / name)


@every_format
def test_crossing_events_keep_their_own_durations(form, tmp_path):
    profile = Profile()
    profile.gpu().kernel("a", 3, 3.776)
    profile.gpu().kernel("b", 5, 2)
    a, b = exported(form, profile.save(tmp_path)).slices
    assert (a.name, a.start_ps, a.end_ps) == ("a", 3 * US, 6_776_000)
    assert (b.name, b.start_ps, b.end_ps) == ("b", 5 * US, 7 * US)
    assert a.track != b.track


@every_format
def test_unsorted_tangled_lines_across_chunks(form, tmp_path):
    draw = random.Random(1)
    profile = Profile()
    for i in range(12_000):
        duration = draw.choice([0, 0.000078, 0.001, 1, 5, draw.uniform(0, 300)])
        start = draw.randrange(2000) + draw.choice([0, 0, 0.0004, 0.0005])
        profile.host(f"e{i % 7}", start, duration, _a=int(i % 11 == 0), note="x" * 30)
    path = profile.save(tmp_path)
    assert len({s.track for s in assert_holds_every_event(form, path).slices}) > 16
    assert_holds_every_event(form, path, "--from", "500us", "--to", "600us")
    one, many = (run("export", path, "--as", form, "-o", "-", "--threads", n) for n in (1, 4))
    assert one.stdout == many.stdout


@every_format
def test_stats_keep_their_kinds_and_an_events_own_one_wins(form, tmp_path):
    profile = Profile()
    constants = {"flops": 7, "source": "a long path/" * 9, "kind": "type"}
    profile.tpu().add("XLA Ops", "op", 0, 1, constants, kind="own", ratio=0.5, raw=b"\0\xff", n=-3)
    profile.tpu().add("XLA Ops", "op", 1, 1, constants, big=2**64 - 1)
    first, second = exported(form, profile.save(tmp_path)).slices
    assert first.args == constants | {"kind": "own", "ratio": 0.5, "raw": "00ff", "n": -3}
    assert second.args == constants | {"big": 2**64 - 1 if form == "perfetto" else str(2**64 - 1)}


@every_format
def test_flows_fan_out_and_stay_within_their_host_and_context(form, tmp_path):
    for host, late in (("a", 0), ("b", 0.5)):
        profile = Profile(host)
        profile.host(f"launch {host}", 0 + late, 1, correlation_id=7)
        profile.gpu().kernel(f"first {host}", 2 + late, 1, correlation_id=7)
        profile.gpu().kernel(f"second {host}", 4 + late, 1, correlation_id=7)
        if host == "a":
            profile.host("give", 10, 1, _pt=5, _p=1)
            profile.host("other context", 11, 1, thread="pool", _ct=7, _c=1)
            profile.host("take", 12, 1, thread="pool", _ct=5, _c=1)
            for start, (name, direction) in enumerate([("out", 2), ("via", 3), ("in", 1)], 20):
                profile.host(name, start, 0.5, flow=9 << 2 | direction)
        profile.save(tmp_path, f"{host}.xplane.pb")
    launches = [(f"launch {h}", f"{kernel} {h}") for h in "ab" for kernel in ("first", "second")]
    assert exported(form, tmp_path).arrow_names() == sorted(
        [*launches, ("give", "take"), ("out", "via"), ("via", "in")]
    )


@every_format
def test_odd_names_and_line_ids(form, tmp_path):
    profile = Profile()
    names = ['"q", \n\x01\x1b', "=1+1</script>", "", "BAD!"]
    for number, line_id in enumerate([1, 2**32 + 1, 2**53 + 1, -5]):
        profile.plane("/host:CPU").line(str(number), id=line_id)
        profile.host(names[number], 0, 1, thread=str(number), note=names[number])
    for line in profile.plane("/host:CPU").lines.values():
        line.name = "same"
    path = profile.save(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"BAD!", b"\xff\xc3\x28!"))
    slices = exported(form, path).slices
    names[-1] = "\\xff\\xc3(!"
    assert [s.name for s in slices] == [s.args["note"] for s in slices] == names
    assert len({s.track for s in slices}) == 4


@every_format
def test_what_a_trace_cannot_hold_is_named(form, tmp_path):
    profile = Profile()
    profile.host("early", -2, 3)
    profile.host("summed", 0, 9).num_occurrences = 3
    out = tmp_path / "trace.gz"
    answer = report("export", profile.save(tmp_path), "--as", form, "-o", out)
    assert {"shifted_times", "aggregated_left_out"} <= answer.codes
    row = answer["exported"][0]
    assert (row["count"], row["unit"], row["size_bytes"]) == (1, "events", out.stat().st_size)
    (early,) = READERS[form](gzip.decompress(out.read_bytes())).slices
    assert (early.start_ps, early.end_ps) == (0, 3 * US)

    nothing = report("export", tmp_path, "--as", form, "-o", out, "--match", "absent")
    assert "empty_output" in nothing.codes
    assert not READERS[form](gzip.decompress(out.read_bytes())).slices


def test_no_cap_on_events(tmp_path):
    count = 1_100_000
    names = message((1, 1), (2, message((1, 1), (2, "tick"))))
    events = message((4, message((1, 1), (2, 0), (3, 0)))) * count
    profile = Profile()
    profile.gpu().kernel("the_last_kernel", 5, 1)
    path = tmp_path / "host.xplane.pb"
    threads = message((1, message((2, "/host:CPU"), (3, events), (4, names))))
    path.write_bytes(threads + profile.proto.SerializeToString())
    trace = run("export", path, "--as", "chrome", "-o", "-").stdout
    assert trace.count(b'"name":"tick"') == count
    assert b"the_last_kernel" in trace[-200:]


def test_bad_requests_leave_files_alone(tmp_path):
    profile = Profile()
    profile.gpu().kernel("a", 0, 1)
    path = profile.save(tmp_path / "run")
    whole = path.read_bytes()
    assert "input too" in refusal("export", path.parent, "--as", "chrome", "-o", path)
    assert path.read_bytes() == whole
    out = tmp_path / "out.json"
    out.write_text("kept")
    assert "--stacks" in refusal("export", path, "--as", "chrome", "-o", out, "--stacks", "ops")
    path.write_bytes(whole[:30])
    assert "truncated" in refusal("export", path, "--as", "chrome", "-o", out)
    assert out.read_text() == "kept"


def test_an_export_passes_2_gib(tmp_path):
    events, name = 33_000, "n" * 2**16
    profile = Profile()
    for i in range(events):
        profile.host(name, i, 1)
    command = [BINARY, "export", profile.save(tmp_path), "--as", "chrome", "-o", "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 2**20}
    with subprocess.Popen([*command, "--format", "json"], **pipes) as process:
        size_bytes, starts = 0, []
        for line in process.stdout:
            size_bytes += len(line)
            if len(line) > len(name):
                starts.append(json.loads(line[: line.index(b',"name"')] + b"}")["ts"])
        [summary] = json.load(process.stderr)["tables"]["exported"]
    assert (process.returncode, line, starts) == (0, b"]}\n", list(range(events)))
    assert summary["size_bytes"] == size_bytes > 2**31
