"""`topo diff`, `check` and `export`."""

from itertools import combinations

import pytest
from command import report, run, text
from google.protobuf import json_format, text_format
from tensorflow_classes import message_class
from topo_command import (
    DOUBLE,
    SINGLE,
    both_ways,
    column,
    cube,
    links_of,
    listing,
    number,
    topo,
    topo_refusal,
)

from workloads.topologies import jax_devices, smi_matrix, tpu_places


@pytest.fixture
def on_files(tmp_path):
    def call(command, status, **contents):
        for name, content in contents.items():
            (tmp_path / f"{name}.txt").write_text(content)
        return report("topo", command, *(tmp_path / f"{n}.txt" for n in contents), status=status)

    return call


def changes(rows):
    return {(row["change"], row["from"], row["to"]) for row in rows}


def test_diff(on_files):
    assert on_files("diff", 0, a=cube(), b=cube().expandtabs())["differences"] == []
    worse = cube({(0, 3): "NV1", (4, 5): "SYS"} | both_ways([(1, 2)], "SYS"), gpus=7)
    rows = on_files("diff", 1, a=cube(), b=worse)["differences"]
    assert changes(rows) == {
        ("missing_device", "GPU7", None),
        ("weaker_link", "GPU0", "GPU3"),
        ("lost_link", "GPU1", "GPU2"),
        ("lost_link", "GPU2", "GPU1"),
        ("lost_link", "GPU4", "GPU5"),
        ("one_way_link", "GPU5", "GPU4"),
    }
    weaker = next(row for row in rows if row["change"] == "weaker_link")
    assert [*weaker.values()] == ["b", "weaker_link", "GPU0", "GPU3", "NV2", "NV1", 400, 200]
    back = on_files("diff", 1, a=worse, b=cube())["differences"]
    assert set(column(back, "change")) == {"added_device", "stronger_link", "added_link"}


def test_diff_knows_a_gpu_by_its_address_when_numbers_shift(on_files):
    def gpus(*buses):
        pci = '<pci busid="0000:{}:00.0" class="0x030200"><gpu dev="{}"/></pci>'
        return (
            f"<system><cpu>{''.join(pci.format(b, i) for i, b in enumerate(buses))}</cpu></system>"
        )

    rows = on_files("diff", 1, a=gpus(10, 20, 30), b=gpus(20, 30))["differences"]
    assert changes(rows) == {("missing_device", "GPU0", None)}


def test_check_names_the_host_that_differs(on_files):
    assert on_files("check", 0, a=cube(), b=cube())["problems"] == []
    bad = cube(both_ways([(0, 3)], "NV1"))
    for hosts in ({"odd": bad, "a": cube(), "b": cube()}, {"odd": bad, "a": cube()}):
        result = on_files("check", 1, **hosts)
        assert changes(result["problems"]) == {
            ("weaker_link", *e) for e in both_ways([("GPU0", "GPU3")], 0)
        }
        assert set(column(result["problems"], "host")) == {"odd"}
        assert [row["host"] for row in result["hosts"] if row["differs"]] == ["odd"]
        assert result.message("host_differs").endswith("odd")


def test_check_when_every_host_has_a_fault_of_its_own(on_files):
    result = on_files("check", 1, a=cube({(0, 3): "NV1"}), b=cube({(5, 6): "NV1"}), c=cube(gpus=7))
    assert [(row["host"], row["change"], row["from"]) for row in result["problems"]] == [
        ("a", "weaker_link", "GPU0"),
        ("b", "weaker_link", "GPU5"),
        ("c", "missing_device", "GPU7"),
    ]


@pytest.mark.parametrize(
    "failure",
    [
        "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error",
        "Failed to initialize NVML: Driver/library version mismatch",
        "bash: nvidia-smi: command not found",
        "ssh: connect to host n2 port 22: No route to host",
    ],
)
def test_check_names_a_host_that_gave_an_error_for_a_matrix(failure):
    healthy = "".join(f"n1: {line}\nn3: {line}\n" for line in cube().splitlines())
    assert topo("check", f"Note: all good\n{healthy}n4: loading\n")["problems"] == []
    result = topo("check", f"n2: {failure}\n{healthy}", status=1)
    assert [(row["host"], row["change"], row["from"]) for row in result["problems"]] == [
        ("n2", "missing_host", None)
    ]
    assert [(row["host"], row["accelerators"]) for row in result["hosts"]][-1] == ("n2", None)
    assert failure in result.message("missing_host")


def test_check_reads_every_xml_document_of_one_input():
    def machine(*buses):
        gpus = "".join(f'<pci busid="0000:{bus}:00.0" class="0x030200"/>' for bus in buses)
        return f'<?xml version="1.0"?>\n<system><cpu>{gpus}</cpu></system>\n'

    result = topo("check", machine(10, 20) * 2 + machine(10), status=1)
    assert column(result["hosts"], "accelerators") == [2, 2, 1]
    assert changes(result["problems"]) == {("missing_device", "0000:20:00.0", None)}


def test_check_tells_files_of_one_name_apart(tmp_path):
    paths = [tmp_path / host / "topo.txt" for host in "abc"]
    for path in paths:
        path.parent.mkdir()
        path.write_text(cube(gpus=7 if path == paths[1] else 8))
    assert column(report("topo", "check", *paths, status=1)["problems"], "host") == [str(paths[1])]


def test_check_compares_the_tasks_of_one_job_only():
    pair = both_ways([(0, 1)], 1)
    cluster = listing(1, {}, "/job:ps/replica:0/task:0") + listing(
        2, pair, "/job:w/replica:0/task:0"
    )
    assert topo("check", cluster)["problems"] == []
    result = topo("check", cluster + listing(2, {}, "/job:w/replica:0/task:1"), status=1)
    assert set(column(result["problems"], "host")) == {"/job:w/replica:0/task:1"}


def test_check_finds_what_one_host_shows_by_itself():
    def problems(content):
        return changes(topo("check", content, status=1)["problems"])

    assert problems(listing(2, {(0, 1): 1})) == {("one_way_link", "/device:GPU:0", "/device:GPU:1")}
    assert problems(cube({(0, 3): "NV1"})) == {("weaker_link", "GPU0", "GPU3")}
    for cell, change in (("NV16", "weaker_link"), ("SYS", "lost_link")):
        switched = smi_matrix(8, lambda *pair, cell=cell: cell if 5 in pair else "NV18")
        assert problems(switched) == {(change, "GPU5", None)}
    gap = jax_devices(tpu_places(2, 2)[1:])
    assert problems(gap) == {("missing_device", "core 0 of chip (0,0,0) in slice 0", None)}


def quads(changes=()):
    """Two sets of four cards, each with its bridge."""
    cells = dict(changes)
    return smi_matrix(8, lambda a, b: cells.get((a, b), "NV6" if a // 4 == b // 4 else "SYS"))


def mesh(gpus, link, changes):
    return smi_matrix(gpus, lambda *pair: changes.get(pair, link))


@pytest.mark.parametrize(
    ("wiring", "cell", "change"),
    [
        (quads, "NV5", "weaker_link"),
        (quads, "NODE", "lost_link"),
        (cube, "NV1", "weaker_link"),
        (cube, "PHB", "lost_link"),
        (lambda changes: mesh(4, "NV2", changes), "NV1", "weaker_link"),
        (lambda changes: mesh(3, "NV4", changes), "NV3", "weaker_link"),
        (lambda changes: mesh(8, "NV18", changes), "NV17", "weaker_link"),
    ],
)
def test_check_finds_a_link_that_is_bad_both_ways(wiring, cell, change):
    assert "No problems" in text("topo", "check", "-", input=wiring({}).encode())
    result = topo("check", wiring(both_ways([(1, 2)], cell)), status=1)
    assert changes(result["problems"]) == {(change, "GPU1", "GPU2"), (change, "GPU2", "GPU1")}


def test_check_finds_a_gpu_that_left_its_board():
    cut_off = both_ways([(3, peer) for peer in range(3)], "NODE")
    assert changes(topo("check", quads(cut_off), status=1)["problems"]) == {
        ("lost_link", "GPU3", None)
    }
    dropped = "Unable to determine the device handle for GPU4: 0000:3B:00.0: Unknown Error\n"
    assert changes(topo("check", dropped + mesh(4, "NV4", {}), status=1)["problems"]) == {
        ("missing_device", "GPU4", None)
    }


@pytest.mark.parametrize(
    "content",
    [
        mesh(4, "NV4", both_ways([(3, peer) for peer in range(3)], "NODE")),
        mesh(4, "SYS", both_ways([(0, 1)], "NV12") | both_ways([(2, 3)], "NV8")),
        cube(both_ways([(0, 3), (5, 6)], "NV1")),
        mesh(8, "SYS", both_ways([(0, 1), (2, 3), (4, 5)], "NV4")),
    ],
    ids=["three of four", "unlike bridges", "two weak links", "three pairs"],
)
def test_check_cannot_tell_uneven_wiring_from_a_fault_until_a_host_agrees(content):
    assert "fewer_links" in topo("check", content, status=3).codes
    assert "No problems" not in text("topo", "check", "-", input=content.encode(), status=3)
    topo("check", content * 2)


def test_a_pair_with_a_bridge_fewer_is_a_fault_until_a_host_agrees():
    pairs = both_ways([(0, 1), (2, 3), (4, 5), (6, 7)], "NV12")
    fewer = mesh(8, "SYS", pairs | both_ways([(6, 7)], "NV8"))
    topo("check", fewer, status=1)
    topo("check", fewer * 2)
    topo("check", fewer + mesh(8, "SYS", pairs), status=1)


def test_no_part_of_a_healthy_cube_mesh_is_a_fault():
    cells = both_ways(DOUBLE, "NV2") | both_ways(SINGLE, "NV1")
    for size in (4, 6, 7):
        for part in combinations(range(8), size):
            topo("check", smi_matrix(size, lambda a, b, p=part: cells.get((p[a], p[b]), "SYS")))


def test_check_needs_something_to_check():
    bare = '<system><cpu numaid="0"><pci busid="0000:00:05.0"/></cpu></system>'
    assert "no GPU or TPU" in topo_refusal("check", bare)
    unlinked = listing(2, {})
    assert "no_links" in topo("check", unlinked).codes
    assert "No problems" not in text("topo", "check", "-", input=unlinked.encode())


def test_real_machines_raise_no_alarm(corpus):
    for path in corpus.glob("topology/*/*"):
        run("topo", "check", path, status=2 if "cpu" in path.name else 0)


def gpu_links(result):
    gpus = [device["name"] for device in result["devices"] if device["kind"] == "GPU"]
    links = links_of(result, "type", "strength").items()
    return {(gpus.index(a), gpus.index(b)): v for (a, b), v in links if a in gpus and b in gpus}


def parsed(data, form):
    message = message_class("ListDevicesResponse")()
    if form == "pb":
        return message.FromString(data)
    return (json_format if form == "json" else text_format).Parse(data.decode(), message)


@pytest.mark.parametrize("form", ["pb", "pbtxt", "json"])
def test_corpus_links_survive_the_trip_through_a_listing(corpus, form, tmp_path):
    lost = {"smi-dgx1": "mlx5_0", "smi-pasted": "NIC0", "hwloc-dgx2": "switches"}
    lost |= {"nccl-azure-ncv4": "NICs", "nccl-azure-ndv4": "NICs", "rccl-amd-16gpu": "NICs"}
    paths = sorted(corpus.glob("topology/*/*"))
    assert len(paths) >= 9
    for path in paths:
        out = tmp_path / "out"
        exported = report("topo", "export", path, "--as", form, "-o", out)
        expected = gpu_links(report("topo", "show", path))
        written = {
            (number(device.name), link.device_id): (link.type, link.strength)
            for device in parsed(out.read_bytes(), form).local_device
            for link in device.locality.links.link
        }
        assert written == expected == gpu_links(report("topo", "show", out)), path
        assert report("topo", "diff", path, out)["differences"] == []
        if path.parent.name in lost:
            assert lost[path.parent.name] in exported.message("not_exported")
        else:
            assert "not_exported" not in exported.codes


def test_a_listing_is_exported_as_it_came(corpus):
    path = corpus / "topology/tf-2task-cpu/list_devices_2task_cpu.pb"
    assert run("topo", "export", path, "--as", "pb", "-o", "-").stdout == path.read_bytes()


def test_hosts_are_exported_as_tasks_and_a_tpu_slice_as_one(tmp_path):
    out = tmp_path / "out.json"
    topo("export", cube() + cube(gpus=4), "-o", out)
    message = parsed(out.read_bytes(), "json")
    assert (len(message.local_device), len(message.remote_device)) == (8, 4)
    assert message.remote_device[3].name == "/job:worker/replica:0/task:1/device:GPU:3"
    assert (
        message.remote_device[3].locality.bus_id,
        message.remote_device[3].locality.numa_node,
    ) == (1, 0)
    assert "coordinates" in topo("export", jax_devices(tpu_places(2, 4)), "-o", out).message(
        "not_exported"
    )
    assert len(report("topo", "show", out)["links"]) == 20


def test_dot(tmp_path):
    graph = listing(3, both_ways([(0, 1)], 1) | {(1, 2): 1}).replace("wire", r"a\"]; b\\")
    topo("export", graph, "-o", tmp_path / "out.dot")
    lines = (tmp_path / "out.dot").read_text().splitlines()
    assert lines[0] == "digraph topology {"
    assert [line.strip() for line in lines if "->" in line] == [
        r'd0 -> d1 [label="a\"]; b\\", dir=both];',
        r'd1 -> d2 [label="a\"]; b\\"];',
    ]
