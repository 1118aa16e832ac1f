"""TensorFlow on CPU: eager ops, and functions that XLA compiled."""

import pytest
from command import report
from profiles import Profile, by, column


def call(profile, name, start, kernel=6):
    profile.host("EagerExecute", start, kernel + 4)
    profile.host(f"EagerLocalExecute: {name}", start + 1, kernel + 3)
    profile.host("EagerKernelExecute", start + 3, kernel)


def totals(profile, folder):
    return column(report("ops", profile.save(folder), "--top", 0)["ops"], "total_ps")


def test_real_eager_ops_are_counted(workload):
    path = workload("tf_modes.py") / "eager"
    counts = column(report("ops", path)["ops"], "count")
    assert (counts["MatMul"], counts["Tanh"]) == (18, 6)
    steps = report("steps", path)["steps"]
    assert [row["busy_ps"] > 0 for row in steps] == [True] * 6


def test_real_eager_ops_stand_beside_a_functions(workload):
    ops = by(report("ops", workload("tf_modes.py") / "mixed")["ops"])
    assert {"Exp", "Tanh", "MatMul"} <= ops.keys()
    assert {row["count"] for row in ops.values()} == {6}
    assert not [name for name in ops if name.startswith("__inference")]


def test_a_real_compiled_function_is_not_counted_with_its_ops(workload):
    ops = report("ops", workload("tf_modes.py") / "compiled")["ops"]
    assert len(ops) >= 3
    assert all("products" in row["module"] for row in ops)


def test_an_eager_op_lasts_as_long_as_its_kernel(tmp_path):
    profile = Profile()
    # Enough of them that some calls and their kernels fall into different chunks.
    for start in range(0, 600_000, 20):
        call(profile, "MatMul", start)
    call(profile, "Tanh", 600_000, kernel=2)
    assert totals(profile, tmp_path) == {"MatMul": 180_000, "Tanh": 2}


@pytest.mark.parametrize("thread", ["python", "tf_Compute"])
def test_an_eager_op_with_an_event_of_its_own_counts_once(tmp_path, thread):
    profile = Profile()
    call(profile, "MatMul", 0)
    if thread != "python":
        profile.host("FunctionRun", 3.5, 1)
    profile.host("MatMul:MatMul", 4, 3, thread=thread)
    assert totals(profile, tmp_path) == {"MatMul": 3}


def test_an_eager_wait_for_input_is_idle(tmp_path):
    profile = Profile()
    call(profile, "MatMul", 0)
    call(profile, "IteratorGetNext", 10, kernel=50)
    call(profile, "MatMul", 70)
    assert list(
        column(report("devices", profile.save(tmp_path))["devices"], "busy_ps", "device").values()
    ) == [12]


def test_the_eager_ops_that_feed_jax_do_not_hide_a_failed_capture(tmp_path):
    profile = Profile()
    call(profile, "Identity", 0)
    profile.host("PjitFunction(step)", 20, 5)
    assert "no_device_data" in report("check", profile.save(tmp_path), status=1).codes


@pytest.mark.parametrize("launch", ["__inference_f_7:__inference_f_7", "cluster_0/run:_XlaRun"])
def test_a_launch_is_an_op_only_where_xla_records_none(tmp_path, launch):
    profile = Profile()
    call(profile, "__inference_f_7", 0)
    profile.host(launch, 4, 5)
    assert totals(profile, tmp_path) == {launch.split(":")[0]: 5}
    profile.host("dot.1", 5, 3, thread="tf_XLAEigen", hlo_op="dot.1", hlo_module="f", program_id=0)
    assert totals(profile, tmp_path) == {"dot.1": 3}
