"""Fixtures that every end-to-end test may use."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from command import CORPUS, ROOT

from workloads.servers import announced_address, held_port, python_on_loopback

pytest.register_assert_rewrite("twins")

SLOW_FIXTURES = {
    "browser",
    "endpoint",
    "google_benchmark",
    "jax",
    "tf",
    "wheel",
    "workload",
    "xprof",
}
SLOW_FILES = {
    "test_fleet",
    "test_guide",
    "test_package",
    "test_run_on_demand",
    "test_run_stacks",
    "test_run_stacks_xla",
    "test_run_whole",
    "test_replay_tensorflow",
    "test_twins_processes",
    "test_twins_torch",
    "test_wheel",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or item.path.stem in SLOW_FILES:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files from other projects, which is kept outside this one."""
    if not CORPUS.is_dir():
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent(f"no corpus at {CORPUS}; set XPLAINER_CORPUS")
    return CORPUS


@pytest.fixture(scope="session")
def tf():
    """Real TensorFlow clients, and masters made to order: the functions of tf_scenarios.py."""
    from live import Scenarios

    with python_on_loopback(["-m", "tests.support.tf_scenarios"]) as process:
        yield Scenarios(process)


@pytest.fixture(scope="session")
def tf_master(tf):
    """The HOST:PORT of a master in a process of its own."""
    with python_on_loopback(["workloads/tf_master.py", held_port()]) as process:
        yield announced_address(process).removeprefix("grpc://")


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    """Runs a script of workloads/ once for each set of options, and gives its output folder."""

    @cache
    def run(script, *options):
        out = tmp_path_factory.mktemp(Path(script).stem)
        command = [sys.executable, ROOT / "workloads" / script, out, *map(str, options)]
        subprocess.run(command, check=True, timeout=600)
        return out

    return run


@pytest.fixture(scope="session")
def jax_run(workload):
    """The log folder of a real run of jax_train.py with these options."""
    return lambda *options: workload("jax_train.py", *options)


@pytest.fixture(scope="module")
def browser():
    from browsing import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    from browsing import watched_page

    with watched_page(browser) as page:
        yield page
