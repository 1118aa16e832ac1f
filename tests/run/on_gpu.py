"""Jobs on a real NVIDIA GPU run under `xplainer run` as they do alone. `make gpu` runs these."""

import os
import signal

import pytest
from command import report
from twins import JAX, captured, twins

SETTLED = list(range(32, 42))
EARLY = list(range(2, 12))

# The tests share the GPU, and XLA would otherwise pick its kernels by timing them.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
os.environ["NCCL_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"

CUDA = """
    import shutil

    # The compiler warns and changes the environment only where its cache is cold.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("compiled")
    shutil.rmtree("compiled", ignore_errors=True)

    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    net = nn.Sequential(nn.Linear(64, 64), nn.Dropout(0.1), nn.ReLU(), nn.Linear(64, 1)).cuda()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    batch = torch.randn(32, 64, device="cuda")

    def weights():
        return b"".join(each.detach().cpu().numpy().tobytes() for each in net.parameters())

    def step(model=None):
        optimizer.zero_grad()
        (model or net)(batch).square().mean().backward()
        optimizer.step()

    def graph_of(work, warm_up):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(warm_up):
                work()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            work()
        return graph
"""


def on_the_gpu(folder, *parts, **settings):
    """For a script whose kernels must be in its profile."""
    twin = captured(folder, *parts, **settings)
    assert [row["device"] for row in report("devices", twin.logs)["devices"]] == ["/device:GPU:0"]
    report("check", twin.logs)
    return twin


LOOPS = {
    "plain": "for _ in range(50): step()",
    "compiled": "fast = torch.compile(net)\nfor _ in range(50): step(fast)",
    "compiled into graphs": """
        fast = torch.compile(net, mode="reduce-overhead")
        for _ in range(50):
            step(fast)
    """,
    "graphed callables": """
        graphed = torch.cuda.make_graphed_callables(net, (batch,))
        for _ in range(50):
            step(graphed)
    """,
    "reentrant checkpoints": """
        from torch.utils.checkpoint import checkpoint
        for _ in range(50):
            step(lambda x: checkpoint(net, x.clone().requires_grad_(), use_reentrant=True))
    """,
    "checkpoints": """
        from torch.utils.checkpoint import checkpoint
        for _ in range(50):
            step(lambda x: checkpoint(net, x, use_reentrant=False))
    """,
    "scaled gradients": """
        optimizer = torch.optim.AdamW(net.parameters(), fused=True)
        scaler = torch.amp.GradScaler()
        for _ in range(50):
            optimizer.zero_grad()
            with torch.autocast("cuda"):
                loss = net(batch).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    """,
    "workers that are forked in each epoch": """
        data = torch.utils.data.DataLoader(torch.randn(64, 64), 8, num_workers=2, pin_memory=True)
        for _ in range(7):
            for each in data:
                batch = each.cuda(non_blocking=True)
                step()
    """,
    "a stream of its own": """
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(50):
                step()
        torch.cuda.synchronize()
    """,
    "waits are errors": """
        torch.cuda.set_sync_debug_mode("error")
        for _ in range(50):
            step()
        torch.cuda.set_sync_debug_mode("default")
    """,
    "running out of memory, and going on": """
        for index in range(50):
            step()
            try:
                index in (5, 35) and torch.empty(1 << 40, device="cuda")
            except torch.OutOfMemoryError:
                print("too large")
    """,
    "NCCL": """
        import tempfile
        torch.distributed.init_process_group(
            "nccl", f"file://{tempfile.mkdtemp()}/store", rank=0, world_size=1
        )
        parallel = nn.parallel.DistributedDataParallel(net)
        for _ in range(50):
            step(parallel)
        torch.distributed.destroy_process_group()
    """,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_pytorch_loop(tmp_path, loop):
    assert on_the_gpu(tmp_path, CUDA, LOOPS[loop]).steps() == SETTLED


@pytest.mark.parametrize("warm_up", [1, 3, 12, 35])
def test_a_graphs_replays_are_the_steps(tmp_path, warm_up):
    body = f"graph = graph_of(step, {warm_up})\nfor _ in range(60): graph.replay()"
    twin = on_the_gpu(tmp_path, CUDA, body)
    assert "each CUDAGraph.replay" in twin.summary.message("captured")
    assert len(twin.steps()) == 10


def test_a_server_captures_many_graphs(tmp_path):
    body = """
        net.eval()
        with torch.no_grad():
            graphs = [graph_of(lambda: net(batch[:rows]), 3) for rows in range(1, 17)]
        for index in range(200):
            graphs[index % 16].replay()
            torch.cuda.synchronize()
    """
    assert "each CUDAGraph.replay" in on_the_gpu(tmp_path, CUDA, body).summary.message("captured")


# Only one tracer can subscribe, and Kineto's does for as long as it slows the launches.
IS_FREE = """
    import ctypes
    cupti, own = ctypes.CDLL(torch._C.__file__), ctypes.c_void_p()
    hear = ctypes.CFUNCTYPE(None)(lambda: None)
    print(cupti.cuptiSubscribe(ctypes.byref(own), hear, None), cupti.cuptiUnsubscribe(own))
"""


@pytest.mark.parametrize("loop", ["plain", "compiled", "NCCL"])
def test_the_tracer_leaves_after_the_capture(tmp_path, loop):
    assert on_the_gpu(tmp_path, CUDA, LOOPS[loop], IS_FREE).out.startswith("0 0")


def test_a_graph_that_a_library_launches_outlives_the_captures(tmp_path):
    body = """
        native, graph = torch._C._CUDAGraph, torch.cuda.CUDAGraph()
        side, doubled = torch.cuda.Stream(), 2 * batch
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            native.capture_begin(graph, pool=None, capture_error_mode="global")
            doubled.add_(batch)
            native.capture_end(graph)
        for _ in range(80):
            native.replay(graph)
            step()
        print(doubled.sum().item())
    """
    assert on_the_gpu(tmp_path, CUDA, body).steps() == SETTLED


def test_a_stream_that_waits_for_the_script_is_not_waited_for(tmp_path):
    body = """
        import ctypes
        step()
        flag, side = torch.zeros(1, dtype=torch.int32).pin_memory(), torch.cuda.Stream()
        stream, address = ctypes.c_void_p(side.cuda_stream), ctypes.c_void_p(flag.data_ptr())
        print(ctypes.CDLL("libcuda.so.1").cuStreamWaitValue32_v2(stream, address, 1, 0))
        for _ in range(50):
            step()
        print(side.query())
        flag += 1
        side.synchronize()
    """
    twin = twins(tmp_path, CUDA, body)
    assert twin.out.startswith("0\nFalse")
    assert "never fell idle" in twin.said


def test_the_gpu_is_first_used_after_a_capture(tmp_path):
    before = """
        import torch
        on_cpu = torch.nn.Linear(4, 4)
        for _ in range(20):
            on_cpu(torch.ones(4))
    """
    assert on_the_gpu(tmp_path, before, CUDA, LOOPS["plain"]).steps() == SETTLED


def test_running_out_of_memory_keeps_the_steps_so_far(tmp_path):
    body = """
        for _ in range(9):
            step()
        try:
            torch.empty(1 << 40, device="cuda")
        except torch.OutOfMemoryError:
            sys.exit(3)  # Its message tells what the GPU's other users hold.
    """
    assert on_the_gpu(tmp_path, CUDA, body, status=3).steps() == EARLY[:6]


def test_an_error_in_a_kernel_ends_it_as_it_does_alone(tmp_path):
    body = """
        for _ in range(9):
            step()
        del weights
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            batch[torch.tensor([99], device="cuda")].sum().item()
        except RuntimeError as error:
            print("assert" in str(error))
            sys.exit(3)
    """
    assert twins(tmp_path, CUDA, body, status=3).out.startswith("True")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, -15), (signal.SIGINT, 3)])
def test_a_signal_does_not_wait_for_a_busy_gpu(tmp_path, number, status):
    body = """
        signal.signal(signal.SIGINT, lambda *_: sys.exit(3))
        for _ in range(9):
            step()
        del weights
        torch.cuda._sleep(int(1e10))
        mark(); time.sleep(60)
    """
    twin = twins(
        tmp_path, CUDA, body, status=status, meanwhile=lambda process: os.kill(process, number)
    )
    assert twin.delay_s < 3


def test_the_scripts_own_profiler_gets_its_kernels(tmp_path):
    body = """
        for _ in range(6):
            step()
        with torch.profiler.profile(acc_events=True) as own:
            step()
            torch.cuda.synchronize()
        print(sum(each.device_type.name == "CUDA" for each in own.events()))
    """
    assert int(twins(tmp_path, CUDA, body).out.split()[0]) > 10


JAX_LOOPS = {
    "plain": "for _ in range(50): step()",
    "checkpoints in a scan, with donation": """
        def loss(w):
            layer = jax.checkpoint(lambda x, _: (jnp.tanh(x @ w), None))
            return jax.lax.scan(layer, w, length=4)[0].sum()
        update = jax.jit(lambda w: w - 0.01 * jax.grad(loss)(w), donate_argnums=0)
        for _ in range(50):
            step()
    """,
    "a PyTorch loader": """
        import torch
        for each in torch.utils.data.DataLoader(torch.ones(800, 16), 16):
            state = update(state + each.numpy())
    """,
}


@pytest.mark.parametrize("loop", JAX_LOOPS)
def test_a_jax_loop(tmp_path, loop):
    assert on_the_gpu(tmp_path, JAX, JAX_LOOPS[loop]).steps() == SETTLED


def test_jax_runs_out_of_memory(tmp_path):
    body = """
        for _ in range(9):
            step()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # XLA's lines have the time.
        try:
            jnp.ones(1 << 38).block_until_ready()
        except Exception as error:
            print("RESOURCE_EXHAUSTED" in str(error))
            sys.exit(3)
    """
    twin = on_the_gpu(tmp_path, JAX, body, status=3)
    assert twin.out.startswith("True")
    assert twin.steps() == EARLY[:6]
