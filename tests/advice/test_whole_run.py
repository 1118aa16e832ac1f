"""What follows from the figures that `run` states, which are given exactly here."""

import gzip

import pytest
from command import ROOT, SAMPLE, report, run, text

from xplainer._agent import statement

S = 10**9  # In the statement's nanoseconds.
MS = 10**6
RUN = {
    "wall_ns": 100 * S,
    "ended": 1,
    "start-up_ns": 10 * S,
    "compiling_ns": 5 * S,
    "compiling_count": 2,
    "steps_ns": 40 * S,
    "steps_count": 1000,
    "evaluation_ns": 30 * S,
    "evaluation_count": 10,
    "checkpoint_ns": 10 * S,
    "checkpoint_count": 5,
    "profiler_ns": 1 * S,
    "profiler_count": 2,
    "untraced_steps_ns": 36 * S,
    "untraced_steps_count": 900,
    "captured_mean_ns": 44 * MS,
    "captured_median_ns": 44 * MS,
    "nearby_mean_ns": 40 * MS,
    "nearby_median_ns": 40 * MS,
}


def stated(path, figures, settings=(), sample="slow-loader.json.gz"):
    is_json = "json" in sample
    content = (ROOT / "samples" / sample).read_bytes()
    path = path.with_suffix(".json" if is_json else ".xplane.pb")
    path.write_bytes(gzip.decompress(content) if is_json else content)
    statement.append(path, {f"run:{name}": value for name, value in figures.items()}, is_json)
    statement.append(
        path, {f"job:{name}": value for name, value in dict(settings).items()}, is_json
    )
    return path


@pytest.mark.parametrize("sample", ["train.json.gz", SAMPLE.name])
def test_the_phases_add_up_and_get_advice(tmp_path, sample):
    path = stated(tmp_path / "a", {"wall_ns": S, "ended": 0}, sample=sample)
    statement.append(path, {f"run:{name}": value for name, value in RUN.items()}, "json" in sample)
    summary = report("summary", path)
    assert [
        (row["phase"], row["count"], row["total_ps"] // 10**12) for row in summary["whole_run"]
    ] == [
        ("start-up", 1, 10),
        ("compiling", 2, 5),
        ("steps", 1000, 40),
        ("evaluation", 10, 30),
        ("checkpoints", 5, 10),
        ("profiler", 2, 1),
        ("rest", None, 4),
    ]
    advice = [row for row in summary["advice"] if row["code"].startswith("frequent")]
    assert [(row["code"], row["share"], row["saving_ps"]) for row in advice] == [
        ("frequent_evaluation", 30 / 80, 30 * 10**9),
        ("frequent_checkpoints", 10 / 80, 10 * 10**9),
    ]
    assert summary["step_time"] == report("summary", ROOT / "samples" / sample)["step_time"]


@pytest.mark.parametrize(
    ("changed", "typical"),
    [
        ({}, True),
        # Tracing alone makes the captured steps slower.
        ({"captured_mean_ns": 120 * MS, "captured_median_ns": 120 * MS}, True),
        ({"untraced_steps_ns": 72 * S}, False),
        ({"untraced_steps_ns": 18 * S}, False),
        ({"captured_mean_ns": 200 * MS}, False),
        ({"untraced_steps_count": 9}, None),
    ],
)
def test_whether_the_captured_steps_are_typical(tmp_path, changed, typical):
    # The sample's own steps take 22 ms.
    quick = {
        name: value // 10 if name.endswith("_ns") else value
        for name, value in (RUN | changed).items()
    }
    rows = report("summary", stated(tmp_path / "a", quick))["whole_run"]
    assert [row["typical"] for row in rows if row["phase"] == "steps"] == [typical]


def test_a_slow_first_save_is_no_reason_to_save_less_often(tmp_path):
    advice = report("summary", stated(tmp_path / "a", RUN | {"first_checkpoint_ns": 9 * S}))[
        "advice"
    ]
    assert "frequent_checkpoints" not in {row["code"] for row in advice}


@pytest.mark.parametrize(("put_off", "step_ms"), [(0, 40), (1, None)])
def test_throughput_is_that_of_the_untraced_steps(tmp_path, put_off, step_ms):
    batches = {"batched_steps": 10, "samples": 80, "samples_basis": "b", "put_off": put_off}
    summary = report("summary", path := stated(tmp_path / "a", RUN | batches))
    step_s = step_ms / 1000 if step_ms else summary["step_time"][0]["mean_ps"] / 1e12
    assert summary["efficiency"][0]["samples_per_second"] == pytest.approx(8 / step_s)
    assert f"checkpoints it is {4 / step_s:.0f} samples/s" in " ".join(text(path).split())


@pytest.mark.parametrize(
    ("captured_wait_ms", "code"), [(0, "input_bound"), (20, "slower_elsewhere")]
)
def test_waits_for_input_that_the_capture_missed(tmp_path, captured_wait_ms, code):
    waits = {"untraced_waits_ns": 18 * S, "waits_ns": 18 * S, "first_waits_ns": 17 * S}
    figures = RUN | waits | {"captured_wait_ns": captured_wait_ms * MS, "evaluation_ns": 0}
    settings = {"num_workers": "2", "persistent_workers": "False"}
    advice = report("summary", stated(tmp_path / "a", figures, settings, "train.json.gz"))["advice"]
    assert advice[0]["code"] == code
    assert ("each epoch's first batch" in advice[0]["action"]) == (code == "input_bound")


def test_a_last_save_is_no_reason_to_save_less_often(tmp_path):
    advice = report("summary", stated(tmp_path / "a", RUN | {"checkpoint_count": 1}))["advice"]
    assert "frequent_checkpoints" not in {row["code"] for row in advice}


@pytest.mark.parametrize(
    ("workers", "persistent", "batch_ms", "cpu_ms", "action"),
    [
        (0, False, 10, 10, "raise num_workers in the DataLoader, and set persistent_workers=True"),
        (2, True, 40, 1, "raise num_workers in the DataLoader (`num_workers` is 2)"),
        (8, True, 160, 160, "its workers keep all 8 cores busy"),
        (8, True, 8, 1, "its workers keep up, so this is the time to take their batches over"),
    ],
)
def test_a_loaders_remedy_follows_its_settings(
    tmp_path, workers, persistent, batch_ms, cpu_ms, action
):
    figures = {"loader_batches": 1, "loader_ns": batch_ms * MS, "loader_cpu_ns": cpu_ms * MS}
    figures |= {"cores": 8, "batched_steps": 10, "samples": 40}
    settings = {
        "num_workers": str(workers),
        "persistent_workers": str(persistent),
        "batch_size": "4",
    }
    advice = report("summary", stated(tmp_path / "a", figures, settings))["advice"][0]
    assert advice["action"].startswith(action)


@pytest.mark.parametrize(
    ("samples", "shapes", "per"),
    [
        (160, ("", ""), "sample"),
        (42, ("", ""), "step"),
        (160, ("[8]", "[8]"), "sample"),
        (160, ("[8]", "[4, 8]"), "step"),
    ],
)
def test_diff_goes_by_the_sample_only_if_that_is_the_same_thing(tmp_path, samples, shapes, per):
    sides = [
        stated(tmp_path / name, {"batched_steps": 10, "samples": count, "sample_shape": shape})
        for name, count, shape in zip("ab", (40, samples), shapes, strict=True)
    ]
    (verdict,) = report("diff", *sides)["verdict"]
    assert verdict["per"] == per
    assert verdict["change"] == pytest.approx(-0.75 if per == "sample" else 0)


@pytest.mark.parametrize("value", [0, 2**63 - 1, "-5", "text", "1e999"])
def test_figures_that_make_no_sense_do_no_harm(tmp_path, value):
    names = [*RUN, "samples", "batched_steps", "loader_ns", "loader_batches", "cores"]
    for odd in (dict.fromkeys(names, value), dict.fromkeys(names[1:], value)):
        path = stated(tmp_path / "a", RUN | odd, {"num_workers": "\x1b[2J"})
        assert all(0 <= row["share"] <= 1 for row in report("summary", path)["whole_run"])
        assert "\x1b" not in text(path)
        run("diff", path, path)
