"""Every row names something that its owner can find, and steps of different kinds stay apart."""

import pytest
from command import SAMPLE, refusal, report
from profiles import US, Profile, by, column

MS = 1000 * US


def with_ops(folder, *ops):
    profile = Profile()
    for start in range(0, 4000, 1000):
        profile.tpu().add("XLA Modules", "jit_step(1)", start, 1000)
        for number, stats in enumerate(ops):
            text = f"%fusion.{number} = f32[8,{number + 1}]{{1,0}} fusion(bf16[4]{{0}} %x)"
            profile.tpu().op(text, start + 100 * number, 10 * (number + 1), **stats)
    return profile.save(folder)


def times(path, *options):
    return column(report("ops", path, *options)["ops"], "self_ps")


def test_a_row_falls_back_from_scope_to_source_to_shape(tmp_path):
    path = with_ops(
        tmp_path,
        {"tf_op": "jit(step)/while/body/closed_call/mlp/dot_general:", "source": "/a/model.py:3"},
        {"tf_op": "jit(step)/dot_general:", "source": "/a/model.py:7"},
        {},
    )
    expected = {"mlp": 40, "model.py:7": 80, "jit_step: fusion f32[8,3]": 120}
    assert times(path, "--by", "scope") == expected
    work = [row for row in report("steps", path)["budget"] if row["kind"] != "idle"]
    assert set(by(work)) == set(expected)


def test_depth_and_fold(tmp_path):
    scopes = ("model/layer_0/mlp", "model/layer_1/mlp", "model/layer_1/attention")
    path = with_ops(tmp_path, *({"tf_op": f"jit(step)/{scope}/dot:"} for scope in scopes))
    by_scope = path, "--by", "scope"
    assert times(*by_scope, "--depth", 2) == {"model/layer_0": 40, "model/layer_1": 200}
    assert times(*by_scope, "--fold") == {"model/layer_*/mlp": 120, "model/layer_*/attention": 120}
    assert times(*by_scope, "--fold", "--depth", 2) == {"model/layer_*": 240}
    assert "--depth" in refusal("ops", *by_scope, "--depth", 0)


def test_ops_are_chosen_and_sorted(tmp_path):
    path = with_ops(tmp_path, *({"tf_op": f"jit(step)/{s}/dot:"} for s in ("mlp", "head", "mlp")))
    assert list(times(path, "--scope", "mlp")) == ["fusion.2", "fusion.0"]
    assert list(times(path, "--sort", "name")) == ["fusion.0", "fusion.1", "fusion.2"]
    assert times(path, "--module", "other") == {}
    row = report("ops", path)["ops"][0]
    assert (row["mean_ps"], row["shape"], row["operand_shapes"]) == (30 * US, "f32[8,3]", "bf16[4]")


def test_passes_of_a_real_training_step():
    passes = times(SAMPLE, "--by", "pass")
    assert {"forward", "backward", "optimizer"} <= set(passes)
    assert "remat" not in passes
    assert sum(passes.values()) == pytest.approx(sum(times(SAMPLE, "--by", "module").values()))


def test_training_and_evaluation_have_their_own_times(tmp_path):
    profile, now = Profile(), 0
    for step in range(13):
        name, duration = ("eval", 300) if step % 4 == 3 else ("train", 1000)
        profile.host(name, now, duration, _r=1, step_num=step)
        profile.gpu().kernel(f"{name}_kernel", now, duration - 10)
        now += duration
    result = report("steps", profile.save(tmp_path))
    assert column(result["step_kinds"], "mean_ps", "step_kind") == {"train": 1000, "eval": 300}
    work = [row for row in result["kind_budgets"] if row["kind"] == "compute"]
    assert column(work, "per_step_ps") == {"train_kernel": 990, "eval_kernel": 290}
    assert not any(row["outlier"] for row in result["steps"])


def test_a_real_recompile_says_what_changed(jax_run):
    rows = report("compiles", jax_run("--recompile-at", 7))["compiles"]
    row = max(rows, key=lambda row: row["total_ps"])
    assert (row["step"], row["recompile"]) == (7, True)
    assert "train" in row["name"]
    assert 0 < row["tracing_ps"] + row["lowering_ps"] + row["compiling_ps"] <= row["total_ps"]
    assert row["reason"]


def test_executions_join_to_ops():
    query = """
        SELECT count(*) AS ops, count(*) FILTER (o.count <> e.count) AS unlike
        FROM analysis.ops o LEFT JOIN (
            SELECT name, program_id, count(*) AS count FROM executions GROUP BY ALL
        ) e USING (name, program_id) WHERE e.count IS NOT NULL
    """
    (row,) = report("sql", SAMPLE, query)["result"]
    assert row == {"ops": len(report("ops", SAMPLE)["ops"]), "unlike": 0}


def test_no_large_row_of_a_real_profile_is_a_catch_all(corpus, subtests):
    folders = [*corpus.glob("xplane/*"), *corpus.glob("kineto/*")]
    for folder in sorted(folders):
        if "damaged" in folder.name or folder.name in ("LICENSES", "invalid-json"):
            continue
        with subtests.test(folder.name):
            rows = report("ops", folder, "--by", "scope")["ops"]
            assert sum(row["share"] or 0 for row in rows if row["name"].startswith("(")) <= 0.1
