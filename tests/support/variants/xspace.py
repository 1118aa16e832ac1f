"""Changes an XSpace, such as JAX's or TensorFlow's."""

import copy
import re

from profiles import US, XSpace
from reference.producers import reorder

from variants.chrome import COMMUNICATES, EPOCH_NS
from variants.times import pieces, shortened

MS = 1000 * US
CAPTURE_TIMES = ("profile_start_time", "profile_stop_time")
COPIES = re.compile(r"memcpy|memset", re.IGNORECASE)


def ids_named(plane, *names):
    return {number for number, stat in plane.stat_metadata.items() if stat.name in names}


def events_with(plane, line, *names):
    wanted = ids_named(plane, *names)
    return [e for e in line.events if any(stat.metadata_id in wanted for stat in e.stats)]


def new_type(plane, name):
    number = max(plane.event_metadata, default=0) + 1
    plane.event_metadata[number].id, plane.event_metadata[number].name = number, name
    return number


def new_stat(plane, name, value):
    number = min(ids_named(plane, name), default=max(plane.stat_metadata, default=0) + 1)
    plane.stat_metadata[number].id, plane.stat_metadata[number].name = number, name
    return {"metadata_id": number, "str_value" if isinstance(value, str) else "int64_value": value}


def replace_events(line, events):
    events = [copy.copy(event) for event in events]
    del line.events[:]
    line.events.extend(sorted(events, key=lambda event: (event.offset_ps, -event.duration_ps)))


class SpaceFile:
    suffix = ".xplane.pb"

    def __init__(self, data):
        self.size = len(data)
        self.space = XSpace.FromString(data)
        self.name = self.machine = next(iter(self.space.hostnames), "host")
        self.has_wall_clock = self.span()[0] > EPOCH_NS

    def copy(self):
        other = copy.copy(self)
        other.space = copy.copy(self.space)
        return other

    def lines(self):
        return [(plane, line) for plane in self.space.planes for line in plane.lines if line.events]

    def capture_times(self):
        """The stats that hold them, by name."""
        return {
            plane.stat_metadata[stat.metadata_id].name: stat
            for plane in self.space.planes
            for stat in plane.stats
            if plane.stat_metadata[stat.metadata_id].name in CAPTURE_TIMES
        }

    def move_capture_time(self, name, ns):
        if stat := self.capture_times().get(name):
            field = stat.WhichOneof("value")
            setattr(stat, field, getattr(stat, field) + ns)

    def origin_ps(self, line):
        start = self.capture_times().get("profile_start_time")
        relative = start and line.timestamp_ns < EPOCH_NS
        start_ns = getattr(start, start.WhichOneof("value")) if relative else 0
        return 1000 * (start_ns + line.timestamp_ns)

    def span(self):
        """In nanoseconds."""
        times = [
            origin + offset
            for _, line in self.lines()
            for origin in [self.origin_ps(line)]
            for event in line.events
            for offset in (event.offset_ps, event.offset_ps + event.duration_ps)
        ]
        return min(times, default=0) // 1000, max(times, default=0) // 1000

    def kernels(self, plane, line):
        if not (plane.name.startswith("/device:GPU") and line.name.startswith("Stream")):
            return lambda _: False
        names = {number: each.name for number, each in plane.event_metadata.items()}
        own = {
            n for n, name in names.items() if not (COMMUNICATES.search(name) or COPIES.match(name))
        }
        return lambda event: event.metadata_id in own

    def remove_markers(self):
        for plane, line in self.lines():
            markers = {id(event): event for event in events_with(plane, line, "step_num")}
            if line.name == "Steps":
                del line.events[:]
            elif markers:
                replace_events(line, [e for e in line.events if id(e) not in markers])

    def add_ops_around(self):
        """A program of its own runs before the job on each device, and another after it."""
        first, last = (1000 * ns for ns in self.span())
        work = {}
        for plane, line in self.lines():
            on_device = line.name in ("XLA Ops", "XLA Modules") and "TPU" in plane.name
            if on_device or any(map(self.kernels(plane, line), line.events)):
                work.setdefault((plane.name, on_device and line.name), (plane, line))
        # On a CPU the ops are on the host's threads.
        for plane, line in () if work else self.lines():
            if events_with(plane, line, "hlo_op") or line.name.startswith("tf_Compute"):
                work.setdefault(plane.name, (plane, line))
        for plane, line in work.values():
            for number, (start, name) in enumerate({first - MS: "fill", last + MS: "sum"}.items()):
                program, module = 10**6 + number, f"jit_{name}"
                stats = {"hlo_op": f"{name}.1", "hlo_module": module, "program_id": program}
                label = f"{module}({program})" if line.name == "XLA Modules" else f"{name}.1"
                if line.name.startswith("tf_Compute"):
                    stats, label = {}, f"{name}:{name.title()}"
                line.events.add(
                    metadata_id=new_type(plane, label),
                    offset_ps=start - self.origin_ps(line),
                    duration_ps=20 * US,
                    stats=[new_stat(plane, *stat) for stat in stats.items()],
                )
        # The capture began earlier and ended later.
        for _, line in self.lines():
            if line.timestamp_ns < EPOCH_NS:
                line.timestamp_ns += 2 * MS // 1000
            early_ns = -(min(0, *(event.offset_ps for event in line.events)) // 1000)
            if early_ns:
                line.timestamp_ns -= early_ns
                for event in line.events:
                    event.offset_ps += 1000 * early_ns
                replace_events(line, line.events)
        self.move_capture_time("profile_start_time", -2 * MS // 1000)
        self.move_capture_time("profile_stop_time", 2 * MS // 1000)

    def jitter(self, jitter, rng):
        for plane, line in self.lines():
            origin, is_kernel = self.origin_ps(line), self.kernels(plane, line)
            for event in line.events:
                if event.HasField("num_occurrences"):
                    continue
                times = event.offset_ps, event.offset_ps + event.duration_ps
                start, end = (ps + round(1000 * jitter.gain((origin + ps) // 1000)) for ps in times)
                duration = max(end - start, 0)
                event.offset_ps = start
                event.duration_ps = shortened(duration, rng) if is_kernel(event) else duration
        self.move_capture_time("profile_stop_time", round(jitter.gains[-1]))

    def cut_kernels(self, count):
        for plane, line in self.lines():
            kernels = list(filter(self.kernels(plane, line), line.events))
            for event in kernels:
                first, *others = pieces(event.offset_ps, event.duration_ps, count)
                event.duration_ps = first[1]
                for start, duration in others:
                    line.events.append(event)
                    line.events[-1].offset_ps, line.events[-1].duration_ps = start, duration
            if kernels:
                replace_events(line, line.events)

    def shuffle(self, rng):
        for _, line in self.lines():
            reorder(line.events, rng.shuffle)
        for plane in self.space.planes:
            reorder(plane.lines, rng.shuffle)
        reorder(self.space.planes, rng.shuffle)

    def move_clock(self, ns):
        stated = self.capture_times()
        for _, line in self.lines():
            if not stated or line.timestamp_ns > EPOCH_NS:
                line.timestamp_ns += ns
        for name in stated:
            self.move_capture_time(name, ns)

    def copies(self, count):
        """Gives each one's name and bytes."""
        for number in range(count):
            name = f"z{number}-{self.name}" if number else self.name
            self.space.hostnames[:] = [name]
            yield name, self.space.SerializeToString()
