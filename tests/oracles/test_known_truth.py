"""Played jobs of each kind of parallelism: a planted cause is named, and predictions come true."""

import itertools

import pytest
from command import report
from profiles import US
from reference.parallel import KINDS, LATE_RANK, PRODUCT, TRAINING, Job

LATE = f"rank{LATE_RANK}"
TOLERANCE = 0.03
# Longer than a step, so that a host which runs ahead of its GPU is late too.
LATE_HOST = {"augment": 400}
SHORT_KERNELS = {"compute": 0.01, "communication": 0.01, "copy": 0.1, "input": 0.1, "augment": 0.1}
HOST_CAUSES = {"straggler", "input_bound", "host_bound", "sync_each_step", "dispatch_bound"}
# Every kind with a host that waits for each step, and those that can run ahead without.
LOOPS = [(kind, True) for kind in KINDS] + [(kind, False) for kind in TRAINING if kind != "expert"]


def advice(job, folder):
    return report("summary", job.write(folder))["advice"]


def predicted(path, *options):
    (row,) = report("whatif", path, *options)["prediction"]
    return row["predicted_ps"] / US


def about(job):
    return pytest.approx(job.period(), rel=TOLERANCE)


@pytest.mark.parametrize(("kind", "logs"), LOOPS)
def test_with_nothing_planted_no_host_or_rank_is_blamed(tmp_path, kind, logs):
    job = Job(kind, logs=logs)
    assert not HOST_CAUSES.intersection(row["code"] for row in advice(job, tmp_path))
    (row,) = report("whatif", tmp_path)["prediction"]
    assert [row["base_ps"] / US, row["replayed_ps"] / US] == [about(job)] * 2


@pytest.mark.parametrize(("kind", "logs"), LOOPS)
def test_a_rank_that_is_late_in_its_own_code(tmp_path, kind, logs):
    first, *_ = advice(Job(kind, late=LATE_HOST, logs=logs), tmp_path)
    assert (first["code"], first["name"].split()[0]) == ("straggler", LATE)
    assert "augment" in first["evidence"]
    assert report("collectives", tmp_path)["stragglers"][0]["host"] == LATE
    path = report("whatif", tmp_path)["critical_path"]
    longest = max(path, key=lambda row: row["duration_ps"])
    assert (longest["host"], longest["name"]) == (LATE, "augment")
    assert predicted(tmp_path, "--no-stragglers") == about(Job(kind, logs=logs))
    halved = Job(kind, {"augment": 0.5}, LATE_HOST, logs=logs)
    assert predicted(tmp_path, "--scale=augment=0.5") == about(halved)


@pytest.mark.parametrize(("kind", "logs"), LOOPS)
def test_a_rank_with_slow_kernels(tmp_path, kind, logs):
    first, *_ = advice(Job(kind, late={"aten::mm": 2}, logs=logs), tmp_path)
    assert (first["code"], first["name"].split()[0]) == ("straggler", LATE)
    assert report("collectives", tmp_path)["stragglers"][0]["host"] == LATE
    assert predicted(tmp_path, "--no-stragglers") == about(Job(kind, logs=logs))


@pytest.mark.parametrize(("kind", "logs"), [each for each in LOOPS if each[0] in TRAINING])
def test_a_slow_loader(tmp_path, kind, logs):
    first, *_ = advice(Job(kind, {"input": 600}, logs=logs), tmp_path)
    assert first["code"] == "input_bound"
    for factor in 0.5, 0:
        faster = Job(kind, {"input": 600 * factor}, logs=logs)
        assert predicted(tmp_path, f"--scale=input={factor}") == about(faster)


@pytest.mark.parametrize("kind", TRAINING)
def test_a_result_that_is_read_after_each_op(tmp_path, kind):
    small = {"compute": 0.1, "communication": 0.1}
    rows = advice(Job(kind, small, reads=True), tmp_path)
    assert next(row["code"] for row in rows if row["code"] in HOST_CAUSES) == "sync_each_step"
    larger = Job(kind, small | {"compute": 0.3}, reads=True)
    assert predicted(tmp_path, "--scale=compute=3") == about(larger)


@pytest.mark.parametrize("kind", TRAINING)
def test_kernels_that_are_shorter_than_their_launches(tmp_path, kind):
    rows = advice(Job(kind, SHORT_KERNELS), tmp_path)
    assert next(row["code"] for row in rows if row["code"] in HOST_CAUSES) == "dispatch_bound"
    longer = Job(kind, SHORT_KERNELS | {"compute": 1})
    assert predicted(tmp_path, "--scale=compute=100") == about(longer)


@pytest.mark.parametrize(("kind", "logs"), LOOPS)
def test_slow_links(tmp_path, kind, logs):
    first, *_ = advice(Job(kind, {"communication": 30}, logs=logs), tmp_path)
    assert first["code"] == "communication"
    faster = Job(kind, {"communication": 3}, logs=logs)
    assert predicted(tmp_path, "--scale=communication=0.1") == about(faster)


@pytest.mark.parametrize(("kind", "logs"), LOOPS)
def test_each_change_is_predicted(tmp_path, kind, logs, subtests):
    path = Job(kind, logs=logs, seed=1).write(tmp_path)
    # A graph's replay shows kernels, and not the ops that they stand for.
    changes = [("compute", 0.1), ("compute", 2), ("augment", 300)]
    changes += [(PRODUCT if kind == "server" else "aten::mm", 0.5)]
    for name, factor in [*changes, ("communication", 0), ("communication", 10)]:
        with subtests.test(f"{name}={factor}"):
            changed = Job(kind, {name: factor}, logs=logs, seed=1)
            assert predicted(path, f"--scale={name}={factor}") == about(changed)


def test_a_server_whose_hosts_take_turns_at_being_late(tmp_path):
    job = Job("server", turns=3000, steps=9)
    path = job.write(tmp_path)
    steps = [row["step"] for row in report("steps", path)["steps"] if row["period_ps"]]
    assert len(steps) == len(job.steps) - 1
    for step, played in zip(steps, job.steps, strict=False):
        late = f"rank{job.late_in(played)}"
        assert report("collectives", path, "--step", step)["stragglers"][0]["host"] == late
        rows = report("whatif", path, "--step", step)["critical_path"]
        before_all_meet = itertools.takewhile(lambda row: row["kind"] != "communication", rows)
        assert {row["host"] for row in before_all_meet} == {late}
        # The step ends with the delay of the rank that is late for the next.
        delays = [
            (row["host"], row["duration_ps"] / US) for row in rows if row["name"] == "schedule"
        ]
        assert delays == [(f"rank{job.late_in(played + 1)}", pytest.approx(3050, rel=TOLERANCE))]
    first, *_ = report("whatif", path)["critical_path"]
    assert first["host"] == f"rank{job.late_in(job.steps[steps.index(first['step'])])}"
    on_time = Job("server", {"schedule": 0}, turns=3000, steps=9)
    assert predicted(path, "--scale=schedule=0") == about(on_time)
