"""`xplainer run` on real JAX scripts, and what it does whatever the framework."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from command import BINARY, ROOT, Report, refusal, report, run

from scripts import profiled, script, timed_steps

JAX = """
    import os, sys, time
    import jax, jax.numpy as jnp, numpy as np

    def load_batch(seconds=0.02):
        time.sleep(seconds)
        return np.ones((64, 64), np.float32)

    @jax.jit
    def update(weights, batch):
        with jax.named_scope("mlp"):
            return {"w": jnp.tanh(batch @ weights["w"]), "b": weights["b"] + 1}

    weights = {"w": jnp.ones((64, 64)), "b": jnp.ones(64)}
"""


def loop(steps, *lines):
    body = ["weights = update(weights, load_batch())", *lines]
    return f"for step in range({steps}):\n" + "".join(f"    {line}\n" for line in body)


def python_without_xplainer(folder):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith("xplainer"):
            (packages / entry.name).symlink_to(entry)
    return folder / "bin" / "python"


def test_a_module_in_another_environment_runs_as_it_would_alone(tmp_path):
    (tmp_path / "site").mkdir()
    script(tmp_path / "site", "print('its own sitecustomize')", name="sitecustomize.py")
    ending = """
        import importlib.util
        print(importlib.util.find_spec("xplainer"), sys.argv[1:], input(), step)
        print("to errors", file=sys.stderr)
        sys.exit(7)
    """
    script(tmp_path, JAX, loop(15), ending)
    python = python_without_xplainer(tmp_path / "venv")
    (temp := tmp_path / "temp").mkdir()
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(temp)}
    command = ["run", "--", python, "-m", "train", "--steps", "a b"]
    done = run(*command, status=7, cwd=tmp_path, env=environment, input=b"typed\n")

    first, second, summary = done.stdout.decode().split("\n", 2)
    assert (first, second) == ("its own sitecustomize", "None ['--steps', 'a b'] typed 14")
    assert "a step ends with each update" in summary
    assert b"to errors\nxplainer: the script exited with status 7\n" in done.stderr
    assert not list(temp.iterdir())

    logs = tmp_path / "xplainer-logs"
    steps = report("steps", logs)
    assert timed_steps(steps) == list(range(2, 12))
    assert steps["step_time"][0]["counted"] >= 5
    assert "mlp" in {row["name"] for row in steps["budget"]}
    assert "train.py:5 load_batch" in {row["name"] for row in report("idle", logs)["idle"]}
    assert [row["name"] for row in report("calls", logs)["calls"]] == ["jit_update"]


def test_the_step_is_found_among_other_loops_and_captured_once_it_has_settled(tmp_path):
    others = """
        evaluate = jax.jit(lambda weights: weights["w"].sum())
        augment = jax.jit(jnp.vectorize(lambda x: x + 1))
        for _ in range(20):
            evaluate(weights)
        for step in range(50):
            batch = jnp.stack([augment(row) for row in load_batch(0)[:16]] * 4)
            weights = update(weights, batch)
        for _ in range(50):
            evaluate(weights)
    """
    summary = profiled(tmp_path, JAX, others)
    assert "each update; the first 32 were skipped" in summary.message("captured")
    assert timed_steps(report("steps", tmp_path / "logs")) == list(range(32, 42))


def test_a_short_loop_that_never_waits_has_its_ops_in_the_capture(tmp_path):
    body = """
        train = jax.jit(lambda w: jnp.tanh(w @ w @ w @ w))
        w = jnp.ones((500, 500))
        for _ in range(20):
            w = train(w)
    """
    profiled(tmp_path, JAX, body)
    assert report("calls", tmp_path / "logs")["calls"][0]["count"] >= 10


def test_the_scripts_own_memory_does_not_end_the_capture(tmp_path):
    kept = "kept.append(np.ones(30_000_000, np.int8)); time.sleep(0.1)"
    summary = profiled(tmp_path, JAX, "kept = []\n", loop(15, kept))
    assert "ended after" not in summary.message("captured")
    assert timed_steps(report("steps", tmp_path / "logs")) == list(range(2, 12))


@pytest.mark.parametrize("stubborn", ["catches all", "has a thread"])
def test_stop_ends_a_script_that_would_go_on(tmp_path, stubborn):
    body = f"""
        import threading
        threading.Thread(target=time.sleep, args=[600], daemon={stubborn != "has a thread"}).start()
        while True:
            try:
                weights = update(weights, load_batch(0))
            except BaseException:
                if {stubborn != "catches all"}:
                    raise
    """
    assert "captured" in profiled(tmp_path, JAX, body, options=["--skip", 2, "--stop"]).codes


def test_the_options_choose_the_steps_and_may_stop_the_script(tmp_path):
    endless = loop(10**9)
    profiled(tmp_path, JAX, endless, options=["--skip", 5, "--steps", 3, "--stop"])
    assert timed_steps(report("steps", tmp_path / "logs")) == [5, 6, 7]

    profiled(tmp_path, JAX, endless, options=["--skip", 1, "--duration", "1s", "--stop"])
    assert len(list((tmp_path / "logs").rglob("*.xplane.pb"))) == 2
    marks = report("events", tmp_path / "logs", "--match", "^update$")["events"]
    assert marks[0]["total_ps"] > 0.8e12
    assert timed_steps(report("steps", tmp_path / "logs"))[0] == 1


@pytest.mark.parametrize(
    ("accident", "status"),
    [
        ("1 / 0", 1),
        ("os._exit(5)", 5),
        ("os.kill(os.getppid(), 2); time.sleep(60)", -signal.SIGINT),
    ],
)
def test_a_script_that_ends_in_the_capture_keeps_its_steps(tmp_path, accident, status):
    def heed_interrupts():  # A shell's background jobs ignore them.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    parts = JAX, loop(20, f"if step == 5: {accident}")
    summary = profiled(tmp_path, *parts, status=status, preexec_fn=heed_interrupts)
    assert "only 3 whole steps" in summary.message("short_capture")
    assert timed_steps(report("steps", tmp_path / "logs")) == [2, 3, 4]


def test_a_scripts_own_step_annotations_are_used(tmp_path):
    annotated = """
        jax.config.update("jax_debug_nans", True)
        for step in range(100, 116):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                weights = update(update(weights, load_batch(0)), load_batch(0))
    """
    summary = profiled(tmp_path, JAX, annotated)
    assert "own annotation train" in summary.message("captured")
    assert timed_steps(report("steps", tmp_path / "logs")) == list(range(102, 112))


@pytest.mark.parametrize(
    ("step", "marker"),
    [
        ("ahead(weights, load_batch(0))", "update"),
        ("jax.jit(lambda w: w * step)(weights['w'])", "<lambda>"),
        ("mapped(jnp.ones((1, 8)))", "sine"),
        ("jax.grad(lambda w: (w @ w).sum())(weights['w'])", "grad"),
    ],
)
def test_other_ways_to_run_a_step_are_found(tmp_path, step, marker):
    body = f"""
        jax.config.update("jax_debug_nans", False)
        import cloudpickle
        assert b"xplainer" not in cloudpickle.dumps(update)
        def sine(x):
            return jnp.sin(x)
        mapped = jax.pmap(sine)
        ahead = update.lower(weights, load_batch(0)).compile()
        for step in range(9):
            {step}
    """
    assert marker in profiled(tmp_path, JAX, body).message("captured")
    assert timed_steps(report("steps", tmp_path / "logs")) == list(range(2, 8))


def test_dense_python_is_named_without_recording_each_call(tmp_path):
    dense = """
        def token(index):
            return index + 1

        def tokenize():
            for index in range(100_000):
                token(index)

        def batches():
            while True:
                for index in range(100_000):
                    token(index)
                yield np.ones((64, 64), np.float32)

        for step, batch in zip(range(14), batches()):
            weights = update(weights, batch)
            tokenize()
            time.sleep(0.01)
    """
    profiled(tmp_path, JAX, dense)
    frames = report("events", tmp_path / "logs", "--match", r"^\$")["events"]
    by_function = {row["name"].split()[-1]: row for row in frames}
    assert by_function["tokenize"]["count"] == by_function["batches"]["count"] == 11
    assert by_function["token"]["count"] < 11 * 100
    lines = (tmp_path / "train.py").read_text().splitlines()
    sleep = f"$train.py:{lines.index('    time.sleep(0.01)') + 1} <module>"
    assert next(row for row in frames if row["name"] == sleep)["min_ps"] >= 0.01e12


PROFILES_ITSELF = """
    jax.block_until_ready(weights)
    with jax.profiler.trace("own"):
        jax.block_until_ready(update(weights, load_batch()))
"""


@pytest.mark.parametrize(
    ("flags", "parts", "status", "reason"),
    [
        ([], ["print(1)"], 0, "imported none of JAX, PyTorch and TensorFlow"),
        (["-I"], ["raise SystemExit(4)"], 4, "started no Python 3.9 or later that heeds"),
        ([], [JAX, loop(1)], 0, "ended in its warm-up"),
        ([], [JAX, PROFILES_ITSELF, loop(9)], 0, "starts a profiler itself"),
        ([], [JAX, loop(5), "os.kill(os.getpid(), 9)"], -9, "killed before"),
    ],
)
def test_it_says_why_nothing_was_captured(tmp_path, flags, parts, status, reason):
    path = script(tmp_path, *parts)
    done = run("run", "--", sys.executable, *flags, path, status=status, cwd=tmp_path)
    assert reason in done.stderr.decode().partition("nothing was captured: ")[2]
    assert not (tmp_path / "xplainer-logs").exists()
    assert bool(list(tmp_path.glob("own/**/*.xplane.pb"))) == (PROFILES_ITSELF in parts)


@pytest.mark.parametrize(
    "wait", ["weights['w'].block_until_ready()", "jax.block_until_ready(weights)"]
)
def test_a_wait_for_the_device_is_marked_as_one(tmp_path, wait):
    profiled(tmp_path, JAX, loop(15, wait))
    events = report("events", tmp_path / "logs", "--match", "block_until_ready")["events"]
    assert [row["name"] for row in events] == ["$jax block_until_ready"]
    assert events[0]["count"] >= 10


def test_a_scripts_own_profiler_may_start_during_the_capture(tmp_path):
    summary = profiled(tmp_path, JAX, loop(9), PROFILES_ITSELF, cwd=tmp_path)
    assert {"captured", "profiles_itself"} <= summary.codes
    assert report("calls", tmp_path / "own")["calls"][0]["count"] == 1


def test_two_versions_run_in_turns_and_are_gated(tmp_path):
    body = """
        with open("turns", "a") as turns:
            turns.write(sys.argv[1] + " ")
        for step in range(8):
            weights = update(weights, load_batch(float(sys.argv[1])))
    """
    path = script(tmp_path, JAX, body)
    options = ["-o", "both", "--versus", f"{sys.executable} train.py 0.15", "--fail-above", "3%"]
    command = ["run", *options, "--format", "json", "--", sys.executable, path, "0.01"]
    diff = Report(json.loads(run(*command, status=1, cwd=tmp_path).stdout))
    assert (tmp_path / "turns").read_text() == "0.01 0.15 0.15 0.01 0.01 0.15 "
    assert diff == report(
        "diff",
        *["--base", *sorted(tmp_path.glob("both/base/*"))],
        *["--candidate", *sorted(tmp_path.glob("both/candidate/*"))],
        *["--fail-above", "3%"],
        status=1,
    )
    assert "give -o a new folder" in refusal(*command, cwd=tmp_path)


def test_an_older_trace_does_not_pass_for_a_run_that_captured_nothing(tmp_path):
    shutil.copy(ROOT / "samples" / "train.json.gz", tmp_path)
    run("run", "-o", tmp_path, "--", "true")
    assert "empty_run" in report("check", tmp_path, status=1).codes


def test_repeats_end_at_the_first_failure(tmp_path):
    done = run("run", "-n", 3, "--", "echo ran; exit 6", status=6, cwd=tmp_path)
    assert done.stdout == b"ran\n"
    assert b"run 1 exited with status 6" in done.stderr


def test_a_signal_that_the_script_handles_is_its_own_business(tmp_path):
    body = """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
        print("ready", flush=True)
        time.sleep(60)
    """
    command = [BINARY, "run", "--", sys.executable, script(tmp_path, body)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait(60) == 9


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--", "no-such-program"], "no-such-program: cannot run it"),
        (["--steps", 0, "--", "true"], "--steps takes 1 or more"),
        (["--duration", "0s", "--", "true"], "--duration takes a time above 0"),
        (["--fail-above", "3%", "--", "true"], "needs two commands"),
        (["--versus", "true", "--fail-above", 3, "--", "true"], "has no unit"),
        (["-o", "gs://bucket/logs", "--", "true"], "a folder on this machine"),
        (["-o", "/dev/null/logs", "--", "true"], "cannot make this folder"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(tmp_path, arguments, said):
    assert said in refusal("run", *arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
