"""The GitHub Action: its metadata, the manual's workflow, and its script as a runner starts it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from command import BINARY, ROOT
from diff_profiles import Op, write_steps


def gate(folder, **inputs):
    files = {name: folder / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    for file in files.values():
        file.write_text("")
    environment = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "RUNNER_TEMP": folder}
    done = subprocess.run(
        [ROOT / "scripts" / "github-gate"],
        cwd=folder,
        env=environment | files | {"FAIL_ABOVE": "", "FAIL_ON": ""} | inputs,
        capture_output=True,
        check=False,
    )
    outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    assert int(outputs["status"]) == done.returncode
    return done.returncode, files["GITHUB_STEP_SUMMARY"].read_text(), outputs.get("report")


@pytest.fixture
def sides(tmp_path):
    for side, us in ("old runs", 1000), ("new runs", 1500):
        for run in range(3):
            (tmp_path / side).mkdir(exist_ok=True)
            write_steps(tmp_path / side / f"{run}.xplane.pb", [Op("fusion", us + run)])
    return ["\n".join(f"{s} runs/{run}.xplane.pb" for run in range(3)) for s in ("old", "new")]


def test_a_slowdown_fails_with_its_cause_and_a_report(tmp_path, sides):
    status, summary, report = gate(tmp_path, BASE=sides[0], CANDIDATE=sides[1], FAIL_ABOVE="3%")
    assert status == 1
    assert "| mlp " in summary
    assert "mlp" in Path(report).read_text()
    assert gate(tmp_path, BASE=sides[1], CANDIDATE=sides[0], FAIL_ABOVE="3%")[0] == 0


def test_totals_alone(tmp_path, sides):
    both = {"BASE": sides[0], "CANDIDATE": sides[1]}
    assert gate(tmp_path, **both, FAIL_ON="launches=0%")[0] == 0
    assert gate(tmp_path, **both, FAIL_ON="launches=0%\npeak_memory_bytes=5%")[0] == 3


def test_it_never_passes_without_a_gate_or_an_input(tmp_path, sides):
    assert gate(tmp_path, BASE=sides[0], CANDIDATE=sides[1])[0] == 2
    assert gate(tmp_path, BASE="$(touch ran)", CANDIDATE=sides[1], FAIL_ABOVE="3%")[0] == 2
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def actionlint(tmp_path_factory):
    if found := shutil.which("actionlint"):
        return found
    if not shutil.which("micromamba"):
        pytest.skip("it needs actionlint, or micromamba to install it")
    prefix = tmp_path_factory.mktemp("actionlint") / "env"
    install = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", "actionlint"]
    subprocess.run(install, check=True)
    return prefix / "bin" / "actionlint"


@pytest.mark.slow
def test_actionlint_accepts_the_manuals_workflow(tmp_path, actionlint):
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)
    workflow = re.sub(r"uses: OWNER/xplainer@\S+", "uses: ./xplainer", workflow)
    (tmp_path / ".git").mkdir()
    (tmp_path / ".github" / "workflows").mkdir(parents=True)
    (tmp_path / "xplainer").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path / "xplainer")
    for text, status in (workflow, 0), (workflow.replace("candidate:", "candidat:"), 1):
        (tmp_path / ".github" / "workflows" / "gate.yml").write_text(text)
        done = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode == status, done.stdout
