"""Figures equal XProf's where the definitions agree, and deliberate differences are pinned."""

import json
import subprocess
import sys
from collections import Counter
from functools import cache

import pytest
from command import ROOT, report
from profiles import US, Profile, by

from benchmarks.wire import load

GPUS = ["amd-mi300-conv-jax08", "amd-mi300-conv-legacy", "amd-mi300-gemm", "amd-te-fused-attn"]
TPUS = ["tpu-inference-4dev", "tpu-torchxla-train-gz"]


def ask_xprof(path, *tools):
    command = [sys.executable, ROOT / "tests" / "support" / "xprof_tools.py", path, *tools]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@pytest.fixture(scope="module")
def xprof(corpus, tmp_path_factory):
    """Gives a copy of a corpus profile (XProf writes beside it), and what XProf says of it."""

    @cache
    def answers(name):
        path = tmp_path_factory.mktemp("xprof") / "host.xplane.pb"
        path.write_bytes(load(next((corpus / "xplane" / name).glob("*.pb*"))))
        return path, ask_xprof(
            path,
            "hlo_stats",
            "kernel_stats",
            "roofline_model",
            "memory_profile",
            "framework_op_stats",
        )

    return answers


def overlaps_on_streams_ps(path):
    """How long the kernels of programs ran beside an earlier one of their stream."""
    ends, overlaps = Counter(), 0
    for event in report("events", path, "--list", "--device", "GPU")["events"]:
        stream, end = (event["plane"], event["line_id"]), event["start_ps"] + event["duration_ps"]
        if "program_id" in event["stats"]:
            overlaps += max(min(ends[stream], end) - event["start_ps"], 0)
        ends[stream] = max(ends[stream], end)
    return overlaps


@pytest.mark.parametrize("name", GPUS + TPUS)
def test_op_times(xprof, name):
    path, theirs = xprof(name)
    ours = {(row["program_id"], row["name"]): row for row in report("ops", path)["ops"]}
    assert theirs["hlo_stats"]
    counted_twice_ps = 0
    for row in theirs["hlo_stats"]:
        op = ours.pop((row["program_id"], row["hlo_op_name"]))
        assert op["total_ps"] == round(row["total_time"] * US)
        assert op["self_ps"] <= round(row["total_self_time"] * US)
        counted_twice_ps += round(row["total_self_time"] * US) - op["self_ps"]
        assert (
            op["count"] == row["occurrences"] if name in TPUS else op["count"] <= row["occurrences"]
        )
    assert counted_twice_ps == (0 if name in TPUS else overlaps_on_streams_ps(path))
    # XProf shows the events that belong to no instruction as idle time.
    assert all(program_id is None for program_id, _ in ours)


@pytest.mark.parametrize("name", [*GPUS, "tf-8gpu-multiworker-2020"])
def test_kernel_times(xprof, name):
    path, theirs = xprof(name)
    counts, totals_us = Counter(), Counter()
    for row in theirs["kernel_stats"]:
        counts[row["kernel_name"]] += row["occurrences"]
        totals_us[row["kernel_name"]] += row["total_duration_us"]
    ours = by(report("ops", path, "--by", "kernel")["ops"])
    assert counts
    for kernel, count in counts.items():
        # XProf keeps its top 1,000 rows.
        if len(theirs["kernel_stats"]) == 1000:
            assert ours[kernel]["count"] >= count
        else:
            assert (ours[kernel]["count"], ours[kernel]["total_ps"]) == (
                count,
                round(totals_us[kernel] * US),
            )


def test_xprof_counts_kernels_where_we_count_executions(xprof):
    path, theirs = xprof("amd-mi300-conv-legacy")
    assert by(theirs["hlo_stats"], "hlo_op_name")["cudnn-conv.1.0"]["occurrences"] == 10
    assert by(report("ops", path)["ops"])["cudnn-conv.1.0"]["count"] == 5


def test_tensorflow_host_op_times(xprof):
    path, theirs = xprof("tf-macos-cpu-2020")
    ours = by(report("ops", path)["ops"])
    rows = [row for row in theirs["framework_op_stats"] if row["type"] not in ("IDLE", "Dataset")]
    assert len(rows) > 400
    for row in rows:
        op = ours[row["operation"]]
        assert (op["count"], op["total_ps"]) == (row["occurrences"], round(row["total_time"] * US))
    assert not any(name.startswith("Iterator::") for name in ours)


def test_tpu_rooflines(xprof):
    path, theirs = xprof("tpu-torchxla-train-gz")
    ours = by(report("roofline", path)["roofline"])
    compared = [
        row
        for row in theirs["roofline_model"]
        if row["step"] == "Total" and "fusion" in row["category"]
    ]
    assert len(compared) > 20
    for row in compared:
        op = ours[row["operation"]]
        assert op["flops_per_second"] == pytest.approx(row["model_flop_rate"] * 1e9, rel=1e-4)
        assert op["bytes_per_second"] == pytest.approx(row["measured_memory_bw"] * 2**30, rel=1e-4)
        assert op["utilization"] == pytest.approx(row["roofline_efficiency"], rel=1e-3)


@pytest.mark.parametrize(
    "name", ["amd-mi300-gemm", "tpu-inference-4dev", "tf-8gpu-multiworker-2020"]
)
def test_memory_peaks(xprof, name):
    path, theirs = xprof(name)
    ours = {
        row["name"].removeprefix("device "): row["peak_bytes"]
        for row in report("memory", path)["allocators"]
    }
    allocators = theirs["memory_profile"]["memoryProfilePerAllocator"]
    assert ours
    assert ours == {
        key: int(a["profileSummary"]["peakStats"]["peakBytesInUse"])
        for key, a in allocators.items()
    }


@pytest.mark.parametrize("gap_us", [0, 2000])
def test_xprofs_step_leaves_out_the_gap_before_the_next(tmp_path, gap_us):
    profile = Profile()
    for step in range(6):
        start = step * (10_000 + gap_us)
        profile.tpu().add("Steps", str(step), start, 10_000, group_id=step)
        profile.tpu().add("XLA Modules", "jit_step(1)", start, 10_000, group_id=step)
        profile.tpu().op(
            "fusion", start, 10_000, symbol_id=1, hlo_category="loop fusion"
        ).stats.add(**profile.tpu().stat("group_id", step))
    path = profile.save(tmp_path)
    page = ask_xprof(path, "overview_page")["overview_page"]
    assert {
        float(t["p"]["steptime_ms_average"])
        for t in page
        if t and "steptime_ms_average" in t.get("p", {})
    } == {10}
    (ours,) = report("steps", path)["step_time"]
    assert (ours["mean_ps"], ours["busy_ps"]) == ((10_000 + gap_us) * US, 10_000 * US)
