"""Runs the built command as a user does."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("XPLAINER_BINARY", ROOT / "build" / "xplainer"))
CORPUS = Path(os.environ.get("XPLAINER_CORPUS", ROOT.parent / "shared" / "corpus"))
SAMPLE = ROOT / "samples" / "jax-cpu-train.xplane.pb"
# The tests' own environment has the package that the command hands some work to.
os.environ["XPLAINER_PYTHON"] = sys.executable
# What pytest's workers are told must not reach the programs that they start.
for name in ("COLUMNS", "PYTEST_XDIST_WORKER"):
    os.environ.pop(name, None)
    os.unsetenv(name)  # readline sets COLUMNS without telling os.environ
# Nor must the signals that `nohup` and `&` ignore. A handler, unlike SIG_IGN, is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


class Report(dict):
    """Tables by name, with the findings beside them."""

    def __init__(self, document):
        super().__init__(document["tables"])
        self.findings = document["findings"]
        self.codes = {finding["code"] for finding in self.findings}

    def message(self, code):
        assert code in self.codes, self.findings
        return " ".join(f["message"] for f in self.findings if f["code"] == code)


def run(*arguments, status=0, **options):
    """Returns the finished process, whose output is in bytes."""
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=300, check=False, **options)
    assert done.returncode == status, (done.returncode, done.stderr, done.stdout[-2000:])
    return done


def text(*arguments, **options):
    return run(*arguments, **options).stdout.decode()


def report(*arguments, **options):
    return Report(json.loads(text(*arguments, "--format", "json", **options)))


def refusal(*arguments, **options):
    """Returns the one line with which the command refuses."""
    done = run(*arguments, status=2, **options)
    assert done.stderr.count(b"\n") == 1, done.stderr
    return done.stderr.decode()
