"""Builds small profiles whose every time is known. Times are in microseconds."""

from tensorflow_classes import message_class

US = 1_000_000
XSpace = message_class("profiler.XSpace")


class Plane:
    def __init__(self, proto):
        self.proto = proto
        self.lines = {}
        self.types = {}
        self.stat_ids = {}

    def stat(self, name, value):
        number = self.stat_ids.setdefault(name, len(self.stat_ids) + 1)
        self.proto.stat_metadata[number].id = number
        self.proto.stat_metadata[number].name = name
        kinds = {str: "str_value", bytes: "bytes_value", float: "double_value", int: "int64_value"}
        kind = "uint64_value" if isinstance(value, int) and value >= 2**63 else kinds[type(value)]
        return {"metadata_id": number, kind: value}

    def stats(self, **stats):
        for name, value in stats.items():
            self.proto.stats.add(**self.stat(name, value))
        return self

    def line(self, name, **fields):
        if name not in self.lines:
            self.lines[name] = self.proto.lines.add(name=name, **{"id": len(self.lines), **fields})
        return self.lines[name]

    def type(self, name, **constants):
        key = (name, *constants.items())
        if key not in self.types:
            self.types[key] = number = len(self.types) + 1
            entry = self.proto.event_metadata[number]
            entry.id, entry.name = number, name
            for stat in constants.items():
                entry.stats.add(**self.stat(*stat))
        return self.types[key]

    def add(self, line, name, start, duration, /, constants=None, **stats):
        return self.line(line).events.add(
            metadata_id=self.type(name, **(constants or {})),
            offset_ps=round(start * US),
            duration_ps=round(duration * US),
            stats=[self.stat(*stat) for stat in stats.items()],
        )

    def kernel(self, name, start, duration, /, stream=1, **stats):
        return self.add(f"Stream #{stream}", name, start, duration, **stats)

    def op(self, text, start, duration, program_id=1, **constants):
        """As a TPU writes it."""
        return self.add("XLA Ops", text, start, duration, {"program_id": program_id, **constants})


class Profile:
    def __init__(self, host="host", start_ns=None, length_us=None):
        self.proto = XSpace(hostnames=[host] if host else [])
        self.planes = {}
        if start_ns:
            self.plane("Task Environment").stats(profile_start_time=start_ns)
        if length_us:
            self.plane("Task Environment").stats(profile_stop_time=start_ns + length_us * 1000)

    def plane(self, name):
        if name not in self.planes:
            self.planes[name] = Plane(self.proto.planes.add(name=name))
        return self.planes[name]

    def gpu(self, ordinal=0):
        return self.plane(f"/device:GPU:{ordinal}")

    def tpu(self, ordinal=0):
        return self.plane(f"/device:TPU:{ordinal}")

    def host(self, name, start, duration, /, thread="python", **stats):
        return self.plane("/host:CPU").add(thread, name, start, duration, **stats)

    def step(self, number, start, duration):
        return self.host("train", start, duration, _r=1, step_num=number)

    def program(self, name, program_id, hlo_proto):
        self.plane("/host:metadata").type(f"{name}({program_id})", **{"Hlo Proto": hlo_proto})

    def save(self, folder, name="host.xplane.pb"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(self.proto.SerializeToString())
        return folder / name


def by(rows, key="name"):
    keyed = {row[key]: row for row in rows}
    assert len(keyed) == len(rows), rows
    return keyed


def column(rows, name, key="name"):
    """One column in microseconds if it is a time, by the rows' key."""
    scale = US if name.endswith("_ps") else 1
    return {
        k: row[name] if row[name] is None else row[name] / scale for k, row in by(rows, key).items()
    }
