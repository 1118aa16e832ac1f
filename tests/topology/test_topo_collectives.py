"""`collectives --topology`."""

import pytest
from command import refusal, report
from profiles import US, Profile

from workloads.topologies import jax_devices, smi_matrix, tpu_places

NVLINK = 25e9
PAYLOAD_BYTES = 4_000_000
DURATION_PS = 1_000_000_000


@pytest.fixture
def all_reduce(tmp_path):
    """The row of one all-reduce on these devices, and the whole report."""

    def run(devices, groups, topology, *options):
        built = Profile()
        shape = f"f32[{PAYLOAD_BYTES // 4}]"
        name = f"%all-reduce.1 = {shape} all-reduce({shape} %x), replica_groups={groups}"
        for ordinal in range(devices):
            built.tpu(ordinal).op(name, 0, DURATION_PS / US)
        profile, links = built.save(tmp_path), tmp_path / "links.txt"
        links.write_text(topology)
        result = report("collectives", profile, "--topology", links, *options)
        return result["collectives"][0], result

    return run


def test_direct_links_add_up_and_links_to_a_switch_do_not(all_reduce):
    row, _ = all_reduce(4, "{{0,1,2,3}}", smi_matrix(4, lambda *_: "NV6"))
    assert row["bound_bytes_per_second"] == 18 * NVLINK
    assert row["bound_share"] == pytest.approx(1.5 * PAYLOAD_BYTES / 1e-3 / (18 * NVLINK))
    row, _ = all_reduce(8, "{{0,1,2,3,4,5,6,7}}", smi_matrix(8, lambda *_: "NV18"))
    assert row["bound_bytes_per_second"] == 18 * NVLINK


def test_the_slowest_group_sets_the_bound(all_reduce):
    pairs = smi_matrix(4, lambda a, b: {1: "NV4", 5: "NV2"}.get(a + b, "SYS"))
    assert all_reduce(4, "{{0,1},{2,3}}", pairs)[0]["bound_bytes_per_second"] == 2 * NVLINK
    row, result = all_reduce(4, "{{0,2},{1,3}}", pairs, "--bandwidth", "SYS=8")
    assert (row["bound_bytes_per_second"], row["bound_reason"]) == (1e9, "a SYS path")
    assert "above_bound" in result.codes


def test_a_job_that_saw_only_some_gpus_is_mapped_by_the_flag_or_unknown(all_reduce, tmp_path):
    machine = smi_matrix(4, lambda a, b: "NV2" if a + b == 5 else "SYS")
    row, result = all_reduce(2, "{{0,1}}", machine)
    assert (row["bound_bytes_per_second"], row["bound_share"]) == (None, None)
    assert "--visible-devices" in result.message("unmapped_devices")
    row, _ = all_reduce(2, "{{0,1}}", machine, "--visible-devices", "2,3")
    assert row["bound_bytes_per_second"] == 2 * NVLINK
    assert "--topology" in refusal(
        "collectives", tmp_path / "host.xplane.pb", "--visible-devices", "2,3"
    )


def test_a_group_beyond_the_profile_has_a_bound_only_on_a_whole_slice(all_reduce):
    everyone = "{{0,1,2,3,4,5,6,7}}"
    row, _ = all_reduce(4, everyone, jax_devices(tpu_places(2, 2, 2)))
    assert row["bound_bytes_per_second"] == 3 * 45e9
    row, result = all_reduce(4, everyone, smi_matrix(4, lambda *_: "NV6"))
    assert (row["bound_bytes_per_second"], "unknown_bound" in result.codes) == (None, True)
