"""Real jobs in Keras and Flax. Each has a cause planted, which the first screen must name."""

import os
import sys

import pytest
from command import ROOT, report, run, text
from stacks import line_of, phases_of, samples_in_a_step, settings_of, stack_twins


def quiet(backend):
    """TensorFlow's own lines have the time in them."""
    return {"KERAS_BACKEND": backend, "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}


def keras_run(logs, backend, *arguments):
    command = [sys.executable, "-m", "workloads.stacks.keras_fit", *arguments]
    run("run", "-o", logs, "--", *command, cwd=ROOT, env={**os.environ, **quiet(backend)})
    return report("summary", logs)


@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_keras_dataset_and_its_workers(tmp_path, backend):
    summary = stack_twins(tmp_path, "keras_fit", variables=quiet(backend)).summary
    advice = summary["advice"][0]
    assert advice["code"] == "input_bound"
    line = line_of("keras_fit", "def __getitem__")
    assert f"keras_fit.py:{line} __getitem__" in advice["evidence"]
    assert "<module>" not in advice["evidence"]
    assert "`workers` is 1" in advice["action"]
    assert "tf.data" not in advice["action"]
    assert samples_in_a_step(summary) == 64
    assert settings_of(summary)["parameters"] == str(129 * 256 + 257 * 10)
    assert [phases_of(summary)[name]["count"] for name in ("steps", "evaluation")] == [50, 1]


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_keras_callback_and_a_diff_after_more_steps_per_execution(tmp_path, backend):
    planted = ["--load-ms", 0, "--callback-ms", 30]
    before = keras_run(tmp_path / "before", backend, *planted)
    line = line_of("keras_fit", "options.callback_ms")
    assert before["advice"][0]["name"] == f"keras_fit.py:{line} on_train_batch_end"

    more = ["--steps-per-execution", 5, "--batches", 250]
    assert samples_in_a_step(keras_run(tmp_path / "after", backend, *planted, *more)) == 320
    # Each step is longer now, and each sample much quicker.
    compared = report("diff", tmp_path / "before", tmp_path / "after", "--fail-above", "5%")
    (verdict,) = compared["verdict"]
    assert (verdict["verdict"], verdict["per"]) == ("faster", "sample")
    assert verdict["base_ps"] == pytest.approx(before["step_time"][0]["mean_ps"] / 64, rel=1e-6)
    assert sum(row["base_ps"] for row in compared["causes"]) == verdict["base_ps"]
    differences = {
        row["setting"]: (row["base"], row["candidate"]) for row in compared["differences"]
    }
    assert differences["steps_per_execution"] == ("1", "5")
    assert differences["samples_per_step"] == ("64", "320")
    assert "time for a sample" in text("diff", tmp_path / "before", tmp_path / "after")
    assert report("diff", tmp_path / "before", tmp_path / "before")["verdict"][0]["per"] == "step"


def test_nnx_has_scopes_and_its_jit_is_named(tmp_path):
    summary = stack_twins(tmp_path, "nnx_jit").summary
    advice = summary["advice"][0]
    assert advice["name"] == "nnx.jit"
    assert "nnx.jit_partial" in advice["action"]
    assert "Sequential/layers_3/down" in {row["name"] for row in summary["scopes"]}
    assert samples_in_a_step(summary) == 32
