"""Real FSDP2, DTensor and pipeline jobs on two ranks, of which rank 1 sleeps in `augment`."""

import pytest
from command import report
from profiles import US

LATE_PS = 200_000 * US
pytestmark = pytest.mark.parametrize("mode", ["fsdp", "tensor", "pipeline"])


@pytest.fixture
def capture(workload, mode):
    return workload("torch_parallel.py", "--late-ms", 200, "--steps", 6) / mode


def test_the_late_rank_and_its_code_are_named_first(capture):
    first, *_ = report("summary", capture)["advice"]
    assert (first["code"], first["name"].split()[0]) == ("straggler", "rank1")
    assert "augment" in first["evidence"]
    assert first["saving_ps"] >= 0.9 * LATE_PS
    assert report("collectives", capture)["stragglers"][0]["host"] == "rank1"


def test_the_step_would_gain_what_the_rank_is_late_by(capture):
    result = report("whatif", capture, "--scale", "augment=0")
    (row,) = result["prediction"]
    assert row["replayed_ps"] == pytest.approx(row["base_ps"], rel=0.03)
    assert row["replayed_ps"] - row["predicted_ps"] >= 0.8 * LATE_PS
    path = report("whatif", capture)["critical_path"]
    longest = max(path, key=lambda row: row["duration_ps"])
    assert (longest["host"], longest["name"]) == ("rank1", "augment")
