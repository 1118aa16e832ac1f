"""What `run` says of the whole run, of a hand-written loop's batches, and of its lines."""

import json
import sys
import time

import pytest
from command import SAMPLE, report, run, text
from stacks import phases_of, samples_in_a_step, settings_of
from twins import JAX, TORCH

from scripts import profiled, script

MS = 10**9
TIME = "import time\n"


def codes(summary):
    return [row["code"] for row in summary["advice"]]


def test_the_phases_of_a_hand_written_loop(tmp_path):
    loop = """
        class Slow:
            def __reduce__(self):
                time.sleep(0.15)
                return int, ()

        def check():
            net.eval()
            with torch.no_grad():
                for _ in range(5):
                    time.sleep(0.1)
                    net(torch.ones(8, 16))
            net.train()

        time.sleep(0.5)
        for index in range(1, 61):
            time.sleep(0.01)
            step()
            if index % 15 == 0:
                check()
            if index % 30 == 0:
                torch.save(Slow(), "saved.pt")
        time.sleep(0.4)
    """
    began_s = time.monotonic()
    summary = profiled(tmp_path, TIME, TORCH, loop, cwd=tmp_path)
    took_ps = 1e12 * (time.monotonic() - began_s)
    phases = phases_of(summary)
    least = {"start-up": 500, "steps": 600, "evaluation": 2000, "checkpoints": 300, "rest": 400}
    assert all(phases[name]["total_ps"] >= ms * MS for name, ms in least.items()), phases
    assert [phases[name]["count"] for name in least] == [1, 60, 4, 2, None]
    assert sum(row["share"] for row in phases.values()) == pytest.approx(1)
    assert sum(row["total_ps"] for row in phases.values()) < took_ps
    assert codes(summary)[0] == "frequent_evaluation"
    assert "The whole run took" in text(tmp_path / "logs")

    # It is in the profile, and stays there.
    (saved,) = (tmp_path / "logs").rglob("*.json")
    run("convert", saved, "-o", tmp_path / "kept.xplane.pb")
    assert report("summary", tmp_path / "kept.xplane.pb")["whole_run"] == summary["whole_run"]
    assert json.loads(saved.read_text())["traceEvents"]


def test_a_teacher_in_every_step_and_rollouts_are_no_evaluation(tmp_path):
    loop = """
        teacher = nn.Linear(16, 1).eval()
        policy = nn.Linear(16, 1).eval()

        @torch.no_grad()
        def collect_rollouts():
            for _ in range(20):
                policy(torch.ones(16))

        for index in range(50):
            with torch.no_grad():
                teacher(torch.ones(8, 16))
            step()
            if index % 10 == 9:
                collect_rollouts()
    """
    assert phases_of(profiled(tmp_path, TORCH, loop))["evaluation"]["count"] == 0


def test_jax_evaluates_and_compiles_again_outside_the_capture(tmp_path):
    loop = """
        @jax.jit
        def eval_step(w):
            return w.sum()

        @jax.jit
        def train_step(w, batch):
            time.sleep(0.4)  # Only while it is traced.
            return w - 0.01 * jax.grad(lambda w: jnp.tanh(batch @ w).sum())(w)

        for index in range(1, 91):
            state = train_step(state, np.ones((8 + max(0, index - 50) // 10, 16), "f4"))
            if index % 30 == 0:
                for _ in range(3):
                    time.sleep(0.02)
                    float(eval_step(state))
    """
    summary = profiled(tmp_path, TIME, JAX, loop)
    phases = phases_of(summary)
    assert phases["compiling"]["total_ps"] >= 5 * 400 * MS
    assert phases["evaluation"]["count"] == 3
    assert phases["evaluation"]["total_ps"] >= 9 * 20 * MS
    assert (summary["advice"][0]["code"], summary["advice"][0]["name"]) == (
        "recompile",
        "train_step",
    )
    assert "4 compiles" in summary["advice"][0]["evidence"]
    assert samples_in_a_step(summary) == 8


def test_slow_steps_that_the_capture_missed(tmp_path):
    loop = "for index in range(100): time.sleep(2 if index == 80 else 0.01); step()"
    summary = profiled(tmp_path, TIME, TORCH, loop)
    steps = phases_of(summary)["steps"]
    assert steps["typical"] is False
    assert "step 80 took 2." in steps["note"]
    assert codes(summary)[0] == "slower_elsewhere"
    assert "--skip 75" in summary["advice"][0]["action"]


def test_a_run_that_is_stopped_is_known_only_that_far(tmp_path):
    summary = profiled(tmp_path, TORCH, "for _ in range(10**6): step()", options=["--stop"])
    assert "only up to its capture" in phases_of(summary)["rest"]["note"]


def test_other_profiles_have_none_of_this():
    summary = report("summary", SAMPLE)
    assert summary["whole_run"] == summary["settings"] == []
    assert summary["efficiency"][0]["samples_per_second"] is None


def test_no_data_argument_or_variable_is_recorded(tmp_path):
    loop = """
        rows = [{"hidden-key": torch.full((16,), 1234567.0)}] * 200
        for batch in torch.utils.data.DataLoader(rows, 4):
            with torch.autocast("cpu"):
                loss = net(batch["hidden-key"]).mean()
            loss.backward()
            optimizer.step()
    """
    command = [sys.executable, script(tmp_path, TORCH, loop), "hidden-argument"]
    run("run", "-o", tmp_path / "logs", "--", "env", "TOKEN=hidden-variable", *command)
    (saved,) = (tmp_path / "logs").rglob("*.json")
    assert "hidden-" not in saved.read_text()
    assert "1234567.0" not in saved.read_text()
    settings = settings_of(report("summary", tmp_path / "logs"))
    assert (settings["autocast"], settings["batch_size"]) == ("bfloat16", "4")


def test_a_sequence_that_comes_first_is_not_taken_for_the_batch(tmp_path):
    loop = """
        reader = nn.LSTM(4, 4)
        for _ in range(9):
            reader(torch.ones(7, 3, 4))[0].sum().backward()
    """
    assert profiled(tmp_path, TORCH, loop)["efficiency"][0]["samples_per_second"] is None


def test_workers_that_fill_the_cores_are_not_told_to_multiply(tmp_path):
    loop = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 14
            def __getitem__(self, index):
                until_s = time.process_time() + 0.1
                while time.process_time() < until_s:
                    pass
                return 0

        for _ in torch.utils.data.DataLoader(Rows(), num_workers=1):
            step()
    """
    summary = profiled(tmp_path, TIME, TORCH, loop)
    action = next(row["action"] for row in summary["advice"] if row["code"] == "input_bound")
    assert "cannot help" in action


def test_a_large_batch_leaves_its_collator_a_name(tmp_path):
    loop = """
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 14 * 2000
            def __getitem__(self, index):
                return index

        def pad(rows):
            time.sleep(0.05)
            return torch.tensor(rows)

        for _ in torch.utils.data.DataLoader(Rows(), 2000, collate_fn=pad):
            step()
    """
    assert " pad)" in profiled(tmp_path, TIME, TORCH, loop)["advice"][0]["evidence"]


@pytest.mark.parametrize("micro_batches", [4, 64])
def test_time_is_on_no_wrong_line_however_many_a_step_has(tmp_path, micro_batches):
    loop = f"""
        def slow_log():
            time.sleep(0.002)

        for index in range(9 * {micro_batches}):
            for _ in range(30):
                index += 0
            net(torch.ones(8, 16)).mean().backward()
            if (index + 1) % {micro_batches} == 0:
                optimizer.step()
            slow_log()
    """
    profiled(tmp_path, TIME, TORCH, loop)
    lines = (tmp_path / "train.py").read_text().splitlines()
    idle = {row["name"]: row["total_ps"] for row in report("idle", tmp_path / "logs")["idle"]}
    # Where the budget ran out, it goes by the file's code, which has no line.
    right = [f"train.py({lines.index('def slow_log():') + 1}): slow_log", "train.py(0): <module>"]
    right += ["unexplained"]
    assert sum(idle.get(name, 0) for name in right) >= 6 * micro_batches * 2 * MS
    assert idle[right[0]] >= 6 * 4 * 2 * MS


def test_code_under_a_decorator_of_the_framework_is_named(tmp_path):
    loop = """
        @torch.no_grad()
        def average():
            time.sleep(0.02)

        for _ in range(9):
            step()
            average()
    """
    assert profiled(tmp_path, TIME, TORCH, loop)["advice"][0]["name"].endswith(": average")


def test_a_job_that_slows_down_does_not_blame_the_profiler(tmp_path):
    loop = "for index in range(45):\n    time.sleep(0.06 if index > 28 else 0.005)\n    step()"
    summary = profiled(tmp_path, TIME, TORCH, loop)
    assert summary["efficiency"][0]["untraced_step_ps"] is None
    assert "overlap it" in summary["advice"][0]["action"]


def test_uneven_steps_and_workers_that_start_in_each_epoch(tmp_path):
    loop = """
        loader = torch.utils.data.DataLoader(
            torch.ones(32, 2), 4, num_workers=1, worker_init_fn=lambda _: time.sleep(0.3)
        )
        for _ in range(8):
            for _ in loader:
                step()
    """
    summary = profiled(tmp_path, TIME, TORCH, loop)
    assert summary["efficiency"][0]["samples_per_second"] < 2 * 32 / 0.3
    assert "each epoch's first batch" in summary["advice"][0]["action"]


def test_a_host_that_runs_ahead_does_not_make_the_steps_quick(tmp_path):
    loop = """
        @jax.jit
        def train_step(w, batch):
            return jax.lax.fori_loop(0, 20, lambda _, w: jnp.tanh(w @ w), w) + batch.sum()

        state, batch = jnp.ones((400, 400)), jnp.ones((8, 2))
        for _ in range(60):
            state = train_step(state, batch)
        state.block_until_ready()
    """
    summary = profiled(tmp_path, JAX, loop)
    step_s = summary["step_time"][0]["mean_ps"] / 1e12
    assert summary["efficiency"][0]["samples_per_second"] < 3 * 8 / step_s
    assert phases_of(summary)["steps"]["total_ps"] > 60 * step_s * 1e12 / 3


def test_a_file_named_like_one_of_jaxs_is_still_the_users(tmp_path):
    script(tmp_path, TIME, "def read():\n    time.sleep(0.02)\n", name="util.py")
    summary = profiled(tmp_path, JAX, "import util\nfor _ in range(9): util.read(); step()")
    assert summary["advice"][0]["name"] == "util.py:2 read"
