"""The wheel, installed in clean environments and run from another folder."""

import os
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile

import pytest
from command import BINARY, ROOT, SAMPLE, text

from workloads.servers import held_port

# All that a manylinux wheel may expect of a machine.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|resolv)\.so|ld-linux")


class Environment:
    def __init__(self, folder, *requirements):
        self.folder = folder
        self.bin = folder / "bin"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self.pip("install", "--quiet", "--no-compile", *requirements)

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--python", self.bin / "python", *arguments]
        subprocess.run(command, check=True, cwd=self.folder)

    def run(self, program, *arguments, status=0):
        """With no variable that could lead back to the checkout or the tests' environment."""
        command = [self.bin / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env={}, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def wheel():
    (built,) = (ROOT / "dist").glob("*.whl")
    return built


@pytest.fixture(scope="module")
def clean(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("clean"), "--no-index", wheel)


def test_the_main_job_runs_from_the_command_and_from_python(clean):
    assert clean.run("xplainer", SAMPLE) == clean.run("python", "-m", "xplainer", SAMPLE)
    assert clean.run("xplainer", SAMPLE) == text(SAMPLE, env={})
    script = "import sys, xplainer; print(xplainer.open(sys.argv[1]).ops().to_pylist()[0]['name'])"
    top = clean.run("python", "-c", script, SAMPLE).strip()
    assert text("ops", SAMPLE, "--format", "csv").splitlines()[1].startswith(f"{top},")
    version = clean.run("python", "-c", "import xplainer; print(xplainer.__version__)")
    assert clean.run("xplainer", "--version") == f"xplainer {version}"


def test_the_command_starts_no_interpreter(clean, tmp_path):
    shutil.copytree(
        clean.folder,
        moved := tmp_path / "moved",
        ignore=shutil.ignore_patterns("python", "python3"),
        symlinks=True,
    )
    for interpreter in (moved / "bin").glob("python*"):
        interpreter.unlink()
    (tmp_path / "linked").symlink_to(moved / "bin" / "xplainer")
    said = subprocess.check_output([tmp_path / "linked", SAMPLE], env={"PATH": ""}, text=True)
    assert said == text(SAMPLE, env={})


def test_the_command_finds_its_own_interpreter_and_names_a_missing_extra(clean):
    assert "1 host" in clean.run("xplainer", "fleet", SAMPLE)
    said = clean.run("xplainer", "sql", SAMPLE, "SELECT 1", status=2)
    assert re.search(rf"xplainer\[sql\].* {clean.bin}/python\S* -m pip install duckdb", said)


def test_it_holds_every_library_that_it_needs(clean, wheel):
    (package,) = clean.folder.glob("lib/*/site-packages/xplainer")
    programs = [clean.bin / "xplainer", *package.glob("*.so"), *(package / "bin").iterdir()]
    assert len(programs) == 5
    for program in programs:
        for name, path in re.findall(
            r"(\S+) => (\S+)", subprocess.check_output(["ldd", program], text=True)
        ):
            assert path.startswith(str(clean.folder)) or SYSTEM_LIBRARIES.match(name), (name, path)
    glibc = re.search(r"manylinux_(\d+)_(\d+)", wheel.name)
    assert f"glibc {glibc[1]}.{glibc[2]}" in (ROOT / "README.md").read_text()
    assert {"xplainer/py.typed", "xplainer/_core.pyi"} < set(zipfile.ZipFile(wheel).namelist())


def test_its_network_modules_load(clean):
    address = f"grpc://127.0.0.1:{held_port()}"
    assert "UNAVAILABLE" in clean.run(
        "xplainer", "topo", "show", address, "--timeout", "1s", status=2
    )
    command = [clean.bin / "xplainer", "view", SAMPLE, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={}) as viewer:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<script" in direct.open(viewer.stdout.readline().split()[-1]).read()
        finally:
            viewer.terminate()


def test_users_get_its_types(clean, tmp_path):
    (tmp_path / "user.py").write_text(
        "import xplainer\nxplainer.open('a').ops(by='colour', step=3)\n"
    )
    command = [sys.executable, "-m", "mypy", "--python-executable", clean.bin / "python", "user.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert 'user.py:2: error: Argument "by"' in said
    assert "Found 1 error" in said


def test_pip_builds_it_from_git(tmp_path, monkeypatch):
    source = tmp_path / "source"
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, listed.split("\0")):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        subprocess.run(["git", *arguments], cwd=source, check=True, capture_output=True)

    install = [sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+file://{source}"]
    without_fmt = {**os.environ, "CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"}
    failed = subprocess.run(install, env=without_fmt, cwd=tmp_path, capture_output=True, text=True)
    assert failed.returncode != 0
    assert "sudo apt-get install libfmt-dev\n" in failed.stderr

    monkeypatch.setenv("XPLAINER_BUILT", str(BINARY.parent))
    monkeypatch.setenv("CMAKE_ARGS", "-DCMAKE_CXX_FLAGS_RELEASE=-O0")
    installed = Environment(tmp_path / "installed", f"git+file://{source}")
    assert installed.run("xplainer", SAMPLE) == text(SAMPLE, env={})
    assert "1 host" in installed.run("xplainer", "fleet", SAMPLE)


def test_it_works_before_and_after_tensorflow_2_19(wheel, tmp_path):
    old = Environment(tmp_path / "old", wheel, "tensorflow-cpu==2.19.1")
    for order in (["xplainer", "tensorflow"], ["tensorflow", "xplainer"]):
        old.run("python", ROOT / "tests" / "support" / "beside_frameworks.py", *order)
    shutil.rmtree(old.folder)
