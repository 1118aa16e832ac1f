"""What `replay record` passes on, and what it keeps when things go wrong."""

import signal
import threading

import grpc
import pytest
from command import refusal, report
from live import MASTER, Fake, channel_to, closed_port, finish, hang, recording, started
from replay_logs import kinds, read_log

REQUEST = b"\n\x01s"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def statuses(log):
    return [call["status"] for call in report("replay", "show", log)["calls"]]


def test_errors_metadata_and_deadlines_pass_through(log):
    seen = {}

    def fail(_, context):
        seen.update(context.invocation_metadata(), left=context.time_remaining())
        context.send_initial_metadata([("first", "1")])
        context.set_trailing_metadata([("last-bin", b"\xff")])
        context.abort(grpc.StatusCode.NOT_FOUND, "naïve " * 500)

    with (
        Fake(RunStep=fail) as master,
        recording(master.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        call = channel.unary_unary(MASTER + "RunStep").future(REQUEST, 500, [("tf-rpc", "yes")])
        assert (call.code(), call.details()) == (grpc.StatusCode.NOT_FOUND, "naïve " * 500)
        assert call.initial_metadata() == (("first", "1"),)
        assert call.trailing_metadata() == (("last-bin", b"\xff"),)
        assert finish(proxy)["recorded"] == [{"kind": "run_step", "count": 1}]
    assert seen["tf-rpc"] == "yes"
    assert 400 < seen["left"] < 520
    assert statuses(log) == ["NOT_FOUND"]
    assert read_log(log)[0].WhichOneof("response") is None


@pytest.mark.parametrize("service", [MASTER, "/other.Service/"])
def test_cancellation_reaches_the_target(log, service):
    arrived, cancelled = threading.Event(), threading.Event()
    with (
        Fake(RunStep=hang(arrived, cancelled)) as master,
        recording(master.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        call = channel.unary_unary(service + "RunStep").future(REQUEST)
        assert arrived.wait(60)
        call.cancel()
        assert cancelled.wait(30)
        finish(proxy)
    if service == MASTER:
        assert statuses(log) == ["CANCELLED"]


def test_streams_of_other_services_pass_through_with_a_note(log):
    def echo(requests, context):
        yield from (request * 2 for request in requests)
        context.abort(grpc.StatusCode.OUT_OF_RANGE, "no more")

    with (
        Fake(Echo=grpc.stream_stream_rpc_method_handler(echo)) as target,
        recording(target.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        replies = channel.stream_stream("/other.Service/Echo")(iter([b"a", b"", b"c"]))
        assert [next(replies) for _ in range(3)] == [b"aa", b"", b"cc"]
        with pytest.raises(grpc.RpcError, match="no more"):
            next(replies)
        assert "/other.Service/Echo" in proxy.stderr.readline()
        assert finish(proxy).codes == {"unrecorded_calls"}
    assert log.read_bytes() == b""


def test_answered_calls_survive_a_kill(log):
    with (
        Fake() as master,
        recording(master.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        channel.unary_unary(MASTER + "CreateSession")(b"")
        for _ in range(50):
            channel.unary_unary(MASTER + "RunStep")(REQUEST)
        proxy.kill()
    assert kinds(read_log(log)) == ["new_replay_session", "create_session", *["run_step"] * 50]


def test_stopping_ends_the_calls_in_flight(log):
    arrived = threading.Event()
    with (
        Fake(RunStep=hang(arrived)) as master,
        recording(master.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        call = channel.unary_unary(MASTER + "RunStep").future(REQUEST)
        assert arrived.wait(60)
        finish(proxy, send=signal.SIGTERM)
        assert call.code() != grpc.StatusCode.OK
    assert statuses(log) == ["CANCELLED"]


def test_a_full_disk_ends_the_recording_at_once(log):
    with (
        Fake() as master,
        recording(master.address, log, through=["prlimit", "--fsize=1000"]) as proxy,
        channel_to(proxy.address) as channel,
    ):
        step, answered = channel.unary_unary(MASTER + "RunStep"), 0
        while (call := step.future(REQUEST)).code() == grpc.StatusCode.OK:
            answered += 1
        assert "cannot write" in call.details()
        assert proxy.wait(60) == 2
        assert f"{log}: cannot write: File too large" in proxy.stderr.read()
    assert len(read_log(log)) == answered > 0


def test_a_dead_target_is_the_clients_error_and_a_note(log):
    with (
        closed_port() as target,
        recording(target, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        call = channel.unary_unary(MASTER + "ListDevices").future(b"")
        assert call.code() == grpc.StatusCode.UNAVAILABLE
        assert target in finish(proxy).message("target_unavailable")


def test_a_session_opens_even_if_its_devices_cannot_be_listed(log):
    with (
        Fake(ListDevices=lambda _, call: call.abort(grpc.StatusCode.INTERNAL, "no")) as master,
        recording(master.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        assert channel.unary_unary(MASTER + "CreateSession")(b"") == b"\n\x04live"
        assert finish(proxy).codes == {"no_recorded_devices"}
    assert not read_log(log)[0].new_replay_session.HasField("devices")


def test_a_bare_port_is_on_loopback(log):
    with (
        closed_port() as target,
        started("replay", "record", "--listen", ":0", "--target", target, "-o", log) as proxy,
    ):
        assert proxy.stdout.readline().startswith("grpc://127.0.0.1:")


def test_a_proxy_that_cannot_start_leaves_the_old_log(log):
    log.write_bytes(b"old")
    with Fake() as taken, closed_port() as target:
        record = ("replay", "record", "--target", target, "-o", log, "--listen")
        assert "cannot listen" in refusal(*record, taken.address)
        assert "call itself" in refusal(*record, target.replace("127.0.0.1", "localhost"))
    assert log.read_bytes() == b"old"


def test_a_request_that_is_no_message_leaves_the_log_readable(log):
    with (
        Fake(RunStep=lambda _, call: call.abort(grpc.StatusCode.INTERNAL, "no parse")) as master,
        recording(master.address, log) as proxy,
        channel_to(proxy.address) as channel,
    ):
        assert channel.unary_unary(MASTER + "RunStep").future(b"\xff").details() == "no parse"
    assert statuses(log) == ["INTERNAL"]
