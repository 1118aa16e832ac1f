"""Inputs in buckets, against an S3 server on loopback."""

import os
import pty
import subprocess
import threading
from pathlib import Path

import boto3
import fsspec
import pytest
from bench_files import steady, write_csv
from command import BINARY, SAMPLE, refusal, report
from diff_profiles import Op, write_steps
from fsspec.implementations.memory import MemoryFileSystem
from job_files import HOUR, write_host, write_rank
from kineto import Trace
from moto.server import ThreadedMotoServer

import xplainer

OLD, NEW = "plugins/profile/2026_01_01_00_00_00", "plugins/profile/2026_01_02_00_00_00"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Bucket:
    def __init__(self, name, cache):
        self.name = name
        self.cache = cache
        self.client = boto3.Session().client("s3")
        self.client.create_bucket(Bucket=name)

    def put(self, key, content):
        body = content if isinstance(content, bytes) else content.read_bytes()
        self.client.put_object(Bucket=self.name, Key=key, Body=body)
        return self.url(key)

    def url(self, key):
        return f"s3://{self.name}/{key}"

    def cached(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def bucket(endpoint, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or "AWS" in name]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }.items():
        monkeypatch.setenv(name, value)
    return Bucket(tmp_path.name.replace("_", "-"), tmp_path / "cache")


def op_names(result):
    return [row["name"] for row in result.to_pylist()]


def test_of_remote_pytorch_traces_only_the_newest_cycle_is_fetched(bucket, tmp_path):
    for rank in range(2):
        for stamp, us in ((1700000001000, 10), (1700000009000, 20)):
            name = f"node_{rank}.{stamp}.pt.trace.json"
            bucket.put(f"logs/{name}", Trace(rank).kernel("k", 1, 5, us).save(tmp_path, name))
    local, remote = report("devices", tmp_path), report("devices", bucket.url("logs"))
    assert (remote, remote.findings) == (local, local.findings)
    assert len(remote["devices"]) == len(bucket.cached()) == 2


def test_a_remote_log_folder_reads_as_a_local_one_and_only_its_run_is_fetched(bucket, tmp_path):
    logs = tmp_path / "logs"
    for run, host, us in [(OLD, "a", 10), (NEW, "a", 20), (NEW, "b #1?", 30)]:
        write_steps(logs / run / f"{host}.xplane.pb", [Op("fusion.1", us)])
    (logs / NEW / "a.trace.json.gz").write_bytes(b"not needed")
    for path in logs.rglob("*.*"):
        bucket.put(str(path.relative_to(tmp_path)), path)
    bucket.put("logs/plugins/", b"")
    local, remote = report("devices", logs), report("devices", bucket.url("logs/"))
    assert (remote, remote.findings) == (local, local.findings)
    assert len(remote["devices"]) == len(bucket.cached()) == 2

    older = xplainer.open(bucket.url("logs"), run=OLD.rpartition("/")[2])
    assert older.ops().to_pylist() == report("ops", logs / OLD)["ops"]
    sides = ["--base", bucket.url(f"logs/{OLD}"), "--candidate", bucket.url(f"logs/{NEW}")]
    assert report("diff", *sides) == report("diff", logs / OLD, logs / NEW)
    query = "SELECT count(*) FROM events"
    assert report("sql", bucket.url("logs"), query) == report("sql", logs, query)

    fleet = report("fleet", bucket.url("logs"), bucket.url("absent"), status=3)
    assert fleet["ops"] == report("ops", logs, "--by", "scope")["ops"]
    assert fleet["hosts"][0]["file"] == bucket.url(f"logs/{NEW}/b #1?.xplane.pb")
    assert bucket.url("absent") in fleet.message("unreadable_file")


@pytest.mark.parametrize("kind", ["json", "json.gz", "xplane.pb"])
def test_a_remote_job_in_several_folders_reads_as_a_local_one(bucket, tmp_path, kind):
    # The older run comes first. Until a gzip file is fetched, only its date tells its time.
    for name, rank, at in (("c", 0, 0), ("d", 1, 0), ("a", 0, HOUR), ("b", 1, HOUR)):
        path = tmp_path / "logs" / name / f"{rank}.{kind}"
        if kind == "xplane.pb":
            write_host(path, str(rank), at=at, padding=300_000)
        else:
            write_rank(path, rank, at=at, padding=300_000)
        bucket.put(str(path.relative_to(tmp_path)), path)
    remote = report("info", bucket.url("logs"))
    assert remote.findings == report("info", tmp_path / "logs").findings
    assert [row["file"] for row in remote["hosts"]] == [
        bucket.url(f"logs/{name}.{kind}") for name in ("a/0", "b/1")
    ]
    assert len(bucket.cached()) == 2


def test_other_records_can_be_remote(bucket, tmp_path, corpus):
    smi = corpus / "topology" / "smi-dgx1" / "topo.txt"
    assert report("topo", "ring", bucket.put("topo.txt", smi)) == report("topo", "ring", smi)
    for name in ("a", "b"):
        bucket.put(f"results/{name}.csv", write_csv(tmp_path / "r.csv", {name: steady(1)}))
    assert op_names(xplainer.benchmarks(bucket.url("results"))) == ["a", "b"]


def test_the_cache_is_used_until_the_object_changes(bucket, tmp_path):
    def profile(name):
        return write_steps(tmp_path / f"{name}.xplane.pb", [Op(name, 10)])

    url = bucket.put("host.xplane.pb", profile("one"))
    assert op_names(xplainer.open(url).ops()) == ["one"]
    (cached,) = bucket.cached()
    cached.write_bytes(profile("hit").read_bytes())
    assert [row["name"] for row in report("ops", url)["ops"]] == ["hit"]
    bucket.put("host.xplane.pb", profile("two"))
    assert op_names(xplainer.open(url).ops()) == ["two"]


def test_the_cache_is_bounded_and_evicting_disturbs_no_reader(bucket, monkeypatch):
    size = SAMPLE.stat().st_size
    monkeypatch.setenv("XPLAINER_CACHE_BYTES", str(2 * size + 1))
    first = xplainer.open(bucket.put("0.xplane.pb", SAMPLE))
    for number in range(1, 4):
        xplainer.open(bucket.put(f"{number}.xplane.pb", SAMPLE))
    assert first.ops().to_pylist() == report("ops", SAMPLE)["ops"]
    del first
    assert len(bucket.cached()) == 2
    monkeypatch.setenv("XPLAINER_CACHE_BYTES", str(size - 1))
    assert report("ops", bucket.url("0.xplane.pb")) == report("ops", SAMPLE)
    assert bucket.cached() == []


def test_what_a_killed_process_held_is_removed(bucket):
    url = bucket.put("host.xplane.pb", SAMPLE)
    living = xplainer.open(url)
    (abandoned := bucket.cache / "xplainer" / "held" / "abandoned").mkdir()
    for folder in abandoned.parent.iterdir():
        os.utime(folder, (0, 0))
    xplainer.open(url)
    assert not abandoned.exists()
    assert living.hosts == xplainer.open(SAMPLE).hosts


def test_errors_name_the_url(bucket):
    cut = bucket.put("run/cut.xplane.pb", SAMPLE.read_bytes()[:500_000])
    assert f"{cut}: " in refusal("ops", bucket.url("run"))
    with pytest.raises(xplainer.InputError, match=f"^{cut}: "):
        xplainer.open(cut)
    assert f"{bucket.url('absent')}: there is no such" in refusal("ops", bucket.url("absent"))
    assert "nonsense://a: cannot fetch" in refusal("ops", "nonsense://a")
    assert "only to this machine" in refusal("ops", SAMPLE, "-o", bucket.url("out"))
    assert "only to this machine" in refusal(
        "bench", "add", bucket.url("h"), SAMPLE, "--commit", "a"
    )


def test_storage_options_reach_fsspec(bucket, endpoint, monkeypatch):
    url = bucket.put("host.xplane.pb", SAMPLE)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not a URL")
    assert xplainer.open(url, storage_options={"endpoint_url": endpoint}).hosts


def test_progress_shows_on_a_terminal_only(bucket, monkeypatch):
    monkeypatch.setenv("XPLAINER_CACHE_BYTES", "0")
    command = [BINARY, "ops", bucket.put("host.xplane.pb", SAMPLE)]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"Fetching host.xplane.pb: 0.0 of " in os.read(screen, 4096)


def test_a_runs_hosts_are_downloaded_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    together = threading.Barrier(3, timeout=60)

    class Store(MemoryFileSystem):
        protocol = "meeting"
        async_impl = True

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("meeting://"))

        def get_file(self, remote, local, **_):
            together.wait()
            Path(local).write_bytes(self.cat_file(remote))

    fsspec.register_implementation("meeting", Store)
    Store().pipe({f"/run/{name}.xplane.pb": SAMPLE.read_bytes() for name in "abc"})
    assert len(xplainer.open("meeting://run").hosts) == 3
