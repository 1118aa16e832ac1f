"""Help, Python, SQL and the viewer all follow the one list of commands."""

import inspect
import re
import subprocess

import pytest
from command import ROOT, SAMPLE, refusal, report, text
from viewer import viewing

import xplainer
from xplainer import _core

RELEASED = ROOT / "tests" / "released" / "361114e"
TOPOLOGY = ROOT / "fuzz" / "topology" / "smi.txt"
ANALYSES = [each for each in _core.analyses() if not any(o.required for o in each.options)]
RESULTS = sorted((RELEASED / "history").iterdir())


def tables_in_help(command):
    listed = re.search(r"Tables:\n  (.*)\n(?:  Where they apply: (.*))?", text(*command, "--help"))
    return listed[1].split(", "), (listed[2] or "").split(", ")


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        *((each.name, [SAMPLE]) for each in ANALYSES),
        ("diff", [SAMPLE, SAMPLE]),
        ("fleet", [SAMPLE]),
        ("sql", [SAMPLE, "SELECT 1"]),
        ("merge", [SAMPLE, "-o", "/dev/null"]),
        ("trim", [SAMPLE, "-o", "/dev/null"]),
        ("export", [SAMPLE, "--as", "folded", "-o", "/dev/null"]),
        ("convert", [SAMPLE, "--as", "pb", "-o", "/dev/null"]),
        ("replay show", [RELEASED / "session.tfrecord"]),
        ("bench show", RESULTS[:1]),
        ("bench compare", RESULTS[:2]),
        ("bench history", [RELEASED / "history"]),
        ("topo show", [TOPOLOGY]),
        ("topo ring", [TOPOLOGY]),
        ("topo pick", [TOPOLOGY, "-n", 2]),
        ("topo mesh", [TOPOLOGY, "--shape", "a=2"]),
        ("topo diff", [TOPOLOGY, TOPOLOGY]),
        ("topo check", [TOPOLOGY]),
    ],
)
def test_a_command_gives_the_tables_that_it_states(command, arguments):
    stated, optional = tables_in_help(command.split())
    assert [name for name in report(*command.split(), *arguments) if name not in optional] == stated


def test_every_analysis_is_in_python_sql_and_the_viewer():
    profile = xplainer.open(SAMPLE)
    with viewing(SAMPLE) as viewer:
        pages = [each["name"] for each in viewer.ask("session")["subjects"][0]["commands"]]
    assert pages == [each.name for each in _core.analyses()]
    for analysis in ANALYSES:
        method = getattr(profile, analysis.name)
        assert method().tables == analysis.tables
        assert analysis.summary in method.__doc__
        assert "step_marker" in inspect.signature(method).parameters
        assert profile.sql(f'FROM analysis."{analysis.name}"').columns == method().columns
    assert profile.ops("scope").to_pylist() == report("ops", SAMPLE, "--by", "scope")["ops"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["stpes", SAMPLE], "steps"),
        (["colectives", SAMPLE], "collectives"),
        (["topo", "rnig", TOPOLOGY], "ring"),
        (["diff", SAMPLE, SAMPLE, "--fail-abvoe", "3%"], "--fail-above"),
        (["ops", SAMPLE, "--formt=json"], "--format"),
        (["bench", "show", "--mach", "x", SAMPLE], "--match"),
        (["ops", SAMPLE, "--by", "scopes"], "scope"),
        (["steps", SAMPLE, "--table", "budgte"], "budget"),
    ],
)
def test_a_slip_gets_a_suggestion(typed, meant):
    assert f"(did you mean {meant}?)" in refusal(*typed)


def test_a_word_like_no_other_gets_none():
    assert "did you mean" not in refusal("frobnicate", SAMPLE) + refusal("ops", SAMPLE, "--zzz")
    with pytest.raises(xplainer.UsageError, match="did you mean --step-marker"):
        xplainer.open(SAMPLE).steps(stepmarker="x")


def test_lint_refuses_an_include_of_a_later_layer(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("foreach(layer IN ITEMS base\n  cli)")
    for layer, other in (("base", "cli"), ("cli", "base")):
        (tmp_path / "src" / layer).mkdir(parents=True)
        (tmp_path / "src" / layer / "a.cc").write_text(f'#include "{other}/a.h"\n')
    check = [ROOT / "scripts" / "check-layers", tmp_path]
    done = subprocess.run(check, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "src/base/a.cc:1: base may not include cli/\n")
