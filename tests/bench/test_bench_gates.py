"""No regression slips through `bench`: in a skipped file, among pooled settings, or in memory."""

import json
import pickle

import pytest
from bench_files import by_key, steady, write_csv, write_entries
from command import refusal, report, text
from kineto import Trace

GATE = ("--fail-above", "3%")


def gate(folder, status, *options):
    sides = (folder / "base", folder / "new")
    return report("bench", "compare", *sides, *GATE, *options, status=status)


def slower(result):
    return {row["name"] for row in result["comparison"] if row["verdict"] == "slower"}


def beside_results(tmp_path, files):
    for side in ("base", "new"):
        (tmp_path / side).mkdir()
        write_csv(tmp_path / side / "r0.csv", {"a": steady(1)})
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / side / name).write_bytes(data)


NCCL = """#       size    count   type  redop    time   algbw   busbw #wrong
#        (B)  (elements)               (us)  (GB/s)  (GB/s)
node1:100:100 [0] NCCL INFO Connected all rings
     1048576   262144  float    sum   31.17   33.64   58.87      0
"""
UNREADABLE = {
    "all_reduce.txt": NCCL,
    "all_reduce.log": NCCL,
    "wide.txt": NCCL.encode("utf-16"),
    "matmul.csv": "M,cuBLAS (TFLOPS)\n256.000000,12.741859\n",
    "softmax.csv": "N,Triton,Torch\n256.0,512.1,498.2\n384.0,614.4,580.0\n",
    "kernels.csv": "kernel,dtype,latency_ms\ngemm,bf16,12\n",
    "mm.txt": "[---- mm ----]\n  |  eager  |  other\n1 threads: ---\n"
    "  n=32 | 3.1 | 3.2\n  n=64 | 7.0 | 7.4\n",
    "console.txt": "Benchmark  Time  CPU  Iterations\n-----\nBM_sort  12 ns  12 ns  1000\n",
    "criterion.txt": "fib 20    time:   [26.0 us 26.2 us 26.5 us]\n",
    "serve.log": "INFO up\nMean TTFT (ms): 101.2\nP99 TTFT (ms): 141.8\nMean ITL (ms): 28.1\n",
    "serve.json": '{"model_id": "a", "mean_ttft_ms": 101.2}',
    "estimates.json": '{"mean": {"point_estimate": 21977.7}}',
    "timings.json": '{"gemm": 1.25}',
    "frame.parquet": b"PAR1\x15\x04\x00PAR1",
    "measured.pkl": pickle.dumps(["torch.utils.benchmark.utils.common", 1.5]),
    "r1.csv": "Segmentation fault\n",
}
BYSTANDERS = {
    "README.md": "# Results\n\n| name | value |\n|--|--|\n| example | 1.5 ms |\n",
    "about.md": "We ran 3 times on 2 nodes, in about 5 minutes.\n",
    "train.log": "2026-01-01 12:00:00 INFO ready in 3.2 s\nstep 1 loss 2.5 time 12.5 ms\n" * 9,
    "output.txt": "".join(f"step {i}: loss 2.5, 12.5 ms\n" for i in range(9)),
    "start.log": "Loading weights: 3.2 s\nCompiling: 10.1 s\nWarming up: 1.5 s\ndone\n",
    "events.jsonl": '{"time": 1.5, "level": "info", "name": "root", "msg": "ready"}\n',
    "stderr.log": "",
    "job.log": "test, then train\nok, went on, and on\n",
    "environment.yml": "name: bench\ndependencies:\n  - python=3.11\n",
    "curve.csv": "epoch,loss\n1,2.5\n2,1.25\n",
    "latency.png": b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR",
    "latency.svg": '<svg><text>latency: 1.5 ms</text><path d="M 1.5 2.5"/></svg>',
    "config.json": '{"timeout_ms": 500, "max_memory": 80, "lr": 0.1}',
    "sweep.yaml": "model: small\nlr: 0.001\nbatch: 32\n",
    "packages.txt": "torch 2.14\nnumpy 2.1\n",
    "trainer_state.json": '{"epoch": 1.0, "log_history": [{"train_runtime": 12.3}]}',
    "wandb-summary.json": '{"_runtime": 12.3, "loss": 1.2}',
    "run.sh": "sleep 1.5\n",
    "marks.json": '{"traceEvents": [{"ph": "X", "name": "a", "ts": 0, "dur": 1, "pid": 0}]}',
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_skipped_file_that_looks_like_results_is_missing_data(tmp_path, name):
    beside_results(tmp_path, {name: UNREADABLE[name]})
    result = gate(tmp_path, 3)
    assert name in result.message("skipped_files")
    assert "skipped_files" in result["suite"][0]["gate_reason"]
    assert name in refusal("bench", "add", tmp_path / "history", tmp_path / "new", "--commit", "c")
    assert not (tmp_path / "history").exists()


def test_what_else_lies_in_a_folder_of_results_is_not_missed(tmp_path):
    beside_results(tmp_path, BYSTANDERS)
    assert [row["name"] for row in gate(tmp_path, 0, "--strict")["comparison"]] == ["a"]
    report("bench", "add", tmp_path / "history", tmp_path / "new", "--commit", "c")


@pytest.mark.parametrize("form", ["json", "text", "markdown", "csv"])
def test_xplainers_own_reports_are_not_missed(tmp_path, form):
    beside_results(tmp_path, {})
    trace = Trace().step(0, 0, 5000).run("aten::mm", 10, 20, 4000).save(tmp_path)
    reports = {
        "summary": text("summary", trace, "--format", form),
        "results": text("bench", "compare", tmp_path / "base", tmp_path / "new", "--format", form),
    }
    for name, content in reports.items():
        (tmp_path / "new" / f"{name}.{form}").write_text(content)
    assert not gate(tmp_path, 0)["unmatched"]


def as_row(key, value, time):
    return json.dumps({"name": "a", key: value, "duration": 50, "mean_ttft_ms": time})


def as_table(key, value, time):
    return f"name,value,{key}\na,{time},{value}\n"


def as_nested(key, value, time):
    return json.dumps({"name": "a", "value": time, "config": {key: value, "seed": time}})


def as_heading(key, value, time):
    return json.dumps({"benchmarks": [{"name": "a", "value": time}], key: value})


def as_entry(key, value, time):
    extra = {"stringValue" if isinstance(value, str) else "doubleValue": value}
    return json.dumps({"entry": [{"name": "a", "wallTime": time, "extras": {key: extra}}]})


def as_arguments(key, value, time):
    entries = {"entry": [{"name": "a", "wallTime": time}]}
    return json.dumps({"entries": entries, "runConfiguration": {"argument": [f"--{key}", value]}})


def as_google(key, value, time):
    row = {"name": "a", "iterations": 9, "real_time": time, "time_unit": "ns"}
    return json.dumps({"context": {"date": str(time), key: value}, "benchmarks": [row]})


def as_pytest(key, value, time):
    row = {"fullname": "a", "extra_info": {key: value}, "stats": {"data": [time]}}
    return json.dumps({"benchmarks": [row]})


def as_hyperfine(key, value, time):
    row = {"command": "a", "stddev": 0, "times": [time], "parameters": {key: value}}
    return json.dumps({"results": [row]})


def as_go(key, value, time):
    return f"{key}: {value}\nBenchmarkA 10 {time} ns/op\n"


def write_runs(folder, form, key, levels):
    """A file for each repeat of each setting."""
    folder.mkdir()
    for i, (value, level) in enumerate(levels.items()):
        for j, time in enumerate(steady(level)[:3]):
            (folder / f"{i}-{j}").write_text(form(key, value, time))


@pytest.mark.parametrize(
    ("form", "key", "values"),
    [
        (as_row, "model_id", ("org/small", "org/big")),
        (as_row, "request_rate", (0.5, "inf")),
        (as_row, "max_concurrency", (8, None)),
        (as_row, "qps", (2, 8)),
        (as_row, "flavour", ("mild", "hot")),
        (as_row, "knob", (0.25, 0.5)),
        (as_table, "gpu", ("A100", "H100")),
        (as_table, "knob", (16, 32)),
        (as_table, "args", ("--fast", "--slow")),
        (as_nested, "model", ("small", "big")),
        (as_heading, "model", ("small", "big")),
        (as_entry, "flavour", ("mild", "hot")),
        (as_entry, "knob", (16, 32)),
        (as_arguments, "batch_size", ("8", "64")),
        (as_google, "flavour", ("mild", "hot")),
        (as_pytest, "model", ("small", "big")),
        (as_hyperfine, "knob", ("1", "2")),
        (as_go, "model", ("small", "big")),
    ],
)
def test_files_that_differ_in_a_setting_are_no_repeats(tmp_path, form, key, values):
    first, second = values
    write_runs(tmp_path / "base", form, key, {first: 10, second: 80})
    write_runs(tmp_path / "new", form, key, {first: 13, second: 60})
    result = gate(tmp_path, 1)
    [name] = slower(result)
    assert name.endswith(f"{key}={first}")
    assert {row["base_repeats"] for row in result["comparison"]} == {3}
    history = tmp_path / "history"
    report("bench", "add", history, tmp_path / "base", "--commit", "c")
    compare = ("bench", "compare", history, tmp_path / "new", "--base-commit", "c", *GATE)
    assert slower(report(*compare, status=1)) == {name}


def test_rows_of_one_file_at_several_rates_are_no_repeats(tmp_path):
    for side, first in (("base", 10), ("new", 13)):
        levels = ((0.5, first), (4, 18), (16, 45))
        rows = [as_row("request_rate", rate, t) for rate, level in levels for t in steady(level)]
        (tmp_path / side).write_text("\n".join(rows))
    assert slower(gate(tmp_path, 1)) == {"a/request_rate=0.5"}


def test_a_file_that_does_not_name_its_program_is_still_a_repeat(tmp_path):
    for i in range(4):
        header = {"target": "//bench:a"} if i < 2 else {}
        write_entries(tmp_path / str(i), [{"name": "a", "wallTime": 1}], **header)
    assert [row["samples"] for row in report("bench", "show", tmp_path)["benchmarks"]] == [4]


def test_a_case_has_one_name_though_a_side_lacks_the_others(tmp_path):
    write_runs(tmp_path / "base", as_row, "model_id", {"small": 10})
    write_runs(tmp_path / "new", as_row, "model_id", {"small": 13, "big": 80})
    assert slower(gate(tmp_path, 1)) == {"a/model_id=small"}


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("when", ["20260101-120000", "20260101-120001", "20260102-090000"] * 2),
        ("session", "uvwxyz"),
        ("lap", [1, 2, 3] * 2),
        ("completed", [200, 199, 180] * 2),
        ("concurrency", [7.93, 8, 7.5] * 2),
        ("temperature", [61, 63, 70] * 2),
        ("swaps", [5, 17, 90, 6, 17, 75]),
    ],
)
def test_dates_ids_and_measures_are_no_settings(tmp_path, key, values):
    for i, value in enumerate(values):
        (side := tmp_path / ("base", "new")[i // 3]).mkdir(exist_ok=True)
        (side / str(i)).write_text(as_row(key, value, (1, 1.1, 1.5)[i % 3]))
    assert {row["name"] for row in gate(tmp_path, 0)["comparison"]} == {"a"}


@pytest.mark.parametrize(
    ("metric", "better"),
    [
        ("peak_memory_mb", "lower"),
        ("Peak VRAM (GiB)", "lower"),
        ("max_rss", "lower"),
        ("max_bytes_used", "lower"),
        ("max_memory_allocated", "lower"),
        ("peakMemoryMB", "lower"),
        ("GPUMemoryMiB", "lower"),
        ("peakRSS", "lower"),
        ("kv_cache_used_gb", "lower"),
        ("kv_cache_memory_gb", None),
        ("memory_pool_mb", None),
        ("speedup", "higher"),
        ("speedup_vs_eager", "higher"),
        ("memory_bandwidth", "higher"),
        ("free_memory_mb", None),
        ("total_memory", None),
        ("pin_memory", None),
    ],
)
@pytest.mark.parametrize("time", ["time", "value"])
def test_memory_and_speedups_gate(tmp_path, metric, better, time):
    for side, level in (("base", 4000), ("new", 3000 if better == "higher" else 5200)):
        rows = [f"a,{t},{level * t:.1f}" for t in steady(1)]
        (tmp_path / side).write_text("\n".join([f"name,{time},{metric}", *rows]))
    gate(tmp_path, 1 if better else 0)


@pytest.mark.parametrize(
    ("base", "new", "verdict", "status"),
    [
        ([1028] * 3, [4100] * 3, "slower", 1),
        ([0] * 3, [0] * 3, "unchanged", 0),
        ([0] * 3, [16] * 3, "slower", 1),
        ([16] * 3, [0] * 3, "faster", 0),
        ([0] * 3, [0, 16, 0], "cannot_tell", 3),
    ],
)
def test_allocations_gate_and_may_be_zero(tmp_path, base, new, verdict, status):
    for side, sizes in (("base", base), ("new", new)):
        lines = [
            f"BenchmarkA 20 {t} ns/op {b} B/op" for t, b in zip(steady(9), sizes, strict=False)
        ]
        (tmp_path / side).write_text("\n".join(lines))
    assert by_key(gate(tmp_path, status)["comparison"])["BenchmarkA", "B/op"]["verdict"] == verdict


@pytest.mark.parametrize(
    ("peaks", "code"), [([0] * 2, "zero_result"), ([4000, "OOM"], "failed_result")]
)
def test_a_peak_that_was_not_measured_is_missing(tmp_path, peaks, code):
    for side, own in (("base", [4000] * 2), ("new", peaks)):
        rows = [f"a,{t},{peak}" for t in steady(1) for peak in own]
        (tmp_path / side).write_text("\n".join(["name,time,peak_memory_mb", *rows]))
    assert code in gate(tmp_path, 3).codes
