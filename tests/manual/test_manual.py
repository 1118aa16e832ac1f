"""The manual shows what the commands print, and explains every code."""

import os
import re
import subprocess

import pytest
from command import BINARY, ROOT, refusal, report, text

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHOWN = re.compile(
    r"^\$ (xplainer (?:[^\n]*samples/|help )[^\n]*)\n(.*?)(?=^\$ |^```)", re.M | re.S
)


def printed(command):
    environment = {**os.environ, "PATH": f"{BINARY.parent}:{os.environ['PATH']}", "COLUMNS": "120"}
    done = subprocess.run(
        ["bash", "-c", command], cwd=ROOT, env=environment, capture_output=True, check=False
    )
    return (done.stdout + done.stderr).decode()


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        pytest.param(command, shown, id=f"{page.stem}: {command}")
        for page in PAGES
        for command, shown in SHOWN.findall(page.read_text())
    ],
)
def test_the_output_shown_for_a_sample_is_true(command, shown):
    """A line with only an ellipsis stands for any lines."""
    parts = re.split(r"^…\n", shown, flags=re.M)
    assert re.fullmatch(r"(?:.*\n)*?".join(map(re.escape, parts)), printed(command))


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
                names = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in names, (page, target, anchor)


def test_every_finding_has_help():
    raised = re.compile(r'\b(?:Info|Warn|Fail)\(\s*"(\w+)"')
    sources = [path for path in (ROOT / "src").rglob("*.cc") if not path.stem.endswith("_test")]
    codes = {code for path in sources for code in raised.findall(path.read_text())}
    assert len(codes) > 100
    for code in sorted(codes):
        assert len(report("help", code)["help"][0]["text"]) > 15, code


def test_advice_has_help_in_each_frameworks_words():
    assert "num_workers" in text("help", "input_bound")
    assert "input_bound" in refusal("help", "input_bond")
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "advice.md").read_text(), re.M)
    assert len(listed) >= 20
    for code in listed:
        assert report("help", code)["help"][0]["kind"] == "advice"
