"""Rooflines and memory, against the compiler's own figures and those of other tools."""

import csv
import json

import pytest
from command import report
from profiles import Profile, by, column


def test_costs_equal_the_compilers(workload):
    out = workload("jax_programs.py")
    rows = report("roofline", out / "costs", "--peak-flops", "1e11", "--peak-bandwidth", "1e10")[
        "roofline"
    ]
    buffers = report("memory", out / "costs")["buffers"]
    for name, expected in json.loads((out / "costs.json").read_text()).items():
        own = [row for row in rows if row["module"] == name]
        assert sum(row["flops"] for row in own) == pytest.approx(expected["flops"], rel=1e-6), name
        assert sum(row["bytes"] for row in own) == pytest.approx(expected["bytes"], rel=1e-6), name
        assert all(row["bound"] in ("compute", "memory") for row in own)
        for role, key in (("parameter", "arguments"), ("output", "outputs")):
            assert (
                sum(b["size_bytes"] for b in buffers if (b["module"], b["role"]) == (name, role))
                == expected[key]
            )


def test_the_top_gemm_is_near_69_percent_of_its_roofline(corpus):
    rows = report("roofline", corpus / "xplane" / "amd-mi300-gemm")["roofline"]
    assert (rows[0]["bound"], rows[0]["utilization"]) == (
        "compute",
        pytest.approx(0.688, abs=0.001),
    )
    assert all(row["utilization"] is None or row["utilization"] < 1 for row in rows)


def test_a_convolution_beside_tracelens(corpus):
    folder = corpus / "xplane" / "amd-mi300-conv-legacy"
    theirs = next(csv.DictReader((folder / "expected/op_conv.csv").read_text().splitlines()))
    ours = by(report("roofline", folder)["roofline"])["cudnn-conv.1.0"]
    # TraceLens counts one 1x2x2 filter, where there are 5120 x 16.
    other_filters_bytes = (5120 * 16 - 1) * 4 * 2
    assert (
        ours["bytes"] == round(float(theirs["Data Moved (MB)_first"]) * 2**20) + other_filters_bytes
    )
    # It also leaves out the 16 input channels, and counts the taps that meet only padding.
    on_input = (32 * 60 * 104) / (34 * 31 * 53 * 4)
    assert ours["flops"] == pytest.approx(float(theirs["GFLOPS_first"]) * 1e9 * 16 * on_input)


def test_the_peak_and_what_was_live_across_threads(tmp_path):
    profile = Profile()
    profile.plane("/host:CPU").line("late", timestamp_ns=10_000)

    def record(name, at, thread, in_use, **stats):
        profile.host(
            name,
            at,
            0,
            thread=thread,
            allocator_name="GPU_0_bfc",
            bytes_allocated=in_use,
            bytes_available=1000 - in_use,
            **stats,
        )

    record("MemoryAllocation", 1, "main", 150, addr=1, allocation_bytes=100, tf_op="weights")
    record("MemoryAllocation", 2, "main", 170, addr=2, allocation_bytes=20, tf_op="scratch")
    record("MemoryDeallocation", 3, "main", 150, addr=2)
    record("MemoryAllocation", 0, "late", 450, addr=3, allocation_bytes=300, tf_op="logits")
    record("MemoryDeallocation", 1, "late", 150, addr=3)
    result = report("memory", profile.save(tmp_path))
    (allocator,) = result["allocators"]
    assert [allocator[c] for c in ("peak_bytes", "peak_at_ps", "capacity_bytes")] == [
        450,
        10_000_000,
        1000,
    ]
    assert column(result["live"], "size_bytes") == {
        "logits": 300,
        "weights": 100,
        "(reserved, or older than the capture)": 50,
    }


def test_the_largest_buffers_have_shape_scope_and_source(jax_run):
    result = report("memory", jax_run(), "--match", "train_step")
    assert sum(row["size_bytes"] for row in result["buffers"]) == result["modules"][0]["peak_bytes"]
    assert any(
        row["scope"] == "mlp" and row["shape"] and "jax_train.py" in row["source"]
        for row in result["buffers"]
    )
