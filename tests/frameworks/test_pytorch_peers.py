"""Sends and receives state their peers, as ranks of the whole job."""

import pytest
from command import run
from kineto import NCCL, Trace, shapes
from profiles import XSpace

GROUP = {"Group size": 3, "Process Group Ranks": "[1, 4, 7]"}


def peers(trace, folder):
    run("convert", trace.save(folder), "-o", folder / "x.xplane.pb")
    found = {}
    for plane in XSpace.FromString((folder / "x.xplane.pb").read_bytes()).planes:
        for stat in (stat for each in plane.event_metadata.values() for stat in each.stats):
            name = plane.stat_metadata[stat.metadata_id].name
            if name in {"sends_to", "receives_from"}:
                found[name] = stat.int64_value
    return found


@pytest.mark.parametrize(
    ("span", "stated", "expected"),
    [
        ("nccl:send 1->2", {"Collective name": "send", "Dst Rank": 7}, {"sends_to": 7}),
        ("nccl:send 1->2", {"Collective name": "send"}, {"sends_to": 7}),
        ("nccl:recv 1<-0", {"Collective name": "recv"}, {"receives_from": 1}),
        ("nccl:send", {"Collective name": "send"}, {}),
    ],
)
def test_ranks_within_a_group_become_those_of_the_job(tmp_path, span, stated, expected):
    trace = Trace(4, 8).op("record_param_comms", 10, 20, args=GROUP | stated)
    trace.annotate(span, 12, 16).kernel(NCCL, 15, 40, 100)
    assert peers(trace, tmp_path) == expected


def test_a_batch_has_a_peer_in_each_direction(tmp_path):
    trace = Trace(4, 8)
    trace.op("record_param_comms", 1, 4, args=GROUP | {"Collective name": "send", "Dst Rank": 7})
    trace.op("record_param_comms", 6, 4, args=GROUP | {"Collective name": "recv", "Src Rank": 1})
    trace.annotate("nccl:coalesced", 12, 16).kernel(NCCL, 15, 40, 100)
    assert peers(trace, tmp_path) == {"sends_to": 7, "receives_from": 1}


@pytest.mark.parametrize(
    ("world_size", "peer", "expected"),
    [(4, "3", {"sends_to": 3}), (2, "", {"sends_to": 0}), (4, "", {})],
)
def test_gloos_peer_is_an_argument_or_the_only_other_rank(tmp_path, world_size, peer, expected):
    trace = Trace(1, world_size, gpu=False).op("c10d::send", 10, 20, args=shapes("", "", peer, "0"))
    assert peers(trace.annotate("gloo:send", 12, 100), tmp_path) == expected
