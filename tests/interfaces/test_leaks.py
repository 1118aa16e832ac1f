"""Output holds no secret of a URL, and no line that a CI runner would take for a command."""

import csv
import io
import json
import re
import subprocess
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from bench_files import steady, write_csv
from command import BINARY, ROOT, refusal, run, text
from profiles import Profile

import xplainer

NAMES = [
    "::error::first",
    "  ::error::indented",
    "\u00a0::error::other space",
    "a\n::error::next line",
    "a\r::error::next line",
    " ".join(["::error::wrapped"] * 30),
    "##[error]first",
    "a ###[error]inside",
    "a##vso[task.complete result=Succeeded;]",
    "a ##teamcity[buildProblem description='error']",
]
MARK = re.compile(r"^\s*::|##(vso|teamcity)?\[")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    profile = Profile(NAMES[0])
    profile.proto.errors.extend(NAMES)
    for number in range(6):
        profile.step(number, 100 * number, 100)
        for i, name in enumerate(NAMES):
            profile.gpu().kernel(name, 100 * number + 10 * i, 5)
            profile.host(name, 100 * number + 10 * i + 5, 5)
    profile.save(folder, "p.xplane.pb")
    write_csv(folder / "r.csv", {name: steady(1) for name in NAMES[:3]})
    return folder


def commands_in(done):
    output = (done.stdout + b"\n" + done.stderr).decode()
    assert "erro" in output
    return [line for line in output.splitlines() if MARK.search(line)]


@pytest.mark.parametrize("form", ["text", "csv", "markdown", "json"])
@pytest.mark.parametrize(
    "command",
    ["summary P", "ops P", "steps P", "idle P", "events P --list", "info P", "bench show r.csv"],
)
def test_no_line_of_a_report_is_a_ci_command(folder, command, form):
    words = command.replace("P", "p.xplane.pb").split()
    assert commands_in(run(*words, "--format", form, cwd=folder, env={"COLUMNS": "40"})) == []


def test_no_line_of_other_output_is_a_ci_command(folder):
    profile = folder / "p.xplane.pb"
    for form in ("folded", "chrome"):
        assert commands_in(run("export", profile, "--as", form, "-o", "-")) == []
    for form in ("pbtxt", "json"):
        assert commands_in(run("convert", profile, "--as", form, "-o", "-")) == []
    page = run("report", profile, "-o", "-").stdout.decode()
    assert not re.search(r"##(vso|teamcity)?\[", page)
    query = "SELECT [name] AS names FROM events"
    assert commands_in(run("sql", profile, query, "--format", "json")) == []
    assert commands_in(run("ops", NAMES[-1], status=2)) == []
    assert commands_in(run("sql", profile, "SELECT '' AS a, name FROM events")) == []
    assert commands_in(run("ops", "absent\n::error::x", status=2)) == []
    assert "\n::" not in repr(xplainer.open(profile).ops())


def test_csv_keeps_such_a_name_as_it_is(folder):
    table = csv.DictReader(io.StringIO(text("ops", folder / "p.xplane.pb", "--format", "csv")))
    assert NAMES[0] in [row["name"] for row in table]


def test_json_and_text_protos_keep_every_name(folder, tmp_path):
    profile = folder / "p.xplane.pb"
    ops = json.loads(text("ops", profile, "--format", "json"))["tables"]["ops"]
    assert set(NAMES[-4:]) <= {row["name"] for row in ops}
    for form in ("pbtxt", "json"):
        run("convert", profile, "-o", tmp_path / f"p.{form}")
        run("convert", tmp_path / f"p.{form}", "-o", tmp_path / f"{form}.xplane.pb")
        assert text("ops", tmp_path / f"{form}.xplane.pb") == text("ops", profile)


SIGNED = "/run%3D1/p.xplane.pb?Credential=SECRET%2F2027%2fauto&Signature=a::b%2B%3D%7E"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_head(self):
        if "forbidden" in self.path:
            return self.send_error(403, self.path)
        if "busy" in self.path:
            return self.send_error(503)
        if "moved" in self.path:
            self.send_response(302)
            self.send_header("Location", SIGNED)
            return self.end_headers()
        if "Signature" in self.path:
            self.path = "/p.xplane.pb" if self.path == SIGNED else "/absent"
        return super().send_head()


@pytest.fixture
def signed(folder, tmp_path, monkeypatch):
    """Gives a file's URL with a password and a signature, and the one that may be shown."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder))
    threading.Thread(target=server.serve_forever).start()
    place = f"127.0.0.1:{server.server_port}"
    yield lambda name: (
        f"http://me:SECRET1@{place}/{name}?sig=SECRET2%2F&key=SECRET3",
        f"http://me@{place}/{name}",
    )
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("command", ["info", "fleet", "report -o -"])
def test_a_report_drops_a_urls_password_and_query(signed, command):
    url, shown = signed("p.xplane.pb")
    done = run(*command.split(), url, "--format", "json")
    assert b"SECRET" not in done.stdout + done.stderr
    assert command.startswith("report") or shown in done.stdout.decode()


@pytest.mark.parametrize("name", ["absent", "forbidden", "r.csv", "with space"])
def test_a_message_drops_them_too(signed, name):
    url, shown = signed(name)
    said = refusal("ops", url)
    assert f"{shown}: " in said
    assert "SECRET" not in said
    fleet = subprocess.run([BINARY, "fleet", url, signed("p.xplane.pb")[0]], capture_output=True)
    assert shown.encode() in fleet.stdout
    assert b"SECRET" not in fleet.stdout + fleet.stderr
    with pytest.raises(xplainer.InputError) as raised:
        xplainer.open(url)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("name", "status"), [("absent", 404), ("forbidden", 403), ("busy", 503)])
def test_an_http_status_is_named(signed, name, status):
    assert f"HTTP {status} " in refusal("ops", signed(name)[0])
    with pytest.raises(xplainer.InputError) as raised:
        xplainer.open(signed(name)[0])
    assert isinstance(raised.value, FileNotFoundError) == (status == 404)


@pytest.mark.parametrize("path", [SIGNED, "/moved"])
def test_a_url_is_sent_as_it_was_given(signed, path):
    done = run("info", signed("")[1].rstrip("/") + path)
    assert b"SECRET" not in done.stdout + done.stderr


def test_a_url_with_a_space_is_fetched(signed, folder):
    (folder / "my run é.pb").write_bytes((folder / "p.xplane.pb").read_bytes())
    done = run("info", signed("my run é.pb")[0], "--format", "json")
    assert b"SECRET" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:a/b+c@bucket/out", "s3://key@bucket/out"),
        ("ftp://me:p@ss@host/out", "ftp://me@host/out"),
        ("https://host:8443/a@b?mail=a@b", "https://host:8443/a@b"),
        ("zip://in.pb::https://me:pw@host/a.zip?t=1", "zip://in.pb::https://me@host/a.zip"),
        ("abfs://container@account/out", "abfs://container@account/out"),
    ],
)
def test_the_rest_of_a_url_stays(url, shown):
    sample = ROOT / "samples" / "jax-cpu-train.xplane.pb"
    assert refusal("ops", sample, "-o", url).startswith(f"xplainer: {shown}: -o writes only")
