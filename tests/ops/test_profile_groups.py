"""Which devices meet in a collective, and along which axis."""

import pytest
from command import report
from hlo_protos import device_assignment, instruction, module, replica_groups, shape
from profiles import US, Profile, by, column

from benchmarks.wire import message
from workloads.topologies import smi_matrix

CHANNEL, GLOBAL_IDS = (26, 1), (71, 1)
B200 = {"gpu_device_name": "NVIDIA B200", "compute_cap_major": 10, "compute_cap_minor": 0}


def run_collective(profile, ordinal, late_us=0, end_us=100):
    for step in range(4):
        profile.gpu(ordinal).kernel(
            "ncclDevKernel",
            1000 * step + late_us,
            end_us - late_us,
            hlo_op="exchange",
            hlo_module="jit_step",
            program_id=1,
        )


def program(opcode, fields, *more):
    return module(instruction(1, "exchange", opcode, shape("f32", 256), more=fields), more=more)


@pytest.mark.parametrize(
    ("text", "groups", "axis"),
    [
        ("replica_groups={{0,1},{2,3}}", [[0, 1], [2, 3]], "2 adjacent devices"),
        ("replica_groups=[2,2]<=[4]", [[0, 1], [2, 3]], "2 adjacent devices"),
        ("replica_groups=[2,2]<=[2,2]T(1,0)", [[0, 2], [1, 3]], "2 devices, 2 apart"),
        ("replica_groups=[1,4]<=[4]", [[0, 1, 2, 3]], "all 4 devices"),
        ("replica_groups=mesh['x'=2,'y'=2] {'y'}", [[0, 1], [2, 3]], "y"),
        ("replica_groups=mesh[x=2,y=2] {x,y}", [[0, 1, 2, 3]], "x,y"),
        ("replica_groups=mesh['x'=4] {'x':(1)2}", [[0, 2], [1, 3]], "x"),
        ("replica_groups=mesh['x'=2,'y'=2], device_ids=(3,0,2,1) {'y'}", [[3, 0], [2, 1]], "y"),
        (
            "replica_groups=mesh['axis_0'=2,'axis_1'=2], device_ids=([2,2]T(1,0)) {'axis_1'}",
            [[0, 2], [1, 3]],
            "2 devices, 2 apart",
        ),
        ("replica_groups=mesh['x'=2] {'z'}", None, None),
        ("replica_groups=[2,3]<=[4]", None, None),
    ],
)
def test_groups_are_read_from_text_in_each_form(tmp_path, text, groups, axis):
    profile = Profile()
    profile.tpu().op(f"%a = f32[8]{{0}} all-reduce(f32[8]{{0}} %p), {text}, to_apply=%add", 0, 10)
    (row,) = report("collectives", profile.save(tmp_path))["collectives"]
    assert (row["groups"], row["axis"]) == (groups, axis)
    assert row["group_size"] == (groups and len(groups[0]))


@pytest.mark.parametrize(
    ("opcode", "fields", "partitions"),
    [
        (
            "all-gather",
            [CHANNEL, GLOBAL_IDS, *replica_groups([0, 1], [2, 3])],
            [[0], [2], [1], [3]],
        ),
        # Without a channel the ids are replicas, and with one they are partitions.
        ("all-reduce", replica_groups([0, 1]), [[0, 2], [1, 3]]),
        ("all-to-all", [CHANNEL, *replica_groups([0, 1])], [[0, 1], [2, 3]]),
        ("all-reduce", [CHANNEL, *replica_groups([0], [1])], [[0, 1], [2, 3]]),
    ],
)
def test_groups_go_through_the_device_assignment(tmp_path, opcode, fields, partitions):
    """Devices 0 and 2 meet early, and 1 and 3 late. Only 3 keeps anyone waiting."""
    profile = Profile()
    profile.program("jit_step", 1, program(opcode, fields, device_assignment(*partitions)))
    for ordinal, late_us, end_us in ((0, 0, 50), (2, 0, 50), (1, 200, 250), (3, 210, 250)):
        run_collective(profile, ordinal, late_us, end_us)
    result = report("collectives", profile.save(tmp_path))
    waits = column(result["stragglers"], "caused_wait_ps", "device")
    assert {device: wait for device, wait in waits.items() if wait} == {"/device:GPU:3": 40}
    assert result["collectives"][0]["group_size"] == 2
    assert "assumed_groups" not in result.codes


def test_hosts_are_ranked_by_the_numbers_in_their_names(tmp_path):
    groups = replica_groups(range(4), range(4, 8), range(8, 12))
    for rank in range(12):
        profile = Profile(f"w-{rank}", 10**18)
        profile.program("jit_step", 1, program("all-reduce", groups))
        run_collective(profile, 0, rank // 4 * 200, rank // 4 * 200 + 50)
        profile.save(tmp_path, f"w-{rank}.xplane.pb")
    for inputs in ([tmp_path], sorted(tmp_path.iterdir())):
        result = report("collectives", *inputs)
        assert {row["skew_ps"] for row in result["clock_skew"]} <= {0, None}
        assert result["collectives"][0]["wait_ps"] == 0
    assert [row["host"] for row in report("devices", tmp_path)["devices"]][1:3] == ["w-1", "w-2"]


def test_a_tpu_states_its_own_id(tmp_path):
    """The host has devices 1 and 2 of four, which are in different groups."""
    profile = Profile()
    for ordinal, late_us in ((0, 0), (1, 200)):
        profile.tpu(ordinal).stats(core_details=message((5, ordinal + 1), (6, ordinal + 1)))
        text = "%a = f32[8]{0} all-reduce(f32[8]{0} %p), replica_groups={{0,1},{2,3}}"
        profile.tpu(ordinal).op(text, late_us, 250)
    assert report("collectives", profile.save(tmp_path))["collectives"][0]["wait_ps"] is None


@pytest.mark.parametrize("sees", ["all", "own", "own as 0"])
def test_processes_on_one_machine_share_its_links(tmp_path, sees):
    for rank in range(8):
        profile = Profile("node")
        profile.program("jit_step", 1, program("all-reduce", replica_groups(range(8))))
        own = 0 if sees == "own as 0" else rank
        for ordinal in range(8) if sees == "all" else [own]:
            profile.gpu(ordinal).stats(**B200)
        run_collective(profile, own)
        profile.save(tmp_path / "run", f"rank{rank}.xplane.pb")
    (tmp_path / "links.txt").write_text(smi_matrix(8, lambda *_: "NV18"))
    arguments = ("collectives", tmp_path / "run", "--topology", tmp_path / "links.txt")
    # The matrix does not say that these are fifth-generation links, but the profile does.
    assert report(*arguments)["collectives"][0]["bound_bytes_per_second"] == 900e9
    given = report(*arguments, "--bandwidth", "NV=100")
    assert given["collectives"][0]["bound_bytes_per_second"] == 225e9


def test_an_axis_has_its_totals_and_lends_its_name(tmp_path):
    profile = Profile()
    for name, opcode, groups, start, duration in (
        ("a", "all-gather", "replica_groups=mesh['data'=2,'model'=2] {'model'}", 0, 10),
        ("b", "collective-permute", "source_target_pairs={{0,1},{1,0},{2,3},{3,2}}", 10, 20),
        ("c", "all-reduce", "replica_groups={{0,2},{1,3}}", 30, 5),
    ):
        profile.tpu().op(
            f"%{name} = f32[8]{{0}} {opcode}(f32[8]{{0}} %p), {groups}", start, duration
        )
    axes = by(report("collectives", profile.save(tmp_path))["axes"], "axis")
    assert {
        name: (row["collectives"], row["payload_bytes"], row["exposed_ps"] / US)
        for name, row in axes.items()
    } == {"model": (2, 64, 30), "2 devices, 2 apart": (1, 32, 5)}


def test_real_collectives_have_an_axis_and_a_source(workload):
    rows = by(report("collectives", workload("jax_programs.py") / "sharded")["collectives"], "kind")
    assert {kind: row["axis"] for kind, row in rows.items()} == {
        "all-gather": "2 adjacent devices",
        "reduce-scatter": "2 devices, 2 apart",
    }
    assert all("jax_programs.py:" in row["source"] for row in rows.values())
