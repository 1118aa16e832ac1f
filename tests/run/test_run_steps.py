"""What `xplainer run` takes for a step is one turn of the script's loop."""

import pytest
from command import report, run
from profiles import US, XSpace
from twins import JAX, TORCH

from scripts import profiled
from xplainer._agent.beats import Beat, Kind

MS = 1000 * US


def shortest_step(folder):
    return report("steps", folder / "logs")["step_time"][0]["min_ps"]


def test_an_optimizer_that_steps_for_each_group_of_parameters(tmp_path):
    zero = """
        import time
        optimizer = torch.optim.SGD([{"params": each} for each in net.parameters()], 0.01)
        for _ in range(14):
            time.sleep(0.02)
            net(torch.ones(8, 16)).sum().backward()
            groups = optimizer.param_groups
            for group in groups:
                optimizer.param_groups = [group]
                optimizer.step()
            optimizer.param_groups = groups
    """
    profiled(tmp_path, TORCH, zero)
    assert shortest_step(tmp_path) >= 20 * MS


def test_stop_waits_for_an_optimizer_that_accumulates(tmp_path):
    accumulate = """
        import time
        while True:
            for _ in range(50):
                time.sleep(0.001)
                net(torch.ones(8, 16)).sum().backward()
            optimizer.step()
    """
    summary = profiled(tmp_path, TORCH, accumulate, options=("--stop", "--skip", 2, "--steps", 3))
    assert "SGD.step" in summary.message("captured")
    assert shortest_step(tmp_path) >= 50 * MS


def test_stop_does_not_wait_for_ever_for_an_optimizer_that_never_steps(tmp_path):
    endless = "while True: net(torch.ones(8, 16)).sum().backward()"
    assert "backward" in profiled(tmp_path, TORCH, endless, options=["--stop"]).message("captured")


@pytest.mark.parametrize(
    ("periods_s", "backlog_s"),
    [
        ([0.04] * 20, 0),
        ([0.01] * 20, 0.6),
        ([0.01] * 8 + [0.04] * 12, 0.24),
        ([0.04] * 19 + [5], 0),
        ([0.001, 0.001, 0.118] * 7, 0),
    ],
    ids=["in step", "the host runs ahead", "its queue fills", "a checkpoint", "three workers"],
)
def test_the_untraced_step_is_the_devices_too(periods_s, backlog_s):
    beat = Beat(Kind.OPTIMIZER, "step", 1)
    beat.untraced_periods_s.extend([1.0, *periods_s])
    assert beat.untraced_step_s(backlog_s) == pytest.approx(0.04)


@pytest.mark.parametrize("framework", [TORCH, JAX], ids=["torch", "jax"])
def test_the_steps_before_the_capture_are_timed(tmp_path, framework):
    profiled(tmp_path, framework, "import time\nfor _ in range(45): time.sleep(0.01); step()")
    (saved,) = (path for path in (tmp_path / "logs").rglob("*.*") if path.is_file())
    run("convert", saved, "-o", tmp_path / "copy.xplane.pb")
    (step_ns,) = (
        stat.int64_value
        for plane in XSpace.FromString((tmp_path / "copy.xplane.pb").read_bytes()).planes
        for stat in plane.stats
        if plane.stat_metadata[stat.metadata_id].name == "untraced_step_ns"
    )
    assert 1000 * step_ns >= 10 * MS
