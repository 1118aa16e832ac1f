"""What `replay run` sends, and what it does when the master or the log is at fault."""

import itertools
import os
import signal
import threading
import time

import grpc
import pytest
from command import refusal, report
from live import Fake, closed_port, hang, started
from replay_logs import op, session_start, step, tf_message, write_log

LINK = 'link {{ device_id: {} type: "StreamExecutor" strength: 1 }}'
RESULT = step().run_step_response.SerializeToString()


def answer(*_):
    return RESULT


def meet(steps):
    """A handler whose steps end only when that many are waiting."""
    arrivals, together = itertools.count(1), threading.Event()

    def handler(_, context):
        context.add_callback(together.set)
        if next(arrivals) == steps:
            together.set()
        together.wait(60)
        return RESULT

    return handler


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log", [*session_start(), step(), step()])


def replay(tmp_path, ops, master, *options, **keywords):
    log = write_log(tmp_path / "log", ops)
    return report("replay", "run", log, "--target", master.address, *options, **keywords)


def test_handles_versions_and_request_ids_are_remapped(tmp_path):
    calls = """
        extend_session { session_handle: "s" } extend_session_response { new_graph_version: 1 }
        extend_session { session_handle: "s" } extend_session_response { new_graph_version: 2 }
        partial_run_setup { session_handle: "s" request_id: 5 } partial_run_setup_response { partial_run_handle: "0" }
        run_step { session_handle: "s" partial_run_handle: "0" request_id: 6 } run_step_response { }
        make_callable { session_handle: "s" request_id: 7 } make_callable_response { }
        run_callable { session_handle: "s" request_id: 8 } run_callable_response { }
        release_callable { session_handle: "s" } release_callable_response { }"""  # noqa: E501
    with Fake(
        ExtendSession=lambda *_: b"\x20\x29",
        PartialRunSetup=lambda *_: b"\n\x01p",
        MakeCallable=lambda *_: b"\x08\x09",
    ) as master:
        replay(tmp_path, [*session_start(), *map(op, calls.strip().splitlines())], master)
    expected = {
        "ExtendSession": ["", "current_graph_version: 41"],
        "PartialRunSetup": [""],
        "RunStep": ['partial_run_handle: "p" options { } store_errors_in_response_body: true'],
        "MakeCallable": ["options { run_options { } }"],
        "RunCallable": ["handle: 9"],
        "ReleaseCallable": ["handle: 9"],
        "CloseSession": [""],
    }
    for method, texts in expected.items():
        assert master.requests(method) == [
            tf_message(f"{method}Request", f'session_handle: "live" {text}') for text in texts
        ]


@pytest.mark.parametrize("allowed", [False, True])
def test_reset_and_cluster_def_need_their_flags(tmp_path, allowed):
    ops = [*session_start(), step(), op("reset_request { } reset_request_response { }")]
    ops[1].create_session.config.cluster_def.job.add(name="worker")
    ops[1].create_session.config.gpu_options.allow_growth = True
    ops[2].run_step.options.debug_options.debug_tensor_watch_opts.add(node_name="y")
    flags = ["--allow-reset", "--allow-cluster-def"] if allowed else []
    with Fake(RunStep=answer) as master:
        result = replay(tmp_path, ops, master, *flags)
    (creation,) = master.requests("CreateSession")
    assert creation.config.HasField("cluster_def") == allowed
    assert creation.config.gpu_options.allow_growth
    assert creation.target == f"grpc://{master.address}"
    assert master.methods()[-1] == ("Reset" if allowed else "CloseSession")
    assert not master.requests("RunStep")[0].options.HasField("debug_options")
    withheld = set() if allowed else {"reset_skipped", "cluster_def_dropped"}
    assert result.codes == {"debug_options_dropped", "devices_not_compared", *withheld}


def test_a_session_from_before_the_recording_is_never_addressed(tmp_path):
    with Fake() as master:
        result = replay(tmp_path, [step()], master, status=3)
    assert master.methods() == ["ListDevices"]
    assert "calls_not_replayed" in result.codes


def test_a_call_that_the_client_sent_again_runs_once(tmp_path):
    lost, resent = step(), step()
    lost.ClearField("run_step_response")
    lost.run_step.request_id = resent.run_step.request_id = 12
    with Fake(RunStep=answer) as master:
        result = replay(tmp_path, [*session_start(), lost, resent], master)
    assert master.methods().count("RunStep") == 1
    assert result.codes == {"failed_calls_skipped"}


def test_failures_are_compared_by_code_alone(tmp_path):
    ops = [*session_start(), step(), step(), step()]
    for call, code in zip(ops[2:4], ("INVALID_ARGUMENT", "NOT_FOUND"), strict=True):
        call.run_step_response.CopyFrom(tf_message("RunStepResponse", f"status_code: {code}"))
    with Fake(RunStep=lambda *_: b"\x18\x03\x22\x02no") as master:
        rows = replay(tmp_path, ops, master, status=1)["mismatches"]
    assert [(row["index"], row["tensor"], row["recorded"], row["replayed"]) for row in rows] == [
        (3, None, "NOT_FOUND", "INVALID_ARGUMENT: no"),
        (4, None, "OK", "INVALID_ARGUMENT: no"),
    ]


def test_a_result_under_another_name_is_missing(tmp_path):
    with Fake(RunStep=answer) as master:
        rows = replay(tmp_path, [*session_start(), step(name="a:0")], master, status=1)[
            "mismatches"
        ]
    assert [(r["tensor"], r["cause"]) for r in rows] == [("a:0", "missing"), ("y:0", "unexpected")]


def test_nothing_is_sent_from_a_damaged_log(log):
    log.write_bytes(log.read_bytes()[:-1] + b"?")
    with Fake() as master:
        assert "record 3" in refusal("replay", "run", log, "--target", master.address)
    assert master.calls == []


@pytest.mark.parametrize(
    ("listening", "timeout", "cause"),
    [(False, "60s", "UNAVAILABLE"), (True, "300ms", "within 300 ms")],
)
def test_an_unreachable_target_is_named(log, listening, timeout, cause):
    with closed_port(listening) as address:
        error = refusal("replay", "run", log, "--target", address, "--timeout", timeout)
    assert address in error
    assert cause in error


def test_a_hung_step_is_named_and_its_session_closed(log):
    # The limit is for every call, so a busy machine may need a longer one to get that far.
    for seconds in (1, 3, 9):
        with Fake(RunStep=hang()) as master:
            options = ("--target", master.address, "--timeout", f"{seconds}s")
            error = refusal("replay", "run", log, *options)
        if master.methods()[-2:] == ["RunStep", "CloseSession"]:
            break
    assert f"no answer to call 2 (run_step of y:0) within {seconds}.00 s" in error
    assert master.methods()[-1] == "CloseSession"


def test_a_slow_consumer_lets_its_producer_go_ahead_within_the_timeout(tmp_path):
    take, put = step(start_us=1000, duration_us=10**9), step(start_us=2000, duration_us=10**9)
    for seconds in (1, 3, 9):
        with Fake(RunStep=meet(2)) as master:
            log = write_log(tmp_path / "log", [*session_start(), take, put])
            options = ("--target", master.address, "--timeout", f"{seconds}s")
            with started("replay", "run", log, *options) as process:
                output, errors = process.communicate(timeout=60)
        if process.returncode == 0:
            break
    assert "1 call went ahead" in output, errors


def test_a_step_never_goes_ahead_of_the_nodes_that_it_needs(tmp_path):
    extend = op("""extend_session { session_handle: "s" } extend_session_response { }
        start_time_us: 1200 end_time_us: 1300""")
    first, second = step(start_us=1000), step(start_us=1050, duration_us=500)
    third = step(start_us=1400, duration_us=200)
    with Fake(RunStep=meet(3)) as master:
        replay(tmp_path, [*session_start(), first, extend, second, third], master)
    assert master.methods()[2:].count("RunStep") == 3
    assert "RunStep" in master.methods()[master.methods().index("ExtendSession") :]


def test_a_target_that_dies_is_named(log):
    arrived = threading.Event()
    with (
        Fake(RunStep=hang(arrived)) as master,
        started("replay", "run", log, "--target", master.address) as process,
    ):
        assert arrived.wait(60)
        master.server.stop(0)
        assert process.wait(60) == 2
        assert "call 2 (run_step of y:0) failed with UNAVAILABLE" in process.stderr.read()


def test_a_server_of_another_kind_is_named(log):
    with Fake(ListDevices=lambda _, call: call.abort(grpc.StatusCode.UNIMPLEMENTED, "")) as server:
        assert "tf.distribute.Server" in refusal("replay", "run", log, "--target", server.address)


@pytest.mark.parametrize("send", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_cancels_the_step_and_closes_the_session(log, tmp_path, send):
    arrived, cancelled = threading.Event(), threading.Event()
    with (
        Fake(RunStep=hang(arrived, cancelled)) as master,
        started(
            *("replay", "run", log, "--target", master.address, "--bench", tmp_path / "out"),
            through=["env", "--default-signal=HUP"],
        ) as process,
    ):
        assert arrived.wait(60)
        process.send_signal(send)
        assert process.wait(60) == -send
        assert cancelled.wait(60)
    assert master.methods()[-1] == "CloseSession"
    assert list(tmp_path.iterdir()) == [log]


def test_a_session_that_opens_after_an_interrupt_is_closed(log):
    arrived, interrupted = threading.Event(), threading.Event()

    def create(*_):
        arrived.set()
        interrupted.wait(60)
        time.sleep(0.1)  # Past the 50 ms at which a waiting call looks for an interrupt.
        return b"\n\x04live"

    with (
        Fake(CreateSession=create) as master,
        started("replay", "run", log, "--target", master.address) as process,
    ):
        assert arrived.wait(60)
        process.terminate()
        interrupted.set()
        process.wait(60)
    assert master.methods()[-1] == "CloseSession"


def test_an_http_proxy_in_the_environment_is_not_contacted(log):
    with Fake(RunStep=answer) as master, closed_port() as proxy:
        variables = {**os.environ, "grpc_proxy": f"http://{proxy}", "no_grpc_proxy": ""}
        result = report("replay", "run", log, "--target", master.address, env=variables)
    assert result["totals"][0]["tensors_compared"] == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rtol", "-1"], "0 or more"),
        (["--repeat", "0"], "1 or more"),
        (["--timeout", "0"], "at least 1ms"),
        (["--bench", "log"], "a file of its own"),
        (["--bench", "a", "--profile", "./a"], "a file of its own"),
        (["--bench", "absent/a"], "cannot write"),
    ],
)
def test_bad_options_are_refused_before_any_call(log, options, cause):
    with Fake() as master:
        error = refusal("replay", "run", log, "--target", master.address, *options, cwd=log.parent)
    assert cause in error
    assert master.calls == []


@pytest.mark.parametrize(
    "target", ["localhost", "localhost:0", "localhost:65536", "a b:1", "::1:2"]
)
def test_a_target_must_be_a_host_and_a_port(log, target):
    assert "takes HOST:PORT" in refusal("replay", "run", log, "--target", target)


def gpus(model, *peers):
    """A listing with one GPU for each list of peers."""
    return " ".join(
        f"""local_device {{ name: "/job:a/replica:0/task:0/device:GPU:{number}" device_type: "GPU"
            physical_device_desc: "device: {number}, name: {model}, pci bus id: 0000:0{number}:00.0"
            locality {{ links {{ {" ".join(LINK.format(peer) for peer in linked)} }} }} }}"""
        for number, linked in enumerate(peers)
    )


@pytest.mark.parametrize("filtered", [False, True])
def test_devices_and_links_are_compared_before_the_first_call(tmp_path, filtered):
    ops = session_start(devices=gpus("V100", [1], [0]))
    ops[1].create_session.config.device_filters.extend(["/job:a"] * filtered)
    live = tf_message("ListDevicesResponse", gpus("A100", [], [], [])).SerializeToString()
    with Fake(ListDevices=lambda *_: live) as master:
        result = replay(tmp_path, ops, master)
    assert master.methods()[0] == "ListDevices"
    changes = sorted(row["change"] for row in result["device_differences"])
    assert changes == ["added_device"] * (not filtered) + ["lost_link"] * 2
    assert result.codes == {"devices_differ", "device_model_differs"}


def test_a_replay_of_a_cut_log_cannot_tell(log):
    with Fake(RunStep=answer) as master:
        report("replay", "run", log, "--target", master.address)
        log.write_bytes(log.read_bytes()[:-5])
        result = report("replay", "run", log, "--target", master.address, status=3)
    assert "truncated_log" in result.codes
    assert result["mismatches"] == []
