"""Collectives, their waits, and who causes them."""

import pytest
from command import report
from hlo_protos import instruction, module, shape
from profiles import US, Profile, by, column

from benchmarks.wire import message

ALL_REDUCE = "%all-reduce = f32[250000]{0} all-reduce(f32[250000]{0} %x), replica_groups={{0,1}}"


def two_ranks(folder, skew_us=0, missing=None):
    """Rank b arrives 30 µs after rank a, every 1,000 µs."""
    for name, start, clock in (("a", 0, 0), ("b", 30, skew_us)):
        profile = Profile(name, 10**18 + clock * 1000)
        for i in range(10):
            if (name, i) != missing:
                profile.tpu().op(ALL_REDUCE, 1000 * i + start, 40 - start)
        profile.save(folder, f"{name}.xplane.pb")
    return report("collectives", folder)


def test_the_real_all_reduce(jax_run):
    (row,) = report("collectives", jax_run())["collectives"]
    assert (row["kind"], row["payload_bytes"], row["group_size"], row["count"]) == (
        "all-reduce",
        360_448,
        4,
        80,
    )
    assert 0 < row["wait_ps"] <= row["total_ps"]
    assert row["bus_bytes_per_second"] == pytest.approx(1.5 * row["algorithm_bytes_per_second"])


def test_real_groups_on_a_mesh(workload):
    result = report("collectives", workload("jax_programs.py") / "sharded")
    rows = by(result["collectives"], "kind")
    assert {kind: (row["payload_bytes"], row["groups"]) for kind, row in rows.items()} == {
        "all-gather": (8 * 64 * 4, [[0, 1], [2, 3]]),
        "reduce-scatter": (8 * 32 * 4, [[0, 2], [1, 3]]),
    }


@pytest.mark.parametrize("slow", [0, 1])
def test_the_delayed_rank_is_the_straggler(workload, slow):
    path = workload("jax_two_hosts.py", "--slow-rank", slow, "--delay-ms", 50, "--steps", 10)
    result = report("collectives", path)
    assert result["stragglers"][0]["host"].endswith(f"/rank{slow}")
    assert result["stragglers"][0]["caused_wait_ps"] >= 10 * 25_000 * US
    assert len(result["clock_skew"]) == 1
    assert len(report("steps", path)["steps"]) == 10


@pytest.mark.parametrize("skew_us", [0, -100, 400])
def test_skew_does_not_hide_the_straggler(tmp_path, skew_us):
    result = two_ranks(tmp_path, skew_us)
    assert column(result["stragglers"], "caused_wait_ps", "host") == {"b": 300, "a": 0}
    assert result["clock_skew"][0]["skew_ps"] == skew_us * US
    (row,) = result["collectives"]
    assert (row["payload_bytes"], row["group_size"], row["total_ps"]) == (10**6, 2, 500 * US)
    assert row["algorithm_bytes_per_second"] == pytest.approx(20 * 10**6 / 500e-6)


@pytest.mark.parametrize("missing", [("b", 0), ("b", 4), ("a", 4), ("a", 9)])
def test_an_instance_that_one_rank_lacks_is_reported(tmp_path, missing):
    result = two_ranks(tmp_path, 100, missing)
    assert column(result["stragglers"], "caused_wait_ps", "host") == {"b": 270, "a": 0}
    assert result.message("unmatched_collectives").startswith("1 instance of all-reduce")


def test_async_work_shows_how_much_was_hidden(tmp_path):
    iota = message((1, 2), (2, 2), (3, 2), (3, 2), (4, 1), (4, 0))
    start = instruction(1, "reduce-start", "all-reduce-start", shape("f32", 100), more=[(92, iota)])
    profile = Profile()
    profile.program(
        "jit_step", 1, module(start, instruction(2, "reduce-done", "all-reduce-done", operands=[1]))
    )
    for name, at, duration in (
        ("reduce-start", 0, 1),
        ("fusion", 1, 75),
        ("reduce-done", 76, 24),
        ("copy-start", 100, 0),
        ("fusion", 100, 10),
        ("copy-done", 110, 30),
    ):
        profile.tpu().op(name, at, duration)
    profile.tpu().add("Async XLA Ops", "copy-start", 100, 40, {"program_id": 1}, _a=1)
    result = report("collectives", profile.save(tmp_path))
    (row,) = result["collectives"]
    assert [row[c] for c in ("count", "total_ps", "exposed_ps", "hidden", "groups")] == [
        1,
        100 * US,
        25 * US,
        0.75,
        [[0, 2], [1, 3]],
    ]
    assert [(r["name"], r["hidden"]) for r in result["copies"]] == [("copy-start", 0.25)]
