"""Replay logs in text and JSON, and traced steps as profiles."""

import json

import pytest
from command import refusal, report, run
from replay_logs import framed, read_log, session_start, step, tf_message, write_log
from tensorflow_classes import message_class

TASK = "/job:localhost/replica:0/task:0"
EPOCH_US = 1_700_000_000_000_000


@pytest.mark.parametrize("form", ["pbtxt", "json"])
@pytest.mark.parametrize("name", ["proxy_all_ops.tfrecord.zlib", "tf_native_local.tfrecord"])
def test_a_log_comes_back_whole_from_text_and_json(corpus, tmp_path, name, form):
    there = report("convert", corpus / "replay" / name, "-o", tmp_path / f"log.{form}")
    back = report("convert", tmp_path / f"log.{form}", "-o", tmp_path / "log.tfrecord")
    assert there["converted"][0]["kind"] == back["converted"][0]["kind"] == "replay-log"
    assert there.findings == back.findings == []
    original = read_log(corpus / "replay" / name.removesuffix(".zlib"))
    assert [str(o) for o in read_log(tmp_path / "log.tfrecord")] == [str(o) for o in original]


def test_what_text_cannot_hold_is_named_once(tmp_path):
    newer = framed(step().SerializeToString() + b"\xc0\x07\x01")
    result = report("convert", "-", "-o", tmp_path / "log.json", input=newer * 3 + b"cut")
    assert "likewise in 2 later records" in result.message("unknown_fields")
    assert "truncated_log" in result.codes
    records = json.loads((tmp_path / "log.json").read_text())["record"]
    assert [record["runStep"]["fetch"] for record in records] == [["y:0"]] * 3
    assert run("convert", "-", "-o", "-", "--as", "pb", input=newer).stdout == newer


def test_a_log_is_not_passed_off_as_a_profile(tmp_path):
    log = write_log(tmp_path / "log", session_start())
    assert "--profile" in refusal("convert", log, "-o", tmp_path / "log.xplane.pb")


def test_another_kind_is_not_passed_off_as_a_log(tmp_path):
    links = b'link { device_id: 1 type: "NV1" strength: 2 }'
    assert "only a replay log" in refusal(
        "convert", "-", "-o", tmp_path / "a.tfrecord", input=links
    )
    assert list(tmp_path.iterdir()) == []


def test_a_log_as_text_is_pointed_back_to_convert(tmp_path):
    report("convert", write_log(tmp_path / "log", session_start()), "-o", tmp_path / "log.json")
    assert "xplainer convert" in refusal("replay", "show", tmp_path / "log.json")


def node(name, start_us, duration_us, label=""):
    return f"""node_stats {{ node_name: "{name}" timeline_label: "{label}"
        all_start_micros: {EPOCH_US + start_us} all_end_rel_micros: {duration_us} }}"""


def trace(lists):
    devices = [f'dev_stats {{ device: "{name}" {" ".join(nodes)} }}' for name, nodes in lists]
    return tf_message("RunMetadata", f"step_stats {{ {' '.join(devices)} }}")


def convert(tmp_path, content):
    """The report, and each plane's lines as lists of (name, start_us, duration_us)."""
    result = report("convert", "-", "-o", tmp_path / "step.xplane.pb", input=content)
    space = message_class("profiler.XSpace").FromString((tmp_path / "step.xplane.pb").read_bytes())
    return result, {
        plane.name: [
            [
                (plane.event_metadata[e.metadata_id].name, e.offset_ps / 1e6, e.duration_ps / 1e6)
                for e in line.events
            ]
            for line in plane.lines
        ]
        for plane in space.planes
        if plane.lines
    }


@pytest.mark.parametrize("stream", ["/device:GPU:0/stream:", "/gpu:0/stream:"])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_gpu_node_that_is_listed_three_times_counts_once(tmp_path, stream, numbered):
    kernel = [node("dense/MatMul", 10, 30)]
    metadata = trace(
        [
            (f"{TASK}/device:GPU:0", [node("dense/MatMul", 0, 2, "dense/MatMul = MatMul(a, b)")]),
            (stream + "all", kernel),
            (stream + "7", kernel if numbered else []),
            ("/host:CPU", [node("dense/MatMul:MatMul", 0, 2)]),
        ]
    )
    result, planes = convert(tmp_path, metadata.SerializeToString())
    assert planes == {
        "/host:CPU": [[("step", 0, 30)]],
        "/device:GPU:0": [[("dense/MatMul:MatMul", 0, 30)]],
    }
    assert result.codes == {"counted_once", "not_a_device"}


def test_nodes_that_run_side_by_side_get_lines_of_their_own(tmp_path):
    nodes = [node("a", 0, 10, "[cpu 4B 4B] a = Add(x)"), node("b", 2, 3), node("c", 5, 10)]
    nodes += [node("instant", 10, 0), 'node_stats { node_name: "untimed" }']
    metadata = trace([(f"{TASK}/device:CPU:0", nodes)])
    for content in (metadata.SerializeToString(), str(metadata.step_stats).encode()):
        result, planes = convert(tmp_path, content)
        assert planes["/device:CPU:0"] == [
            [("a:Add", 0, 10)],
            [("b", 2, 3), ("c", 5, 10)],
            [("instant", 10, 0)],
        ]
        assert result.codes == {"untimed_nodes"}


def test_metadata_without_a_trace_is_refused(tmp_path):
    content = trace([(f"{TASK}/device:CPU:0", [])]).SerializeToString()
    options = ("--kind", "run-metadata", "-o", tmp_path / "step.xplane.pb")
    assert "FULL_TRACE" in refusal("convert", "-", *options, input=content)
    assert list(tmp_path.iterdir()) == []


def test_ops_sums_parallel_nodes_and_takes_transfers_for_copies(tmp_path):
    nodes = [node("a", 0, 10, "a = Add(x)"), node("b", 2, 3, "b = Neg(x)")]
    nodes += [node("RecvTensor", 20, 5, "[4B] edge_1 from a to b"), node("x:MEMCPYHtoD", 30, 2)]
    convert(tmp_path, trace([(f"{TASK}/device:CPU:0", nodes)]).SerializeToString())
    rows = report("ops", tmp_path / "step.xplane.pb")["ops"]
    self_us = {row["name"]: row["self_ps"] / 1e6 for row in rows}
    assert self_us == {"a": 10, "RecvTensor": 5, "b": 3, "x": 2}
    (device,) = report("devices", tmp_path / "step.xplane.pb")["devices"]
    assert (device["compute_ps"], device["exposed_copy_ps"]) == (10_000_000, 7_000_000)
