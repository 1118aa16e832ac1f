"""`bench compare` and `bench run`."""

import math
import random
import statistics
import sys

import pytest
from bench_files import by_key, steady, wall_times, write_csv, write_entries, write_json
from command import refusal, report, text
from scipy import stats
from tensorflow_classes import message_class

GATE = ("--fail-above", "2%")


@pytest.fixture
def compare(tmp_path):
    def run(base, candidate, *options, status=0):
        files = [write_csv(tmp_path / "base", base), write_csv(tmp_path / "candidate", candidate)]
        return report("bench", "compare", *files, *options, status=status)

    return run


def assert_equals_scipy(row, base, candidate):
    logs = [[math.log(value) for value in side] for side in (candidate, base)]
    test = stats.ttest_ind(*logs, equal_var=False)
    interval = [math.expm1(end) for end in test.confidence_interval(0.9)]
    assert row["p_value"] == pytest.approx(test.pvalue, rel=1e-9)
    assert [row["low"], row["high"]] == pytest.approx(interval, rel=1e-9, abs=1e-12)
    assert row["base"] == pytest.approx(statistics.geometric_mean(base))
    assert row["change"] == pytest.approx(row["candidate"] / row["base"] - 1)


def test_the_tensorflow_demo(corpus):
    sides = [corpus / "benchmark/tf-demo" / side for side in ("baseline", "candidate")]
    result = report("bench", "compare", *sides, *GATE, status=1)
    rows = wall_times(result["comparison"])
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "Demo.matmul/256": "slower",
        "Demo.reduce_sum/4M": "cannot_tell",
        "Demo.train_step": "cannot_tell",
    }
    parse = message_class("BenchmarkEntries").FromString
    for name, row in rows.items():
        files = [side.glob("*." + name.replace("/", "__")) for side in sides]
        times = [[parse(f.read_bytes()).entry[0].wall_time for f in side] for side in files]
        assert_equals_scipy(row, *times)
    assert rows["Demo.reduce_sum/4M"]["repeats_needed"] > 10
    assert by_key(result["comparison"])["Demo.train_step", "batch_size"]["verdict"] == "unchanged"
    comment = text("bench", "compare", *sides, *GATE, "--format", "markdown", status=1)
    assert "| Demo.matmul/256 | wall_time | 1.17 ms | 2.47 ms | +110.8% |" in comment
    assert "**The gate at 2% failed.**" in comment


def test_p_values_and_intervals_equal_scipy(compare):
    rng = random.Random(1)

    def side():
        return {
            f"b{i}": [rng.lognormvariate(0, 0.3) * scale for _ in range(rng.choice([2, 3, 9, 300]))]
            for i, scale in enumerate(rng.choices([1, 1.5], k=60))
        }

    base, candidate = side(), side()
    result = compare(base, candidate)
    assert len(result["comparison"]) == 60
    for row in result["comparison"]:
        assert_equals_scipy(row, base[row["name"]], candidate[row["name"]])
    assert "rate_not_promised" in result.codes


def test_identical_constants(compare):
    [row] = compare({"a": [0.1] * 3}, {"a": [0.1] * 3}, "--fail-above", "0%")["comparison"]
    assert (row["verdict"], row["base"], row["change"], row["p_value"]) == ("unchanged", 0.1, 0, 1)


def test_verdicts_are_corrected_and_p_values_are_not(compare):
    base, candidate = {"a": [1, 1.04, 0.96, 1.02]}, {"a": [1.06, 1.1, 1.02, 1.08]}
    [alone] = compare(base, candidate, *GATE, status=1)["comparison"]
    others = {f"b{i}": steady(1) for i in range(20)}
    among = wall_times(compare(base | others, candidate | others)["comparison"])["a"]
    assert (alone["verdict"], among["verdict"]) == ("slower", "cannot_tell")
    assert alone["p_value"] == among["p_value"]


NOISY = [1, 1.2, 0.8, 1.1, 0.9]


@pytest.mark.parametrize(
    ("candidate", "options", "status", "code"),
    [
        ({"a": steady(1.1)}, (), 0, None),
        ({"a": steady(1.1)}, GATE, 1, None),
        ({"a": steady(1.1)}, ("--fail-above", "15%"), 0, None),
        ({"a": steady(0.5)}, GATE, 0, None),
        ({"a": NOISY}, GATE, 3, None),
        ({"a": NOISY}, ("--fail-above", "20%"), 0, None),
        ({"a": NOISY}, (*GATE, "--strict"), 3, None),
        ({"a": [value * 1.06 for value in NOISY]}, GATE, 3, None),
        ({"a": steady(1), "new": steady(9)}, GATE, 0, "new_benchmarks"),
        ({"b": steady(1)}, GATE, 3, "missing_benchmarks"),
        ({}, GATE, 3, "nothing_to_compare"),
        ({"a": [*steady(1), "NaN"]}, GATE, 3, "not_a_number"),
        ({"a": [*steady(1), "FAILED"]}, GATE, 3, "not_a_number"),
        ({"a": [*steady(1), ""]}, GATE, 3, "not_a_number"),
        ({"a": [*steady(0.5), 0]}, GATE, 3, "zero_result"),
        ({"a": [0, 0]}, GATE, 3, "zero_result"),
        ({"a": [*steady(2), "inf"]}, GATE, 1, "not_a_number"),
        ({"a": [2]}, GATE, 1, "rate_not_promised"),
    ],
)
def test_the_gate(compare, candidate, options, status, code):
    result = compare({"a": steady(1)}, candidate, *options, status=status)
    assert code is None or code in result.codes


def test_one_repeat_a_side_cannot_tell(compare):
    result = compare({"a": [1]}, {"a": [2]}, *GATE, status=3)
    [row] = result["comparison"]
    assert (row["verdict"], row["p_value"], row["low"]) == ("cannot_tell", None, None)
    assert row["change"] == pytest.approx(1)
    assert "rate_not_promised" in result.codes


def test_a_small_slowdown_everywhere_fails_by_the_geometric_mean(compare):
    rng = random.Random(2)
    base, candidate = (
        {f"b{i}": [scale * value for value in rng.sample(NOISY, 5)] for i in range(100)}
        for scale in (1, 1.1)
    )
    result = compare(base, candidate, *GATE, status=1)
    assert "slower" not in {row["verdict"] for row in result["comparison"]}
    assert result["suite"][0]["verdict"] == "slower"


def test_wild_repeats(compare):
    [wild] = compare({"a": steady(1)}, {"a": [1, 1.01, 7, 0.99, 1]})["wild_repeats"]
    assert (wild["side"], wild["repeat"], wild["value"]) == ("candidate", 3, 7)


def google(path, results):
    rows = [
        {"name": name, "iterations": 9, "real_time": time, "time_unit": unit}
        for name, unit, times in results
        for time in times
    ]
    return write_json(path, {"benchmarks": rows})


def test_mixed_units_and_unequal_counts(tmp_path):
    base = google(tmp_path / "base", [("a", "ns", [2.2] * 3), ("b", "ms", [1] * 9)])
    candidate = google(tmp_path / "candidate", [("a", "us", [0.0088] * 4), ("b", "us", [1000] * 2)])
    result = report("bench", "compare", base, candidate)
    assert [row["change"] for row in result["comparison"]] == pytest.approx([3, 0])
    assert result["comparison"][0]["base"] == pytest.approx(2.2e-9)
    assert result["suite"][0]["change"] == pytest.approx(1)


def test_repeats_in_one_process_count_as_one_run(tmp_path):
    for side, levels in (("base", (1, 1.1, 0.9)), ("candidate", (1.05, 1.15, 0.95))):
        (tmp_path / side).mkdir()
        for level in levels:
            google(tmp_path / side / str(level), [("a", "s", steady(level) * 20)])
    result = report("bench", "compare", tmp_path / "base", tmp_path / "candidate")
    [row] = result["comparison"]
    assert (row["verdict"], row["base_repeats"]) == ("cannot_tell", 3)
    assert "pooled_repeats" in result.codes


def test_only_known_directions_gate(tmp_path):
    def sides(field):
        return [
            write_entries(
                tmp_path / str(level),
                [{"name": "a", "wallTime": 1, **field(value)} for value in steady(level)],
            )
            for level in (100, 80)
        ]

    rate = sides(lambda value: {"throughput": value})
    row = report("bench", "compare", *rate, *GATE, status=1)["comparison"][0]
    assert (row["metric"], row["verdict"]) == ("throughput", "slower")
    assert row["change"] == pytest.approx(-0.2)

    own = sides(lambda value: {"metrics": [{"name": "score", "value": value}]})
    for flags, verdict, status in [
        ((), "changed", 0),
        (("--higher-is-better", "score"), "slower", 1),
        (("--lower-is-better", "score"), "faster", 0),
    ]:
        result = report("bench", "compare", *own, *GATE, *flags, status=status)
        assert by_key(result["comparison"])["a", "score"]["verdict"] == verdict
    for command in (("compare", *own, *GATE), ("show", own[0]), ("run", "-n", 9999, "true")):
        assert "'scroe'" in refusal("bench", *command, "--higher-is-better", "scroe")


def test_a_bare_rate_is_told_by_its_name(compare):
    sides = [{"tokens_per_second": steady(level)} for level in (100, 80)]
    assert "tokens_per_second" in compare(*sides, *GATE, status=1).message("assumed_unit")


def test_a_rate_by_the_minute_is_not_called_one_by_the_second(compare):
    [row] = compare(*[{"jobs_per_min": steady(level)} for level in (100, 80)])["comparison"]
    assert (row["verdict"], row["unit"]) == ("slower", None)


def test_an_unset_time_never_passes(tmp_path):
    entry = {"name": "a", "iters": "5", "extras": {"batch": {"doubleValue": 8}}}
    good = [{**entry, "wallTime": value} for value in steady(1)]
    base = write_entries(tmp_path / "base", good)
    candidate = write_entries(tmp_path / "candidate", [*good, entry])
    assert "zero_result" in report("bench", "compare", base, candidate, *GATE, status=3).codes


def test_a_threshold_without_its_sign_is_refused():
    assert "3%" in refusal("bench", "compare", "a", "b", "--fail-above", "3")


def test_run_collects_reports_and_saves_them(tmp_path):
    entry = message_class("BenchmarkEntries")(entry=[{"name": "Own.case", "wall_time": 7}])
    (tmp_path / "entry").write_bytes(entry.SerializeToString())
    # As TensorFlow does, this refuses to replace a report.
    script = f'set -C; cat {tmp_path}/entry > "${{TEST_REPORT_FILE_PREFIX}}Own.case"'
    options = ("-n", 3, "--warmup", 1, "--save", tmp_path / "kept", "--format", "csv")
    table = text("bench", "run", *options, "--", "sh", "-c", script)
    assert table.splitlines()[1].startswith("Own.case,wall_time,3,7")
    assert table == text("bench", "show", tmp_path / "kept", "--format", "csv")
    assert "not empty" in refusal("bench", "run", *options, "--", "true")


def test_run_collects_what_tensorflow_reports():
    script = "import tensorflow as tf; tf.test.Benchmark().report_benchmark(3, wall_time=0.25)"
    table = text("bench", "run", "-n", 1, "--format", "csv", "--", sys.executable, "-c", script)
    assert ",wall_time,1,0.25,s" in table


def test_run_interleaves_and_times_two_commands(tmp_path):
    log = tmp_path / "log"
    lines = [f"printf a >> {log}", f"printf b >> {log}; sleep 0.05"]
    [row] = report("bench", "run", "-n", 4, *lines)["comparison"]
    assert log.read_text() == "abbaabba"
    assert row["candidate"] >= 0.05
    shown = text("bench", "run", "-n", 2, "--", "true", "--", "-x", "--versus", "true")
    assert "1 result" in shown
    text("bench", "run", "-n", 1, f"pwd>{log}", cwd=tmp_path)
    assert log.read_text() == f"{tmp_path}\n"
    assert "one command" in refusal("bench", "run", *lines, lines[0])


def test_run_reports_failures():
    result = report("bench", "run", "-n", 2, "echo broken >&2; exit 4", status=1)
    assert "exit status 4: broken" in result.message("failed_result")
    text("bench", "run", *GATE, "--", "true", "--versus", "false", status=3)
    assert "cannot run it" in refusal("bench", "run", "--", "/no/such/program")


@pytest.mark.parametrize(("losses", "status"), [((0.5, 2), 3), ((2, 0.5), 0)])
def test_a_candidate_outside_its_own_bounds_does_not_pass(tmp_path, losses, status):
    files = []
    for side, loss in enumerate(losses):
        metrics = [{"name": "loss", "value": loss, "maxValue": 1}]
        entries = [
            {"name": "a", "wallTime": time, "metrics": metrics} for time in steady(1 + side / 1e4)
        ]
        files.append(write_entries(tmp_path / f"{side}.json", entries))
    assert "out_of_bounds" in report("bench", "compare", *files, *GATE, status=status).codes


def test_bytes_in_a_bare_rows_name_are_not_seconds(compare):
    results = {"peak_memory_mb": steady(3989), "memory_copy_10_mb": steady(1)}
    rows = by_key(compare(results, {**results, "peak_memory_mb": steady(5000)})["comparison"])
    assert rows.keys() == {("peak_memory_mb", "value"), ("memory_copy_10_mb", "wall_time")}
    assert rows["peak_memory_mb", "value"]["verdict"] == "slower"
