"""`bench show` and `convert` on every format of benchmark results."""

import gzip
import json
import os
import statistics
import subprocess
import sys

import pytest
from bench_files import by_key, steady, wall_times, write_entries, write_json
from command import refusal, report, text
from diff_profiles import Op, write_steps
from google.protobuf import json_format, text_format
from tensorflow_classes import message_class

HARNESS = r"""
#include <benchmark/benchmark.h>
void Spin(benchmark::State& state) {
  for (auto _ : state) benchmark::DoNotOptimize(state.iterations());
  state.SetItemsProcessed(state.iterations());
  state.counters["misses"] = 0;
}
void Broken(benchmark::State& state) { state.SkipWithError("no device"); }
BENCHMARK(Spin)->Name("reduce_mean")->Iterations(50000)->Unit(benchmark::kMicrosecond);
BENCHMARK(Broken);
BENCHMARK_MAIN();
"""


def shown(*arguments, **options):
    return report("bench", "show", *arguments, **options)


@pytest.fixture(scope="module")
def google_benchmark(tmp_path_factory):
    """Runs a real Google Benchmark program, and returns the file that it wrote."""
    folder = tmp_path_factory.mktemp("google")
    program = folder / "harness"
    compiler = ["g++", "-xc++", "-", "-o", program, "-lbenchmark"]
    subprocess.run(compiler, input=HARNESS.encode(), check=True)

    def run(name, *flags):
        out = folder / name
        flags = (f"--benchmark_out={out}", "--benchmark_repetitions=4", *flags)
        subprocess.run([program, *flags], check=True, capture_output=True)
        return out

    return run


def test_google_benchmark(google_benchmark):
    path = google_benchmark("out.json")
    assert "NaN" in path.read_text()
    rows = json.loads(path.read_text())["benchmarks"]
    times = [row["real_time"] / 1e6 for row in rows if row["name"].endswith(":50000")]
    result = shown(path)
    name = "reduce_mean/iterations:50000"
    assert set(wall_times(result["benchmarks"])) == {name, "Broken"}
    rows = by_key(result["benchmarks"])
    assert (rows[name, "wall_time"]["samples"], rows[name, "wall_time"]["unit"]) == (4, "s")
    assert rows[name, "wall_time"]["median"] == pytest.approx(statistics.median(times))
    assert rows[name, "items_per_second"]["better"] == "higher"
    assert rows[name, "misses"]["median"] == 0
    assert rows["Broken", "wall_time"]["median"] is None
    assert "no device" in result.message("failed_result")


def test_google_benchmark_csv_and_aggregates(google_benchmark):
    name = "reduce_mean/iterations:50000"
    table = shown(google_benchmark("out.csv", "--benchmark_out_format=csv"))
    samples = {name: row["samples"] for name, row in wall_times(table["benchmarks"]).items()}
    assert samples == {name: 4, "Broken": 0}
    assert wall_times(table["benchmarks"])[name]["median"] < 1e-5

    means = shown(google_benchmark("means.json", "--benchmark_report_aggregates_only"))
    assert wall_times(means["benchmarks"])[name]["samples"] == 1
    assert "aggregates_only" in means.codes


def test_old_google_benchmark_marks_aggregates_by_name(corpus):
    rows = shown(corpus / "benchmark/gbench-gpu-to-gpu/um-coherence-0-1.json")["benchmarks"]
    assert len(wall_times(rows)) == 26
    assert {row["samples"] for row in rows} == {5}
    assert rows[0]["median"] == pytest.approx(1.0650467879565293e-4)


def test_pytest_benchmark(tmp_path):
    source = "def test_sum(benchmark):\n    benchmark.pedantic(sum, [range(999)], rounds=7)\n"
    (tmp_path / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--benchmark-json=out.json"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    written = json.loads((tmp_path / "out.json").read_text())["benchmarks"][0]
    [row] = shown(tmp_path / "out.json")["benchmarks"]
    assert (row["name"], row["samples"]) == ("test_it.py::test_sum", 7)
    assert row["median"] == written["stats"]["median"]


def test_the_tensorflow_forms_agree(corpus):
    other = corpus / "benchmark/tf-demo/other"
    results = [shown(other / f"test_results_assembled.{form}") for form in ("pb", "pbtxt", "json")]
    for result in results:
        assert result["benchmarks"] == shown(other / "concatenated_run01.pb")["benchmarks"]
        assert {"name": "Demo.train_step", "key": "optimizer", "value": "sgd"} in result["extras"]
        context = {row["key"]: row["value"] for row in result["context"]}
        assert context["machine_configuration.cpu_info.num_cores"] == "2"
    loss = by_key(results[0]["benchmarks"])["Demo.train_step", "final_loss"]
    assert (loss["lower_bound"], loss["upper_bound"]) == (0, 1)
    # The times are per iteration already.
    assert shown(other / "cpp_reporter.BM_Demo__64")["benchmarks"][0]["median"] == 0.04


def test_entries_printed_among_other_output(tmp_path):
    log = tmp_path / "log"
    log.write_text('I0000 starting\nentry {\n  name: "a"\n  wall_time: 2\n}\n\ndone: 1\n')
    result = shown(log)
    assert [row["median"] for row in result["benchmarks"]] == [2]
    assert "skipped_text" in result.codes


@pytest.mark.parametrize(
    ("value", "breach"), [(-0.1, "below 0"), (0, None), (1, None), (1.0000001, "above 1")]
)
def test_bounds(tmp_path, value, breach):
    metric = {"name": "loss", "value": value, "minValue": 0, "maxValue": 1}
    path = write_entries(tmp_path / "r.json", [{"name": "a", "wallTime": 1, "metrics": [metric]}])
    said = [f["message"] for f in shown(path).findings if f["code"] == "out_of_bounds"]
    assert [m.partition("a (loss) is ")[2] for m in said] == [f"{value}, {breach}"] * bool(breach)


def test_the_environment_is_shown_only_on_request(tmp_path):
    secret = {"runConfiguration": {"envVars": {"TOKEN": "hunter2"}}}
    path = write_entries(tmp_path / "r.json", [{"name": "a", "wallTime": 1}], **secret)
    for form in ("text", "json"):
        assert "hunter2" not in text("bench", "show", path, "--format", form)
    assert "hunter2" in text("bench", "show", path, "--env")


SAME_RESULTS = {
    "plain": b"name,value\na,1.5\na,2.5\nb,1200.25\n",
    "semicolons": b"name;value\r\na;1,5\r\na;2,5\r\nb;1.200,25\r\n",
    "title": b"Benchmark, nightly\n,\n\nNAME,Value\n a , 1.5\n\na,2.5\nb,1200.25\n,\n",
    "quoted": b'\xef\xbb\xbf"name","value"\n"a","1,5"\n"a","2,5"\n"b","1 200,25"',
    "thousands": b'name,value\ra,1.5\ra,2.5\rb,"1,200.25"\r',
    "utf-16": "name\tvalue\na\t1.5\na\t2.5\nb\t1200.25\n".encode("utf-16"),
    "units row": b"name,time\r\n,(ms)\r\na,1500\r\na,2500\r\nb,1200250\r\n",
    "fenced": b"```csv\nname,value\na,1.5\na,2.5\nb,1200.25\n```\n",
    "markdown": b"| name | value |\n|:--|--:|\n| a | 1.5 |\n| a | 2.5 |\n| b | 1200.25 |\n",
    "time stamps": b"name,value,time\na,1.5,1700000000\na,2.5,1700000001\nb,1200.25,09:30\n",
    "headless": b"a,1.5\na,2.5\nb,1200.25\n",
    "joined": b"name,value\na,1.5\nname,value\na,2.5\nb,1200.25\n",
    "joined in other units": b"name,time (ms)\na,1500\n\xef\xbb\xbftime (s),name\n2.5,a\n"
    b"name;time\n;(us)\nb;1200250000\n",
    "unit in heading": b"run,Benchmark,Wall time (ms)\n1,a,1500\n2,a,2500\n1,b,1200250\n",
    "unit in cell": b"name,time\na,1500 ms\na,2.5s\nb,1200.25 s\n",
    "long": b"name,metric,value,unit\na,wall_time,1500,ms\na,Wall_Time,2.5,s\nb,,1200.25,\n",
    "lines": b'{"name":"a","value":1.5}\r\n\r\n{"Value":"2.5","Name":"a"}\n'
    b'{"name":"b","value":1200250,"unit":"ms"}',
    "array": b'[{"name":"a","value":1.5},{"name":"a","value":2.5},{"name":"b","value":1200.25}]',
    "gzip": gzip.compress(b"name,value\na,1.5\na,2.5\nb,1200.25\n"),
}


@pytest.mark.parametrize("form", SAME_RESULTS)
def test_files_as_people_save_them(form):
    rows = shown("-", input=SAME_RESULTS[form])["benchmarks"]
    assert [(r["name"], r["metric"], r["samples"], r["median"]) for r in rows] == [
        ("a", "wall_time", 2, 2),
        ("b", "wall_time", 1, 1200.25),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"name,value\na,1\na,1,5\n", "line 3 has 3 cells"),
        (b'name,value\na,"1,234"\n', "line 2: 1,234 may have a decimal comma"),
        (b"name;value\na;1,5\na;2.5\n", "line 3 has a decimal point"),
        (b'name,value\n"a,1\n', "never closed"),
        (b"name,value\n,1\n", "line 2 has no name"),
        (b"Dear reader\n", "not benchmark results"),
        (b'{"name": "a package", "version": "1"}', "not benchmark results"),
        (b'{"name":"a","value":1}\n{"name":"a","val', "line 2"),
        (b'{"benchmarks": [{"name": "a", "real_time": 1}', "cut off"),
        (b'{"entry": [{"name": "a", "wallTime": 1}]} {"entry": []}', "damaged"),
        (b"\x0a\x20\x0a\x01a\x21\x00\x00", "cut"),
    ],
)
def test_refusals_name_the_cause(content, cause):
    assert cause in refusal("bench", "show", "-", input=content)


@pytest.mark.parametrize("last", ["A", "Total"])
def test_likely_slips_in_names_are_findings(last):
    assert last in shown("-", input=f"name,value\na,1\n{last},1\n".encode()).message("odd_names")


def test_a_folder_skips_foreign_files_but_not_damaged_ones(tmp_path):
    (tmp_path / "README").write_text("Nightly results\n")
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "r.csv").write_text("name,value\na,1\n")
    result = shown(tmp_path)
    assert len(result["benchmarks"]) == 1
    assert "README" in result.message("skipped_files")
    (tmp_path / "cut.json").write_text('{"benchmarks": [{"name"')
    assert "cut.json" in refusal("bench", "show", tmp_path)


def test_convert_writes_the_tensorflow_forms(tmp_path, google_benchmark):
    parsers = {
        "pb": lambda path, into: into.FromString(path.read_bytes()),
        "pbtxt": lambda path, into: text_format.Parse(path.read_text(), into),
        "json": lambda path, into: json_format.Parse(path.read_text(), into),
    }
    table = tmp_path / "table.csv"
    table.write_bytes(b"name,metric,value,unit\na\xff,latency,3,ms\nb,wall_time,0,s\n")
    row = write_json(tmp_path / "row.json", {"name": "a", "value": 2})
    for source in (google_benchmark("convert.json"), table, row):
        for form, parse in parsers.items():
            out = tmp_path / f"out.{form}"
            assert report("convert", source, "-o", out)["converted"][0]["kind"] == "test-results"
            assert parse(out, message_class("TestResults")()).entries.entry
            assert shown(out)["benchmarks"] == shown(source)["benchmarks"]
    report("convert", row, "-o", tmp_path / "bare.pb", "--kind", "benchmark-entries")
    bare = message_class("BenchmarkEntries").FromString((tmp_path / "bare.pb").read_bytes())
    assert bare.entry[0].wall_time == 2


def one_row(table):
    result = shown("-", input=table.encode())
    [row] = result["benchmarks"]
    return row, result


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("latency_ms", 0.02), ("p50_us", 2e-5), ("Load (ms)", 0.02), ("sleep_10_ms", 20), ("ms", 20)],
)
def test_a_unit_in_the_name(name, seconds):
    row, result = one_row(f"name,value\n{name},20\n")
    assert (row["median"], row["unit"]) == (seconds, "s")
    assert result.codes == {"assumed_seconds" if seconds == 20 else "assumed_unit"}


@pytest.mark.parametrize(
    ("metric", "unit", "better"),
    [
        ("latency_p99", "", "lower"),
        ("time_per_step", "", "lower"),
        ("decode", "ms/token", "lower"),
        ("step_time_s", "", "lower"),
        ("throughput_mean", "", "higher"),
        ("tokens_per_min", "", "higher"),
        ("link", "Gbps", "higher"),
        ("latency_stddev", "", None),
        ("throughput_test_time", "", "lower"),
        ("time_stamp", "", None),
        ("bytes_per_step", "", None),
        ("max", "", None),
    ],
)
def test_directions(metric, unit, better):
    assert one_row(f"name,metric,value,unit\na,{metric},3,{unit}\n")[0]["better"] == better


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("status", "PASSED", "OOM"),
        ("exit code", "0", "137"),
        ("success", "true", "False"),
        ("error", "none", "out of memory"),
        ("failed", "no", "yes"),
        ("failed", "0", "12"),
    ],
)
def test_a_row_that_says_it_failed_is_no_repeat(column, good, bad):
    row, result = one_row(f"name,value,{column}\na,5,{good}\na,0.1,{bad}\n")
    assert (row["samples"], row["median"]) == (1, 5)
    assert "failed_result" in result.codes


def test_a_table_that_is_valid_wire_format_is_still_a_table():
    # A quotation mark is the tag of field 4, and the "n" after it a length of 110.
    table = '"name","value"\n"' + "a" * 89 + '","5"\n\n'
    assert len(table) == 112
    assert one_row(table)[0]["median"] == 5


def test_a_dash_is_no_unit():
    assert one_row("name,value\n-,-\na,5\n")[0]["metric"] == "wall_time"


def test_two_columns_for_one_time_are_refused():
    said = refusal("bench", "show", "-", input=b"name,time,duration\na,1700000000,2\n")
    assert "both 'time' and 'duration'" in said


def test_each_log_folder_is_a_repeat(tmp_path):
    for job, run, us in (("a", "2026_01", 900), ("a", "2026_02", 100), ("b", "2026_01", 300)):
        write_steps(tmp_path / job / "plugins/profile" / run / "h.xplane.pb", [Op("f", us)])
    write_steps(tmp_path / "bare" / "h.xplane.pb", [Op("f", 500)])
    result = shown(tmp_path)
    [row] = wall_times(result["benchmarks"]).values()
    assert [row[key] for key in ("samples", "min", "median", "max")] == [3, 2e-4, 4e-4, 6e-4]
    assert "profile_repeats" in result.codes
    assert "--run" not in result.message("newest_run")


def gate(*sides, status):
    return report("bench", "compare", *sides, "--fail-above", "3%", status=status)


def test_the_statistics_that_pytest_benchmark_saves(tmp_path):
    source = "def test_sum(benchmark):\n    benchmark.pedantic(sum, [range(999)], rounds=7)\n"
    (tmp_path / "test_it.py").write_text(source)
    for command in (
        ("pytest", "--benchmark-save=a", "--benchmark-json=all.json"),
        ("pytest_benchmark", "compare", "--csv=a.csv"),
    ):
        subprocess.run(
            [sys.executable, "-m", *command], cwd=tmp_path, check=True, capture_output=True
        )
    [saved] = (tmp_path / ".benchmarks").glob("*/*.json")
    assert "data" not in json.loads(saved.read_text())["benchmarks"][0]["stats"]
    # With the rounds themselves on both sides, an interval from their statistics is the same.
    compared = [
        report("bench", "compare", saved, tmp_path / other)["comparison"]
        for other in ("all.json", "a.csv")
    ]
    assert compared[0] == [pytest.approx(row) for row in compared[1]]
    [row] = compared[0]
    assert (row["name"], row["base_repeats"]) == ("test_it.py::test_sum", 7)
    assert row["low"] < row["change"] == pytest.approx(0, abs=1e-9)


def test_statistics_alone_show_a_slowdown_also_from_a_history(tmp_path):
    for name, mean in (("base", 0.002), ("slow", 0.0026), ("same", 0.002001)):
        (tmp_path / name).write_text(
            f"name,min,mean,stddev,ops,rounds\na,0.001,{mean},1e-5,500,400\n"
        )
    [row] = gate(tmp_path / "base", tmp_path / "slow", status=1)["comparison"]
    assert (row["metric"], row["change"]) == ("wall_time", pytest.approx(0.3))
    report("bench", "add", tmp_path / "history", tmp_path / "base", "--commit", "c")
    gate(tmp_path / "history", tmp_path / "same", status=0)


def test_hyperfine(tmp_path):
    exports = [f"--export-{form}={tmp_path / form}" for form in ("json", "csv")]
    command = ["hyperfine", "--runs=3", "--ignore-failure", *exports, "sleep 0.01", "exit 4"]
    subprocess.run(command, check=True, capture_output=True)
    document = json.loads((tmp_path / "json").read_text())
    written = document["results"][0]
    result = shown(tmp_path / "json")
    row = wall_times(result["benchmarks"])["sleep 0.01"]
    assert (row["samples"], row["median"]) == (3, written["median"])
    assert "exit 4 (exit status 4)" in result.message("failed_result")
    assert shown(tmp_path / "csv")["benchmarks"][0]["median"] == written["mean"]
    sides = [
        write_json(tmp_path / str(level), {"results": [written | {"times": steady(level)}]})
        for level in (2, 2.6)
    ]
    gate(*sides, status=1)


GO_SOURCE = """package p
import "testing"
func BenchmarkMake(b *testing.B) {
    b.SetBytes(8)
    for i := 0; i < b.N; i++ { _ = make([]byte, b.N) }
}
func BenchmarkBroken(b *testing.B) { b.Fatal("no device") }
"""


def test_go(tmp_path):
    (tmp_path / "p_test.go").write_text(GO_SOURCE)
    command = [
        "go",
        "test",
        "p_test.go",
        "-bench=.",
        "-benchmem",
        "-benchtime=50x",
        "-count=3",
        "-cpu=2",
    ]
    offline = {**os.environ, "GOTOOLCHAIN": "local", "GOFLAGS": "-vet=off"}
    printed = subprocess.run(
        command, cwd=tmp_path, env=offline, capture_output=True, check=False
    ).stdout
    lines = [line.split() for line in printed.splitlines() if line.startswith(b"BenchmarkMake")]
    result = shown("-", input=printed)
    rows = by_key(result["benchmarks"])
    median_ns = statistics.median(float(line[2]) for line in lines)
    assert rows["BenchmarkMake-2", "wall_time"]["median"] == pytest.approx(median_ns / 1e9)
    for metric in ("wall_time", "throughput", "B/op", "allocs/op"):
        assert rows["BenchmarkMake-2", metric]["samples"] == 3
    assert "BenchmarkBroken" in result.message("failed_result")


def test_go_packages_are_kept_apart(tmp_path):
    for side, level in (("base", 100), ("slow", 130)):
        lines = []
        for package, ns in (("a", level), ("b", 9000)):
            lines.append(f"pkg: x/{package}")
            lines += [f"BenchmarkJoin-8 \t 1000\t {t} ns/op\t 0 allocs/op" for t in steady(ns)]
        (tmp_path / side).write_text("\n".join(lines))
    row = gate(tmp_path / "base", tmp_path / "slow", status=1)["comparison"][0]
    assert (row["name"], row["verdict"]) == ("BenchmarkJoin-8/pkg=x/a", "slower")
    gate(tmp_path / "base", tmp_path / "base", status=0)
