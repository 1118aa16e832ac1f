"""Completion in real shells, and progress on a terminal."""

import os
import pty
import select
import subprocess

import pytest
from command import BINARY, SAMPLE, refusal

SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(xplainer completion bash)"),
    "zsh": (
        ["zsh", "-f", "-i"],
        "autoload compinit; compinit -uD; source <(xplainer completion zsh)",
    ),
}
# What is typed before a tab, and what it becomes.
COMPLETIONS = {
    "roof": "roofline",
    "topo ri": "topo ring",
    "ops a --salv": "ops a --salvage",
    "ops --by sc": "ops --by scope",
    "bench compare --format mark": "bench compare --format markdown",
    "export --as parq": "export --as parquet",
    "ops host.x": "ops host.xplane.pb",
    "ops -o host.x": "ops -o host.xplane.pb",
}


def read_until(screen, wanted):
    shown = b""
    while wanted not in shown:
        assert select.select([screen], [], [], 60)[0], shown
        shown += os.read(screen, 4096)


@pytest.fixture
def place(tmp_path):
    (tmp_path / "host.xplane.pb").touch()
    path = f"{BINARY.parent}:{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": {"PATH": path, "HOME": str(tmp_path), "TERM": "xterm"}}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes(shell, place, tmp_path):
    command, setup = SHELLS[shell]
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(["setsid", "--ctty", *command], **streams, **place) as process:
        try:
            # A shell may draw its prompt twice, so each is a new one.
            os.write(screen, f"{setup}; PS1=0'> '\n".encode())
            read_until(screen, b"0> ")
            for done, typed in enumerate(COMPLETIONS, 1):
                # Ctrl-A goes back to the line's start.
                line = f"xplainer {typed}\t\x01PS1={done}'> '; echo >>typed \n"
                os.write(screen, line.encode())
                read_until(screen, f"{done}> ".encode())
        finally:
            process.kill()
    assert (tmp_path / "typed").read_text().splitlines() == [
        f"xplainer {line}" for line in COMPLETIONS.values()
    ]


def test_fish_completes(place):
    asks = "; ".join(f"complete -C 'xplainer {typed}'" for typed in COMPLETIONS)
    command = ["fish", "--no-config", "-c", f"xplainer completion fish | source; {asks}"]
    said = subprocess.check_output(command, text=True, **place)
    assert said.split() == [line.split()[-1] for line in COMPLETIONS.values()]
    assert "bash, fish or zsh" in refusal("completion", "csh")


def test_a_long_scan_shows_progress(tmp_path):
    (first := tmp_path / "0.xplane.pb").write_bytes(SAMPLE.read_bytes())
    for number in range(1, 3000):
        os.link(first, tmp_path / f"{number}.xplane.pb")
    screen, terminal = pty.openpty()
    command = [BINARY, "summary", tmp_path, "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        try:
            read_until(screen, b"iB\r")
        finally:
            process.kill()
