"""`convert`, checked against TensorFlow's own classes."""

import gzip
import math

import pytest
from command import refusal, report, run
from google.protobuf import json_format, text_format
from tensorflow_classes import message_class, pool

FORMS = ("pb", "pbtxt", "json")
LINK = 'device_id: 1 type: "NV2" strength: 400'
LOCALITY = f"bus_id: 2 numa_node: 1 links {{ link {{ {LINK} }} link {{ strength: 1 }} }}"
DEVICE = f"""name: "/device:GPU:0" device_type: "GPU" memory_limit: 15395979264
    locality {{ {LOCALITY} }} incarnation: 18446744073709551615 xla_global_id: -1
    physical_device_desc: "device: 0, name: Tesla T4" """
LISTING = f"local_device {{ {DEVICE} }} remote_device {{ {DEVICE} }}"
ENTRIES = """entry { name: "a/é" iters: 40 cpu_time: 0.1 wall_time: 2.2e-9 throughput: 1e300
    extras { key: "n" value { double_value: 0 } } extras { key: "" value { string_value: "" } }
    metrics { name: "loss" value: -inf min_value {} max_value { value: 1 } } }"""
RESULTS = f"""target: "//a:b" entries {{ {ENTRIES} }} commit_id {{ hash: "abc" snapshot: "s" }}
    build_configuration {{ mode: "opt" cc_flags: "-O2" opts: "-g" }} start_time: 1798194746
    run_time: 1.5 name: "n" benchmark_type: PYTHON_BENCHMARK run_mode: "m" tf_version: "2.19"
    run_configuration {{ argument: "x" env_vars {{ key: "A" value: "B" }} }}
    machine_configuration {{ hostname: "h" serial_identifier: "s" memory_info {{ total: 9 }}
      platform_info {{ bits: "64" }} cpu_info {{ cache_size {{ key: "L1" value: 32768 }} }}
      available_device_info {{ name: "/gpu:0" memory_limit: 7 }}
      device_info {{ [type.googleapis.com/tensorflow.GPUInfo] {{ model: "T4" bus_id: "4" }} }} }}"""
SPACE = r"""errors: "e" warnings: "w" hostnames: "a" hostnames: "b"
    planes { id: -1 name: "/device:TPU:0 \"</script>\"\n\001"
      lines { id: 9007199254740993 display_id: 2 name: "l" display_name: "d" timestamp_ns: 3
        duration_ps: 4 events { metadata_id: 1 num_occurrences: 0 duration_ps: 5 }
        events { offset_ps: 0 stats { double_value: 0.1 } stats { double_value: -0.0 }
          stats { uint64_value: 18446744073709551615 } stats { int64_value: -9223372036854775808 }
          stats { str_value: " -0" } stats { bytes_value: "\377\000" } stats { ref_value: 0 } } }
      event_metadata { key: 0 value {} } stat_metadata { key: -2 value { description: "d" } }
      event_metadata { key: 1 value { id: 1 metadata: "\200" child_id: 1 child_id: 300 } }
      stats { metadata_id: 1 str_value: "" } }"""
SAMPLES = {
    "xspace": ("profiler.XSpace", SPACE),
    "interconnect-link": ("InterconnectLink", LINK),
    "local-links": ("LocalLinks", f"link {{ {LINK} }} link {{}}"),
    "device-locality": ("DeviceLocality", LOCALITY),
    "device-attributes": ("DeviceAttributes", DEVICE),
    "list-devices-response": ("ListDevicesResponse", LISTING),
    "new-replay-session": ("NewReplaySession", f'devices {{ {LISTING} }} session_handle: "1f"'),
    "benchmark-entries": ("BenchmarkEntries", ENTRIES),
    "test-results": ("TestResults", RESULTS),
}


def sample(kind, text=None):
    name, default = SAMPLES[kind]
    text = default if text is None else text
    return text_format.Parse(text, message_class(name)(), descriptor_pool=pool())


def encoded(message, form):
    if form == "pb":
        return message.SerializeToString()
    if form == "json":
        return json_format.MessageToJson(message, descriptor_pool=pool()).encode()
    return text_format.MessageToString(message, descriptor_pool=pool()).encode()


def decoded(data, form, kind):
    message = sample(kind, "")
    if form == "pb":
        return message.FromString(data)
    parse = json_format.Parse if form == "json" else text_format.Parse
    return parse(data.decode(), message, descriptor_pool=pool())


@pytest.fixture
def convert(tmp_path):
    def call(data, form, *options):
        (tmp_path / "in").write_bytes(data)
        result = report("convert", tmp_path / "in", "-o", tmp_path / f"out.{form}", *options)
        return (tmp_path / f"out.{form}").read_bytes(), result

    return call


@pytest.fixture
def refused(tmp_path):
    def call(data, form, *options):
        (tmp_path / "bad").write_bytes(data)
        line = refusal("convert", tmp_path / "bad", "-o", tmp_path / f"none.{form}", *options)
        assert not [*tmp_path.glob("none.*"), *tmp_path.glob(".xplainer*")]
        return line

    return call


@pytest.mark.parametrize("kind", SAMPLES)
def test_every_form_converts_to_every_form_and_the_kind_is_told_by_content(kind, convert):
    message = sample(kind)
    for source in FORMS:
        for target in FORMS:
            data, result = convert(encoded(message, source), target)
            assert decoded(data, target, kind) == message
            row = result["converted"][0]
            assert (row["kind"], row["from"], row["to"]) == (kind, source, target)
            assert (row["size_bytes"], result.findings) == (len(data), [])


@pytest.mark.parametrize("form", ["pbtxt", "json"])
def test_special_numbers_survive(form, convert):
    stats = "".join(f"stats {{ double_value: {v} }}" for v in ("-0.0", "nan", "inf", "5e-324"))
    there, _ = convert(encoded(sample("xspace", f"planes {{ {stats} }}"), "pb"), form)
    back, _ = convert(there, "pb")
    for space in (decoded(there, form, "xspace"), decoded(back, "pb", "xspace")):
        zero, nan, *rest = (stat.double_value for stat in space.planes[0].stats)
        assert (math.copysign(1, zero), math.isnan(nan), rest) == (-1, True, [math.inf, 5e-324])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("devices", ["", "devices {}"])
def test_absent_devices_differ_from_an_empty_list(form, devices, convert):
    message = sample("new-replay-session", f'{devices} session_handle: "1"')
    data, _ = convert(encoded(message, "pb"), form, "--kind", "new-replay-session")
    assert decoded(data, form, "new-replay-session").HasField("devices") == bool(devices)


def test_an_ambiguous_message_needs_its_kind(convert, refused):
    links = sample("local-links", 'link { device_id: 1 type: "NV1" }')
    line = refused(encoded(links, "pb"), "json")
    assert "xspace and local-links" in line
    assert "--kind" in line
    data, _ = convert(encoded(links, "pb"), "json", "--kind", "local-links")
    assert decoded(data, "json", "local-links") == links


def test_binary_that_is_all_printable_is_still_binary(convert):
    device = sample("device-attributes", 'name: "/device:CPU:0"')
    data, _ = convert(encoded(device, "pb"), "json", "--kind", "device-attributes")
    assert decoded(data, "json", "device-attributes") == device


def test_only_binary_keeps_unknown_fields_and_their_order(convert):
    data = b"\x98\x06\x07" + encoded(sample("xspace"), "pb")
    copy, result = convert(data, "pb")
    assert (copy, result.findings) == (data, [])
    for form in ("pbtxt", "json"):
        text, result = convert(data, form)
        assert decoded(text, form, "xspace") == sample("xspace")
        assert "XSpace field 99" in result.message("unknown_fields")


@pytest.mark.parametrize("form", ["pbtxt", "json"])
def test_names_that_are_not_utf8_are_spelled_out_in_silence(form, convert, tmp_path):
    space = sample("xspace", 'planes { name: "aQQQ" lines { id: 1 } } hostnames: "h"')
    data = encoded(space, "pb").replace(b"QQQ", b"\xff\xc3\x28")
    assert convert(data, "pb")[0] == data
    text, result = convert(data, form)
    assert decoded(text, form, "xspace").planes[0].name == r"a\xff\xc3("
    assert "1 string" in result.message("not_utf8")
    assert run("convert", tmp_path / "in", "-o", tmp_path / f"again.{form}").stderr == b""


@pytest.mark.parametrize("url", ["type.googleapis.com/b.C", "a b/tensorflow.MemoryInfo"])
def test_json_cannot_hold_a_payload_without_a_schema(url, convert):
    results = sample("test-results")
    foreign = results.machine_configuration.device_info.add(type_url=url, value=b"\x08\x01")
    text, result = convert(encoded(results, "pb"), "pbtxt")
    assert (decoded(text, "pbtxt", "test-results"), result.findings) == (results, [])
    text, result = convert(encoded(results, "pb"), "json")
    assert decoded(text, "json", "test-results") == sample("test-results")
    assert foreign.type_url in result.message("unknown_payload")


@pytest.mark.parametrize("form", ["pbtxt", "json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_saved_on_windows(form, encoding, convert):
    message = sample("benchmark-entries")
    saved = encoded(message, form).decode().replace("\n", "\r\n").encode(encoding)
    assert decoded(convert(saved, "pb")[0], "pb", "benchmark-entries") == message


def test_compressed_input_and_pipes(convert):
    data = encoded(sample("xspace"), "pb")
    assert convert(gzip.compress(data), "pb")[0] == data
    done = run("convert", "-", "-o", "-", "--as", "json", input=gzip.compress(data))
    assert decoded(done.stdout, "json", "xspace") == sample("xspace")


@pytest.mark.parametrize("form", FORMS)
def test_bad_input_is_refused_and_nothing_is_written(form, refused):
    space = sample("xspace")
    assert "empty" in refused(b"", form)
    assert "bad" in refused(b"Dear reader,\nthis is a letter.\n", form)
    assert "cut off" in refused(b'{"traceEvents": [', form)
    assert "bad" in refused(b"\x89PNG\r\n\x1a\n" + bytes(64), form)
    assert "bad" in refused(b"\x0a\x04\x1a\x02\x22\x7f", form)
    assert "cut off" in refused(encoded(space, "pb")[:40], form, "--kind", "xspace")
    assert "--salvage" not in refused(encoded(space, "pb")[:40], form)
    assert "XSpace" in refused(encoded(space, "json")[:-30], form)
    assert "line 2: " in refused(b"planes {\n  nmae: 1\n}\n", form)
    assert "another type" in refused(encoded(space, "pb"), form, "--kind", "local-links")


def test_an_empty_message_needs_its_kind(convert):
    data, result = convert(b"", "json", "--kind", "local-links")
    assert (data.strip(), result.codes) == (b"{}", {"empty_message"})


def test_the_output_must_name_a_form(refused):
    assert ".pbtxt" in refused(encoded(sample("xspace"), "pb"), "txt")


def test_past_2_gib_only_binary_is_written(tmp_path):
    huge = tmp_path / "huge.xplane.pb"
    with huge.open("wb") as file:
        file.write(encoded(sample("xspace"), "pb") + b"\x9a\x06\x80\x80\x80\x80\x08")
        file.truncate(file.tell() + 2**31)
    for form in ("pbtxt", "json"):
        assert "2 GiB" in refusal("convert", huge, "-o", tmp_path / f"out.{form}")
    copied = report("convert", huge, "--as", "pb", "-o", "/dev/null")["converted"][0]
    assert (copied["kind"], copied["size_bytes"]) == ("xspace", huge.stat().st_size)


def test_corpus_profiles_convert_to_equal_messages(corpus, convert):
    for name in ("amd-mi300-gemm", "tf-macos-cpu-2020"):
        data = (corpus / "xplane" / name / "host.xplane.pb").read_bytes()
        space = decoded(data, "pb", "xspace")
        assert convert(data, "pb")[0] == data
        for form in ("pbtxt", "json"):
            text, result = convert(data, form)
            assert (decoded(text, form, "xspace"), result.findings) == (space, [])
            assert decoded(convert(text, "pb")[0], "pb", "xspace") == space


def test_corpus_results_agree_in_all_forms(corpus, convert):
    stem = corpus / "benchmark/tf-demo/other/test_results_assembled"
    results = decoded(stem.with_suffix(".pb").read_bytes(), "pb", "test-results")
    for form in ("pbtxt", "json"):
        data, _ = convert(stem.with_suffix(f".{form}").read_bytes(), "pb")
        assert decoded(data, "pb", "test-results") == results
