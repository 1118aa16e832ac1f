"""Records and replays real TensorFlow clients on real TensorFlow masters."""

import struct

import pytest
from command import refusal, report, text
from live import Scenarios, closed_port, finish, record, recording
from replay_logs import kinds, read_log, tf_class, tf_message, write_log
from tensorflow_classes import message_class

from workloads.servers import python_on_loopback


def replay(log, target, *options, **keywords):
    return report("replay", "run", log, "--target", target, *options, **keywords)


@pytest.fixture(scope="module")
def recorded(tf, tf_master, tmp_path_factory):
    """The log of tf_client.py, and what it printed through the proxy."""
    log = tmp_path_factory.mktemp("recorded") / "client.tfrecord"
    return log, record(tf_master, log, tf.client)


def test_the_client_prints_the_same_through_the_proxy(tf, tf_master, recorded):
    assert recorded[1] == tf.client(f"grpc://{tf_master}")
    assert "weights" in recorded[1]


def test_a_recording_has_every_kind_and_opens_with_the_devices(recorded):
    ops = read_log(recorded[0])
    assert len(set(kinds(ops))) == 11
    assert all(o.WhichOneof("response") for o in ops[1:])
    marker, creation, listing = ops[:3]
    assert (
        marker.new_replay_session.session_handle == creation.create_session_response.session_handle
    )
    assert marker.new_replay_session.devices == listing.list_devices_response
    assert len(listing.list_devices_response.local_device) == 2


def test_a_recording_replays_exactly_on_a_fresh_master(tf, recorded):
    result = replay(recorded[0], tf.new_master())
    ops = read_log(recorded[0])
    fetched = sum(len(o.run_step_response.tensor) + len(o.run_callable_response.fetch) for o in ops)
    assert result["mismatches"] == []
    assert result["totals"][0]["tensors_compared"] == fetched == 24
    assert result["totals"][0]["calls_replayed"] == len(ops) - 2
    assert result.codes == {"reset_skipped"}
    train = next(row for row in result["latency"] if row["signature"] == "train <- x:0, y:0")
    assert (train["recorded_count"], train["replayed_count"]) == (5, 5)
    assert train["change"] == train["replayed_median_us"] / train["recorded_median_us"] - 1


def test_changed_results_lead_with_the_first_divergence(tf_master, recorded, tmp_path):
    ops = read_log(recorded[0])
    losses = [i for i, o in enumerate(ops) if o.run_step.fetch == ["loss:0"]]
    for index in losses[1:3]:
        tensor = ops[index].run_step_response.tensor[0].tensor
        tensor.tensor_content = struct.pack("<f", 2 * struct.unpack("<f", tensor.tensor_content)[0])
    log = write_log(tmp_path / "changed", ops)
    rows = replay(log, tf_master, status=1)["mismatches"]
    assert [(r["index"], r["tensor"], r["max_rel_error"]) for r in rows] == [
        (index, "loss:0", 0.5) for index in losses[1:3]
    ]
    shown = text("replay", "run", log, "--target", tf_master, status=1)
    assert shown.startswith(f"First divergence: call {losses[1]}, loss:0")
    assert replay(log, tf_master, "--rtol", 0.5)["mismatches"] == []


@pytest.mark.parametrize("name", ["proxy_all_ops", "tf_native_grpc", "tf_native_local"])
def test_the_corpus_replays_within_a_tolerance(corpus, tf_master, name):
    result = replay(corpus / "replay" / f"{name}.tfrecord", tf_master, "--rtol", 1e-5)
    assert result["mismatches"] == []
    assert result["totals"][0]["tensors_compared"] == 24
    assert ("no_recorded_devices" in result.codes) == name.startswith("tf_native")


def test_only_the_unseeded_draw_of_the_corpus_differs(corpus, tf_master):
    log = corpus / "replay" / "proxy_unseeded.tfrecord"
    rows = replay(log, tf_master, "--rtol", 1e-5, status=1)["mismatches"]
    assert [row["tensor"] for row in rows] == ["unseeded/RandomUniform:0"]


@pytest.fixture(scope="module", autouse=True)
def self_logging(tmp_path_factory):
    """A TensorFlow process that writes its own replay log, and that log.

    It starts with the module, so that it imports TensorFlow while the others do.
    """
    log = tmp_path_factory.mktemp("native") / "log"
    with python_on_loopback(
        ["-m", "tests.support.tf_scenarios"], TF_REPLAY_LOG_FILE=str(log)
    ) as process:
        yield Scenarios(process), log


def test_tensorflows_own_log_replays_with_every_dtype(self_logging, tf_master):
    native, log = self_logging
    native.client("")
    dtypes = native.echo_every_dtype("")
    assert native.two_callables("") == [4, 6]
    assert native.time_out("") == ["DeadlineExceededError", 0]
    shown = report("replay", "show", log)
    assert len(shown["sessions"]) == 4
    assert [call["status"] for call in shown["calls"]].count("FAILED") == 2
    assert {row["dtype"] for row in shown["tensors"]} >= set(dtypes)
    result = replay(log, tf_master)
    assert result["mismatches"] == []
    assert result["totals"][0]["tensors_compared"] == 24 + len(dtypes) + 2 + 1
    assert len(dtypes) == 31


def test_large_messages_pass_through_and_replay(tf, tf_master, tmp_path):
    assert record(tf_master, tmp_path / "log", tf.large_step, 64 << 20)
    assert (tmp_path / "log").stat().st_size > 128 << 20
    assert replay(tmp_path / "log", tf_master)["totals"][0]["tensors_compared"] == 1


def test_concurrent_clients_keep_their_own_sessions(tf, tf_master, tmp_path):
    results = record(tf_master, tmp_path / "log", tf.concurrent_clients, 4, 50)
    assert results == [[client * step for step in range(50)] for client in range(4)]
    sessions = report("replay", "show", tmp_path / "log")["sessions"]
    assert [(s["steps"], s["devices"], s["closed"]) for s in sessions] == [(50, 2, True)] * 4
    assert replay(tmp_path / "log", tf_master)["totals"][0]["tensors_compared"] == 200


def test_a_step_that_met_its_deadline_is_given_up_again(tf, tf_master, tmp_path):
    # A proxy that is given the processor late sees only a cancellation, or no call at all.
    for timeout_ms in range(300, 3001, 300):
        ended = record(tf_master, tmp_path / "log", tf.time_out, timeout_ms)
        assert ended == ["DeadlineExceededError", 0]
        calls = report("replay", "show", tmp_path / "log")["calls"]
        takes = [call for call in calls if call["signature"] == "take:0"]
        if takes and takes[0]["duration_us"] > (timeout_ms - 15) * 1000:
            break
    assert [call["status"] for call in takes] == ["DEADLINE_EXCEEDED"]
    assert replay(tmp_path / "log", tf_master)["totals"][0]["tensors_compared"] == 1


def test_a_blocked_step_lets_its_concurrent_producer_go_ahead(tf, tf_master, tmp_path):
    assert record(tf_master, tmp_path / "log", tf.hand_over, tf_master) == 7
    ops = read_log(tmp_path / "log")
    # Either answer can reach the proxy first. This order is the one that would block.
    ops[-3:-1] = sorted(ops[-3:-1], key=lambda o: o.start_time_us)
    assert ops[-3].run_step.fetch == ["take:0"]
    result = replay(write_log(tmp_path / "log", ops), tf.new_master())
    assert result["mismatches"] == []
    assert "1 call went ahead" in result.message("concurrent_calls")


def test_an_iterators_string_handle_is_remapped(tf, tf_master, tmp_path):
    assert record(tf_master, tmp_path / "log", tf.feed_iterator_handle) == [5, 6, 7]
    result = replay(tmp_path / "log", tf_master, "--repeat", 2)
    assert (result["mismatches"], result.codes) == ([], {"not_compared"})
    assert result["totals"][0]["tensors_compared"] == 3


def test_a_cluster_def_works_through_the_proxy_and_replays_only_on_request(tf, tmp_path):
    hosts = [tf.new_master(1), tf.new_master(1)]
    assert record(hosts[0], tmp_path / "log", tf.with_cluster_def, hosts) == 9
    assert len(report("replay", "show", tmp_path / "log")["devices"]) == 2
    refused = replay(tmp_path / "log", hosts[0], status=1)
    assert "cluster_def_dropped" in refused.codes
    assert refused["mismatches"][0]["cause"] == "status"
    assert replay(tmp_path / "log", hosts[0], "--allow-cluster-def")["mismatches"] == []


def test_a_master_whose_worker_is_dead_meets_our_deadline(tf, recorded):
    with closed_port() as worker:
        master = tf.new_master(2, 1, [int(worker.rpartition(":")[2])])
        error = refusal("replay", "run", recorded[0], "--target", master, "--timeout", "500ms")
    assert "no answer to list_devices within 500 ms" in error


def test_remote_eager_passes_through_unrecorded(self_logging, tf, tmp_path):
    # Last in its process, which it joins to a cluster for good.
    with recording(tf.new_master(), tmp_path / "log") as proxy:
        assert self_logging[0].remote_eager(proxy.address) == 42
        assert "EagerService/StreamingEnqueue" in finish(proxy).message("unrecorded_calls")
    assert (tmp_path / "log").read_bytes() == b""


def test_repeats_give_benchmark_entries_that_compare(tf_master, recorded, tmp_path):
    result = replay(recorded[0], tf_master, "--repeat", 5, "--bench", tmp_path / "bench")
    entries = message_class("BenchmarkEntries").FromString((tmp_path / "bench").read_bytes()).entry
    train = [entry for entry in entries if entry.name == "train <- x:0, y:0"]
    assert [entry.iters for entry in train] == [5] * 5
    row = next(row for row in result["latency"] if row["signature"] == train[0].name)
    assert row["replayed_count"] == 25
    seconds = [entry.wall_time for entry in train]
    assert min(seconds) <= row["replayed_median_us"] / 1e6 <= max(seconds)
    compared = report("bench", "compare", tmp_path / "bench", tmp_path / "bench")
    assert len(next(iter(compared.values()))) == len(result["latency"])


def test_topo_reads_a_log_and_a_live_master(tf, tf_master, recorded):
    devices = report("topo", "show", recorded[0])["devices"]
    assert len(devices) == 2
    assert report("topo", "show", f"grpc://{tf_master}")["devices"] == devices
    smaller = tf.new_master(1)
    rows = report("topo", "diff", recorded[0], f"grpc://{smaller}", status=1)["differences"]
    assert [row["change"] for row in rows] == ["missing_device"]
    assert replay(recorded[0], smaller)["device_differences"] == rows


def op_counts(*arguments):
    return {row["name"]: row["count"] for row in report("ops", *arguments)["ops"]}


@pytest.fixture(scope="module")
def two_tasks(tf, tmp_path_factory):
    """A folder with a `log` of six steps on two tasks, the last one's `metadata`, and a replay's
    profile."""
    folder, master = tmp_path_factory.mktemp("two_tasks"), tf.new_master(1, 2)
    record(master, folder / "log", tf.train_on_two_tasks, 6, folder / "metadata")
    result = replay(folder / "log", master, "--repeat", 2, "--profile", folder / "run.xplane.pb")
    assert result["mismatches"] == result["device_differences"] == []
    return folder


def test_ops_steps_and_diff_work_on_a_replays_profile(two_tasks):
    profile = two_tasks / "run.xplane.pb"
    counts = op_counts(profile, "--host", "/job:worker/replica:0/task:1")
    assert counts["layer/product"] == op_counts(profile)["total"] == 12
    assert "total" not in counts
    steps = report("steps", profile)
    assert [row["step"] for row in steps["steps"]] == list(range(12))
    assert "unaligned_hosts" not in steps.codes
    assert {row["delta_ps"] for row in report("diff", profile, profile)["causes"]} == {0}


def test_saved_run_metadata_converts_to_a_profile_and_to_text(two_tasks, tmp_path):
    report("convert", two_tasks / "metadata", "-o", tmp_path / "step.xplane.pb")
    assert op_counts(tmp_path / "step.xplane.pb")["total"] == 1
    assert report("convert", two_tasks / "metadata", "-o", tmp_path / "step.pbtxt").findings == []
    assert tf_message("RunMetadata", (tmp_path / "step.pbtxt").read_text()) == tf_class(
        "RunMetadata"
    ).FromString((two_tasks / "metadata").read_bytes())


def test_callables_are_traced_and_partial_runs_are_named_as_untraced(tf_master, recorded, tmp_path):
    result = replay(recorded[0], tf_master, "--profile", tmp_path / "profile")
    space = message_class("profiler.XSpace").FromString((tmp_path / "profile").read_bytes())
    signatures = [event.stats[2].str_value for event in space.planes[0].lines[0].events]
    assert signatures.count("loss:0 <- x:0, y:0 (callable)") == 2
    assert "total:0 <- q:0 (partial)" in result.message("untraced_steps")


def test_a_replay_leaves_the_jobs_checkpoints_alone(tf, tf_master, tmp_path):
    log = tmp_path / "log"
    record(tf_master, log, tf.save_files, tmp_path)
    files = [tmp_path / "model.index", tmp_path / "note"]
    for file in files:
        file.write_bytes(b"newer")
    result = replay(log, tf_master)
    assert "Skipped 2 steps" in result.message("file_writes_skipped")
    assert result["totals"][0]["tensors_compared"] == 1
    assert [file.read_bytes() for file in files] == [b"newer"] * 2
    assert "file_writes_skipped" not in replay(log, tf_master, "--allow-file-writes").codes
    assert b"newer" not in [file.read_bytes() for file in files]
