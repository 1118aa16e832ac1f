"""CPU profiles of JAX versions that record less than today's."""

import pytest
from command import ROOT, report
from profiles import Profile, column

ONE_DEVICE, FOUR_DEVICES, NO_OPS = (
    ROOT / "tests" / "captures" / f"jax-{name}.xplane.pb.gz"
    for name in ("0.4.38-cpu-1", "0.5.3-cpu-4", "0.6.2-cpu-1")
)


@pytest.mark.parametrize(("path", "executions"), [(ONE_DEVICE, 4), (FOUR_DEVICES, 16)])
def test_ops_that_name_no_device_are_counted(path, executions):
    ops = report("ops", path)["ops"]
    assert {row["count"] for row in ops} == {executions}
    assert {"mlp", "attention"} <= {row["scope"] for row in ops}
    steps = report("steps", path)
    assert len(steps["steps"]) == 4
    assert steps["budget"][0]["name"] == "load_batch"


def test_one_device_has_its_calls():
    calls = report("calls", ONE_DEVICE)
    assert column(calls["calls"], "count") == {"jit_train_step": 4}
    assert "mixed_devices" not in calls.codes


def test_calls_are_not_guessed_across_devices_that_cannot_be_told_apart():
    calls = report("calls", FOUR_DEVICES)
    assert calls["calls"] == []
    assert "mixed_devices" in calls.codes


def test_ops_whose_ends_are_not_marked_come_with_a_warning(jax_run):
    assert "no_end_markers" in report("steps", ONE_DEVICE).codes
    assert "no_end_markers" not in report("steps", FOUR_DEVICES).codes
    assert "no_end_markers" not in report("steps", jax_run()).codes


def test_a_version_that_records_no_ops_is_named_as_the_cause():
    assert "0.6.2" in report("check", NO_OPS, status=1).message("no_device_data")


@pytest.mark.parametrize(
    ("neighbour", "on_cpu"), [("ThunkEmitter::EmitEntryComputation", True), ("Thunk:", False)]
)
def test_only_a_gpus_thunks_are_taken_for_launches(tmp_path, neighbour, on_cpu):
    profile = Profile()
    profile.host(neighbour, 0, 1)
    profile.host("dot.1", 2, 3, hlo_op="dot.1", hlo_module="jit_step", program_id=1)
    ops = report("ops", profile.save(tmp_path))["ops"]
    assert column(ops, "total_ps") == ({"dot.1": 3} if on_cpu else {})
