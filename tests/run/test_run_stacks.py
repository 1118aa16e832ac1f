"""Real jobs in PyTorch's libraries. Each has a cause planted, which the first screen must name."""

import json
import os
import subprocess
import sys

import pytest
from command import ROOT, Report, report, run, text
from stacks import line_of, phases_of, samples_in_a_step, settings_of, stack_twins

from workloads.servers import free_port, loopback_library

MS = 10**9


def test_trainers_collator_and_its_setting(tmp_path):
    summary = (twin := stack_twins(tmp_path, "trainer_lora")).summary
    advice = summary["advice"][0]
    assert advice["code"] == "input_bound"
    assert f"trainer_lora.py:{line_of('trainer_lora', 'def collate')} collate" in advice["evidence"]
    assert "`dataloader_num_workers` is 0" in advice["action"]
    assert twin.steps() == list(range(32, 42))
    assert (samples_in_a_step(summary), samples_in_a_step(summary, "tokens")) == (8, 128)

    settings = settings_of(summary)
    assert settings["gradient_accumulation_steps"] == settings["accumulation"] == "2"
    assert (settings["autocast"], settings["compiled"]) == ("off", "False")
    assert settings["trainable_parameters"] == str(2 * 4 * 32)
    assert int(settings["parameters"]) > 10_000
    assert settings["transformers_version"].startswith("5.")
    assert not any("Func" in row["name"] for row in summary["scopes"])
    assert "samples/s and" in text(twin.logs)


def test_trainers_phases_callback_and_metric(tmp_path):
    planted = ["--collate-ms", 0, "--callback-ms", 30, "--every", 12, "--metric-ms", 800]
    summary = (twin := stack_twins(tmp_path, "trainer_lora", *planted)).summary
    first, second, *_ = summary["advice"]
    assert first["code"] == "frequent_evaluation"
    assert (
        f"trainer_lora.py({line_of('trainer_lora', 'options.metric_ms')}): score"
        in first["evidence"]
    )
    assert "`eval_steps` is 12" in first["action"]
    line = line_of("trainer_lora", "options.callback_ms")
    assert second["name"] == f"trainer_lora.py({line}): on_step_end"

    phases = phases_of(summary)
    assert [phases[name]["count"] for name in ("steps", "evaluation", "checkpoints")] == [48, 4, 4]
    assert phases["evaluation"]["total_ps"] >= 4 * 800 * MS
    idle = {row["name"] for row in report("idle", twin.logs)["idle"]}
    assert {"evaluation", "checkpoint", "logging"} <= idle


def test_generate_calls_the_users_criterion(tmp_path):
    summary = stack_twins(tmp_path, "generate", "--check-ms", 20).summary
    line = line_of("generate", "options.check_ms")
    assert summary["advice"][0]["name"] == f"generate.py({line}): __call__"
    assert "missing_kv_cache" not in {row["code"] for row in summary["advice"]}
    # Its tokens are counted by the kind of step, and a token is no sample.
    assert summary["step_kinds"][0]["tokens_per_second"] > 0
    assert summary["efficiency"][0]["samples_per_second"] is None


def test_generate_without_its_cache(tmp_path):
    advice = stack_twins(tmp_path, "generate", "--no-cache").summary["advice"][0]
    assert advice["code"] == "missing_kv_cache"
    assert "`use_cache` is False" in advice["action"]


def test_compiles_outside_the_capture_are_told(tmp_path):
    command = [sys.executable, "-m", "workloads.stacks.generate", "--compile"]
    run("run", "-o", tmp_path, "--", *command, cwd=ROOT)
    compiling = phases_of(report("summary", tmp_path))["compiling"]
    assert compiling["count"] >= 2
    assert compiling["total_ps"] >= 100 * MS
    said = report("compiles", tmp_path).message("uncaptured_compiles")
    assert f"{compiling['count']} compiles" in said


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_lightnings_dataset_is_named_in_its_worker(tmp_path, method):
    summary = stack_twins(tmp_path, "lightning_fit", "--start-method", method).summary
    advice = summary["advice"][0]
    assert f"lightning_fit.py:{line_of('lightning_fit', 'def decode')} decode" in advice["evidence"]
    assert advice["action"] == "raise num_workers in the DataLoader (`num_workers` is 1)"
    assert samples_in_a_step(summary) == 4
    settings = settings_of(summary)
    assert (settings["precision"], settings["accumulation"]) == ("32-true", "1")
    assert settings["parameters"] == str(28 * 4 + 145 * 10)
    assert {"features", "head"} <= {row["name"] for row in summary["scopes"]}
    assert [phases_of(summary)[name]["count"] for name in ("evaluation", "checkpoints")] == [2, 1]


def on_loopback():
    return {**os.environ, "LD_PRELOAD": str(loopback_library()), "GLOO_SOCKET_IFNAME": "lo"}


@pytest.mark.parametrize("strategy", ["auto", "ddp"])
def test_lightnings_training_step_is_not_what_lies_around_it(tmp_path, strategy):
    planted = ["--decode-ms", 0, "--step-ms", 30, "--strategy", strategy]
    command = [sys.executable, "-m", "workloads.stacks.lightning_fit", *planted]
    run("run", "-o", tmp_path, "--", *command, cwd=ROOT, env=on_loopback())
    summary = report("summary", tmp_path)
    line = line_of("lightning_fit", "options.step_ms")
    assert summary["advice"][0]["name"] == f"lightning_fit.py({line}): training_step"
    assert summary["advice"][0]["saving_ps"] >= 30 * MS


def test_fsdp2_under_torchrun(tmp_path):
    environment = on_loopback()

    def command():
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2"]
        meeting = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
        return [sys.executable, *launcher, *meeting, "-m", "workloads.stacks.fsdp2"]

    alone = subprocess.check_output(command(), cwd=ROOT, env=environment, timeout=300)
    under = run(
        "run", "-o", tmp_path, "--format", "json", "--", *command(), cwd=ROOT, env=environment
    )
    assert under.stdout.startswith(alone)
    summary = Report(json.loads(under.stdout[len(alone) :]))
    assert summary["summary"][0]["hosts"] == 2
    assert "FSDP" in next(row["value"] for row in summary["job"] if row["fact"] == "stack")
    advice, late = sorted(summary["advice"][:2], key=lambda row: row["code"])
    assert (late["code"], late["name"]) == ("straggler", "rank1")
    assert "on the slowest rank a batch takes" in advice["evidence"]
    assert f"fsdp2.py:{line_of('fsdp2', 'def __iter__')} __iter__" in advice["evidence"]
    assert "`num_workers` is 0" in advice["action"]
    assert "its own part of the IterableDataset" in advice["action"]
    assert settings_of(summary)["parameters"] == str(33 * 64 + 65 * 32)
