"""PyTorch programs that are not a plain loop run under `xplainer run` as they do alone."""

import pytest
from command import report
from twins import TORCH, captured, recent, twins

SETTLED = list(range(32, 42))
EARLY = list(range(2, 12))


def test_a_plain_loop(tmp_path):
    twin = captured(tmp_path, TORCH, "for _ in range(50): step()")
    assert twin.steps() == SETTLED
    scopes = {row["name"] for row in report("ops", twin.logs, "--by", "scope")["ops"]}
    assert "Sequential/Linear_0" in scopes


SERVER = """
    def handle(_=None):
        time.sleep(0.005)
        with torch.no_grad():
            net(torch.ones(8, 16))

    net.eval()
"""
REQUESTS = {
    "a thread each": """
        for _ in range(60):
            thread = threading.Thread(target=handle)
            thread.start()
            thread.join()
    """,
    "a pool, after a warm-up": """
        from concurrent.futures import ThreadPoolExecutor
        for _ in range(3):
            handle()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(handle, range(400)))
    """,
    "daemons that outlive the script": """
        def serve():
            while not over.is_set():
                handle()
                served.release()
            time.sleep(600)
        over, served = threading.Event(), threading.Semaphore(0)
        threading.Thread(target=serve, daemon=True).start()
        for _ in range(9):
            served.acquire()
        over.set()
        time.sleep(0.5)
    """,
}


@pytest.mark.parametrize("requests", REQUESTS)
def test_a_threaded_server(tmp_path, requests):
    twin = twins(tmp_path, TORCH, SERVER, REQUESTS[requests])
    if "only from PyTorch 2.14 on" not in twin.said and "warm-up" not in requests:
        assert len(twin.steps()) >= 5
        assert twin.ops()["aten::addmm"] >= 10


@recent
def test_training_on_a_thread_is_named_as_on_the_main_one(tmp_path):
    body = """
        def load():
            time.sleep(0.01)
        def train():
            for _ in range(20):
                load()
                step()
            print(sys.gettrace())
        thread = threading.Thread(target=train)
        thread.start()
        thread.join()
    """
    twin = captured(tmp_path, TORCH, body)
    assert twin.steps() == EARLY
    assert report("idle", twin.logs)["idle"][0]["name"].endswith(" load")


CHECKPOINTED = """
    from torch.utils.checkpoint import checkpoint
    net = nn.ModuleList(Block(16, 16) for _ in range(16))
    optimizer = torch.optim.SGD(net.parameters(), 0.0)
    for _ in range(50):
        x = up(torch.randn(8, 16, requires_grad=True))
        for layer in net:
            x = checkpoint(layer, x, use_reentrant=True, preserve_rng_state=False)
        down(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    # A device's thread frees the last backward late, and aborts if Python is shutting down by then.
    time.sleep(0.5)
"""
# PyTorch itself runs backward on a thread of its own for a tensor of any accelerator.
PRETEND_DEVICE = """
    from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
    _setup_privateuseone_for_python_backend("fake")
    torch.fake.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    empty = torch._C._acc.create_empty_tensor
    ops = torch.library.Library("aten", "IMPL")
    ops.impl("empty_strided", lambda size, _, dtype=None, **__: empty(size, dtype), "PrivateUse1")
    ops.impl("copy_", lambda to, *_: to, "PrivateUse1")

    class Up(torch.autograd.Function):
        forward = staticmethod(lambda _, x: empty(x.shape, x.dtype))
        backward = staticmethod(lambda _, x: torch.ones(x.shape))

    class Down(torch.autograd.Function):
        forward = staticmethod(lambda _, x: torch.ones(x.shape))
        backward = staticmethod(lambda _, x: empty(x.shape, x.dtype))

    up, down = Up.apply, Down.apply

    class Block(nn.Linear):
        def forward(self, x):
            return up(super().forward(down(x)))
"""
BACKWARD_ELSEWHERE = """
    from concurrent.futures import ThreadPoolExecutor
    pool, engine = ThreadPoolExecutor(1), torch.autograd._engine_run_backward

    def elsewhere(*arguments, **keywords):
        if threading.current_thread() is not threading.main_thread():
            return engine(*arguments, **keywords)
        return pool.submit(engine, *arguments, **keywords).result()

    torch.autograd._engine_run_backward = elsewhere
    Block, up, down = nn.Linear, torch.clone, torch.clone
"""


@recent
@pytest.mark.parametrize("setting", [PRETEND_DEVICE, BACKWARD_ELSEWHERE], ids=["device", "thread"])
def test_reentrant_checkpoints_whose_backward_has_its_own_thread(tmp_path, setting):
    twin = captured(tmp_path, TORCH, setting, CHECKPOINTED)
    assert "each SGD.step" in twin.summary.message("captured")
    assert twin.steps() == SETTLED


def test_optimizers_that_step_inside_backward(tmp_path):
    body = """
        for each in net.parameters():
            own = torch.optim.SGD([each], 0.01)
            each.register_post_accumulate_grad_hook(lambda _, own=own: own.step())
        for _ in range(15):
            net(torch.randn(8, 16)).sum().backward()
            net.zero_grad()
    """
    assert "each backward" in captured(tmp_path, TORCH, body).summary.message("captured")


def test_what_is_compiled_gets_the_same_graphs(tmp_path):
    body = """
        import logging
        logging.disable(logging.WARNING)  # Its lines tell the time.

        def backend(graph, _inputs):
            print(len(graph.graph.nodes))
            return graph.forward

        @torch.compile(backend=backend)
        def loss(x):
            return x.sin().sum()

        print(torch.compile(loss, backend=backend)(torch.ones(3)))
        print(torch.compile(lambda x: loss(x) + 1, backend=backend, fullgraph=True)(torch.ones(3)))
        print(torch._dynamo.disable(loss)(torch.ones(3)))
        annotated = torch.profiler.record_function("scope")(lambda x: x + 1)
        print(torch.compile(lambda x: annotated(x) + 1, backend=backend)(torch.ones(3)))
        inner = torch.compile(net, backend=backend)
        torch.compile(lambda x: inner(x) + 1, backend=backend)(torch.ones(16))
        whole_step = torch.compile(step, backend=backend)
        for _ in range(15):
            whole_step()
        model = torch.compile(net, backend=backend)
        for _ in range(15):
            step(model)
        torch.compile(optimizer.step, backend=backend)()
        print(dict(torch._dynamo.utils.counters["stats"]))
    """
    assert captured(tmp_path, TORCH, body).steps() == EARLY


@recent
def test_a_model_is_exported_traced_and_compiled_in_the_capture(tmp_path):
    body = """
        import warnings
        warnings.simplefilter("ignore")
        x = torch.ones(8, 16)

        def annotated(x):
            with torch.autograd.profiler.record_function("scripted"):
                return x + 1

        for index in range(15):
            step()
            net.eval()
            if index == 4:
                print(torch.fx.symbolic_trace(net).code)
                print(torch.jit.trace(net, x).inlined_graph.str().count("aten::"))
                print(torch.jit.script(net)(x).sum(), torch.func.vmap(net)(x).sum())
                print(torch.jit.script(annotated)(x).sum())
                for strict in (False, True):
                    print(len(torch.export.export(net, (x,), strict=strict).graph.nodes))
                print(torch._dynamo.optimize("eager", nopython=True)(net)(x).sum())
    """
    assert len(captured(tmp_path, TORCH, body).steps()) >= 5


@recent
def test_a_model_is_pickled_and_copied_whole(tmp_path):
    body = """
        import cloudpickle, copy, inspect, io, pickle, subprocess

        class Own(torch.optim.SGD):
            def step(self):
                return super().step()

        optimizer = Own(net.parameters(), 0.01)
        for index in range(15):
            step()
            if index == 5:
                print(len(pickle.dumps((net, torch.autograd.backward))) > 0, copy.deepcopy(net))
                torch.save(net, io.BytesIO())
                print(inspect.signature(net), inspect.signature(torch.compile))
                load = "import pickle, sys; pickle.load(sys.stdin.buffer).step()"
                pickled = cloudpickle.dumps(optimizer)
                subprocess.run([sys.executable, "-I", "-c", load], input=pickled, check=True)
    """
    assert len(captured(tmp_path, TORCH, body).steps()) >= 5


# There is no GPU here. This keeps CUDA's rule that waiting spoils a graph's capture.
PRETEND_GRAPHS = """
    capturing = False

    def forbidden(name):
        real = getattr(torch.autograd, name)
        def checked(*arguments):
            assert not capturing or print(name, "spoiled the graph")
            return real(*arguments)
        setattr(torch.autograd, name, checked)

    def synchronize(*_):
        assert not capturing or print("a wait spoiled the graph")

    forbidden("_disable_profiler")
    forbidden("_add_metadata_json")
    torch.cuda.is_initialized, torch.cuda.synchronize = (lambda: True), synchronize
    torch.cuda.is_current_stream_capturing = lambda: capturing
    x = torch.ones(8, 16)
"""


@pytest.mark.parametrize("warm_ups", [1, 12])
def test_nothing_starts_or_stops_while_a_stream_captures(tmp_path, warm_ups):
    body = f"""
        for _ in range({warm_ups}):
            step()
        capturing = True
        step()
        time.sleep(0.2)
        capturing = False
    """
    twin = twins(tmp_path, TORCH, PRETEND_GRAPHS, body)
    assert bool(twin.summary) == (warm_ups > 1)


@recent
def test_a_graphs_replays_are_the_steps(tmp_path):
    body = """
        native = torch._C._CUDAGraph
        native.capture_begin = lambda *_, **__: globals().update(capturing=True)
        native.capture_end = native.capture_end_pre = lambda _: globals().update(capturing=False)
        native.capture_end_post = native.instantiate = lambda *_: None
        native.replay = lambda _: x.copy_(x @ net[0].weight.detach())

        native.__init__ = lambda *_, **__: None
        native._has_graph_exec = True
        graph = torch.cuda.CUDAGraph.__new__(torch.cuda.CUDAGraph)
        graph.__init__()
        for _ in range(14):
            step()
        graph.capture_begin()
        step()
        graph.capture_end()
        for _ in range(50):
            graph.replay()
    """
    twin = captured(tmp_path, TORCH, PRETEND_GRAPHS, body)
    assert "each CUDAGraph.replay" in twin.summary.message("captured")
    assert twin.steps() == SETTLED


def test_only_the_gpus_in_use_are_asked_and_none_is_waited_for_without_end(tmp_path):
    body = """
        import types
        torch.cuda.is_initialized, torch.cuda.device_count = (lambda: True), (lambda: 4)
        torch.cuda.is_current_stream_capturing = lambda: False
        torch._C._cuda_hasPrimaryContext = lambda device: device in (1, 3)

        def current_stream(device):
            assert device in (1, 3) or print("took memory on", device)
            open(f"asked{device}", "w").close()
            return types.SimpleNamespace(query=lambda: device == 1 or index < 8)

        torch.cuda.current_stream = current_stream
        torch.cuda.synchronize = lambda *_: time.sleep(600)
        for index in range(9):
            step()
    """
    assert captured(tmp_path, TORCH, body).steps() == list(range(2, 8))
    assert {each.name for each in tmp_path.glob("asked*")} == {"asked1", "asked3"}


OWN_PROFILERS = {
    "scheduled": """
        from torch.profiler import profile, schedule
        with profile(schedule=schedule(wait=1, warmup=1, active=2, repeat=1)) as own:
            for _ in range(4):
                step()
                own.step()
    """,
    "autograd's": """
        with torch.autograd.profiler.profile() as own:
            step()
        own.events = lambda: own.function_events
    """,
    "on a thread": """
        def look():
            global own
            with torch.profiler.profile() as own:
                step()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    """,
}


@pytest.mark.parametrize("profiler", OWN_PROFILERS)
def test_the_scripts_own_profiler_starts_in_the_capture(tmp_path, profiler):
    before = """
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Its lines tell the time.
        for _ in range(9):
            step()
    """
    after = """
        print(sum(each.name == "aten::addmm" for each in own.events()))
        for _ in range(40):
            step()
        print(torch.autograd._profiler_enabled())
    """
    twin = twins(tmp_path, TORCH, before, OWN_PROFILERS[profiler], after)
    assert "profiles_itself" in twin.summary.codes if twin.summary else "itself" in twin.said


def test_an_annotation_that_lasts_from_one_capture_into_the_next(tmp_path):
    body = """
        for _ in range(5):
            step()
        with torch.profiler.record_function("epoch"):
            for _ in range(30):
                step()
        for _ in range(10):
            step()
    """
    twin = captured(tmp_path, TORCH, body)
    assert twin.steps() == SETTLED


def test_the_later_capture_is_not_tainted_by_the_early_one(tmp_path):
    peaks = []
    for skip in ([], ["--skip", 32]):
        (folder := tmp_path / str(len(skip))).mkdir()
        twin = captured(folder, TORCH, "for _ in range(50): step()", options=skip)
        peaks.append(report("memory", twin.logs)["allocators"][0]["peak_bytes"])
    assert peaks[0] == peaks[1]


def test_a_failed_hook_takes_all_out(tmp_path):
    body = """
        call, backward = nn.Module.__call__, torch.autograd.backward
        for index in range(50):
            step()
            if index == 4:
                torch.autograd._record_function_with_args_enter = None
        print(hasattr(nn.Module.__call__, "__wrapped__"), hasattr(torch.compile, "__wrapped__"))
        time.sleep(0.2)
        print(torch.autograd._profiler_enabled())
    """
    twin = twins(tmp_path, TORCH, body)
    assert "capture_failed" in twin.summary.codes


def test_an_unknown_version_gets_no_hook(tmp_path):
    (package := tmp_path / "torch").mkdir()
    (package / "__init__.py").write_text(
        "from types import SimpleNamespace as Names\n"
        "class profile:\n"
        "    def start(self): pass\n"
        "profiler, compiler = Names(profile=profile), Names()\n"
    )
    twin = twins(tmp_path, "import torch\nprint(vars(torch.profile.start))")
    assert "this torch cannot be followed" in twin.said
