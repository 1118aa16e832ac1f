"""Real traces from 2021 to 2026, beside the figures that a plain script took from each."""

import json

import pytest
from command import report, run, text
from profiles import by

NS = 1000
GPU_FOLDERS = (
    "a100-alexnet-sync-2023",
    "a100-flops-memory-2024/batch128",
    "a100-flops-memory-2024/batch256",
    "b200-serving-tp8",
    "bert-stack-2025/h100",
    "bert-stack-2025/mi300",
    "mi210-gpu-only",
    "mi300-ddp-resnet",
    "mi300-triton-compile",
    "mi300-vllm-graph",
    "v100-dlrm-8rank-2023",
    "v100-epoch-ns-2024",
    "v100-graphs-nccl-2022",
    "v100-resnet-2021/workers0",
    "v100-resnet-2021/workers4",
)
FOLDERS = (*GPU_FOLDERS, "a100-counters-no-kernels", "windows-cpu-2023")


def expectations(corpus, name):
    folder = corpus / "kineto" / name
    files = json.loads((folder / "expected.json").read_text())["files"]
    return [(folder / file, figures["plain"]) for file, figures in files.items()]


@pytest.mark.parametrize("name", GPU_FOLDERS)
def test_device_figures_are_met_exactly(corpus, name):
    for path, plain in expectations(corpus, name):
        ((ordinal, expected),) = plain["devices"].items()
        expected |= expected.get("with_custom_collectives", {})
        (device,) = report("devices", path)["devices"]
        assert device["device"] == f"/device:GPU:{ordinal}"
        for part in ("window", "busy", "idle", "compute", "exposed_copy"):
            assert device[f"{part}_ps"] == expected[f"{part}_ns"] * NS, part
        assert device["exposed_comm_ps"] == expected["exposed_communication_ns"] * NS

        kernels = by(report("ops", path, "--by", "kernel")["ops"])
        assert sum(row["count"] for row in kernels.values()) == sum(expected["counts"].values())
        for kernel in expected["top_kernels"]:
            row = kernels[kernel["name"]]
            assert (row["count"], row["total_ps"]) == (kernel["count"], kernel["total_ns"] * NS)
        collectives = report("collectives", path)["collectives"]
        assert sum(row["count"] for row in collectives) == expected["communication_kernels"]


@pytest.mark.parametrize("name", FOLDERS)
def test_host_figures_are_met_exactly(corpus, name):
    path, plain = expectations(corpus, name)[0]
    events = report("events", path)
    on_host = by([row for row in events["events"] if row["plane"] == "/host:CPU"])
    for op in plain["top_host_ops_inclusive"]:
        row = on_host[op["name"]]
        assert (row["count"], row["total_ps"]) == (op["count"], op["total_ns"] * NS)
    for step in plain["steps"]:
        assert on_host[f"ProfilerStep#{step['step']}"]["total_ps"] == step["host_duration_ns"] * NS
    if plain["steps"]:
        numbers = [row["step"] for row in report("steps", path)["steps"]]
        assert numbers == [step["step"] for step in plain["steps"]]
    if plain["rank"] is not None:
        assert events["events"][0]["host"] == f"rank{plain['rank']}"
    if peaks := plain.get("peak_total_allocated_bytes"):
        allocators = report("memory", path)["allocators"]
        assert sorted(row["peak_bytes"] for row in allocators) == sorted(peaks.values())
    lost = plain["kernel_launches_without_device_event"]
    checked = report("check", path, status=1 if lost else 0)
    assert not lost or f"{lost} of {lost} kernel launches" in checked.message("lost_kernels")


@pytest.mark.parametrize("name", ["v100-epoch-ns-2024", "mi300-ddp-resnet", "b200-serving-tp8"])
def test_no_op_beats_its_boards_peak(corpus, name):
    result = report("roofline", corpus / "kineto" / name)
    assert "above_peak" not in result.codes
    assert name == "v100-epoch-ns-2024" or any(row["utilization"] for row in result["roofline"])


def test_the_slow_loader_is_named_and_so_is_its_cure(corpus):
    before, after = (corpus / "kineto" / "v100-resnet-2021" / f"workers{n}" for n in (0, 4))
    assert report("summary", before)["advice"][0]["code"] == "input_bound"
    assert report("diff", before, after)["causes"][0]["name"] == "DataLoader"


def test_a_lone_step_behind_work_that_was_cut_out_has_no_wait(corpus):
    result = report("summary", corpus / "kineto" / "mi300-vllm-graph")
    assert sum(row["share"] for row in result["budget"] if row["kind"] == "idle") < 0.01
    assert result["advice"] == []


def test_eight_ranks_are_one_job(corpus):
    result = report("collectives", corpus / "kineto" / "v100-dlrm-8rank-2023")
    assert {row["host"] for row in result["stragglers"]} == {f"rank{n}" for n in range(8)}
    assert not result.codes & {"unmatched_collectives", "clock_skew"}
    assert all(row["wait_ps"] is not None for row in result["collectives"])


def test_every_writer_takes_a_trace(corpus, tmp_path):
    path = corpus / "kineto" / "mi300-ddp-resnet" / "trace.json.gz"
    whole = report("ops", path)["ops"]
    run("trim", path, "--step", "16", "-o", tmp_path / "one.xplane.pb")
    trimmed = by(report("ops", tmp_path / "one.xplane.pb")["ops"])
    assert trimmed["aten::mm"]["count"] * 3 == by(whole)["aten::mm"]["count"]
    run("export", path, "--as", "chrome", "-o", tmp_path / "again.json")
    assert "aten::mm" in [
        row["name"] for row in report("events", tmp_path / "again.json")["events"]
    ]
    assert "ResNet_0" in text("export", path, "--as", "folded", "-o", "-")
    (row,) = report("sql", path, "SELECT sum(self_ps) AS ps FROM analysis.ops")["result"]
    assert int(row["ps"]) == sum(each["self_ps"] for each in whole)
