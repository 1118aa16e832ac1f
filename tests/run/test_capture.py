"""`capture` against real JAX and TensorFlow jobs, and against servers that misbehave."""

import re
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from command import refusal, report
from google.protobuf import empty_pb2, unknown_fields
from live import Fake, closed_port, finish, hang, started
from tensorflow_classes import message_class

from workloads.servers import announced_address, held_port, python_on_loopback

SENT = b"\x42\x03\x22\x01h"  # A response that holds a profile with one hostname.


@pytest.fixture(scope="module")
def jax_job():
    with python_on_loopback(["workloads/jax_serving.py", held_port()]) as process:
        process.address = announced_address(process)
        yield process


@pytest.fixture(scope="module")
def tf_job(tf):
    yield tf.start_profiled_job()
    tf.stop_profiled_job()


@pytest.fixture
def count_steps(tf, jax_job):
    """Starts a count of the whole steps that both jobs run under a profiler."""

    def counts():
        print(file=jax_job.stdin, flush=True)
        return int(jax_job.stdout.readline()), tf.profiled_steps()

    def from_now():
        before = counts()
        return lambda: min(now - then for now, then in zip(counts(), before, strict=True))

    return from_now


def event_names(path):
    space = message_class("profiler.XSpace").FromString(Path(path).read_bytes())
    return [
        plane.event_metadata[event.metadata_id].name
        for plane in space.planes
        for line in plane.lines
        for event in line.events
    ]


def test_jax_and_tensorflow_are_captured_although_a_third_host_is_dead(
    tf_job, jax_job, count_steps, tmp_path
):
    # On a busy machine the jobs need longer to get some steps done.
    for seconds in (1, 4, 16):
        folder, steps = tmp_path / str(seconds), count_steps()
        with closed_port() as dead:
            hosts = (jax_job.address, f"{dead},{tf_job}")
            result = report("capture", *hosts, "--duration", f"{seconds}s", "-o", folder, status=1)
        if steps() >= 3:
            break
    jax, failed, tensorflow = result["hosts"]
    assert (failed["status"], failed["file"], failed["size_bytes"]) == ("failed", None, None)
    assert dead in result.message("host_failed")
    assert "train" in event_names(jax["file"])
    assert any(name.startswith("busy_product:") for name in event_names(tensorflow["file"]))
    assert len(report("steps", jax["file"])["steps"]) > 1
    assert any(row["name"] == "busy_product" for row in report("ops", folder)["ops"])
    (run,) = (folder / "plugins" / "profile").iterdir()
    assert re.fullmatch(r"\d{4}(_\d\d){5}", run.name)
    assert {path.name for path in run.iterdir()} == {
        job.replace(":", "_") + ".xplane.pb" for job in (jax_job.address, tf_job)
    }


def test_an_interrupt_ends_the_capture_and_keeps_it(tf_job, jax_job, count_steps, tmp_path):
    capture = ("capture", jax_job.address, tf_job, "--duration", "2m", "-o", tmp_path)
    # The second shows that the first one's end does not end it too.
    for options in ((), ("--python",)):
        steps = count_steps()
        with started(*capture, *options) as process:
            while steps() < 3 and process.poll() is None:
                time.sleep(0.01)
            result = finish(process)
        assert result.codes == {"ended_early"}
        names = event_names(result["hosts"][0]["file"])
        assert "train" in names
        assert any(name.endswith(" sleep") for name in names) == bool(options)


def test_hosts_are_captured_at_the_same_time(tmp_path):
    together = threading.Barrier(5, timeout=30)

    def profile(*_):
        together.wait()
        return SENT

    with ExitStack() as stack:
        hosts = [stack.enter_context(Fake(Profile=profile)).address for _ in range(5)]
        rows = report("capture", *hosts, hosts[0], "-o", tmp_path)["hosts"]
    assert [Path(row["file"]).read_bytes() for row in rows] == [SENT[2:]] * 5


def test_a_hung_host_meets_the_timeout(tmp_path):
    with Fake(Profile=hang()) as hung:
        options = ("--duration", "10ms", "--timeout", "200ms", "-o", tmp_path)
        assert "within 200 ms" in refusal("capture", hung.address, *options)


def test_a_hung_host_does_not_lose_the_others(tmp_path):
    def outlast_the_other(_, call):
        while call.is_active() and not list(tmp_path.glob("plugins/profile/*/*.xplane.pb")):
            time.sleep(0.01)
        call.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "")

    with Fake(Profile=outlast_the_other) as hung, Fake(Profile=lambda *_: SENT) as good:
        options = ("--timeout", "1h", "-o", tmp_path)
        result = report("capture", hung.address, good.address, *options, status=1)
    assert [row["status"] for row in result["hosts"]] == ["failed", "captured"]
    assert "raise --timeout" in result.message("host_failed")


def test_a_server_that_writes_the_file_itself_as_old_tensorflow_does(tmp_path):
    def profile(request, _):
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(request))
        root, session, host = (f.data.decode() for f in fields if f.field_number in (5, 6, 7))
        Path(root, session).mkdir()
        Path(root, session, f"{host}.xplane.pb").write_bytes(b"written")
        return b""

    with Fake(Profile=profile) as near, Fake() as far:
        result = report("capture", near.address, far.address, "-o", "logs", cwd=tmp_path, status=1)
    assert (tmp_path / result["hosts"][0]["file"]).read_bytes() == b"written"
    assert len(list((tmp_path / "logs" / "plugins" / "profile").iterdir())) == 1
    assert "on its own machine" in result["hosts"][1]["error"]


def test_no_profile_at_all_is_an_error_and_leaves_nothing(tmp_path):
    with Fake(Profile=lambda _, call: call.abort(grpc.StatusCode.INTERNAL, "busy")) as job:
        error = refusal("capture", job.address, "-o", tmp_path / "logs")
    assert f"{job.address}: INTERNAL: busy" in error
    assert list(tmp_path.iterdir()) == []


def test_an_unusable_folder_is_refused_before_the_capture(tmp_path):
    (tmp_path / "file").touch()
    with Fake() as job:
        assert "cannot make a run folder" in refusal(
            "capture", job.address, "-o", tmp_path / "file"
        )
    assert job.calls == []
