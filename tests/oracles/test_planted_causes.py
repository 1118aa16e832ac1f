"""Real programs with one cause of slowness planted in each: it is the first advice."""

from command import report
from profiles import US

MS = 1000 * US
PLAIN = ("--mesh", "1,1", "--eval-every", 0, "--ckpt-every", 0, "--steps", 10)
STALLS = {"input_bound", "recompile"}


def advice(path):
    return report("summary", path)["advice"]


def test_a_slow_loader_that_nothing_annotates(workload):
    path = workload("flax_train.py", *PLAIN, "--load-ms", 500, "--annotate", 0)
    first = advice(path)[0]
    assert first["code"] == "input_bound"
    assert first["name"].endswith("next_batch")
    assert first["saving_ps"] >= 150 * MS


def test_a_ragged_batch(workload):
    # Three batches go to the steps before the capture, so the ninth is the sixth step's.
    path = workload("flax_train.py", *PLAIN, "--ragged", 9)
    assert advice(path)[0]["code"] == "recompile"
    result = report("steps", path)
    slowest = max(result["steps"], key=lambda row: row["period_ps"] or 0)
    assert f"train_step was compiled at step {slowest['step']}," in result.message("recompile")


def test_checkpoints(workload):
    path = workload("flax_train.py", *PLAIN, "--ckpt-every", 4, "--ckpt-ms", 1500)
    first = advice(path)[0]
    assert (first["code"], first["name"]) == ("host_bound", "checkpoint")
    assert first["saving_ps"] >= 2 * 1500 * MS / 10


def test_a_healthy_run_has_none_of_them(workload):
    path = workload("flax_train.py", *PLAIN)
    assert not STALLS.intersection(row["code"] for row in advice(path))
    assert "recompile" not in report("summary", path).codes


def test_prompts_of_many_lengths(workload):
    assert advice(workload("jax_decode.py", 0))[0]["code"] == "recompile"
    bucketed = report("summary", workload("jax_decode.py", 1))
    assert "recompile" not in bucketed.codes
    assert not STALLS.intersection(row["code"] for row in bucketed["advice"])
