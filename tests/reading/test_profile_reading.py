"""Any profile is read exactly, and anything else is refused with its cause."""

import csv
import gzip
import io
import json
import random
import subprocess
from collections import defaultdict

import pytest
from command import SAMPLE, refusal, report, run, text
from profiles import US, Profile, XSpace, by, column

from benchmarks.wire import field, fields, load, message, varint

EPOCH_NS = 1_700_000_000_000_000_000
READABLE = [
    "amd-mi300-conv-jax08/host.xplane.pb",
    "amd-mi300-conv-legacy/host.xplane.pb",
    "amd-mi300-gemm/host.xplane.pb",
    "amd-te-fused-attn/host.xplane.pb",
    "tf-8gpu-multiworker-2020/host.xplane.pb",
    "tf-macos-cpu-2020/host.xplane.pb",
    "tpu-inference-4dev/host.xplane.pb",
    "tpu-torchxla-train-gz/real_profile.pb.gz",
]
COMMANDS = [
    "summary",
    "steps",
    "ops",
    "devices",
    "idle",
    "calls",
    "collectives",
    "memory",
    "roofline",
    "hlo",
    "events",
    "info",
]


def assert_equals_protobuf(path):
    space = XSpace.FromString(load(path))
    durations = defaultdict(list)
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            durations[plane.name, plane.event_metadata[event.metadata_id].name].append(
                event.duration_ps
            )
    rows = report("events", path)["events"]
    assert {
        (r["plane"], r["name"]): (r["count"], r["total_ps"], r["min_ps"], r["max_ps"]) for r in rows
    } == {key: (len(each), sum(each), min(each), max(each)) for key, each in durations.items()}
    assert all(0 <= row["self_ps"] <= row["total_ps"] for row in rows)
    assert [(r["plane"], r["lines"], r["events"]) for r in report("info", path)["planes"]] == [
        (p.name, len(p.lines), sum(len(line.events) for line in p.lines)) for p in space.planes
    ]


def kernels(*spans, host="host"):
    profile = Profile(host)
    for name, start, duration in spans:
        profile.gpu().kernel(name, start, duration)
    return profile


@pytest.mark.parametrize("name", READABLE)
def test_corpus_equals_a_plain_protobuf_parse(corpus, name):
    assert_equals_protobuf(corpus / "xplane" / name)


def test_sample_equals_a_plain_protobuf_parse():
    assert_equals_protobuf(SAMPLE)


@pytest.mark.parametrize("name", COMMANDS)
def test_output_is_the_same_on_any_number_of_threads(corpus, name):
    for path in (SAMPLE, corpus / "xplane" / READABLE[0], corpus / "xplane" / READABLE[4]):
        assert len({text(name, path, "--format", "json", "--threads", n) for n in (1, 2, 7)}) == 1


def test_a_bare_path_gives_the_summary():
    shown = text(SAMPLE)
    assert shown == text("summary", SAMPLE)
    for expected in ("4 devices", "█", "Step: median", "attention", "Worth acting on", "Next:"):
        assert expected in shown


def test_a_million_host_events_hide_no_device_work(tmp_path):
    profile = kernels(("matmul", 5, 2))
    profile.host("tick", 0, 0)
    head = field(1, 1) + b"\x10"
    events = b"".join(field(4, head + varint(10 * i) + b"\x18\x07") for i in range(1_100_000))
    path = profile.save(tmp_path)
    host = profile.plane("/host:CPU").proto
    del host.lines[:]
    path.write_bytes(
        field(1, host.SerializeToString() + field(3, events))
        + kernels(("matmul", 5, 2)).proto.SerializeToString()
    )
    rows = by(report("events", path)["events"])
    assert (rows["tick"]["count"], rows["tick"]["total_ps"]) == (1_100_000, 7_700_000)
    assert rows["matmul"]["total_ps"] == 2 * US


def test_crossing_events_are_both_kept(tmp_path):
    path = kernels(("a", 3, 3.776), ("b", 5, 2)).save(tmp_path)
    assert column(report("events", path)["events"], "self_ps") == {"a": 3.776, "b": 2}
    assert report("devices", path)["devices"][0]["busy_ps"] == 4 * US


def test_times_are_exact_integers(tmp_path):
    (row,) = report("events", kernels(("a", 100.7, 0.2)).save(tmp_path), "--list")["events"]
    assert (row["start_ps"], row["duration_ps"]) == (100_700_000, 200_000)


def test_self_time_across_chunks_in_any_order(tmp_path):
    spans = [("outer", 0, 100_000)] + [("inner", 2 * i, 1) for i in range(50_000)]
    for order in (spans, random.Random(1).sample(spans, len(spans))):
        profile = Profile()
        for span in order:
            profile.host(*span)
        path = profile.save(tmp_path)
        assert column(report("events", path)["events"], "self_ps") == {
            "outer": 50_000,
            "inner": 50_000,
        }
        listed = report("events", path, "--list", "--match", "outer")["events"]
        assert [row["self_ps"] for row in listed] == [50_000 * US]


def test_async_and_aggregated_events_take_no_part_in_nesting(tmp_path):
    profile = Profile()
    profile.host("outer", 0, 10)
    profile.host("async", 1, 5, _a=1)
    profile.host("summed", 0, 6, min_duration_ps=US).num_occurrences = 3
    rows = by(report("events", profile.save(tmp_path))["events"])
    assert rows["outer"]["self_ps"] == 10 * US
    assert [rows["summed"][c] for c in ("count", "total_ps", "min_ps", "max_ps")] == [
        3,
        6 * US,
        US,
        None,
    ]


def test_time_filters_clip_events(tmp_path):
    path = kernels(("early", 0, 10), ("late", 20, 10), ("out", 40, 5)).save(tmp_path)
    window = ("--from", "4us", "--to", "0.025ms")
    for name in ("events", "ops"):
        assert column(report(name, path, *window)[name], "total_ps") == {"early": 6, "late": 5}
    (device,) = report("devices", path, *window)["devices"]
    assert (device["window_ps"], device["busy_ps"]) == (21 * US, 11 * US)
    assert "1.5s" in refusal("ops", path, "--from", "4")


def test_every_kind_of_stat_is_listed(tmp_path):
    profile = Profile()
    event = profile.host(
        "e",
        1,
        2,
        constants={"shared": "type", "own": "type"},
        own=-3,
        real=0.5,
        blob=b"\x00\xff",
        id=2**63 + 1,
    )
    plane = profile.plane("/host:CPU")
    event.stats.add(
        metadata_id=plane.stat("ref", 0)["metadata_id"],
        ref_value=plane.stat("target", 0)["metadata_id"],
    )
    (row,) = report("events", profile.save(tmp_path), "--list")["events"]
    assert row["stats"] == {
        "shared": "type",
        "own": -3,
        "real": 0.5,
        "blob": "00ff",
        "id": str(2**63 + 1),
        "ref": "target",
    }


def test_fields_in_any_order_and_unknown_ones(tmp_path):
    inner = {(): {1}, (1,): {3}, (1, 3): {4}, (1, 3, 4): {4}}

    def reordered(data, path=()):
        pairs = sorted(fields(data), key=lambda pair: -pair[0])
        return field(99, b"new") + message(
            *((n, reordered(v, (*path, n)) if n in inner.get(path, ()) else v) for n, v in pairs)
        )

    (path := tmp_path / "host.xplane.pb").write_bytes(reordered(SAMPLE.read_bytes()))
    for name in ("events", "ops", "steps"):
        assert report(name, path) == report(name, SAMPLE)
    assert "unknown_fields" in report("check", path).codes


def test_lines_with_ids_alike_in_their_low_bits_stay_apart(tmp_path):
    profile = Profile()
    ids = (5, 5 + 2**32, 2**53 + 1)
    for i, line_id in enumerate(ids):
        profile.plane("/host:CPU").line(f"t{i}", id=line_id)
        profile.host("work", i, 10 - 2 * i, thread=f"t{i}")
    path = profile.save(tmp_path)
    assert [row["line_id"] for row in report("info", path)["lines"]] == [str(i) for i in ids]
    assert report("events", path)["events"][0]["self_ps"] == 24 * US


@pytest.mark.parametrize("start_ns", [EPOCH_NS, None])
def test_a_line_stamped_in_epoch_time(tmp_path, start_ns):
    profile = Profile(start_ns=start_ns)
    profile.gpu().kernel("relative", 1, 1)
    profile.gpu().line("Stream #2", timestamp_ns=EPOCH_NS + 5000)
    profile.gpu().kernel("epoch", 1, 1, stream=2)
    result = report("events", profile.save(tmp_path), "--list")
    assert ("mixed_clocks" in result.codes) == (start_ns is None)
    assert column(result["events"], "start_ps") == {"relative": 1, "epoch": 6 if start_ns else 1}


def test_a_sum_past_64_bits_is_unknown(tmp_path):
    profile = Profile()
    for stream in (1, 2, 3):
        profile.gpu().kernel("long", 0, 0, stream=stream).duration_ps = 2**62 - 1
    for name in ("events", "ops"):
        result = report(name, profile.save(tmp_path))
        assert (result[name][0]["count"], result[name][0]["total_ps"]) == (3, None)
        assert "overflow" in result.codes


def test_hostile_names_stay_text(tmp_path):
    names = ["BAD", "\x01\x1b[31m", 'a,"b"\nc', "=cmd()", "</script>", ""]
    path = kernels(*((name, 2 * i, 1) for i, name in enumerate(names))).save(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"BAD", b"\xff\xc3\x28"))
    shown = text("events", path, "--format", "json")
    assert {row["name"] for row in json.loads(shown)["tables"]["events"]} == {
        "\\xff\\xc3(",
        *names[1:],
    }
    assert "</script>" not in shown + text("events", path, "--format", "markdown")
    rows = list(csv.DictReader(io.StringIO(text("events", path, "--format", "csv"), newline="")))
    assert {'a,"b"\nc', "'=cmd()"} < {row["name"] for row in rows}
    assert len(rows) == len(names)
    for name in COMMANDS:
        assert not {"\x1b", "\x01"} & set(text(name, path))


def test_text_says_how_many_rows_it_left_out():
    assert len(report("ops", SAMPLE, "--top", 3)["ops"]) == 3
    assert f"{len(report('ops', SAMPLE)['ops']) - 25} more rows" in text("ops", SAMPLE)


def test_hosts_of_one_name_are_told_apart(tmp_path):
    profile = Profile("worker")
    for ordinal in (0, 1):
        profile.tpu(ordinal).op("fusion", 0, 1)
    files = [
        profile.save(tmp_path / folder, f"{stem}.xplane.pb") for folder in "ab" for stem in "xy"
    ]
    rows = report("devices", *files)["devices"]
    assert [row["host"] for row in rows[::2]] == [
        "worker/x",
        "worker/y",
        "worker/x#2",
        "worker/y#2",
    ]
    assert len(rows) == 8
    assert (
        len(report("devices", *files, "--host", "worker/y#2", "--device", "TPU:1")["devices"]) == 1
    )
    assert "no host 'other'" in refusal("devices", *files, "--host", "other")
    assert "no device 'GPU:0'" in refusal("devices", *files, "--device", "GPU:0")


def test_hosts_share_the_earliest_start(tmp_path):
    for name, late_ns in (("a", 0), ("b", 7000)):
        profile = Profile(name, EPOCH_NS + late_ns)
        profile.gpu().kernel(name, 1, 1)
        profile.save(tmp_path, f"{name}.xplane.pb")
    assert column(report("events", tmp_path, "--list")["events"], "start_ps") == {"a": 1, "b": 8}


def test_a_file_its_folders_a_pipe_and_compressed_forms_read_alike(tmp_path):
    runs = tmp_path / "my logs" / "plugins" / "profile"
    kernels(("old", 0, 1)).save(runs / "2025_01_01_00_00_00", "10.0.0.1:8466.xplane.pb")
    path = kernels(("new", 0, 2)).save(runs / "2025_01_02_00_00_00", "10.0.0.1:8466.xplane.pb")
    (path.parent / "host.trace.json.gz").write_bytes(gzip.compress(b'{"traceEvents": []}')[:-9])
    (tmp_path / "zipped").write_bytes(gzip.compress(path.read_bytes()))
    subprocess.run(["zstd", "-q", path, "-o", tmp_path / "squeezed"], check=True)
    expected = report("ops", path)
    for same in (
        path.parent,
        runs,
        tmp_path / "my logs",
        tmp_path / "zipped",
        tmp_path / "squeezed",
    ):
        assert report("ops", same) == expected
    assert report("ops", "-", input=path.read_bytes()) == expected
    assert "2025_01_02_00_00_00" in report("ops", runs).message("newest_run")
    assert report("ops", runs, "--run", "2025_01_01_00_00_00")["ops"][0]["name"] == "old"


def test_a_capture_split_over_two_run_folders(tmp_path):
    first, second = (tmp_path / f"2025_01_01_00_00_0{s}" for s in (0, 2))
    kernels(("k", 0, 1), host="a").save(first, "a.xplane.pb")
    kernels(("k", 0, 1), host="b").save(second, "b.xplane.pb")
    assert first.name in report("ops", tmp_path).message("split_run")
    both = report("ops", first, second)
    assert (both["ops"][0]["count"], both.codes) == (2, {"unaligned_hosts"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "2 GiB"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
        (
            gzip.compress(b"""{"ph": "X", "ts": 1},"""),
            "a part of a Chrome trace",
        ),
        (b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f" + bytes(56), "Riegeli"),
        (b'planes {\n  name: "/host:CPU"\n}\n', "xplainer convert"),
        (b"\nSome notes that happen to start like a profile.\n", "text file"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not an XSpace profile"),
        (field(1, message((1, "benchmark"), (2, 10))), "not an XSpace profile"),
        (message((2, field(1, b"entry")), (4, field(2, "commit"))), "not an XSpace profile"),
        (message((1, "//some:target"), (9, "results")), "not an XSpace profile"),
        (field(1, message((2, "p"), (3, field(4, b"\x08\x01\x07")))), "damaged at byte"),
        (field(1, field(2, "p") + b"\x7b" * 500), "limit of 100"),
        (gzip.compress(b"\n" * 999)[:-8] + bytes(8), "compressed data is damaged"),
    ],
    ids=range(13),
)
def test_what_is_not_a_profile_is_named(tmp_path, content, cause):
    (path := tmp_path / "host.xplane.pb").write_bytes(content)
    for name in ("summary", "events", "ops"):
        line = refusal(name, path)
        assert cause in line
        assert str(path) in line


def test_a_profile_converted_as_text(corpus, tmp_path):
    assert "converted as text" in refusal(corpus / "xplane" / "tpu-inference-4dev-damaged-utf8")
    for wrong in ("utf-8", "latin-1"):
        (tmp_path / "f").write_bytes(SAMPLE.read_bytes().decode(wrong, "replace").encode())
        assert "converted as text" in refusal(tmp_path / "f")


def test_a_cut_off_file_is_salvaged_on_request(tmp_path):
    profile = kernels(("whole", 0, 1))
    for i in range(100):
        profile.gpu(1).kernel("cut", i, 1)
    data = profile.proto.SerializeToString()
    (path := tmp_path / "f").write_bytes(data[: len(data) // 2])
    assert "--salvage" in refusal("ops", path)
    result = report("events", path, "--salvage")
    assert by(result["events"])["whole"]["count"] == 1
    assert 30 < by(result["events"])["(unknown)"]["count"] < 60
    assert "/device:GPU:1" in result.message("truncated")
    assert "truncated" in report("check", path, "--salvage", status=1).codes
    path.write_bytes(gzip.compress(SAMPLE.read_bytes())[:-30_000])
    assert "truncated" in refusal("info", path)
    assert sum(row["events"] for row in report("info", path, "--salvage")["planes"]) > 1000


def test_limits_on_expansion_and_nesting(tmp_path):
    (path := tmp_path / "bomb").write_bytes(gzip.compress(bytes(10_000_000)) * 60)
    assert "limit of 512 MiB" in refusal(path)
    deep = kernels(*(("k", i, 50_000 - 2 * i) for i in range(20_001))).save(tmp_path)
    assert "nesting limit of 20000" in refusal("events", deep)


def test_check_passes_a_sound_capture_and_fails_missing_data(tmp_path):
    run("check", SAMPLE)
    profile = Profile()
    profile.gpu()
    profile.host("launch", 0, 1)
    profile.proto.errors.append("CUPTI_ERROR_INSUFFICIENT_PRIVILEGES")
    profile.proto.warnings.append("clocks drift")
    path = profile.save(tmp_path)
    checked = report("check", path, status=1)
    assert checked.codes == {"no_device_data", "producer_error", "producer_warning"}
    assert "INSUFFICIENT_PRIVILEGES" in checked.message("no_device_data")
    assert all(checked.codes <= report(name, path).codes for name in COMMANDS)
    assert report("devices", path)["devices"][0]["idle_ps"] is None


def test_only_some_ranks_have_device_data(tmp_path):
    kernels(("k", 0, 1), host="good").save(tmp_path, "good.xplane.pb")
    empty = Profile("bad")
    empty.gpu()
    empty.save(tmp_path, "bad.xplane.pb")
    assert report("check", tmp_path, status=1).message("no_device_data").startswith("bad:")


def test_dropped_events_are_not_idle_time(tmp_path):
    profile = Profile()
    profile.tpu().op("fusion", 0, 10)
    profile.tpu().op("fusion", 100, 10)
    profile.tpu().add("XLA TraceMe", "Trace Buffers Dropped", 20, 70)
    path = profile.save(tmp_path)
    assert "dropped_events" in report("check", path, status=1).codes
    (device,) = report("devices", path)["devices"]
    assert (device["idle_ps"], device["lost_ps"]) == (20 * US, 70 * US)
    assert sum(row["total_ps"] for row in report("idle", path)["idle"]) == 20 * US
    counted = kernels(("k", 0, 1))
    counted.gpu().stats(dropped_traces=12)
    assert "12" in report("check", counted.save(tmp_path), status=1).message("dropped_events")


def test_output_never_replaces_an_input(tmp_path):
    path = kernels(("k", 0, 1)).save(tmp_path)
    assert "is an input" in refusal("ops", path, "-o", path)
    run("ops", path, "-o", tmp_path / "ops.csv", "--format", "csv")
    assert (tmp_path / "ops.csv").read_text().startswith("name,module,program_id,count,")


def test_the_extent_of_an_unsorted_line(tmp_path):
    path = kernels(("b", 5, 1), ("c", 9, 1), ("a", 2, 1), ("d", 3, 1)).save(tmp_path)
    (line,) = report("info", path)["lines"]
    assert (line["start_ps"], line["end_ps"]) == (2 * US, 10 * US)
