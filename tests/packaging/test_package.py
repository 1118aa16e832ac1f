"""The installed CMake package, and what every command's help promises."""

import re
import subprocess

from command import BINARY, ROOT, SAMPLE, refusal, report, text


def test_the_example_builds_against_the_installed_package(tmp_path):
    prefix, build, out = tmp_path / "prefix", tmp_path / "build", tmp_path / "out.xplane.pb"
    for command in (
        ["--install", BINARY.parent, "--prefix", prefix],
        ["-S", ROOT / "examples" / "rewrite", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["--build", build],
    ):
        subprocess.run(["cmake", *command], check=True)
    said = subprocess.check_output([build / "rewrite", SAMPLE, out, "load_batch"], text=True)
    (row,) = report("events", SAMPLE, "--match", "^load_batch$")["events"]
    assert said == f"20 events, {row['total_ps']} ps\n"
    assert subprocess.check_output([prefix / "bin" / "xplainer", SAMPLE], text=True) == text(SAMPLE)


def test_no_library_is_loaded_from_the_current_folder(tmp_path):
    (tmp_path / "libstdc++.so.6").write_text("not a library")
    assert text(SAMPLE, cwd=tmp_path) == text(SAMPLE)


def test_configuring_names_all_that_is_missing_at_once(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "TBB", "CLI11")]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True, check=False
    )
    assert done.returncode != 0
    assert all(name in done.stderr for name in ("libfmt-dev", "libtbb-dev", "libcli11-dev"))


def test_every_command_has_help_with_an_example():
    def commands_under(*words):
        _, _, listing = text(*words, "--help").partition("Subcommands:\n")
        names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
        return [each for name in names for each in commands_under(*words, name)] or [words]

    commands = commands_under()
    assert {("ops",), ("topo", "ring")} < set(commands)
    for words in commands:
        assert f"Example:\n  xplainer {' '.join(words)} " in text(*words, "--help")


def test_bad_usage_gets_one_line():
    assert "neither a command nor a file" in refusal("opz", SAMPLE)
    assert "one of op, kernel" in refusal("ops", SAMPLE, "--by", "colour")
    assert "not a regular expression" in refusal("ops", SAMPLE, "--match", "(")
    assert "No such file" in refusal("ops", "absent.xplane.pb")
    assert "there is no table 'x'" in refusal("ops", SAMPLE, "--table", "x")
