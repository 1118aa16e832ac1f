"""Signals, children, tracers and bounds: under `xplainer run`, a script fares as it does alone."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from command import BINARY, report
from twins import JAX, PYTHON, TORCH, captured, recent, twins

BOTH = pytest.mark.parametrize("framework", [TORCH, JAX], ids=["torch", "jax"])
EARLY = list(range(2, 12))
#: The faults that these tests guard against delayed a signal for as long as the script was stuck.
STUCK_S, PROMPT_S = 60, 20


def test_sigterm_ends_a_script_that_is_stuck_in_native_code(tmp_path):
    body = f"""
        import ctypes
        for _ in range(7):
            step()
        mark()
        ctypes.CDLL(None).system(b"exec sleep {STUCK_S} <&- >&- 2>&-")
    """

    def terminate(process):
        os.killpg(process, signal.SIGTERM)

    twin = twins(tmp_path, TORCH, body, status=-signal.SIGTERM, meanwhile=terminate)
    assert twin.delay_s < PROMPT_S
    assert "killed before" in twin.said


def test_sigterm_keeps_the_earlier_capture(tmp_path):
    body = "for _ in range(35): step()\nos.kill(os.getpid(), signal.SIGTERM)"
    assert captured(tmp_path, JAX, body, status=-signal.SIGTERM).steps() == EARLY


def test_an_interrupt_does_not_wait_for_a_stuck_device(tmp_path):
    body = f"""
        import types
        torch.cuda.is_initialized, torch.cuda.device_count = (lambda: True), (lambda: 1)
        torch.cuda.is_current_stream_capturing = lambda: False
        torch._C._cuda_hasPrimaryContext = lambda _: True
        torch.cuda.current_stream = lambda _: types.SimpleNamespace(query=lambda: index < 8)
        torch.cuda.synchronize = lambda *_: time.sleep({STUCK_S})
        for index in range(9):
            step()
        mark(); time.sleep({STUCK_S})
    """
    twin = twins(tmp_path, TORCH, body, status=-signal.SIGINT, meanwhile=after(signal.SIGINT))
    assert twin.delay_s < PROMPT_S
    assert "would have delayed a signal" in twin.said


def after(number):
    def act(process):
        time.sleep(0.3)  # So that it finds the script in the same call each time.
        os.kill(process, number)

    return act


def test_a_handler_that_chains_the_one_before_saves_its_checkpoint(tmp_path):
    body = """
        asked = []
        for index in range(60):
            step()
            if index == 4:
                before = signal.getsignal(signal.SIGTERM)
                def handler(number, frame):
                    if callable(before):
                        before(number, frame)
                    asked.append(number)
                signal.signal(signal.SIGTERM, handler)
            if index == 50:
                os.kill(os.getpid(), signal.SIGTERM)
            if asked:
                print("checkpoint saved")
                sys.exit(0)
    """
    assert "checkpoint saved" in captured(tmp_path, TORCH, body).out


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM])
@pytest.mark.parametrize("sender", [os.kill, os.killpg])
def test_a_signal_arrives_once(tmp_path, number, sender):
    body = f"""
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
        mark()
        print(signal.sigwaitinfo([{number}]).si_signo, signal.sigtimedwait([{number}], 0.5))
    """

    def act(process):
        time.sleep(0.2)
        sender(process, number)

    assert twins(tmp_path, body, meanwhile=act).out.startswith(f"{number} None")


def test_killing_the_command_kills_the_script(tmp_path):
    body = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    command = [BINARY, "run", "--", PYTHON, "-c", body]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path, env=environment) as run:
        assert Path("/proc", run.stdout.readline().decode().strip()).exists()
        run.kill()
        assert run.communicate(timeout=STUCK_S)[0] == b""  # The script held its other end.


@BOTH
def test_no_error_of_a_handlers_is_lost_in_our_code(tmp_path, framework):
    body = """
        armed = False

        def on_alarm(*_):
            global armed
            if armed:
                armed = False
                raise TimeoutError

        def load():
            return [list(range(20)) for _ in range(3)]

        signal.signal(signal.SIGALRM, on_alarm)
        del weights
        for _ in range(4):
            step()
        lost = 0
        for index in range(300):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + index % 50))
                while armed:
                    load()
                    work()
                lost += 1
            except TimeoutError:
                pass
            step()
        print(lost)
    """
    # What the frameworks do on their own may lose one too.
    work = "identity = nn.Identity()\nones = torch.ones(2, 2)\nwork = lambda: identity(ones)\n"
    if framework is JAX:
        work = "work = lambda: jax.block_until_ready(1)\n"
    options = ["--skip", 2, "--steps", 400]
    assert twins(tmp_path, framework, work, body, options=options).out.startswith("0\n")


@BOTH
def test_a_traceback_and_a_warning_name_the_same_lines(tmp_path, framework):
    torch = """
        import logging, warnings

        class Fussy(nn.Module):
            def forward(self, index):
                for level in (1, 2, 3, 4, 5):
                    warnings.warn(f"level {level}", stacklevel=level)
                assert index < 8

        def work(index):
            Fussy()(index)
    """
    jax = """
        jax.config.update("jax_traceback_filtering", "off")
        def work(index):
            assert index < 8 or update(jnp.ones(3))
    """
    loop = "for index in range(20):\n    step()\n    work(index)\n"
    twin = captured(tmp_path, framework, torch if framework is TORCH else jax, loop, status=1)
    assert twin.steps()[:5] == EARLY[:5]


TRACERS = {
    "set in the capture": """
        def own(frame, event, _):
            if frame.f_code.co_name == "load":
                seen.append(event)
                return own
        def load():
            return 1
        seen = []
        for index in range(45):
            step()
            load()
            if index == 4:
                sys.settrace(own)
        print(len(seen))
    """,
    "saved and put back": """
        for index in range(45):
            step()
            if index == 4:
                saved = sys.gettrace()
                print(saved)
                sys.settrace(lambda *_: None)
            if index == 20:
                sys.settrace(saved)
    """,
    "a debugger": """
        import io, pdb
        def batches():
            for index in range(15):
                yield index
        def train():
            for index in batches():
                step()
                if index == 5:
                    keys = io.StringIO("next\\nnext\\nnext\\np index\\ncontinue\\n")
                    pdb.Pdb(stdin=keys, stdout=sys.stdout, nosigint=True).set_trace()
            print(sys._getframe().f_trace_lines)
        train()
    """,
    "cProfile": """
        import cProfile, pstats
        with cProfile.Profile() as own:
            for index in range(15):
                step()
        print([row[0] for key, row in pstats.Stats(own).stats.items() if key[2] == "zero_grad"])
        print(sys._getframe().f_trace, sys._getframe().f_trace_lines)
    """,
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_the_scripts_tracer_is_its_own(tmp_path, tracer):
    assert len(captured(tmp_path, TORCH, TRACERS[tracer]).steps()) == 10


def test_many_blocks_from_before_the_capture_are_freed_without_a_warning(tmp_path):
    body = """
        old = [torch.ones(4) for _ in range(8000)]
        for _ in range(45):
            step()
            del old[:200]
    """
    assert len(captured(tmp_path, TORCH, body).steps()) == 10


@BOTH
def test_no_array_lives_longer(tmp_path, framework):
    torch = "make, work = (lambda: torch.ones(16)), net\n"
    jax = "make, work = (lambda: jnp.ones(16)), jax.jit(lambda x: x + 1)\n"
    body = """
        import gc, weakref

        def turn():
            given = make()
            made = work(given)
            step()
            return weakref.ref(given), weakref.ref(made)

        gc.disable()
        print([[each() is None for each in turn()] for _ in range(45)])
    """
    count = "" if framework is TORCH else "print(len(jax.live_arrays()))"
    twin = captured(tmp_path, framework, torch if framework is TORCH else jax, body, count)
    assert "False" not in twin.out.splitlines()[0].partition("]")[2]


def test_children_get_the_scripts_environment(tmp_path):
    body = """
        import subprocess
        show = [sys.executable, "-c", "import os, sys; print(sorted(os.environ.items()), sys.path)"]
        subprocess.run(show, env={"PYTHONPATH": "here"})
        subprocess.run(show)
        import pickle
        print(all(pickle.loads(pickle.dumps(each)) is each for each in (os.system, os._exit)))
        for _ in range(15):
            step()
        subprocess.run(["env"])
        try:
            subprocess.run(["no-such-program"])
        finally:
            tell_state()
    """
    assert captured(tmp_path, TORCH, body, status=1).steps() == EARLY


@pytest.mark.parametrize("index", [5, 20], ids=["in the capture", "after it"])
def test_a_forked_child_ends_with_its_own_status(tmp_path, index):
    body = f"""
        for index in range(25):
            step()
            if index == {index}:
                sys.stdout.flush()
                if os.fork() == 0:
                    print(torch.autograd._profiler_enabled(), net(torch.ones(16)))
                    sys.exit(3)
                print(os.wait()[1])
    """
    assert captured(tmp_path, TORCH, body).steps() == EARLY


def test_a_loaders_workers_start_in_the_capture_and_record_nothing(tmp_path):
    body = """
        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 6
            def __getitem__(self, index):
                return nn.Identity()(torch.tensor(torch.autograd._profiler_enabled()))

        for epoch in range(3):
            for recording in torch.utils.data.DataLoader(Data(), num_workers=1):
                print(recording)
                step()
    """
    twin = captured(tmp_path, TORCH, body)
    assert twin.steps() == EARLY
    assert len(list(twin.logs.rglob("*.json"))) == 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_ranks_that_the_script_starts(tmp_path, method):
    body = f"""
        def rank(number):
            import torch.distributed as group
            atexit.unregister(tell_state)
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            store = f"file://{{os.getcwd()}}/store{{os.getppid()}}"
            group.init_process_group("gloo", store, rank=number, world_size=2)
            model = nn.parallel.DistributedDataParallel(net)
            for _ in range(9):
                step(model)
            group.barrier()
            if number == 0:
                print(hashlib.sha256(weights()).hexdigest(), flush=True)
            del model
            group.destroy_process_group()

        if __name__ == "__main__":
            os.environ["PYTHONPATH"] = "elsewhere"
            torch.multiprocessing.start_processes(rank, nprocs=2, start_method="{method}")
        else:
            atexit.unregister(tell_state)
            tell_state = lambda: None
    """
    twin = captured(tmp_path, TORCH, body)
    assert sorted(each.name for each in twin.logs.rglob("*.json")) == [
        "rank0.pt.trace.json",
        "rank1.pt.trace.json",
    ]


@BOTH
def test_requests_under_asyncio(tmp_path, framework):
    body = """
        import asyncio

        async def client():
            for _ in range(5):
                await asyncio.sleep(0)
                step()

        async def serve():
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print, "reloaded")
            await asyncio.gather(*(client() for _ in range(3)))
            os.kill(os.getpid(), signal.SIGUSR1)
            await asyncio.sleep(0.2)

        asyncio.run(serve())
    """
    assert captured(tmp_path, framework, body).steps() == EARLY


def test_jax_on_many_threads_with_strict_settings(tmp_path):
    body = """
        import warnings
        from concurrent.futures import ThreadPoolExecutor
        warnings.simplefilter("error")
        update(state)
        jax.config.update("jax_log_compiles", True)
        jax.config.update("jax_transfer_guard", "disallow_explicit")

        def handle(_):
            time.sleep(0.005)
            update(state).block_until_ready()

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(handle, range(60)))
        jax.config.update("jax_transfer_guard", "allow")
    """
    assert len(captured(tmp_path, JAX, body).steps()) >= 5


def test_a_script_that_moves_closes_its_streams_and_replaces_itself(tmp_path):
    body = """
        os.chdir("/")
        for _ in range(15):
            step()
        tell_state()
        os.closerange(3, 1000)
        os.execve("/bin/sh", ["sh", "-c", "env; exit 4"], {"A": "b"})
    """
    assert captured(tmp_path, JAX, body, status=4).steps() == EARLY


def test_a_disk_that_takes_no_profile(tmp_path):
    body = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for _ in range(15):
            step()
    """
    twin = twins(tmp_path, TORCH, body)
    assert "the profiler failed" in twin.said
    assert not list(tmp_path.glob("logs/**/*.*"))


BOUNDED = {
    "plain ops after the loop": """
        for _ in range(9):
            step()
        x = torch.ones(4)
        for _ in range(100_000):
            x = x * 1.0
    """,
    "steps of very many ops": """
        for _ in range(5):
            x = net(torch.ones(16))
            for _ in range(15_000):
                x = x * 1.0
            x.backward()
            optimizer.step()
    """,
}


@pytest.mark.parametrize("work", BOUNDED)
def test_a_capture_is_bounded_in_size(tmp_path, work):
    twin = captured(tmp_path, TORCH, BOUNDED[work], "print(torch.autograd._profiler_enabled())")
    assert "over 1 GB" in " ".join(finding["message"] for finding in twin.summary.findings)


def test_a_step_too_large_to_capture_is_not_replaced_by_the_calls_in_it(tmp_path):
    body = """
        for _ in range(4):
            x = torch.ones(16)
            for _ in range(400):
                x = net[0](x)
            x.sum().backward()
            optimizer.step()
    """
    twin = captured(tmp_path, TORCH, body, options=["--max-memory-gb", 0.05])
    assert "each SGD.step" in twin.summary.message("captured")
    assert "over 0.05 GB" in twin.summary.message("short_capture")
    assert list(twin.summary) == ["ops", "regions"]


def test_a_capture_that_outgrows_its_bound_in_one_native_call_is_dropped(tmp_path):
    body = """
        import warnings
        warnings.simplefilter("ignore")

        @torch.jit.script
        def roll(x):
            for _ in range(100_000):
                x = torch.tanh(x @ x)
            return x

        for index in range(5):
            step()
            if index == 2:
                roll(torch.ones(4, 4))
    """
    assert "lost, since in one call" in twins(tmp_path, TORCH, body).said


@BOTH
@pytest.mark.parametrize("action", ["start", "stop"])
def test_a_profiler_that_fails_costs_only_the_capture(tmp_path, framework, action):
    body = f"""
        for name, module in list(sys.modules.items()):
            for profiler in ("TorchProfiler", "JaxProfiler"):
                if name.startswith("xplainer_agent") and profiler in vars(module):
                    getattr(module, profiler).{action} = lambda _: 1 / 0
        for _ in range(45):
            step()
    """
    assert "failed: ZeroDivisionError" in twins(tmp_path, framework, body).said


@recent
def test_xlas_capture_is_bounded_in_size(tmp_path):
    body = """
        @jax.jit
        def update(w):
            turn = lambda _, w: jnp.sort(jnp.linalg.cholesky(w @ w.T + jnp.eye(2)))
            return jax.lax.fori_loop(0, 300_000, turn, w)
        state = jnp.ones((2, 2))
        for _ in range(9):
            step()
    """
    twin = captured(tmp_path, JAX, body)
    assert "over 1 GB" in " ".join(finding["message"] for finding in twin.summary.findings)


def test_a_capture_is_bounded_in_time(tmp_path):
    body = """
        for _ in range(9):
            step()
        deadline_s = time.monotonic() + 60
        while torch.autograd._profiler_enabled() and time.monotonic() < deadline_s:
            time.sleep(0.1)
        print(torch.autograd._profiler_enabled())
    """
    twin = captured(tmp_path, TORCH, body)
    assert "no step had ended for" in twin.summary.message("captured")
    assert report("steps", twin.logs)["step_time"][0]["counted"] >= 3
