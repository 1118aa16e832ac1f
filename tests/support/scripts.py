"""Runs scripts, none of which knows of xplainer, under `xplainer run`."""

import json
import sys
import textwrap

from command import Report, run


def script(folder, *parts, name="train.py"):
    path = folder / name
    path.write_text("".join(map(textwrap.dedent, parts)))
    return path


def profiled(folder, *parts, options=(), **settings):
    """Gives the summary of a script that prints nothing. Its profile is in folder/logs."""
    command = [sys.executable, script(folder, *parts)]
    done = run(
        "run", "-o", folder / "logs", "--format", "json", *options, "--", *command, **settings
    )
    return Report(json.loads(done.stdout))


def timed_steps(steps):
    """The numbers of those that have a period."""
    return [row["step"] for row in steps["steps"] if row["period_ps"] is not None]
