"""Topologies from rocm-smi and from racks, and the states of NVLinks and of peer access."""

import re

import pytest
from command import report
from topo_command import both_ways, column, links_of, topo

from workloads.topologies import smi_matrix


def problems(result):
    return [(row["host"], row["change"], row["from"], row["to"]) for row in result["problems"]]


def labelled(**hosts):
    return "".join(re.sub(r"(?m)^", f"{host}: ", text) + "\n" for host, text in hosts.items())


def test_a_dead_gpu_in_a_rack_is_reported_under_its_own_host():
    def tray(host, dead):
        link = '<nvlink target="fffffff:ff:ff.0" count="18" tclass="0x068000"/>'
        gpus = "".join(
            f'<pci busid="000{i}:06:00.0"><gpu dev="{i}" sm="100">{link * (i != dead)}</gpu></pci>'
            for i in range(2)
        )
        return f'<cpu host_hash="{host}" numaid="0">{gpus}</cpu>'

    result = topo("check", f"<system>{tray('0xa1', None)}{tray('0xa2', 1)}</system>", status=1)
    assert problems(result) == [("0xa2", "lost_link", "GPU1", None)]
    assert [(row["host"], row["problems"]) for row in result["hosts"]] == [("0xa1", 0), ("0xa2", 1)]


def test_a_list_of_numa_nodes_starts_with_the_processors():
    matrix = "\tGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n"
    matrix += "GPU0\tX\tNV18\t0-71\t{}\t2\nGPU1\tNV18\tX\t72-143\t1,19-25\t18\n"
    assert column(topo("show", matrix.format("0,3-9,11-17"))["devices"], "numa_node") == [0, 1]
    spanning = topo("show", matrix.format("0-1"))
    assert column(spanning["devices"], "numa_node") == [None, 1]
    assert "GPU0" in spanning.message("ambiguous_affinity")


def test_links_that_name_their_own_gpu_hide_their_peers(corpus):
    codes = report("topo", "show", corpus / "topology/nccl-azure-ncv4/topo.xml").codes
    assert codes & {"hidden_peers", "pcie_only"} == {"hidden_peers"}


def rocm(cell):
    """`cell(a, b)` gives a pair's weight, hops and type."""
    lines = ["=== ROCm System Management Interface ==="]
    for k, title in enumerate(("Weight", "Hops", "Link Type")):
        lines += [f"=== {title} between two GPUs ===", "     GPU0  GPU1  GPU2  GPU3  "]
        for a in range(4):
            lines.append(
                f"GPU{a} " + "  ".join(str(cell(a, b)[k] if a != b else 0) for b in range(4))
            )
    lines.append("=== Numa Nodes ===")
    lines += [f"GPU[{a}]\t\t: (Topology) Numa Node: {a // 2}" for a in range(4)]
    return "\n".join(lines)


def test_rocm_smi_shows_a_link_down_as_a_detour():
    down = rocm(lambda a, b: (30 if {a, b} == {1, 2} else 15, 1, "XGMI"))
    assert [row[1:] for row in problems(topo("check", down, status=1))] == [
        ("lost_link", "GPU1", "GPU2"),
        ("lost_link", "GPU2", "GPU1"),
    ]
    topo("check", rocm(lambda a, b: (30 if abs(a - b) == 2 else 15, 1, "XGMI")))


def test_rocm_smi():
    def chain(a, b):
        return (72, 3, "PCIE") if 3 in (a, b) else (15 * abs(a - b), 1, "XGMI")

    result = topo("show", rocm(chain))
    assert column(result["devices"], "numa_node") == [0, 0, 1, 1]
    assert links_of(result, "type") == (
        both_ways([("GPU0", "GPU1"), ("GPU1", "GPU2")], "xgmi")
        | both_ways([(f"GPU{a}", "GPU3") for a in range(3)], "SYS")
    )
    good = rocm(lambda a, b: (15, 1, "XGMI"))
    bad = rocm(lambda a, b: (40, 2, "PCIE") if {a, b} == {0, 1} else (15, 1, "XGMI"))
    assert problems(topo("check", labelled(a=good, b=bad, c=good), status=1)) == [
        ("b", "lost_link", "GPU0", "GPU1"),
        ("b", "lost_link", "GPU1", "GPU0"),
    ]


def link_states(*gpus, model="NVIDIA H100 80GB HBM3"):
    """Each GPU is its links' GB/s, with 0 for an inactive one."""
    lines = []
    for number, rates in enumerate(gpus):
        lines.append(f"GPU {number}: {model} (UUID: GPU-0000000{number})")
        lines += [f"\t Link {i}: {f'{r} GB/s' if r else '<inactive>'}" for i, r in enumerate(rates)]
        if not rates:
            lines.append("NVML: Unable to retrieve NVLink information as all links are inActive")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("beside", ["", smi_matrix(2, lambda *_: "NV2")])
@pytest.mark.parametrize(
    ("second", "found"),
    [
        ([25.5, 25.5], []),
        ([25.5, 0], [("inactive_link", "GPU1", "Link 1")]),
        ([12, 25.5], [("weaker_link", "GPU1", "Link 0")]),
        ([], [("inactive_link", "GPU1", None)]),
        ([25.5], [("weaker_link", "GPU1", None)]),
    ],
)
def test_check_names_a_bad_nvlink(beside, second, found):
    result = topo("check", beside + link_states([25.5, 25.5], second), status=len(found))
    assert [row[1:] for row in problems(result)] == found


def test_cards_in_slots_have_inactive_links_by_design(tmp_path):
    good, bad = (link_states([25, 25, 0], [25, last, 0], model="H100 PCIe") for last in (25, 0))
    assert "unused_links" in topo("check", good).codes
    assert {row[0] for row in problems(topo("check", labelled(a=good, b=bad), status=1))} == {"b"}
    (tmp_path / "good").write_text(good)
    [row] = report("topo", "diff", tmp_path / "good", "-", input=bad.encode(), status=1)[
        "differences"
    ]
    assert (row["change"], row["from"], row["to"]) == ("inactive_link", "GPU1", "Link 1")


@pytest.mark.parametrize(
    ("link", "capability", "cell", "said", "status"),
    [
        ("PHB", "r", "GNS", True, 0),
        ("NV4", "w", "CNS", True, 1),
        ("PHB", "r", "OK", False, 0),
        ("PHB", "n", "NS", False, 0),
    ],
)
def test_peer_access_beside_the_matrix(link, capability, cell, said, status):
    access = (
        f"$ nvidia-smi topo -p2p {capability}\n\tGPU0\tGPU1\n GPU0\tX\t{cell}\n GPU1\t{cell}\tX\n"
    )
    result = topo("check", smi_matrix(2, lambda *_: link) + access, status=status)
    assert ("no_peer_access" in result.codes) == said
