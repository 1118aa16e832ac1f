"""The newcomer's guide, run as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from command import ROOT, report


@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_its_commands_do_what_it_says(tmp_path, framework):
    guide = (ROOT / "docs" / "guide.md").read_text()
    scripts = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    (script,) = [each for each in scripts if f"import {framework}" in each]
    (tmp_path / "train.py").write_text(script)
    commands = "\n".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    said = subprocess.check_output(
        ["bash", "-e", "-c", commands], cwd=tmp_path, env={**os.environ, "PATH": path}, text=True
    )
    assert said.endswith("The gate exits with 1\n")
    assert report("summary", tmp_path / "logs")["advice"][0]["name"].endswith("load_batch")
    first_cause = re.search(r"^\|--.*\n\| ([^|]+) \|", (tmp_path / "comment.md").read_text(), re.M)
    assert first_cause[1].endswith("load_batch")
