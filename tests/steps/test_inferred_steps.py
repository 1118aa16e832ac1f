"""A step is one turn of the loop, also where nothing marks it."""

import pytest
from command import report, run
from kineto import Trace
from profiles import US

OPTIMIZER = "Optimizer.step#Adam.step"
DECODE = ("aten::embedding", "aten::linear", "aten::argmax")


def periods(trace, folder):
    steps = report("steps", trace.save(folder))["steps"]
    return [row["period_ps"] and row["period_ps"] / US for row in steps]


@pytest.mark.parametrize("before", [(), ("aten::randn", "aten::mm", *["aten::uniform_"] * 40)])
@pytest.mark.parametrize("after", [(), ("aten::cat",), ("aten::linear", "aten::sum")])
def test_a_loop_with_anything_before_and_after_it(tmp_path, before, after):
    trace = Trace()
    for i, op in enumerate([*before, *DECODE * 6, *after]):
        trace.run(op, 10 + 100 * i, 20 + 100 * i, 30)
    assert periods(trace, tmp_path) == [300] * 5 + [None]


def test_a_first_turn_that_differs_inside(tmp_path):
    trace = Trace(gpu=False)
    for turn in range(6):
        at = 980 * turn
        trace.op("aten::linear", at, 400, sequence=turn).op("aten::mean", at + 410, 40)
        trace.node("AddmmBackward0", at + 460, 250, turn, tid=100).op("aten::mm", at + 465, 240)
        trace.op("autograd::engine::evaluate_function: AccumulateGrad", at + 720, 250)
        trace.op("aten::add_" if turn else "aten::detach", at + 725, 240)
    assert periods(trace, tmp_path) == [980] * 5 + [None]


def train(trace, at, sequence):
    trace.run("aten::mm", at + 10, at + 20, 30, sequence=sequence)
    trace.node("MmBackward0", at + 100, 50, sequence).run("aten::mm", at + 110, at + 120, 30, 101)


def update(trace, at):
    trace.annotate(OPTIMIZER, at, 50).run("aten::_fused_adam_", at + 10, at + 20, 10)


def test_an_optimizer_that_steps_for_each_group_of_parameters(tmp_path):
    trace = Trace()
    for turn in range(4):
        train(trace, 2000 * turn, turn)
        for group in range(5):
            update(trace, 2000 * turn + 200 + 100 * group)
    assert periods(trace, tmp_path) == [2000] * 3 + [None]


def test_two_optimizers_of_one_class(tmp_path):
    trace = Trace()
    for half, at in enumerate([2000, 3000, 5000, 6000, 8000, 9000, 11000, 12000]):
        train(trace, at, half)
        update(trace, at + 200)
    assert periods(trace, tmp_path) == [3000] * 3 + [None]


def test_the_micro_batches_of_one_step_are_not_steps(tmp_path):
    trace = Trace()
    for batch in range(8):
        train(trace, 1000 * batch, batch)
    update(trace, 8000)
    assert "no_steps" in report("steps", trace.save(tmp_path)).codes


def regions(eager):
    trace = Trace()
    for i, op in enumerate([*eager, *["aten::addmm"] * 12]):
        if i >= len(eager):
            trace.op("Torch-Compiled Region: 0/0", 100 * i, 50)
        trace.run(op, 10 + 100 * i, 20 + 100 * i, 30)
    return trace


def test_layers_that_are_compiled_one_by_one_are_not_steps(tmp_path):
    assert periods(regions(["aten::embedding", "aten::add"]), tmp_path) == []
    after_an_eager_pass = regions(["aten::embedding", "aten::addmm", "aten::relu"])
    assert periods(after_an_eager_pass, tmp_path) == [100] * 11 + [None]


def test_a_trim_keeps_the_launches_of_steps_that_ran_late(tmp_path):
    trace = Trace()
    for i, op in enumerate(DECODE * 8):
        trace.run(op, 10 + 10 * i, 20 + 100 * i, 100)
    run("trim", trace.save(tmp_path), "--step", "3:6", "-o", tmp_path / "trim.xplane.pb")
    result = report("steps", tmp_path / "trim.xplane.pb")
    assert [row["period_ps"] for row in result["steps"]] == [300 * US] * 3 + [None]
    assert "asynchronous_steps" in result.codes
    assert not result.codes & {"lost_kernels", "dropped_events"}
