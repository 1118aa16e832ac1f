"""`diff` on made-up profiles, whose right answers are exact."""

import math
import random
from dataclasses import replace

import pytest
from command import refusal, report, text
from diff_profiles import Op, write_calls, write_steps
from kineto import Trace
from profiles import US, Profile, by
from scipy import stats

GATE = ("--fail-above", "2%")
ATTENTION = Op("fusion.1", 300, "attention", line=5)
MLP = Op("fusion.2", 500)
SYNC = Op("all-reduce.1", 100, "mlp", "f32[256]", "all-reduce", 20)
MODEL = [ATTENTION, MLP, SYNC]


@pytest.fixture
def diff(tmp_path):
    def run(base, candidate, *options, status=0, both=None, **layout):
        sides = [
            write_steps(tmp_path / "base", base, **(both or {})),
            write_steps(tmp_path / "candidate", candidate, program=2, **(both or {}) | layout),
        ]
        result = report("diff", *sides, *options, status=status)
        assert_adds_up(result)
        return result

    return run


def assert_adds_up(result):
    [verdict] = result["verdict"]
    for column in ("base_ps", "candidate_ps"):
        assert sum(row[column] for row in result["causes"]) == verdict[column]
    assert verdict["base_ps"] * (1 + verdict["change"]) == pytest.approx(
        verdict["candidate_ps"], abs=2 + verdict["change"]
    )
    assert verdict["low"] is None or verdict["low"] <= verdict["change"] <= verdict["high"]


def moved(result):
    return [(r["name"], r["delta_ps"] / US) for r in result["causes"] if r["delta_ps"]]


def test_the_causes_sum_to_the_change_and_follow_its_direction(diff):
    slower = [replace(ATTENTION, us=250), replace(MLP, us=700), SYNC]
    result = diff(MODEL, slower, *GATE, idle_us=150, steps=20, status=1)
    [verdict] = result["verdict"]
    assert (verdict["verdict"], verdict["base_ps"]) == ("slower", 1000 * US)
    assert moved(result) == [("mlp", 200), ("unexplained", 50), ("attention", -50)]
    assert {r["name"] for r in result["causes"] if not r["stands_out"]} == {"all-reduce"}
    assert "rate_not_promised" in result.codes
    assert {"setting": "counted_steps", "base": "11", "candidate": "19"} in result["differences"]

    faster = diff(slower, MODEL, *GATE)
    assert faster["verdict"][0]["verdict"] == "faster"
    assert moved(faster) == [("mlp", -200), ("attention", 50)]


@pytest.mark.parametrize(
    "grouping", ["op", "kernel", "category", "scope", "source", "module", "framework"]
)
def test_a_recompilation_alone_changes_nothing(diff, grouping):
    swapped = [
        replace(ATTENTION, name="fusion.2", line=10),
        replace(MLP, name="fusion.31", line=15),
        replace(SYNC, name="all-reduce.7", line=25),
    ]
    result = diff(MODEL, swapped, "--by", grouping, *GATE, "--strict")
    assert result["verdict"][0]["verdict"] == "unchanged"
    assert moved(result) == []
    assert {row["what_changed"] for row in result["causes"]} == {None}


def test_ops_with_the_same_traits_are_one_row(diff):
    twins = [replace(MLP, name=f"fusion.{i}", us=us) for i, us in ((7, 400), (8, 200))]
    row = diff(MODEL, [ATTENTION, *twins, SYNC], "--by", "op")["causes"][0]
    assert (row["name"], row["base_name"]) == ("fusion.7 and 1 more", "fusion.2")
    assert (row["delta_ps"], row["base_calls"], row["candidate_calls"]) == (100 * US, 1, 2)


def test_ops_without_hlo_match_by_name_only_if_all_came_back(diff):
    def bare(*ops):
        return [Op(name, us, shape="") for name, us in ops]

    base = bare(("fusion.1", 100), ("fusion.2", 200))
    same = diff(base, bare(("fusion.1", 150), ("fusion.2", 200)), "--by", "op")
    assert moved(same) == [("fusion.1", 50)]
    assert "matched_by_name" in same.codes
    renumbered = diff(base, bare(("fusion.2", 150), ("fusion.3", 200)), "--by", "op")
    assert moved(renumbered) == [("fusion.3 and 1 more", 50)]


@pytest.mark.parametrize("grouping", ["scope", "op"])
@pytest.mark.parametrize(
    ("candidate", "what", "detail"),
    [
        ([*MODEL, Op("sort.1", 90, "sample", opcode="sort")], "new", None),
        ([ATTENTION, SYNC], "gone", None),
        ([ATTENTION, MLP, MLP, SYNC], "more calls", "1 → 2 calls"),
        ([ATTENTION, replace(MLP, us=600), SYNC], "slower per call", "500 µs → 600 µs"),
        (
            [ATTENTION, replace(MLP, us=900, shape="f32[8,128]"), SYNC],
            "other shapes, slower per call",
            "f32[8,64] → f32[8,128]",
        ),
        (
            [ATTENTION, replace(MLP, us=400, name="dot.3", opcode="dot"), SYNC],
            "another kernel, faster per call",
            "fusion → dot",
        ),
        (
            [ATTENTION, MLP, replace(SYNC, us=200, shape="f32[512]")],
            "another payload, slower per call",
            "1.00 KiB → 2.00 KiB",
        ),
        (
            [ATTENTION, replace(MLP, on_last_device_us=900), SYNC],
            "slower on one device only",
            "500 µs → 900 µs on /device:TPU:3",
        ),
    ],
)
def test_what_changed(diff, grouping, candidate, what, detail):
    causes = diff(MODEL, candidate, "--by", grouping, both={"devices": 4})["causes"]
    [row] = [row for row in causes if row["what_changed"]]
    assert row["what_changed"] == what
    assert detail is None or detail in row["detail"]


def test_sides_may_differ_in_devices_and_hardware(diff):
    result = diff(MODEL, MODEL, devices=4, device_type_string="TPU v6e")
    assert moved(result) == []
    rows = {row["setting"]: (row["base"], row["candidate"]) for row in result["differences"]}
    assert rows["devices"] == ("1", "4")
    assert "TPU v6e" in rows["hardware"][1]
    assert "unlike_runs" in result.codes


def test_several_runs_use_the_spread_between_them(tmp_path):
    levels = {"base": (1, 1.1, 0.9), "candidate": (1.05, 1.15, 0.97)}
    arguments = []
    for side, scales in levels.items():
        arguments.append(f"--{side}")
        for i, scale in enumerate(scales):
            # Runs count equally, whatever their length.
            path = tmp_path / f"{side}{i}"
            arguments.append(write_steps(path, MODEL, scales=[scale] * (5 + 9 * i)))
    result = report("diff", *arguments, *GATE, status=3)
    assert_adds_up(result)
    [verdict] = result["verdict"]
    assert (verdict["verdict"], verdict["base_ps"]) == ("cannot_tell", 1000 * US)
    logs = [[math.log(scale) for scale in scales] for scales in levels.values()]
    low, high = stats.ttest_ind(*logs, equal_var=False).confidence_interval(0.9)
    assert math.log((1 + verdict["high"]) / (1 + verdict["low"])) == pytest.approx(high - low)
    assert verdict["runs_needed"] > 3
    assert not any(row["stands_out"] for row in result["causes"])
    assert "rate_not_promised" not in result.codes
    assert "rate_not_promised" in report("diff", *arguments[:-1]).codes
    assert "twice" in refusal("diff", *arguments, arguments[-1])


def test_rare_slow_steps_count_in_full(diff):
    scales = [3 if step % 10 == 5 else 1 for step in range(201)]
    [verdict] = diff(MODEL, MODEL, *GATE, scales=scales, status=1)["verdict"]
    assert verdict["change"] == pytest.approx(0.2)


def test_a_shift_within_a_run_widens_the_interval(diff):
    rng = random.Random(1)
    noise = [rng.gauss(1, 0.005) for _ in range(101)]
    flat = diff(MODEL, MODEL, scales=noise)
    shifted = diff(MODEL, MODEL, scales=[s * (1.02 if i >= 50 else 1) for i, s in enumerate(noise)])
    assert "step_time_shift" not in flat.codes
    assert "at step 50" in shifted.message("step_time_shift")
    widths = [r["verdict"][0]["high"] - r["verdict"][0]["low"] for r in (flat, shifted)]
    assert widths[1] > 10 * widths[0]


@pytest.mark.parametrize(
    ("layout", "code"),
    [({"dropped_traces": 5}, "dropped_events"), ({"numbers": [0, 1, 2, 6, 7]}, "missing_steps")],
)
def test_missing_data_never_passes(diff, layout, code):
    result = diff(MODEL, MODEL, *GATE, status=3, **layout)
    assert result["verdict"][0]["verdict"] == "cannot_tell"
    assert result.message(code).startswith("candidate: ")
    diff(MODEL, [ATTENTION], *GATE, status=3, **layout)


def test_a_side_without_steps_never_passes(tmp_path):
    empty = Profile()
    empty.host("sleep", 0, 10)
    sides = (write_steps(tmp_path / "base", MODEL), empty.save(tmp_path))
    result = report("diff", *sides, *GATE, status=3)
    assert (result["verdict"][0]["candidate_ps"], result["causes"]) == (None, [])
    assert "nothing to compare" in text("diff", *sides)


def test_without_steps_the_ops_are_compared_for_each_call(tmp_path):
    base, candidate = Trace(), Trace()
    for step in range(4):
        base.step(step, 1000 * step, 998).run("aten::mm", 1000 * step + 15, 1000 * step + 40, 900)
    candidate.run("aten::mm", 5, 30, 300).run("aten::relu", 35, 330, 50)
    sides = base.save(tmp_path / "base"), candidate.save(tmp_path / "candidate")
    result = report("diff", *sides, *GATE, status=3)
    assert [
        (row["name"], row["base_ps"] / US, row["candidate_ps"] / US, row["what_changed"])
        for row in result["causes"]
    ] == [("aten::mm", 900, 300, "faster per call"), ("aten::relu", 0, 50, "new")]
    assert "ops_compared" in result.codes
    assert "missing_devices" not in result.codes
    shown = " ".join(text("diff", *sides).split())
    assert "a side has no steps" in shown
    assert "aten::mm went from 900 µs to 300 µs a call" in shown


def test_lone_steps_have_no_interval(diff):
    result = diff(MODEL, [*MODEL, MLP], *GATE, both={"steps": 1}, status=3)
    assert (result["verdict"][0]["verdict"], result["verdict"][0]["low"]) == ("cannot_tell", None)
    assert (result["causes"][0]["name"], result["causes"][0]["stands_out"]) == ("mlp", None)


@pytest.mark.parametrize(
    ("scales", "stands_out"),
    [([20, 20, 20, 200], True), ([20, 20, 20, 20, 20, 20, 400], True), ([1, 20, 20, 200], False)],
)
def test_a_wild_step_among_few_hides_no_row_that_is_far_apart(diff, scales, stands_out):
    # The last step has no period, and is not counted.
    [row] = [r for r in diff(MODEL, MODEL, scales=[*scales, 1])["causes"] if r["name"] == "mlp"]
    assert row["stands_out"] is stands_out
    assert ("slower per call" in (row["what_changed"] or "")) is stands_out


def test_a_scopes_call_is_split_among_its_own_ops(tmp_path):
    profile = Profile()
    for call in range(4):
        # Another scope's kernel runs beside the first of the two alone.
        for op, scope, start, stream in (
            ("a", "mlp", 0, 1),
            ("b", "mlp", 100, 1),
            ("c", "x", 0, 2),
        ):
            stats = {"hlo_op": op, "hlo_module": "jit_f", "program_id": 1, "run_id": call}
            stats["tf_op"] = f"jit(f)/{scope}/{op}/mul:"
            profile.gpu().kernel(op, 1000 * call + start, 100, stream=stream, **stats)
    sides = [profile.save(tmp_path / side) for side in ("base", "candidate")]
    result = report("diff", *sides, "--calls", "^mlp$", "--by", "op")
    assert {row["name"]: row["base_ps"] / US for row in result["causes"]} == {"a": 100, "b": 100}


def test_calls_keep_each_program_apart(tmp_path):
    def serving(name, ids, long_us, decodes):
        short = ("jit_prefill", ids[0], [replace(MLP, us=200, shape="f32[128]")])
        long = ("jit_prefill", ids[1], [replace(MLP, us=long_us, shape="f32[512]"), ATTENTION])
        decode = ("jit_decode", ids[2], [replace(MLP, us=50)])
        return write_calls(tmp_path / name, [short, long, *[decode] * decodes] * 4, numbers=[])

    sides = (serving("base", (1, 2, 3), 800, 2), serving("candidate", (9, 8, 7), 1000, 9))
    result = report("diff", *sides, "--calls", "prefill|decode", *GATE, status=1)
    assert [
        (row["name"], row["variant"], row["verdict"], row["candidate_ps"] / US)
        for row in result["verdict"]
    ] == [
        ("jit_decode", None, "unchanged", 50),
        ("jit_prefill", "f32[128]", "unchanged", 200),
        ("jit_prefill", "f32[512]", "slower", 1300),
    ]
    [cause] = [row for row in result["causes"] if row["delta_ps"]]
    assert (cause["call"], cause["name"], cause["delta_ps"]) == (
        "jit_prefill f32[512]",
        "mlp",
        200 * US,
    )

    [scope] = report("diff", *sides, "--calls", "attention", *GATE)["verdict"]
    assert (scope["name"], scope["base_ps"], scope["change"]) == ("attention", 300 * US, 0)
    assert "missing_calls" in report("diff", *sides, "--calls", "absent", *GATE, status=3).codes


def test_a_call_is_its_slowest_device_and_a_cut_one_is_left_out(tmp_path):
    straggling = [ATTENTION, replace(MLP, on_last_device_us=900)]
    base = write_steps(tmp_path / "base", [ATTENTION, MLP], devices=2)
    calls = [("jit_f", 1, straggling)] * 6 + [("jit_f", 1, [ATTENTION])]
    candidate = write_calls(tmp_path / "candidate", calls, devices=2)
    result = report("diff", base, candidate, "--calls", "jit_f")
    assert_adds_up(result)
    assert moved(result) == [("mlp", 400)]
    assert result["causes"][0]["what_changed"] == "slower on one device only"
    assert "partial_calls" in result.codes


def test_markdown_is_a_ready_comment(tmp_path):
    candidate = [*MODEL, Op("fusion.9", 500, "a|b @you")]
    sides = (write_steps(tmp_path / "base", MODEL), write_steps(tmp_path / "new", candidate))
    comment = text("diff", *sides, *GATE, "--format", "markdown", status=1)
    assert comment.startswith("**Slower: the mean step went from 1.00 ms to 1.50 ms, +50.0%")
    assert "| a\\|b @&#8203;you | compute | 0 | 500 µs | 500 µs | yes | new |" in comment


def test_a_topology_for_each_side(tmp_path):
    options = []
    for side, link in (("base", "NV4"), ("candidate", "SYS")):
        matrix = tmp_path / f"{side}.txt"
        matrix.write_text(f"\tGPU0\tGPU1\nGPU0\t X \t{link}\nGPU1\t{link}\t X \n")
        options += [f"--{side}-topology", matrix]
    profile = write_steps(tmp_path / "profile", MODEL)
    result = report("diff", profile, profile, *options)
    assert result["topology"] == report("topo", "diff", *options[1::2], status=1)["differences"]
    assert "unlike_topologies" in result.codes
    assert "give both" in refusal("diff", profile, profile, *options[:2])


def test_a_profile_goes_into_a_history(tmp_path):
    history = tmp_path / "history"
    for commit in range(8):
        ops = [ATTENTION, replace(MLP, us=700 if commit >= 5 else 500), SYNC]
        profile = write_steps(tmp_path / "host.xplane.pb", ops)
        report("bench", "add", history, profile, "--commit", commit)
    changes = report("bench", "history", history)["changes"]
    assert [(row["metric"], row["commit"], row["change"], row["after"]) for row in changes] == [
        ("wall_time", "5", pytest.approx(0.2), pytest.approx(1200e-6)),
        ("budget/mlp", "5", pytest.approx(0.4), pytest.approx(700e-6)),
    ]
    damaged = write_steps(tmp_path / "dropped", ops, dropped_traces=3).read_bytes()
    compare = ("bench", "compare", history, "-", "--base-commit", "latest", *GATE)
    report(*compare, input=profile.read_bytes())
    assert "failed_result" in report(*compare, input=damaged, status=3).codes


def test_corpus_profiles_equal_themselves_and_agree_with_steps(corpus):
    for name in ("tpu-torchxla-train-gz", "amd-mi300-gemm", "tf-macos-cpu-2020"):
        profile = corpus / "xplane" / name
        result = report("diff", profile, profile, "--by", "op")
        assert_adds_up(result)
        assert moved(result) == []
        [steps] = report("steps", profile)["step_time"]
        assert result["verdict"][0]["base_ps"] == pytest.approx(steps["mean_ps"], abs=1)


# Real runs on a busy machine vary severalfold, so each cause is planted large.


def first_compute_row(result):
    return next(row for row in result["causes"] if row["kind"] == "compute")


def test_a_wider_mlp(jax_run):
    # At a power of two, the weights' update misses the cache so often that it is a second cause.
    sides = (jax_run(), jax_run("--mlp", 8000, "--steps", 6, "--python-tracer", 1))
    result = report("diff", *sides)
    assert_adds_up(result)
    row = first_compute_row(result)
    assert row["name"] == "mlp"
    assert "other shapes" in row["what_changed"]
    assert "another payload" in by(result["causes"])["all-reduce"]["what_changed"]
    assert {"setting": "python_tracer_level", "base": "0", "candidate": "1"} in result[
        "differences"
    ]
    by_op = report("diff", *sides, "--by", "op")
    assert first_compute_row(by_op)["scope"] == "mlp"
    assert_adds_up(report("diff", *sides, "--calls", "train_step"))


def test_more_attention(jax_run):
    row = first_compute_row(report("diff", jax_run(), jax_run("--attend", 16, "--steps", 8)))
    assert row["name"] == "attention"
    assert "more calls" in row["what_changed"]


def test_slow_input(jax_run):
    sides = (jax_run(), jax_run("--input-ms", 300, "--steps", 8))
    row = report("diff", *sides, *GATE, status=1)["causes"][0]
    assert (row["name"], row["kind"], row["stands_out"]) == ("load_batch", "idle", True)


def test_another_layer_renumbers_ops_but_they_still_match(jax_run):
    causes = report("diff", jax_run(), jax_run("--layers", 3, "--steps", 8), "--by", "op")["causes"]
    in_layers = [row for row in causes if row["scope"] in ("mlp", "attention")]
    assert len(in_layers) > 8
    assert all(row["base_calls"] > 0 and row["candidate_calls"] > 0 for row in in_layers)
    calls = [sum(row[side] for row in in_layers) for side in ("base_calls", "candidate_calls")]
    assert calls[1] / calls[0] == pytest.approx(1.5, abs=0.1)


def test_real_calls_agree_with_the_calls_command(workload):
    profile = workload("jax_programs.py") / "unmarked"
    verdicts = report("diff", profile, profile, "--calls", "elementwise")["verdict"]
    calls = by(report("calls", profile, "--match", "elementwise")["calls"], "count")
    assert [(row["variant"], row["base_samples"]) for row in verdicts] == [
        ("f32[1000]", 6),
        ("f32[5000]", 3),
    ]
    for row in verdicts:
        own = calls[row["base_samples"]]
        assert own["min_ps"] <= row["base_ps"] <= own["max_ps"]


def test_a_log_folder_is_a_benchmark_result(jax_run):
    rows = by(report("bench", "show", jax_run())["benchmarks"], "metric")
    [steps] = report("steps", jax_run())["step_time"]
    assert rows.pop("wall_time")["median"] == pytest.approx(steps["mean_ps"] / 1e12)
    assert sum(row["median"] for row in rows.values()) == pytest.approx(steps["mean_ps"] / 1e12)
