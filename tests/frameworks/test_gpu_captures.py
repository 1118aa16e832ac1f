"""Captures from a real H100. The README beside them says how each was made, and its true step."""

import pytest
from command import ROOT, report
from profiles import US, by

H100 = ROOT / "tests" / "captures" / "h100"
JAX = ["jax-bf16", "jax-f32", "jax-scan"]
TORCH = ["torch-bf16", "torch-checkpoint", "torch-f32", "torch-graphs"]
CAPTURED_STEPS = 6
MS = 1000 * US


def capture(name):
    (path,) = H100.glob(f"{name}.*")
    return path


def advice(name):
    return by(report("summary", capture(name))["advice"], "code")


@pytest.mark.parametrize("name", JAX + TORCH)
def test_each_is_whole_and_replays(name):
    assert {each["severity"] for each in report("check", capture(name)).findings} <= {"info"}
    (row,) = report("whatif", capture(name))["prediction"]
    assert row["replayed_ps"] == pytest.approx(row["base_ps"], rel=0.03)


@pytest.mark.parametrize("name", JAX)
def test_the_kernels_of_jaxs_graphs_find_their_ops(name):
    ops = report("ops", capture(name))["ops"]
    products = [row for row in ops if row["name"].startswith(("custom-call", "gemm"))]
    runs = {CAPTURED_STEPS, 2 * CAPTURED_STEPS} if "scan" in name else {CAPTURED_STEPS}
    assert {row["count"] for row in products} == runs
    assert {row["scope"] for row in products} == {"attention", "mlp", "head"}
    # A kernel that was given to another product would be far from its roof, or above it.
    for row in report("roofline", capture(name))["roofline"]:
        assert not row["name"].startswith("custom-call") or 0.4 < row["utilization"] < 0.9


@pytest.mark.parametrize("name", JAX)
def test_jaxs_loader_comes_first(name):
    first = report("summary", capture(name))["advice"][0]
    assert first["name"].endswith("load_batch")
    assert first["predicted_saving_ps"] == pytest.approx(10 * MS, rel=0.05)


def test_a_busy_gpu_that_tracing_starves_is_not_told_to_launch_less():
    assert "dispatch_bound" not in advice("torch-checkpoint")
    result = report("whatif", capture("torch-checkpoint"))
    assert "profiler_overhead" in result.codes
    assert result["prediction"][0]["untraced_ps"] == pytest.approx(7.7 * MS, rel=0.05)


@pytest.mark.parametrize(
    ("pair", "change"),
    [
        ("pageable-copy", "copy=0.5"),
        ("copy-on-a-stream", "copy=0.25"),
        ("hidden-loader", "load=0.25"),
    ],
)
def test_a_prediction_holds_in_a_second_run(pair, change):
    (before,) = report("whatif", capture(f"pairs/{pair}-before"), "--scale", change)["prediction"]
    (after,) = report("steps", capture(f"pairs/{pair}-after"))["step_time"]
    assert before["predicted_ps"] == pytest.approx(after["mean_ps"], rel=0.05)


def test_autocast_gains_about_what_it_is_said_to():
    (traced,) = report("steps", capture("torch-f32"))["step_time"]
    gain = advice("torch-f32")["fp32_products"]["predicted_saving_ps"] / traced["mean_ps"]
    assert gain == pytest.approx(1 - 6.7 / 41.0, rel=0.1)


def test_checkpointing_costs_about_what_it_is_said_to():
    saving_ps = advice("torch-checkpoint")["rematerialisation"]["predicted_saving_ps"]
    assert saving_ps == pytest.approx((7.7 - 6.7) * MS, rel=0.2)
