"""Starts `xplainer view` on loopback, and asks it things."""

import http.client
import json
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from command import BINARY
from profiles import Profile


class Viewer:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().decode().strip()
        assert self.url.startswith("http://127.0.0.1:"), (self.url, process.stderr.read())
        self.port = urlsplit(self.url).port
        self.token = self.url.partition("?token=")[2]

    def get(self, target, method="GET", token=True, **headers):
        if token:
            target += f"{'&' if '?' in target else '?'}token={self.token}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, target, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def ask(self, route, window=None, **parameters):
        if window:
            parameters |= {"from": window[0], "to": window[1]}
        status, body = self.get(f"/api/{route}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)


@contextmanager
def viewing(*arguments, browser=False, **options):
    command = [BINARY, "view", *map(str, arguments), *([] if browser else ["--no-browser"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as p:
        try:
            yield Viewer(p)
            assert p.poll() is None, p.stderr.read()
            p.send_signal(signal.SIGTERM)
            assert p.wait(60) == 0
        finally:
            p.kill()


def rows(reply, name):
    (table,) = (table for table in reply["tables"] if table["name"] == name)
    names = [column["name"] for column in table["columns"]]
    return [dict(zip(names, row, strict=True)) for row in table["rows"]]


def launches():
    """A GPU with two kernels of one launch, and a thread whose annotations cross."""
    profile = Profile()
    profile.host("outer", 0, 600)
    profile.host("launch", 100, 100, correlation_id=7)
    profile.host("crossing", 500, 500)
    profile.gpu().kernel("gemm", 300, 200, correlation_id=7, note="first")
    profile.gpu().kernel("gemm", 600, 300, correlation_id=7, note="second")
    return profile
