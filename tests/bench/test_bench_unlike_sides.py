"""A gate passes only if both sides did the same work, and all of it."""

import json

import pytest
from bench_files import steady
from command import refusal, report

GATE = ("--fail-above", "3%")


def as_row(fields, time):
    return json.dumps([{"name": "a", "time_ms": time} | fields])


def as_table(fields, time):
    cells = ",".join(map(str, fields.values()))
    return f"name,value,{','.join(fields)}\na,{time},{cells}\n"


def as_config(fields, time):
    return as_row({"config": fields}, time)


def as_metrics(fields, time):
    return as_row({"metrics": fields}, time)


def as_heading(fields, time):
    return json.dumps({"benchmarks": [{"name": "a", "value": time}]} | fields)


def as_counters(fields, time):
    return json.dumps(
        [{"name": "a", "iterations": 9, "real_time": time, "time_unit": "s"} | fields]
    )


def gate(folder, base, new, status, form=as_row):
    for side, fields in (("base", base), ("new", new)):
        (folder / side).mkdir(exist_ok=True)
        for i, time in enumerate(steady(100)):
            (folder / side / f"run{i}").write_text(form(fields, time))
    return report("bench", "compare", folder / "base", folder / "new", *GATE, status=status)


@pytest.mark.parametrize(
    ("form", "key", "base", "new"),
    [
        (as_row, "model_id", "org/big", "org/tiny"),
        (as_row, "request_rate", 16, 1),
        (as_row, "batch_size", 32, 8),
        (as_row, "n_prompt", 512, 128),
        (as_table, "dataset", "sharegpt", "random"),
        (as_table, "seq_len", 4096, 512),
        (as_config, "max_concurrency", 64, 8),
        (as_heading, "model", "big", "tiny"),
    ],
)
def test_another_workload_does_not_pass(tmp_path, form, key, base, new):
    message = gate(tmp_path, {key: base}, {key: new}, 3, form).message("unlike_workloads")
    assert f"{key} ({base} against {new})" in message
    history = tmp_path / "history"
    report("bench", "add", history, tmp_path / "base", "--commit", "c")
    compare = ("bench", "compare", history, tmp_path / "new", "--base-commit", "c", *GATE)
    assert "unlike_workloads" in report(*compare, status=3).codes


def test_no_limit_on_the_load_is_another_workload(tmp_path):
    base, new = ({"model": "m", "max_concurrency": limit} for limit in (None, 8))
    assert "none against 8" in gate(tmp_path, base, new, 3).message("unlike_workloads")


def test_the_change_under_test_is_named_and_compared(tmp_path):
    base = {"model": "m", "dtype": "fp32", "threads": 1, "seed": 1, "concurrency": 7.9}
    new = {"model": "m", "dtype": "bf16", "threads": 8, "seed": 2, "concurrency": 8, "batch": 4}
    assert gate(tmp_path, base, new, 0).message("changed_settings") == (
        "the sides differ in dtype (fp32 against bf16) and threads (1 against 8)"
    )


@pytest.mark.parametrize(
    ("form", "key", "fine", "bad"),
    [
        *[
            (as_row, key, 0, 50)
            for key in ("num_failed", "failedRequests", "errors", "error_count", "n_timeouts")
        ],
        *[(as_row, key, False, True) for key in ("oom", "is_oom", "timed_out", "timeout")],
        (as_row, "error_rate", 0, 0.5),
        (as_table, "error_rate", 0.01, 0.5),
        (as_table, "OOM", False, True),
        (as_metrics, "failed", 0, 3),
        (as_counters, "errors", 0, 3),
    ],
)
def test_failures_count_under_their_usual_names(tmp_path, form, key, fine, bad):
    gate(tmp_path, {key: fine}, {key: fine}, 0, form)
    assert key in gate(tmp_path, {key: fine}, {key: bad}, 3, form).message("failed_result")


def test_limits_and_a_models_errors_are_no_failures(tmp_path):
    fields = {"timeout": 600, "max_errors": 3, "ignore_errors": True, "error": 1e-7}
    fields |= {"error_rate": 0.05, "requests": 9, "success": 1}
    gate(tmp_path, fields, fields, 0)


@pytest.mark.parametrize(
    ("sent", "done"), [("num_prompts", "completed"), ("total_requests", "successful_requests")]
)
def test_requests_that_did_not_complete_are_failures(tmp_path, sent, done):
    whole = {sent: 200, done: 200}
    gate(tmp_path, whole, whole, 0)
    assert "failed_result" in gate(tmp_path, whole, whole | {done: 100}, 3).codes


@pytest.mark.parametrize("content", ["[]", '{"benchmarks": []}', "name,value\n"])
def test_a_file_without_results_is_missing_data(tmp_path, content):
    new = tmp_path / "new"
    new.mkdir()
    (new / "failures.json").write_text(content)
    gate(tmp_path, {}, {}, 0)
    (new / "last").write_text(content)
    assert "last" in gate(tmp_path, {}, {}, 3).message("skipped_files")
    for inputs in ([new], [new / "run0", new / "last"]):
        assert "last" in refusal("bench", "add", tmp_path / "history", *inputs, "--commit", "c")
