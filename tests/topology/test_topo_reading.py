"""Each form that `topo` reads, as people really have it."""

import gzip
import os
import re
import xml.etree.ElementTree as ET

import pytest
from command import report, text
from google.protobuf import json_format, text_format
from tensorflow_classes import message_class
from topo_command import both_ways, column, cube, links_of, listing, number, topo, topo_refusal

from workloads.topologies import jax_devices, smi_matrix, tpu_places

SMI = """\
\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m
GPU0\t X \tNV4\tPXB\t0-15,32-47\t0\t\tN/A
GPU1\tNV4\t X \tSYS\t16-31\t1\t\tN/A
NIC0\tPXB\tSYS\t X \t\t\t\t

Legend:

  X    = Self
  SYS  = Connection traversing PCIe as well as the SMP interconnect between NUMA nodes
  NV#  = Connection traversing a bonded set of # NVLinks

NIC Legend:

  NIC0: mlx5_0
"""
PEER_ACCESS = "\tGPU0\tGPU1\t\n GPU0\tX\tCNS\t\n GPU1\tOK\tX\t\n"
PASTES = {
    "spaces": lambda s: s.expandtabs(),
    "collapsed": lambda s: re.sub(r"[ \t]+", " ", s),
    "crlf": lambda s: s.replace("\n", "\r\n"),
    "lost escapes": lambda s: s.replace("\x1b", ""),
    "shown escapes": lambda s: s.replace("\x1b", "^["),
    "replaced escapes": lambda s: s.replace("\x1b", "\ufffd"),
    "prompt": lambda s: f"\x1b[01;32mme@GPU0\x1b[00m:~$ nvidia-smi topo -m\n{s}me@box:~$ ",
    "report": lambda s: f"GPU 0: NVIDIA A100\nGPU Topology:\n```\n{s}```\nGPU0 is slow\n",
    "labelled": lambda s: "NVIDIA Topology: " + s,
    "quoted": lambda s: re.sub(r"(?m)^", "> ", s),
    "timed": lambda s: re.sub(r"(?m)^", "2024-05-01T10:00:00.1234567Z ", s),
    "beside prose": lambda s: f"Slow pair: GPU0 GPU1\n{s}",
    "table": lambda s: s.replace("\t", " | "),
    "no-break spaces": lambda s: s.expandtabs().replace(" ", "\xa0"),
    "beside peer access": lambda s: PEER_ACCESS + s + PEER_ACCESS,
    "blank lines": lambda s: s.replace("\n", "\n\n"),
    "utf-16": lambda s: s.encode("utf-16"),
    "gzip": lambda s: gzip.compress(s.encode()),
}
LOG = "2020-01-01 00:00:00.1: I tensorflow/core/common_runtime/gpu/gpu_device.cc:1] "
NEW_MATRIX = ["Device interconnect StreamExecutor with strength 1 edge matrix:", "     0 1 2 "]
NCCL = """<system version="1"><cpu numaid="1" affinity="00000001,0000000e">
  <pci busid="0000:10:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
    <pci busid="0000:11:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="0" sm="80">{}</gpu></pci>
    <pci busid="0000:12:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="8">
      <gpu dev="1" sm="80">{}</gpu></pci>
  </pci>
  <pci busid="0000:20:00.0" class="0x020700" link_speed="8 GT/s" link_width="16">
    <nic><net name="mlx5_0"/></nic></pci>
</cpu></system>"""


def logged(*lines):
    return "".join(f"{LOG}{line}\n" for line in lines)


def fields(result, *names):
    return [tuple(device[name] for name in names) for device in result["devices"]]


def test_smi_matrix():
    result = topo("show", SMI)
    assert fields(result, "name", "kind", "numa_node", "memory_bytes", "cpus", "model") == [
        ("GPU0", "GPU", 0, None, "0-15,32-47", None),
        ("GPU1", "GPU", 1, None, "16-31", None),
        ("NIC0", "NIC", None, None, None, "mlx5_0"),
    ]
    assert links_of(result, "type", "strength") == (
        both_ways([("GPU0", "GPU1")], ("NV4", 800))
        | both_ways([("GPU0", "NIC0")], ("PXB", 125))
        | both_ways([("GPU1", "NIC0")], ("SYS", 80))
    )
    assert result.codes == {"assumed_bandwidth"}


@pytest.mark.parametrize("paste", PASTES)
def test_pastes_read_alike(paste):
    pasted, clean = topo("show", PASTES[paste](SMI)), topo("show", SMI)
    assert (pasted, pasted.findings) == (clean, clean.findings)


def test_cells_that_ran_together_keep_their_links_and_lose_an_ambiguous_affinity():
    glued = SMI.replace("0\t\tN/A", "0N/A").replace("16-31\t1", "56-111,168-2231")
    result = topo("show", glued.replace("NV4\tPXB\t", "NV4PXB"))
    assert result["links"] == topo("show", SMI)["links"]
    assert fields(result, "cpus", "numa_node")[:2] == [("0-15,32-47", 0), (None, None)]
    assert "GPU1" in result.message("ambiguous_affinity")


def test_a_blank_cpu_affinity_keeps_the_numa_node():
    result = topo("show", SMI.replace("16-31", ""))
    assert (fields(result, "cpus", "numa_node")[1], result.codes) == (
        (None, 1),
        {"assumed_bandwidth"},
    )


def test_a_last_nvlink_cell_does_not_swallow_a_cpu_number():
    matrix = smi_matrix(2, lambda *_: "NV18")
    assert topo("show", matrix.replace("NV18\t0-15", "NV180-15")) == topo("show", matrix)


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ("".join(cube().splitlines(True)[:5]), "line 1: .*no row for GPU4, GPU5, GPU6 and GPU7"),
        (cube()[:-25], "line 9: the row of GPU7 has"),
        (cube().replace("GPU2\tNV1\t", "GPU2\t"), "line 4: the row of GPU2 has 7 link cells for 8"),
        (cube().replace("GPU2\tNV1\t", "GPU2\tNV1\tNV1\t"), "line 4: .* 9 link cells"),
        (cube({(1, 4): "OK"}), "line 3: .*'OK'"),
        (cube({(1, 4): "X"}), "line 3: .*X under GPU4"),
        (cube() + "GPU8\tSYS\tSYS\n", "line 10: GPU8 has a row but no column"),
        (cube().split("\n", 1)[1], "line 1: .*no header"),
        (logged(*NEW_MATRIX, "0:   N Y N", "1:   Y N N"), "line 1: .*no row for GPU 2"),
        (logged(*NEW_MATRIX, "0:   N Y N", "1:   Y N"), "line 4: .*2 cells for 3 columns"),
        (logged(NEW_MATRIX[0]), "line 1: .*empty"),
        (listing(2, {(0, 5): 1}), "/device:GPU:0 has a link to /device:GPU:5"),
        (listing(1, {}) * 2, "/device:GPU:0 twice"),
        (jax_devices(tpu_places(2, 2))[:-20], "line 1: a TPU device is cut off"),
        (jax_devices(tpu_places(2, 2))[:-2], "no closing"),
        (jax_devices([(0, 0, 0, 0)] * 2), "TPU_1 has the id or the place"),
        ("[CudaDevice(id=0), CudaDevice(id=1)]", "nvidia-smi topo -m"),
        (NCCL[:300], r"line \d: the XML is cut off"),
        (f"<system><cpu>{'<pci>' * 999}{'</pci>' * 999}</cpu></system>", "nests more than"),
        (PEER_ACCESS, "peer access .*topo -m"),
        ("Link Type between two GPUs\n GPU0 GPU1\nGPU0 0 XGMI\n", "line 1: .*no row for GPU1"),
        ("Link Type between two GPUs\n GPU0 GPU1\nGPU0 0 XGMI\nGPU1 XG", "line 4: .*1 cell"),
        ("Hops between two GPUs\n GPU0 GPU1\nGPU0 0 1\nGPU1 1 0\n", "no matrix of link types"),
        ("GPU 0: H100\n Link 0: 25 GB/s\n Link 1: 2", "line 3: .*cut off"),
        (jax_devices(tpu_places(2, 2)).replace("), ", "),\n")[:-20], "line 7: a TPU device"),
        (" \n", "empty"),
        ("Dear reader", "no topology found"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "no topology found"),
    ],
    ids=lambda value: None if len(value) < 60 else "",
)
def test_faults_are_named_by_line_or_device(broken, words):
    assert re.search(words, topo_refusal("show", broken))


def test_a_nic_named_after_its_pci_domain():
    result = topo("show", SMI.replace("NIC0", "ibP2p1s0"))
    assert links_of(result, "type")["GPU0", "ibP2p1s0"] == "PXB"


@pytest.mark.parametrize("label", ["{}: ", "[{}] ", "[{}]<stdout>:", "[{}] 2024-05-01 10:00:00 "])
def test_labelled_lines_hold_several_hosts(label):
    lines = zip(cube().splitlines(), cube({(0, 3): "NV1"}).splitlines(), strict=True)
    first, second = label.format("n1"), label.format("n2")
    result = topo("show", "".join(f"{first}{a}\n{second}{b}\n" for a, b in lines))
    assert column(result["devices"], "host") == ["n1"] * 8 + ["n2"] * 8
    chosen = [row for row in result["links"] if (row["from"], row["to"]) == ("GPU0", "GPU3")]
    assert [(row["host"], row["type"]) for row in chosen] == [("n1", "NV2"), ("n2", "NV1")]


def test_what_is_stated_stays_apart_from_what_is_assumed():
    columns = ("strength", "strength_stated", "assumed_gbps")
    result = topo("show", SMI, "--bandwidth", "NV=400,PXB=31.5GB/s", "--bandwidth", "PIX=9")
    assert links_of(result, *columns)["GPU0", "GPU1"] == (1600, False, 1600)
    assert links_of(result, *columns)["GPU0", "NIC0"] == (252, False, 252)
    assert "pix" in result.message("unused_bandwidth")
    assert links_of(topo("show", SMI, "--bandwidth", "NV4=7"), "strength")["GPU0", "GPU1"] == 7
    stated = listing(2, {(0, 1): 3})
    assert [*links_of(topo("show", stated), *columns).values()] == [(3, True, None)]
    overridden = topo("show", stated, "--bandwidth", "wire=50")
    assert [*links_of(overridden, *columns).values()] == [(3, True, 50)]
    assert "NV=400" in topo_refusal("show", SMI, "--bandwidth", "fast")


def test_edge_matrices_old_and_new():
    created = "Creating TensorFlow device (/gpu:1) -> (device: 1, name: K80, pci bus id: 0:5:0.0)"
    old = topo("show", logged("DMA: 0 1 2 ", "0:   Y Y N", "1:   N Y N", "2:   N N Y", created))
    rows = ["0:   N Y N", "an unrelated line", "1:   N N N", "2:   N N N"]
    new = topo("show", logged(NEW_MATRIX[0], "  ", *NEW_MATRIX, *rows, *NEW_MATRIX, *rows))
    ends = ("/device:GPU:0", "/device:GPU:1")
    assert links_of(old, "type", "strength") == {ends: ("DMA", 1)}
    assert links_of(new, "type", "strength") == {ends: ("StreamExecutor", 1)}
    assert (column(old["devices"], "model"), new.findings) == ([None, "K80", None], [])


def test_a_listing_reads_alike_in_every_form():
    proto = listing(3, {(0, 1): 5, (1, 0): 6, (2, 0): 7})
    message = text_format.Parse(proto, message_class("ListDevicesResponse")())
    devices = [str(device) for device in message.local_device]
    session = message_class("NewReplaySession")(devices=message, session_handle="1")
    expected = topo("show", proto)
    assert sorted(links_of(expected, "strength").values()) == [5, 6, 7]
    for form in (
        message.SerializeToString(),
        session.SerializeToString(),
        json_format.MessageToJson(message),
        f">>> print(device_lib.list_local_devices())\n[{', '.join(devices)}]\n>>> ",
        "Out[1]: [" + ",\n ".join(d.strip().replace("\n", "\r\n ") for d in devices) + "]",
        "[" + ", ".join(" ".join(device.split()) for device in devices) + "]",
        "In [2]: for d in devices: print(d)\n" + "\n".join(devices) + "In [3]:",
    ):
        assert topo("show", form) == expected
    assert "no closing" in topo_refusal("show", "[" + ", ".join(devices))
    damaged = f"[{', '.join(devices)}]".replace("strength: 6", "strength: six")
    assert f"line {damaged[: damaged.index('six')].count(chr(10)) + 1}:" in topo_refusal(
        "show", damaged
    )


def test_one_devices_links_imply_its_peers():
    links = text_format.Parse(
        'link { device_id: 2 type: "NV1" strength: 9 } link { strength: 1 }',
        message_class("LocalLinks")(),
    )
    device = message_class("DeviceAttributes")(
        name="GPU:1", device_type="GPU", locality={"links": links}
    )
    assert "--device" in topo_refusal("show", str(links))
    for message in (links, device):
        for form in (str(message), message.SerializeToString(), json_format.MessageToJson(message)):
            result = topo("show", form, "--device", "GPU:1")
            assert links_of(result, "strength") == {("GPU:1", "GPU:2"): 9, ("GPU:1", "GPU:0"): 1}
            assert "partial_topology" in result.codes
    assert topo("check", str(device))["problems"] == []


def test_nccl_pcie_paths_take_the_narrowest_stated_rate():
    result = topo("show", NCCL.format("", ""))
    assert fields(result, "name", "kind", "numa_node", "cpus") == [
        (name, kind, 1, "1-3,32")
        for name, kind in [("GPU0", "GPU"), ("GPU1", "GPU"), ("mlx5_0", "NIC"), ("cpu1", "CPU")]
    ]
    assert links_of(result, "type", "strength")["GPU0", "GPU1"] == ("PIX", 126)
    assert links_of(result, "type", "strength")["GPU0", "mlx5_0"] == ("PHB", 105)
    assert "pcie_only" in result.codes


def test_nccl_links_direct_switched_and_to_gpus_outside_the_job():
    def to(bus, count, kind="0x030200"):
        return f'<nvlink target="0000:{bus}:00.0" count="{count}" tclass="{kind}"/>'

    direct = topo("show", NCCL.format(to(12, 4), to(11, 4) + to(99, 4)))
    assert links_of(direct, "type", "strength", "switched")["GPU0", "GPU1"] == ("NV4", 800, False)
    assert "GPU1 to 0000:99:00.0" in direct.message("missing_device")
    ports = to(70, 6, "0x068000") + to(71, 6, "0x068000")
    fabric = topo("show", NCCL.format(ports, ports))
    assert links_of(fabric, "type", "switched")["GPU1", "GPU0"] == ("NV12", True)
    assert column(fabric["devices"], "kind").count("SWITCH") == 2


def test_nccl_lists_a_virtual_interface_under_each_processor():
    cpu = """<cpu numaid="{0}"><nic><net name="eth0"/></nic><pci busid="0000:1{0}:00.0">
        <gpu dev="{0}"><c2c bw="44712" count="5"/></gpu></pci></cpu>"""
    result = topo("show", f"<system>{cpu.format(0)}{cpu.format(1)}</system>")
    assert fields(result, "name", "numa_node")[:4] == [
        ("GPU0", 0),
        ("GPU1", 1),
        ("eth0", None),
        ("cpu0", 0),
    ]
    assert "processor_links" in result.codes


def test_hwloc_does_not_count_other_graphics_among_cudas_gpus():
    device = '<object type="PCIDev" pci_busid="0000:0{}:00.0" pci_type="0300 [{}:0001]"/>'
    devices = [device.format(bus, maker) for bus, maker in enumerate(["1002", "10de", "10de"])]
    result = topo("ring", f"<topology>{''.join(devices)}</topology>")
    assert column(result["ring"], "device") == ["0000:01:00.0", "0000:02:00.0"]
    assert column(result["environment"], "value") == ["PCI_BUS_ID", "0,1"]
    assert "0000:00:00.0" in result.message("other_graphics")
    console = devices[0].replace(":0001]", ":515e]")
    assert fields(topo("show", f"<topology>{devices[0]}{console}</topology>"), "kind") == [("GPU",)]


def test_xml_entities_are_not_expanded(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    doctype = f'<!DOCTYPE system [<!ENTITY a "aaaa"><!ENTITY b SYSTEM "file://{tmp_path}/secret">]>'
    result = topo("show", doctype + NCCL.format("", "").replace("mlx5_0", "&a;&b;"))
    assert "&a;&b;" in column(result["devices"], "name")


@pytest.mark.parametrize(
    ("size", "options", "links"),
    [
        ((2, 2, 1), (), 8),
        ((4, 4, 1), (), 48),
        ((4, 4, 1), ("--wrap", "xy"), 64),
        ((8, 16, 1), (), 2 * (7 * 16 + 8 * 16)),
        ((2, 4, 4), (), 2 * (16 + 24 + 24)),
        ((4, 4, 4), (), 6 * 64),
        ((4, 4, 4), ("--wrap", "none"), 2 * 3 * 48),
    ],
)
def test_tpu_slices_wrap_by_their_size_or_by_the_flag(size, options, links):
    result = topo("show", jax_devices(tpu_places(*size)), *options)
    assert column(result["links"], "type") == ["ICI"] * links
    assert ("assumed_wrap" in result.codes) == (not options)


def test_tpu_devices_in_their_other_spellings():
    printed = jax_devices(tpu_places(2, 1, cores=2))
    expected = topo("show", printed)
    assert links_of(expected, "type")["TPU_0", "TPU_1"] == "SAME_CHIP"
    assert links_of(expected, "type")["TPU_0", "TPU_3"] == "ICI"
    short = "\n".join(f"TPU_{i}(process=0,({i // 2},0,0,{i % 2}))" for i in range(4))
    wrapped = re.sub("(.{37})", "\\1\n", printed)
    for form in (short, printed.replace("process_index", "host_id"), printed * 2, wrapped):
        assert topo("show", form) == expected
    slices = "".join(
        f"MegaScalePjRtDevice(wrapped=TpuDevice(id={100000 * s + x}, process_index={s}, "
        f"coords=({x},0,0), core_on_chip=0), slice_id={s}), "
        for s in (0, 1)
        for x in (0, 1)
    )
    assert column(topo("show", slices)["islands"], "island") == [0, 0, 1, 1]


def test_names_stay_text_in_a_terminal():
    shown = text(
        "topo", "show", "-", input=listing(2, {(0, 1): 1}).replace("wire", r"\033[2J").encode()
    )
    assert "\x1b" not in shown
    assert r"\x1b[2J" in shown


def test_probe_shows_this_machine(tmp_path):
    result = report("topo", "probe", env={"PATH": str(tmp_path)})
    cpus = set()
    for device in (d for d in result["devices"] if d["kind"] == "CPU"):
        assert device["memory_bytes"] > 0
        for span in filter(None, (device["cpus"] or "").split(",")):
            cpus.update(range(int(span.split("-")[0]), int(span.split("-")[-1]) + 1))
    assert cpus >= os.sched_getaffinity(0)


def test_probe_asks_nvidia_smi_and_survives_its_failure(tmp_path):
    def probe(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        return report("topo", "probe", env={"PATH": str(tmp_path)})

    details = "1, NVIDIA H100, 81559, 00000000:1A:00.0"
    result = probe(f"if [ $1 = topo ]; then echo '{SMI}'; else echo '{details}'; fi")
    assert links_of(result, "type") == links_of(topo("show", SMI), "type")
    described = fields(result, "model", "memory_bytes", "pci_address")[1]
    assert described == ("NVIDIA H100", 81559 << 20, "0000:1a:00.0")
    failed = probe("echo Driver/library version mismatch; exit 18")
    assert "version mismatch" in failed.message("smi_failed")
    assert all("CPU" in column(each["devices"], "kind") for each in (result, failed))


def show(corpus, name):
    return report("topo", "show", corpus / "topology" / name)


def test_corpus_smi(corpus):
    lines = (corpus / "topology/smi-dgx1/topo.txt").read_text().splitlines()
    names = lines[0].split()[:12]
    cells = {
        (row.split()[0], to): row.split()[i + 1]
        for row in lines[1:13]
        for i, to in enumerate(names)
    }
    result = show(corpus, "smi-dgx1/topo.txt")
    assert links_of(result, "type") == {ends: cell for ends, cell in cells.items() if cell != "X"}
    assert column(result["nearest"], "nic") == [f"mlx5_{gpu // 2}" for gpu in range(8)]
    pasted = show(corpus, "smi-pasted/topo.txt")
    assert fields(pasted, "name", "numa_node") == [
        ("GPU0", 0),
        ("GPU1", 0),
        ("GPU2", 1),
        ("NIC0", None),
    ]
    assert column(pasted["islands"], "island") == [0, 0, 1]


def test_corpus_tensorflow(corpus):
    pairs = [(f"/device:GPU:{a}", f"/device:GPU:{a + 1}") for a in (0, 2)]
    printed = show(corpus, "tf-list-4gpu/list_local_devices.txt")
    for result in (printed, show(corpus, "tf-log-4gpu/log.txt")):
        assert links_of(result, "type", "strength") == both_ways(pairs, ("StreamExecutor", 1))
    assert column(printed["devices"], "numa_node") == [None, 0, 0, 1, 1]
    assert printed["devices"][1]["memory_bytes"] == 15395979264
    tasks = show(corpus, "tf-2task-cpu/list_devices_2task_cpu.pb")
    assert tasks == show(corpus, "tf-2task-cpu/list_devices_2task_cpu.pbtxt")
    assert [number(host) for host in column(tasks["devices"], "host")] == [0, 0, 1, 1]


def test_corpus_nccl_and_rccl(corpus):
    azure = show(corpus, "nccl-azure-ndv4/topo.xml")
    assert column(azure["devices"], "kind") == ["GPU"] * 8 + ["NIC"] * 8 + ["CPU"] * 4
    assert column(azure["nearest"], "numa_node") == [1, 1, 0, 0, 3, 3, 2, 2]
    assert len(set(column(azure["nearest"], "nic"))) == 8

    tree = ET.parse(corpus / "topology/rccl-amd-16gpu/topo.xml")
    gpus = {pci.get("busid"): gpu for pci in tree.iter("pci") for gpu in pci.findall("gpu")}
    stated = {
        (f"GPU{gpu.get('dev')}", f"GPU{gpus[link.get('target')].get('dev')}"): int(
            link.get("count")
        )
        for gpu in gpus.values()
        for link in gpu
    }
    amd = show(corpus, "rccl-amd-16gpu/topo.xml")
    read = {e: v[1] for e, v in links_of(amd, "type", "strength").items() if v[0] == "xgmi"}
    assert read == {ends: 400 * count for ends, count in stated.items()}
    assert column(amd["nearest"], "nic")[:4] == ["mlx5_0", "mlx5_0", "mlx5_1", "mlx5_1"]


def test_corpus_hwloc(corpus):
    result = show(corpus, "hwloc-dgx2/topo.xml")
    assert column(result["devices"], "kind") == ["GPU"] * 16 + ["CPU"] * 2 + ["SWITCH"] * 12
    assert fields(result, "name", "numa_node")[:16] == [(f"nvml{i}", i // 8) for i in range(16)]
    links = list(links_of(result, "stated_gbps", "assumed_gbps", "switched").values())
    assert links.count((1200, None, True)) == 16 * 15
    assert links.count((200, None, False)) == 2 * 16 * 6 == len(links) - 16 * 15


def test_hwloc_pcie_paths_are_named_as_nvidia_smi_names_them(corpus):
    xml = (corpus / "topology/hwloc-dgx2/topo.xml").read_text()
    types = links_of(topo("show", xml.replace("NVLinkBandwidth", "Other")), "type")
    assert [types["nvml0", f"nvml{i}"] for i in (1, 2, 4, 8)] == ["PIX", "PXB", "NODE", "SYS"]
    assert "OSDev:9999" in topo_refusal("show", xml.replace("OSDev:802", "OSDev:9999"))
