"""Servers and long-running commands for the tests that use the network, all on loopback."""

import json
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from command import BINARY, Report
from replay_logs import tf_class

MASTER = "/tensorflow.MasterService/"


class Scenarios:
    """Calls the functions of tf_scenarios.py in its own process."""

    def __init__(self, process):
        self.process = process

    def __getattr__(self, name):
        def call(*arguments):
            print(json.dumps([name, *arguments], default=str), file=self.process.stdin, flush=True)
            answer = json.loads(self.process.stdout.readline())
            assert "error" not in answer, answer["error"]
            return answer["result"]

        return call


@contextmanager
def started(*arguments, through=(), **options):
    """`through` is a program that sets the process up, such as `env`, with its arguments."""
    command = [*through, BINARY, *map(str, arguments), "--format", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0, send=signal.SIGINT):
    """Interrupts a command, and gives its report."""
    process.send_signal(send)
    output, errors = process.communicate(timeout=60)
    assert process.returncode == status, errors
    return Report(json.loads(output))


@contextmanager
def recording(target, log, **options):
    """A proxy, with its `url` and `address`."""
    with started("replay", "record", "--target", target, "-o", log, **options) as proxy:
        proxy.url = proxy.stdout.readline().strip()
        assert proxy.url.startswith("grpc://127.0.0.1:"), proxy.stderr.read()
        proxy.address = proxy.url.removeprefix("grpc://")
        yield proxy


def record(target, log, scenario, *arguments):
    with recording(target, log) as proxy:
        result = scenario(proxy.url, *arguments)
        finish(proxy)
    return result


def channel_to(address):
    return grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])


@contextmanager
def closed_port(listening=False):
    """A port of ours that refuses connections, or that takes them and says nothing."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield f"127.0.0.1:{held.getsockname()[1]}"


class Fake(grpc.GenericRpcHandler):
    """A server for injecting faults. `handlers` maps a method's last name to a function of the
    request's bytes and the context, or to a gRPC handler. The rest act as an idle master."""

    def __init__(self, **handlers):
        self.handlers = handlers
        self.calls = []
        self.server = grpc.server(ThreadPoolExecutor(8), handlers=[self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop(0).wait()

    def service(self, details):
        method = details.method.rpartition("/")[2]
        handler = self.handlers.get(method)
        if isinstance(handler, grpc.RpcMethodHandler):
            return handler

        def answer(request, context):
            self.calls.append((method, request))
            if handler:
                return handler(request, context)
            return b"\n\x04live" if method == "CreateSession" else b""

        return grpc.unary_unary_rpc_method_handler(answer)

    def methods(self):
        return [method for method, _ in self.calls]

    def requests(self, method):
        return [tf_class(f"{method}Request").FromString(r) for m, r in self.calls if m == method]


def hang(arrived=None, cancelled=None):
    """A handler that never answers, and sets events when it is called and when it is cancelled."""

    def handler(_, context):
        ended = cancelled or threading.Event()
        context.add_callback(ended.set)
        if arrived:
            arrived.set()
        ended.wait(60)
        return b""

    return handler
