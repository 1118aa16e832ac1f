"""Real PyTorch on the CPU. What is planted in a run must be named first."""

import subprocess
import sys

import pytest
from command import report, run
from profiles import by

MS = 10**9
STEPS = 12


@pytest.fixture(scope="module")
def train(workload):
    return lambda *options: workload("torch_train.py", "--steps", STEPS, *options)


def test_a_plain_run_has_steps_scopes_and_passes(train):
    folder = train()
    run("check", folder)
    result = report("summary", folder)
    assert [finding for finding in result.findings if finding["severity"] == "error"] == []
    assert [row["step"] for row in report("steps", folder)["steps"]] == list(range(3, 3 + STEPS))
    scopes = {(row["name"], row["pass"]) for row in result["scopes"]}
    assert {
        (name, way) for name in ("attention", "mlp") for way in ("forward", "backward")
    } <= scopes
    assert by(result["ops"])["aten::gelu_backward"]["count"] == 2 * STEPS
    assert by(result["ops"])["aten::gelu_backward"]["scope"] == "mlp"
    assert "aten::randn" not in by(result["ops"])


def test_stacks_shapes_and_memory(train):
    folder = train("--stack", "--shapes", "--memory", "--gzip")
    scopes = {(row["name"], row["pass"]) for row in report("ops", folder, "--by", "scope")["ops"]}
    assert ("Sequential_0/Block_1/attention/Linear_3", "backward") in scopes
    assert "torch_train.py:" in by(report("ops", folder)["ops"])["aten::gelu_backward"]["source"]
    rows = report("roofline", folder)["roofline"]
    tokens, width, hidden, length = 8 * 32, 64, 256, 32
    linear = 2 * tokens * width * (3 * width + 2 * hidden)
    forward = 2 * (linear + 2 * 2 * tokens * length * width)
    # The first layer's input needs no gradient.
    expected = 3 * forward - 2 * tokens * width * 3 * width
    assert sum(row["flops"] * row["count"] for row in rows if row["flops"]) == STEPS * expected
    memory = report("memory", folder)
    assert memory["allocators"][0]["peak_bytes"] >= 2 * 2 * tokens * hidden * 4
    assert any(row["name"].endswith("aten::gelu") for row in memory["live"])


def test_a_slow_loader_is_named_first(train):
    advice = report("summary", train("--input-ms", 150))["advice"][0]
    assert (advice["code"], advice["name"]) == ("input_bound", "DataLoader")
    assert advice["saving_ps"] >= 140 * MS


def test_a_wider_mlp_is_named_first(train):
    assert report("diff", train(), train("--mlp", 8192))["causes"][0]["name"] == "mlp"


def test_a_late_rank_is_named_first(train):
    folder = train("--ranks", 2, "--delay-ms", 150, "--shapes")
    advice = report("summary", folder)["advice"][0]
    assert "rank1" in advice["evidence"] + advice["action"] or advice["name"] == "delay"
    result = report("collectives", folder)
    assert result["stragglers"][0]["host"] == "rank1"
    assert result["stragglers"][0]["caused_wait_ps"] >= (STEPS - 2) * 100 * MS
    assert (result["collectives"][0]["kind"], result["collectives"][0]["group_size"]) == (
        "all-reduce",
        2,
    )


def test_a_recompile_is_named_first(train):
    folder = train("--compile", "aot_eager", "--recompile-at", 9)
    result = report("summary", folder)
    assert result["advice"][0]["code"] == "recompile"
    assert "Torch-Compiled Region: 0/1" in result.message("recompile")
    assert not [row for row in result["ops"] if row["name"].startswith("prims::")]
    assert "Torch-Compiled Region: 0/0" in by(report("calls", folder)["calls"])


IN_PROCESS = """
import sys, torch, xplainer
x = torch.ones(256, 256)
with xplainer.trace() as traced:
    for _ in range(3):
        x @ x
counts = {row["name"]: row["count"] for row in traced.profile.ops().to_pylist()}
assert counts["aten::mm"] == 3, counts
big = torch.ones(1024, 1024)
small, large = (xplainer.measure(torch.mm, y, y, repeats=5) for y in (x[:8, :8], big))
assert 0 < 10 * small.per_call_ps < large.per_call_ps
assert [row["count"] for row in large.profile.ops(match="^aten::mm$").to_pylist()] == [5]
assert "mlp" in {row["name"] for row in xplainer.open(sys.argv[1]).ops(by="scope").to_pylist()}
"""


def test_python_opens_traces_and_measures(train):
    subprocess.run([sys.executable, "-c", IN_PROCESS, train()], check=True, timeout=300)


def test_a_fleet_of_ranks_and_a_report(train, tmp_path):
    folder = train("--ranks", 2, "--delay-ms", 150, "--shapes")
    assert report("fleet", folder)["ops"] == report("ops", folder, "--by", "scope")["ops"]
    run("report", folder, "-o", tmp_path / "report.html")
    assert "gloo:all_reduce" in (tmp_path / "report.html").read_text()
