"""The gate of `diff` and `bench compare` passes only on evidence."""

import json
import random
import re
from dataclasses import replace

import pytest
from bench_files import by_key, steady, wall_times, write_csv, write_entries, write_json
from command import report, text
from diff_profiles import Op, write_calls, write_steps

import xplainer

GATE = ("--fail-above", "3%")
MLP = Op("fusion.1", 900)


def compare(tmp_path, base, candidate, *options, status=0):
    """Each side is a file's text."""
    for name, content in (("base", base), ("candidate", candidate)):
        (tmp_path / name).write_text(content)
    sides = (tmp_path / "base", tmp_path / "candidate")
    return report("bench", "compare", *sides, *GATE, *options, status=status)


def slower(result):
    return {(r["name"], r["metric"]) for r in result["comparison"] if r["verdict"] == "slower"}


@pytest.mark.parametrize(("repeats", "factor"), [(3, 2.1), (1, 10)])
def test_one_regression_among_many_does_not_pass(tmp_path, repeats, factor):
    rng = random.Random(1)
    sides = []
    for name, scale in (("base", 1), ("candidate", factor)):
        results = {f"b{i}": [rng.uniform(1, 1.01) for _ in range(repeats)] for i in range(200)}
        results["b7"] = [scale * value for value in (1, 1.2, 0.85)[:repeats]]
        sides.append(write_csv(tmp_path / name, results))
    said = " ".join(text("bench", "compare", *sides, *GATE, status=3).split())
    assert re.search(r"estimate for b7 is \+[\d,.]+%.* About \d+ repeats a side would settle", said)
    assert xplainer.benchmarks(sides[0]).compare(sides[1], fail_above="3%").outcome == "cannot_tell"


def test_the_repeats_that_the_gate_asks_for_settle_it(tmp_path):
    def gate(repeats, status):
        results = write_csv(tmp_path / "r", {"a": ([0.95, 1.05] * repeats)[:repeats]})
        return report("bench", "compare", results, results, *GATE, status=status)["suite"][0]

    gate(int(re.search(r"About (\d+) repeats", gate(4, 3)["gate_reason"])[1]), 0)


def test_strict_still_asks_for_a_verdict_on_every_row(tmp_path):
    results = {f"b{i}": steady(1) for i in range(20)} | {"noisy": [1, 1.2, 0.8, 1.1, 0.9]}
    sides = [write_csv(tmp_path / "r", results)] * 2
    report("bench", "compare", *sides, *GATE)
    [suite] = report("bench", "compare", *sides, *GATE, "--strict", status=3)["suite"]
    assert "noisy" in suite["gate_reason"]


@pytest.mark.parametrize(
    ("header", "row", "cases", "name"),
    [
        ("name,M,dtype,time_ms,TFLOPS", "gemm,{0},bf16,{1},{2}", (64, 128, 256), "gemm/M=64"),
        ("name,tile,time", "gemm,{0},{1}", (1, 2, 3), "gemm/tile=1"),
        ("name,value,tile", "gemm,{1},{0}", (8, 16, 32), "gemm/tile=8"),
        ("name,value,tile", "gemm,{1},{0}", ("1x1", "2x2", "4x4"), "gemm/tile=1x1"),
        ("name,time,dtype", "gemm,{1},{0}", ("f8", "f16", "f32"), "gemm/dtype=f8"),
        ("", '{{"name":"gemm","value":{1},"shape":[{0},8]}}', (1, 2, 3), "gemm/shape=[1,8]"),
        ("", '{{"name":"gemm","value":{1},"threads":{0}}}', (4, 2, 1), "gemm/threads=4"),
    ],
)
def test_each_case_of_a_sweep_is_a_row(tmp_path, header, row, cases, name):
    def table(first):
        rows = [
            row.format(case, time, 1 / time)
            for case, level in zip(cases, (first, 8, 64), strict=True)
            for time in steady(level)
        ]
        return "\n".join([header, *rows])

    result = compare(tmp_path, table(1), table(1.3), status=1)
    assert {row["base_repeats"] for row in wall_times(result["comparison"]).values()} == {5}
    assert {found for found, _ in slower(result)} == {name}
    compare(tmp_path, table(1), table(1.001))


def test_a_sweep_may_span_files_of_any_format(tmp_path):
    for side, small in (("base", 1), ("candidate", 1.3)):
        (tmp_path / side).mkdir()
        for size, level in ((8, small), (64, 9)):
            extras = {"batch_size": {"doubleValue": size}}
            entries = [{"name": "a", "wallTime": time, "extras": extras} for time in steady(level)]
            write_entries(tmp_path / side / f"{size}.json", entries)
    result = report("bench", "compare", tmp_path / "base", tmp_path / "candidate", *GATE, status=1)
    assert slower(result) == {("a/batch_size=8", "wall_time")}


@pytest.mark.parametrize(
    ("header", "row", "cells"),
    [
        ("name,lap,time", "a,{0},{1}", (1, 2, 3, 4)),
        ("name,seed,time", "a,{0},{1}", (7, 42, 99, 1234)),
        ("name,host,time", "a,{0},{1}", "xxyy"),
        ("name,when,time", "a,{0},{1}", [f"2026-01-0{day}" for day in "1234"]),
        ("name,loss,time", "a,{0},{1}", (2, 0.5, 0.25, 1)),
        ("name,time,collections", "a,{1},{0}", (0, 1, 1, 0)),
    ],
)
def test_what_only_tells_repeats_apart_makes_no_cases(tmp_path, header, row, cells):
    table = "\n".join([header, *map(row.format, cells, steady(1))])
    assert wall_times(compare(tmp_path, table, table)["comparison"])["a"]["base_repeats"] == 4


@pytest.mark.parametrize(
    ("metric", "factor"),
    [
        ("time_to_first_token", 3),
        ("TimeToFirstToken", 3),
        ("ttft_p99", 3),
        ("latency_first_token", 3),
        ("mfu", 0.3),
        ("tokens_per_sec_per_gpu", 0.3),
    ],
)
def test_the_metrics_of_the_field_gate(tmp_path, metric, factor):
    def table(scale):
        return f"name,wall_time,{metric}\n" + "".join(f"a,{t},{t * scale}\n" for t in steady(0.5))

    assert slower(compare(tmp_path, table(1), table(factor), status=1)) == {("a", metric)}


def google(*others, **counters):
    fields = {"iterations": 9, "time_unit": "ns"}
    rows = [{"name": "a", "real_time": t, "cpu_time": t, **fields, **counters} for t in steady(5)]
    return json.dumps({"benchmarks": rows + [{"name": "b", **fields, **row} for row in others]})


SKIPPED = [{"skipped": True, "skip_message": "no AVX", "real_time": 0}]
FAILED = [{"error_occurred": True, "error_message": "no AVX", "real_time": 0}]
MEASURED = [{"real_time": time} for time in steady(1)]


@pytest.mark.parametrize(
    ("base", "candidate", "status", "code"),
    [
        (SKIPPED, SKIPPED, 0, "skipped_result"),
        (SKIPPED, [], 0, "skipped_result"),
        ([], SKIPPED, 0, "skipped_result"),
        (FAILED, SKIPPED, 0, "skipped_result"),
        (SKIPPED, MEASURED, 0, "new_benchmarks"),
        (MEASURED, SKIPPED, 3, "missing_benchmarks"),
        (MEASURED, MEASURED + SKIPPED, 3, "failed_result"),
        (FAILED, FAILED, 3, "failed_result"),
    ],
)
def test_a_skip_is_missing_data_only_if_the_base_has_a_result(
    tmp_path, base, candidate, status, code
):
    assert code in compare(tmp_path, google(*base), google(*candidate), status=status).codes


def test_only_a_gating_counter_must_be_a_number(tmp_path):
    results = google(hit_ratio=float("nan"), gain=float("inf"))
    assert "not_a_number" in compare(tmp_path, results, results).codes
    compare(tmp_path, results, results, "--higher-is-better", "gain", status=3)


@pytest.mark.parametrize(
    "counter", ["Duration", "time", "value", "status", "failed", "index", "Name", "unit", "metric"]
)
def test_a_counter_is_a_metric_whatever_it_is_called(tmp_path, counter):
    document = json.loads(google(**{counter: 1.0}))
    (ordered := tmp_path / "sorted").write_text(json.dumps(document, sort_keys=True))
    for path in (write_json(tmp_path / "plain", document), ordered):
        rows = by_key(report("bench", "show", path)["benchmarks"])
        assert (rows["a", "wall_time"]["median"], rows["a", counter]["median"]) == (5e-9, 1)


def test_a_wide_interval_cannot_tell(tmp_path):
    runs = [write_steps(tmp_path / str(s), [MLP], scales=[s] * 6) for s in (1, 1.6, 0.98, 1.59)]
    sides = ("--base", *runs[:2], "--candidate", *runs[2:])
    [verdict] = report("diff", *sides, *GATE, status=3)["verdict"]
    assert verdict["change"] < 0 < 0.03 < verdict["high"]
    assert re.search(r"About \d+ runs a side", verdict["gate_reason"])
    assert xplainer.diff(runs[:2], runs[2:], fail_above="3%").outcome == "cannot_tell"


def test_one_noisy_call_that_looks_slower_does_not_pass(tmp_path):
    def serving(name, slow):
        steady_calls = [(f"jit_f{i}", i, [MLP]) for i in range(2, 40)]
        calls = [c for us in slow for c in (("jit_g", 1, [replace(MLP, us=us)]), *steady_calls)]
        return write_calls(tmp_path / name, calls, numbers=[])

    sides = (serving("base", [900] * 4), serving("candidate", [900, 1500, 900, 1400]))
    result = report("diff", *sides, "--calls", "jit_", *GATE, status=3)
    assert "jit_g" in result["verdict"][0]["gate_reason"]
    report("diff", sides[0], sides[0], "--calls", "jit_", *GATE)


@pytest.mark.parametrize(
    ("slow", "steps", "passes"),
    [(1, 6, True), (3, 30, True), (4, 30, False), (14, 30, False), (3, 9, False)],
)
def test_a_long_slow_start_is_no_warm_up(tmp_path, slow, steps, passes):
    base = write_steps(tmp_path / "base", [MLP], steps=steps)
    candidate = write_steps(tmp_path / "new", [MLP], scales=[10] * slow + [1] * (steps - slow))
    assert (xplainer.diff(base, candidate, fail_above="3%").outcome == "fine") == passes


def stalled(path, step=None, factor=7, first=0):
    scales = [factor if i == step else 1 for i in range(12)]
    return write_steps(path, [MLP], scales=scales, numbers=range(first, first + 12))


@pytest.mark.parametrize(("step", "first"), [(11, 0), (0, 500)])
def test_an_uncounted_outlier_does_not_pass(tmp_path, step, first):
    """The last step has no period, and the first of a job that has long run is not warming up."""
    base = stalled(tmp_path / "base", first=first)
    candidate = stalled(tmp_path / "new", step, first=first)
    result = report("diff", base, candidate, *GATE, status=3)
    assert result["verdict"][0]["verdict"] == "cannot_tell"
    assert f"step {first + step} " in result.message("uncounted_outlier")
    report("diff", base, candidate, "--fail-on", "launches=0%")
    report("diff", candidate, base, *GATE)
    report("diff", candidate, candidate, *GATE)


def test_a_slow_last_step_of_the_base_excuses_no_slower_one(tmp_path):
    sides = stalled(tmp_path / "base", 11, 2), stalled(tmp_path / "new", 11, 7)
    report("diff", *sides, *GATE, status=3)


def test_an_outlier_that_beats_the_bases_usual_step_passes(tmp_path):
    base = write_steps(tmp_path / "base", [MLP], scales=[3] * 12)
    report("diff", base, stalled(tmp_path / "new", 11, 2), *GATE)


def test_an_uncounted_outlier_does_not_pass_as_a_benchmark(tmp_path):
    sides = stalled(tmp_path / "base"), stalled(tmp_path / "new", 11)
    assert "uncounted_outlier" in report("bench", "compare", *sides, *GATE, status=3).codes


@pytest.mark.parametrize("options", [(), ("--calls", "jit_f")])
@pytest.mark.parametrize(("us", "status"), [(9000, 3), (900, 0)])
def test_a_cut_step_or_call_that_is_slow_already_does_not_pass(tmp_path, options, us, status):
    whole = ("jit_f", 1, [MLP, *(Op(f"fusion.{i}", 10) for i in range(2, 6))])
    base = write_calls(tmp_path / "base", [whole] * 12)
    candidate = write_calls(tmp_path / "new", [whole] * 11 + [("jit_f", 1, [replace(MLP, us=us)])])
    report("diff", base, candidate, *GATE, *options, status=status)


def write_run(logs, us, run="2026_01_01_00_00_00", host="a"):
    return write_steps(logs / "plugins/profile" / run / f"{host}.xplane.pb", [replace(MLP, us=us)])


@pytest.mark.parametrize("older_us", [900, 2000])
def test_an_older_run_never_stands_in_for_a_failed_capture(tmp_path, older_us):
    base, logs = write_run(tmp_path / "base", 900), tmp_path / "logs"
    older = write_run(logs, older_us).parent
    older.with_name("2025_01_01_00_00_00").mkdir()
    report("check", logs)
    older.with_name("2026_01_02_00_00_00").mkdir()
    assert "2026_01_02" in report("check", logs, status=1).message("empty_run")
    report("check", logs, "--run", older.name)
    report("diff", base, logs, *GATE, status=3)
    report("bench", "compare", base, logs, *GATE, status=3)
    opened = xplainer.open(logs)
    assert opened.check().outcome == "failed"
    assert xplainer.diff(base, opened, fail_above="3%").outcome == "cannot_tell"


@pytest.mark.parametrize("decode_us", [50, 5000])
def test_unlike_steps_are_not_compared(tmp_path, decode_us):
    prefill, decode = ("jit_prefill", 1, [MLP]), ("jit_decode", 2, [replace(MLP, us=decode_us)])
    sides = [
        write_calls(tmp_path / name, [call] * 8, numbers=[])
        for name, call in (("base", prefill), ("candidate", decode))
    ]
    result = report("diff", *sides, *GATE, status=3)
    assert "jit_decode" in result.message("unlike_steps")
    assert result["verdict"][0]["verdict"] == "cannot_tell"


def test_a_lost_host_or_device_does_not_pass(tmp_path):
    for side, hosts in (("base", "ab"), ("candidate", "a")):
        for host in hosts:
            write_run(tmp_path / side, 900, host=host)
    sides = (tmp_path / "base", tmp_path / "candidate")
    assert "missing_hosts" in report("diff", *sides, *GATE, status=3).codes
    assert "missing_devices" in report("bench", "compare", *sides, *GATE, status=3).codes
    sides = [write_steps(tmp_path / f"{count}.pb", [MLP], devices=count) for count in (4, 3)]
    assert "missing_devices" in report("diff", *sides, *GATE, status=3).codes
    report("diff", *sides, *GATE, "--device", "TPU:0")


def test_each_log_folder_is_a_run(tmp_path):
    for side, levels in (("base", (900, 905, 910)), ("new", (1800, 1700, 1900))):
        for i, us in enumerate(levels):
            write_run(tmp_path / side / str(i), 5, run="2025_01_01_00_00_00")
            write_run(tmp_path / side / str(i), us)
    base, new = tmp_path / "base", tmp_path / "new"
    [verdict] = report("diff", "--base", base, "--candidate", new, *GATE, status=1)["verdict"]
    assert (verdict["base_runs"], verdict["candidate_runs"]) == (3, 3)
    assert verdict["candidate_ps"] == 1900e6
    assert report("diff", base, new, *GATE, status=1)["verdict"] == [verdict]
    assert xplainer.diff(base, new, fail_above="3%").to_pylist() == [verdict]


def test_a_budget_row_that_comes_or_goes_is_no_missing_data(tmp_path):
    history = tmp_path / "history"
    for commit, scope in enumerate(("old", "old", "new")):
        runs = [
            write_steps(tmp_path / f"{i}.pb", [replace(MLP, us=900 + i + commit, scope=scope)])
            for i in range(3)
        ]
        if commit == 2:
            for run in runs:
                (tmp_path / "now" / run.stem).mkdir(parents=True)
                (tmp_path / "now" / run.stem / "h.xplane.pb").write_bytes(run.read_bytes())
            base = ("--base-commit", "latest", "--lower-is-better", "budget/old")
            report("bench", "compare", history, tmp_path / "now", *base, *GATE)
        report("bench", "add", history, *runs, "--commit", commit)
    series = {
        row["metric"]: row["commits"] for row in report("bench", "history", history)["series"]
    }
    assert (series["wall_time"], series["budget/old"], series["budget/new"]) == (3, 2, 1)
