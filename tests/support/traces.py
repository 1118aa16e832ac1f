"""Reads exported traces back by the rules of the tools that own their formats."""

import json
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent


@dataclass
class Slice:
    process: str
    line: str
    name: str
    start_ps: int
    end_ps: int
    args: dict
    track: int


@dataclass
class Timeline:
    slices: list
    # (from, to) as slices.
    arrows: list

    def arrow_names(self):
        return sorted((a.name, b.name) for a, b in self.arrows)


def follow_flows(ends):
    """`ends` are (slice, id, whether it ends the flow); a viewer takes them in order of time."""
    active, arrows = {}, []
    for piece, number, last in sorted(ends, key=lambda end: end[0].start_ps):
        if number in active:
            arrows.append((active.pop(number), piece))
        if not last:
            active[number] = piece
    return arrows


def annotation_value(annotation, texts):
    kind = annotation.WhichOneof("value")
    value = getattr(annotation, kind)
    return texts[value] if kind == "string_value_iid" else value


def read_perfetto(data):
    tracks, strings, stacks, times = {}, {}, defaultdict(list), {}
    slices, ends = [], []
    for packet in Trace.FromString(data).packet:
        assert packet.trusted_packet_sequence_id > 0
        if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            strings[packet.trusted_packet_sequence_id] = ({}, {}, {})
        names, keys, texts = strings[packet.trusted_packet_sequence_id]
        if packet.HasField("interned_data"):
            interned = packet.interned_data
            names |= {entry.iid: entry.name for entry in interned.event_names}
            keys |= {entry.iid: entry.name for entry in interned.debug_annotation_names}
            texts |= {e.iid: e.str.decode() for e in interned.debug_annotation_string_values}
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.uuid not in {0, *tracks}
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        if not packet.HasField("track_event"):
            continue
        event, at_ps = packet.track_event, packet.timestamp * 1000
        track = tracks[event.track_uuid]
        assert at_ps >= times.get(track.uuid, 0)
        times[track.uuid] = at_ps
        if event.type == TrackEvent.TYPE_SLICE_END:
            stacks[track.uuid].pop().end_ps = at_ps
            continue
        assert event.type == TrackEvent.TYPE_SLICE_BEGIN
        assert packet.sequence_flags & TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        args = {keys[a.name_iid]: annotation_value(a, texts) for a in event.debug_annotations}
        assert len(args) == len(event.debug_annotations)
        process = tracks[track.parent_uuid].process.process_name
        piece = Slice(process, track.name, names[event.name_iid], at_ps, None, args, track.uuid)
        slices.append(piece)
        stacks[track.uuid].append(piece)
        ends += [(piece, number, False) for number in event.flow_ids]
        ends += [(piece, number, True) for number in event.terminating_flow_ids]
    assert not any(stacks.values())
    return Timeline(slices, follow_flows(ends))


def read_chrome(data):
    names, stacks = {}, defaultdict(list)
    slices, ends = [], []
    for event in json.loads(data.decode(), parse_float=Decimal)["traceEvents"]:
        place = event["pid"], event["tid"]
        if event["ph"] == "M":
            if event["name"].endswith("_name"):
                names[place] = event["args"]["name"].split(" (lane ")[0]
            continue
        start_ps = int(event["ts"] * 10**6)
        if event["ph"] != "X":
            assert (slices[-1].track, slices[-1].start_ps) == (event["tid"], start_ps)
            ends.append((slices[-1], event["id"], event["ph"] == "f"))
            continue
        end_ps = start_ps + int(event["dur"] * 10**6)
        open_ends = stacks[place]
        while open_ends and open_ends[-1] <= start_ps:
            open_ends.pop()
        assert not open_ends or end_ps <= open_ends[-1], "a thread's events must nest"
        open_ends.append(end_ps)
        args = {k: float(v) if isinstance(v, Decimal) else v for k, v in event["args"].items()}
        process = names[event["pid"], 0]
        slices.append(Slice(process, names[place], event["name"], start_ps, end_ps, args, place[1]))
    return Timeline(slices, follow_flows(ends))


READERS = {"perfetto": read_perfetto, "chrome": read_chrome}
