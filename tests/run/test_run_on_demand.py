"""Servers and long jobs: `run --after`, `run --on-demand` and `capture --pid`."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from pathlib import Path

import pytest
from command import BINARY, ROOT, Report, refusal, report, run
from stacks import line_of
from twins import JAX, TORCH, captured, twins

from scripts import profiled, script, timed_steps

MS = 10**9
ENDLESS = """
    import os, time
    step()
    print(os.getpid(), flush=True)
    while not os.path.exists("end"):
        time.sleep(0.005)
        step()
"""


@contextlib.contextmanager
def on_demand(logs, *command, cwd):
    """Gives the `xplainer run`, and the first line that its script printed."""
    whole = [BINARY, "run", "--on-demand", "-o", logs, "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(whole, cwd=cwd, text=True, **pipes) as job:
        try:
            yield job, int(job.stdout.readline())
        finally:
            job.kill()


def ask(pid, *options):
    return report("capture", "--pid", pid, *options)


def runs_in(logs):
    return sorted((logs / "plugins" / "profile").iterdir())


@contextlib.contextmanager
def clients(port, count):
    done = threading.Event()

    def request():
        while not done.is_set():
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/text")
                answers.append(connection.getresponse().read())

    answers = []
    threads = [threading.Thread(target=request) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        done.set()
        for thread in threads:
            thread.join()


def listening_sockets(pid):
    own = {os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [
        row.split()
        for name in ("tcp", "tcp6")
        for row in Path("/proc/net", name).read_text().splitlines()[1:]
    ]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_threaded_server_is_captured_again_and_again(tmp_path, framework):
    server = [sys.executable, "-m", "workloads.stacks.server", "--framework", framework]
    with on_demand(tmp_path, *server, cwd=ROOT) as (job, port):
        assert "took no step in" in refusal("capture", "--pid", job.pid, "--timeout", "0.2s")
        with clients(port, 3) as answers:
            summaries = [ask(job.pid) for _ in range(8)]
        assert listening_sockets(job.pid) == []
        errors = job.communicate("")[1]
    assert job.returncode == 0
    assert f"xplainer capture --pid {job.pid}" in errors
    assert len(set(answers)) == 1
    assert len(runs_in(tmp_path)) == 8
    line = str(line_of("server", "def tokenize"))
    for summary in summaries:
        name = summary["advice"][0]["name"]
        assert name.endswith(" tokenize")
        assert line in name
        assert "several requests" in summary["advice"][0]["action"]
        assert summary["summary"][0]["steps"] >= 10


def test_all_ranks_answer_and_steps_keep_their_numbers(tmp_path):
    launcher = """
        import subprocess, sys, os
        ranks = [
            subprocess.Popen([sys.executable, "train.py"], env={**os.environ, "RANK": str(rank)})
            for rank in range(2)
        ]
        sys.exit(sum(each.wait() for each in ranks))
    """
    script(tmp_path, TORCH, ENDLESS)
    command = [sys.executable, script(tmp_path, launcher, name="launch.py")]
    with on_demand(tmp_path / "logs", *command, cwd=tmp_path) as (job, rank):
        job.stdout.readline()
        time.sleep(0.5)
        assert not (tmp_path / "logs").exists()
        assert listening_sockets(rank) == []
        firsts = []
        for pid in (rank, job.pid):
            run("capture", "--pid", pid, "--steps", 6, "-o", tmp_path / str(pid))
            (folder,) = runs_in(tmp_path / str(pid))
            assert sorted(each.name[:5] for each in folder.iterdir()) == ["rank0", "rank1"]
            steps = timed_steps(report("steps", next(folder.iterdir())))
            assert steps == list(range(steps[0], steps[0] + 6))
            firsts.append(steps[0])
        (tmp_path / "end").touch()
        assert job.wait(60) == 0
    assert 10 < firsts[0] < firsts[1]


@pytest.mark.parametrize("framework", [TORCH, JAX], ids=["torch", "jax"])
def test_a_job_that_is_asked_runs_as_it_does_alone(tmp_path, framework):
    body = """
        for index in range(400):
            index == 5 and mark()
            time.sleep(0.005)
            step()
    """

    def meanwhile(pid):
        subprocess.run([BINARY, "capture", "--pid", str(pid)], capture_output=True, check=False)

    twin = twins(tmp_path, framework, body, options=["--on-demand"], meanwhile=meanwhile)
    assert len(twin.steps()) == 10


def test_a_job_that_ends_meanwhile_still_answers(tmp_path):
    command = [sys.executable, script(tmp_path, TORCH, ENDLESS)]
    with on_demand(tmp_path / "logs", *command, cwd=tmp_path) as (job, _):
        whole = [BINARY, "capture", "--pid", str(job.pid), "--duration", "60s", "--format", "json"]
        with subprocess.Popen(whole, stdout=subprocess.PIPE) as asking:
            while not (tmp_path / "logs").exists():
                time.sleep(0.01)
            time.sleep(2)
            assert "another `xplainer capture`" in refusal("capture", "--pid", job.pid)
            (tmp_path / "end").touch()
            summary = Report(json.loads(asking.communicate(timeout=60)[0]))
    assert summary["summary"][0]["steps"] >= 5


def test_only_its_own_user_can_ask(tmp_path):
    if os.geteuid() != 0:  # The first process is another user's.
        assert "another user's" in refusal("capture", "--pid", 1)
        return
    waits = [sys.executable, "-c", "print(0, flush=True); input()"]
    with (
        on_demand(tmp_path, *waits, cwd=tmp_path) as (job, _),
        tempfile.TemporaryDirectory() as shared,
    ):
        os.chmod(shared, 0o755)
        command = [shutil.copy(BINARY, shared), "capture", "--pid", str(job.pid)]
        done = subprocess.run(command, user=65534, cwd=shared, capture_output=True, check=False)
        links = map(os.readlink, Path(f"/proc/{job.pid}/fd").iterdir())
        (offer,) = (Path(each) for each in links if each.endswith("on-demand"))
        assert offer.parent.stat().st_mode & 0o077 == 0
    assert done.returncode == 2
    assert b"another user's" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["capture", "--pid", 2**22 + 1], "there is no process"),
        (["capture", "--pid", "SELF"], "does not run under `xplainer run --on-demand`"),
        (["capture", "--pid", 0], "1 or more"),
        (["capture", "--pid", "SELF", "9012"], "not both"),
        (["capture", "9012", "--steps", 3, "-o", "logs"], "--steps needs --pid"),
        (["capture"], "or --pid"),
        (["run", "--on-demand", "--stop", "--", "true"], "cannot be given with --on-demand"),
        (["run", "--after", "0s", "--", "true"], "above 0"),
    ],
)
def test_what_cannot_be_asked(arguments, said):
    assert said in refusal(*(os.getpid() if each == "SELF" else each for each in arguments))


def test_after_a_time_the_steps_keep_their_numbers(tmp_path):
    body = """
        import time
        for index in range(10**4):
            print(time.monotonic(), file=open("began", "a"))
            time.sleep(0.02)
            step()
    """
    launched_s = time.monotonic()
    profiled(tmp_path, TORCH, body, options=["--after", "6s", "--stop"], cwd=tmp_path)
    steps = timed_steps(report("steps", tmp_path / "logs"))
    began_s = [float(line) - launched_s for line in (tmp_path / "began").read_text().split()]
    assert len(steps) == 10
    assert began_s[steps[0]] >= 6
    assert steps[0] == 2 or began_s[steps[0] - 2] < 6.5
    assert len(began_s) == steps[-1] + 2


def test_a_script_that_ends_before_the_time(tmp_path):
    twin = twins(tmp_path, TORCH, "for _ in range(9): step()", options=["--after", "600s"])
    assert "no step after the time of --after" in twin.said


REQUEST = """
    def parse():
        time.sleep(0.02)

    def handle(_=None):
        parse()
        with torch.no_grad():
            net(torch.ones(8, 16))
"""


def test_a_pool_of_threads_is_named(tmp_path):
    pool = """
        from concurrent.futures import ThreadPoolExecutor
        net.eval()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(handle, range(120)))
            print(set(pool.map(lambda _: sys.gettrace(), range(20))))
    """
    advice = captured(tmp_path, TORCH, REQUEST, pool).summary["advice"][0]
    assert advice["name"].endswith(": parse")
    assert advice["predicted_saving_ps"] > advice["saving_ps"] / 2
    assert "loop's thread" not in advice["action"]


def test_under_asyncio_the_handler_and_the_idle_loop_are_named(tmp_path):
    serve = """
        import asyncio

        async def client():
            for _ in range(25):
                await asyncio.sleep(0.06)
                handle()

        async def main():
            await asyncio.gather(client(), client())

        asyncio.run(main())
    """
    names = [row["name"] for row in captured(tmp_path, TORCH, REQUEST, serve).summary["advice"]]
    assert sorted(name.split(": ")[-1] for name in names[:2]) == ["event loop idle", "parse"]


def test_an_event_loop_that_gives_the_model_to_a_thread(tmp_path):
    serve = """
        import asyncio

        async def main():
            for _ in range(60):
                parse()
                await asyncio.to_thread(net, torch.ones(8, 16))
            print(sys.gettrace())

        asyncio.run(main())
    """
    summary = captured(tmp_path, TORCH, REQUEST, serve, options=["--steps", 10]).summary
    assert summary["advice"][0]["name"].endswith(": parse")


def test_an_early_request_waits_and_an_interrupt_ends_one(tmp_path):
    slow_start = (
        "import time\nprint(0, flush=True)\n" + textwrap.dedent(TORCH) + "step()\ntime.sleep(1)\n"
    )
    command = [
        sys.executable,
        script(tmp_path, slow_start, ENDLESS.replace("print(os.getpid(), flush=True)", "")),
    ]
    with on_demand(tmp_path / "logs", *command, cwd=tmp_path) as (job, _):
        assert ask(job.pid)["summary"][0]["steps"] == 11
        whole = [BINARY, "capture", "--pid", str(job.pid), "--duration", "300s", "--format", "json"]
        with subprocess.Popen(whole, stdout=subprocess.PIPE) as asking:
            time.sleep(2)
            asking.send_signal(signal.SIGINT)
            summary = Report(json.loads(asking.communicate(timeout=60)[0]))
        assert "was interrupted" in summary.message("captured")
        assert ask(job.pid)["summary"][0]["steps"] == 11
