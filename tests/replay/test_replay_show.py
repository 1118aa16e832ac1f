"""Reading replay logs: `replay show`, and the damaged or foreign files that it must name."""

import gzip
import zlib

import pytest
from command import refusal, report, text
from replay_logs import framed, kinds, op, read_log, session_start, step, write_log

DEVICE = 'local_device { name: "/job:a/task:0/device:CPU:0" device_type: "CPU" memory_limit: 64 }'


@pytest.fixture
def log(tmp_path):
    durations = [900, 10, 40, 20]
    steps = [step(start_us=1e15 + 1000 * i, duration_us=us) for i, us in enumerate(durations)]
    return write_log(tmp_path / "log", [*session_start(devices=DEVICE), *steps])


def test_calls_sessions_devices_and_latency(log):
    shown = report("replay", "show", log)
    columns = ("index", "kind", "session", "start_us", "duration_us", "status")
    assert [tuple(call[c] for c in columns) for call in shown["calls"][:4]] == [
        (0, "new_replay_session", "s", None, None, "OK"),
        (1, "create_session", "s", None, None, "OK"),
        (2, "run_step", "s", 10**15, 900, "OK"),
        (3, "run_step", "s", 10**15 + 1000, 10, "OK"),
    ]
    assert [(s["calls"], s["steps"], s["closed"]) for s in shown["sessions"]] == [(5, 4, False)]
    assert [(d["type"], d["memory_limit_bytes"]) for d in shown["devices"]] == [("CPU", 64)]
    (row,) = shown["latency"]
    times = [row[f"{name}_us"] for name in ("first", "min", "median", "p90", "max", "total")]
    assert times == pytest.approx([900, 10, 30, 642, 900, 970])
    assert shown.findings == []


@pytest.mark.parametrize("name", ["proxy_all_ops", "tf_native_grpc", "tf_native_local"])
def test_the_corpus_reads_as_tensorflows_classes_read_it(corpus, name):
    path = corpus / "replay" / f"{name}.tfrecord"
    shown, ops = report("replay", "show", path), read_log(path)
    assert [call["kind"] for call in shown["calls"]] == kinds(ops)
    assert [c["duration_us"] for c in shown["calls"][1:]] == [
        o.end_time_us - o.start_time_us for o in ops[1:]
    ]
    failures = [call["status"] for call in shown["calls"] if call["status"] != "OK"]
    assert failures == ["INVALID_ARGUMENT" if name.startswith("proxy") else "FAILED"]
    assert len(shown["sessions"]) == 1
    shapes = {(t["signature"], t["tensor"]): t["shape"] for t in shown["tensors"]}
    assert shapes["train <- x:0, y:0", "x:0"] == [16, 4]
    assert shapes["loss:0 <- x:0, y:0 (callable)", "x:0"] == [None, 4]
    assert shapes["loss:0 <- x:0, y:0 (callable)", "loss:0"] == []


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, bytes])
def test_compressed_and_piped_logs_read_the_same(log, compress):
    piped = report("replay", "show", "-", input=compress(log.read_bytes()))
    assert piped == report("replay", "show", log)


@pytest.mark.parametrize("magic", [b"\x1f\x8b\x08", b"\x78\x9c"])
def test_a_length_that_looks_like_compression_is_a_length(tmp_path, magic):
    marker = session_start()[0]
    while marker.ByteSize() != (size := int.from_bytes(magic, "little")):
        handle = marker.new_replay_session.session_handle
        marker.new_replay_session.session_handle = "x" * (len(handle) + size - marker.ByteSize())
    log = write_log(tmp_path / "log", [marker])
    assert log.read_bytes().startswith(magic)
    assert len(report("replay", "show", log)["calls"]) == 1


@pytest.mark.parametrize("kept", [1, 11, 12, 20, -4, -1])
def test_a_cut_off_record_leaves_the_earlier_ones(log, kept):
    whole = log.read_bytes()
    shown = report("replay", "show", "-", input=whole + framed(step().SerializeToString())[:kept])
    assert len(shown["calls"]) == 6
    assert f"record 6, at offset {len(whole)}" in shown.message("truncated_log")


def test_cut_off_compressed_data_leaves_the_earlier_records(log):
    shown = report("replay", "show", "-", input=gzip.compress(log.read_bytes())[:-4])
    assert (len(shown["calls"]), shown.codes) == (6, {"truncated_log"})


@pytest.mark.parametrize("at", [0, 9, 14, -1])
def test_a_bad_checksum_names_the_record_and_the_offset(log, at):
    record = bytearray(framed(step().SerializeToString()))
    record[at] ^= 1
    error = refusal("replay", "show", "-", input=log.read_bytes() + record + log.read_bytes())
    assert f"record 6 at offset {log.stat().st_size} has a bad checksum" in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"x^ is not zlib, but starts like it", "not a replay log"),
        (gzip.compress(b"neither is this, compressed", mtime=0), "not a replay log"),
        (framed(b"\n\x0b\n\t\n\x01a\x12\x04\x1a\x02\x08\x01"), "first record is no ReplayOp"),
        (framed(b"\x5a\x00") + framed(b"\xff"), "record 1 at offset 18 is not a ReplayOp"),
    ],
)
def test_other_files_are_refused(content, cause):
    assert cause in refusal("replay", "show", "-", input=content)


def test_a_newer_kind_of_record_is_listed_as_unknown(log):
    shown = report("replay", "show", "-", input=log.read_bytes() + framed(b"\x62\x00"))
    assert (shown["calls"][6]["kind"], shown["calls"][6]["status"]) == (None, None)
    assert shown.codes == {"unknown_records"}


def test_a_handle_that_recurs_is_a_new_session(tmp_path):
    marker = op('new_replay_session { session_handle: "s" }')
    log = write_log(tmp_path / "log", [marker, step(), marker, step(), step()])
    sessions = report("replay", "show", log)["sessions"]
    assert [(s["steps"], s["devices"]) for s in sessions] == [(1, None), (2, None)]


def test_long_signatures_stay_apart(tmp_path):
    steps = [step(), step()]
    for call, last in zip(steps, "de", strict=True):
        call.run_step.fetch[:] = ["a", "b", "c", last]
    rows = report("replay", "show", write_log(tmp_path / "log", steps))["latency"]
    assert len({row["signature"] for row in rows}) == 2


def test_names_stay_text_in_a_terminal(tmp_path):
    shown = text("replay", "show", write_log(tmp_path / "log", [step(name="\\033[2Jy")]))
    assert "\x1b" not in shown
    assert "[2Jy" in shown


def test_topo_says_when_a_log_has_no_devices_or_several_listings(log, tmp_path):
    other = session_start("t", DEVICE.replace("CPU:0", "CPU:1"))
    shown = report("topo", "show", write_log(tmp_path / "two", [*read_log(log), *other]))
    assert [device["name"] for device in shown["devices"]] == ["/job:a/task:0/device:CPU:0"]
    assert "session s" in shown.message("sessions_differ")
    native = write_log(tmp_path / "native", [op('new_replay_session { session_handle: "s" }')])
    assert "no recorded devices" in refusal("topo", "show", native)
