"""Changes a Chrome trace, such as PyTorch's. Times are nanoseconds."""

import copy
import json
import re
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from variants.times import pieces, shortened

MARKER = re.compile(r"ProfilerStep#|execute_\w*context_|step\[")
COMMUNICATES = re.compile(r"[nr]ccl|all_?reduce|all_?gather|cross_device|deep_?ep", re.IGNORECASE)
EPOCH_NS = 10**18
MS = 1_000_000
encode = json.JSONEncoder(default=float, separators=(",", ":"), check_circular=False).encode


class Body(NamedTuple):
    """All of an event but its times."""

    text: str  # Without the closing brace.
    role: str
    place: tuple


def body_of(event):
    name, category, args = event.get("name", ""), event.get("cat", ""), event.get("args", {})
    role = ""
    if "Process Group Name" in args or "Group size" in args:
        role = "collective"
    elif category in ("kernel", "Kernel"):
        role = "" if COMMUNICATES.search(name) else "kernel"
    elif category != "python_function" and (MARKER.match(name) or "step_num" in args):
        role = "marker"
    elif category in ("cpu_op", "Operator"):
        role = "op"
    elif category in ("cuda_runtime", "Runtime"):
        role = "call"
    elif category == "Trace":
        role = "capture"
    return Body(encode(event)[:-1], role, (event.get("pid"), event.get("tid")))


def line(start, duration, text):
    times = "" if start is None else f',"ts":{start // 1000}.{start % 1000:03}'
    if duration is None:
        return f"{text}{times}}}"
    sign, duration = "-" * (duration < 0), abs(duration)
    return f'{text}{times},"dur":{sign}{duration // 1000}.{duration % 1000:03}}}'


class ChromeFile:
    suffix = ".json"

    def __init__(self, data):
        self.size = len(data)
        self.header = json.loads(data, parse_float=Decimal)
        self.events = []
        for event in self.header.pop("traceEvents"):
            times = event.pop("ts", None), event.pop("dur", None)
            start, duration = (None if us is None else int(us * 1000) for us in times)
            if event:
                self.events.append((start, duration, body_of(event)))
        whole = not any(start % 1000 or duration % 1000 for start, duration, _ in self.timed())
        self.tick = 1000 if whole else 1
        self.base = self.header.get("baseTimeNanoseconds", 0)
        self.machine = self.header.get("host_name")
        self.has_wall_clock = self.span()[0] > EPOCH_NS
        self.rank = self.header.get("distributedInfo", {}).get("rank", 0)
        self.name = f"rank{self.rank}"

    def copy(self):
        return copy.copy(self)

    def timed(self):
        return (event for event in self.events if event[0] and event[1] is not None)

    def span(self):
        timed = [(start, start + duration) for start, duration, _ in self.timed()] or [(0, 0)]
        return self.base + min(timed)[0], self.base + max(end for _, end in timed)

    def remove_markers(self):
        self.events = [event for event in self.events if event[2].role != "marker"]

    def add_ops_around(self):
        """Weights are filled before the job, and results are summed after it."""

        def busiest(*roles):
            places = Counter(body.place for _, _, body in self.events if body.role in roles)
            return places and dict(zip(("pid", "tid"), places.most_common(1)[0][0], strict=True))

        # Autograd's thread may have more ops, but the loop's own has the first.
        calls = [event for event in self.timed() if event[2].role in ("op", "call")]
        if not calls:
            return
        thread = dict(zip(("pid", "tid"), min(calls, key=lambda e: e[0])[2].place, strict=True))
        stream = busiest("kernel")
        first, last = (time - self.base for time in self.span())
        ops = {first - 3 * MS: "normal_", first - 2 * MS: "normal_", first - MS: "fill_"}
        ops |= {last + MS: "sum", last + 2 * MS: "mul"}
        self.events = [
            (first - 4 * MS, last - first + 7 * MS, event[2])
            if event[2].role == "capture"
            else event
            for event in self.events
        ]
        for number, (start, op) in enumerate(ops.items(), 2**31 - 100):
            args = {"External id": number, "correlation": number}
            added = [(0, 40, thread | {"cat": "cpu_op", "name": f"aten::{op}"})]
            if stream:
                added += [
                    (10, 10, thread | {"cat": "cuda_runtime", "name": "cudaLaunchKernel"}),
                    (30, 20, stream | {"cat": "kernel", "name": f"{op}_kernel"}),
                ]
            for offset_us, us, event in added:
                body = body_of({"ph": "X", **event, "args": args})
                self.events.append((start + 1000 * offset_us, 1000 * us, body))

    def jitter(self, jitter, rng):
        def moved(time):
            return time + round(jitter.gain(self.base + time) / self.tick) * self.tick

        events, self.events = self.events, []
        for start, duration, body in events:
            if start:
                end, start = moved(start + (duration or 0)), moved(start)
                duration = duration and end - start
            if body.role == "kernel":
                duration = shortened(duration, rng, self.tick)
            self.events.append((start, duration, body))

    def cut_kernels(self, count):
        kernels = [event for event in self.events if event[2].role == "kernel"]
        self.events = [event for event in self.events if event[2].role != "kernel"] + [
            (*piece, body)
            for start, duration, body in kernels
            for piece in pieces(start, duration, count, self.tick)
        ]

    def shuffle(self, rng):
        self.events = rng.sample(self.events, len(self.events))

    def move_clock(self, ns):
        ns -= ns % self.tick
        self.events = [(start and start + ns, *rest) for start, *rest in self.events]

    def copies(self, count):
        """Gives each one's name and bytes. They join the group of all ranks, and have their own of
        the smaller ones, as more replicas of a data parallel job do."""
        info = self.header.get("distributedInfo", {})
        world = info.get("world_size", 1)
        changing = "collective" if count > 1 else None
        same = ",\n".join(
            line(s, d, body.text) for s, d, body in self.events if body.role != changing
        )
        own = [event for event in self.events if event[2].role == changing]

        def group(name, ranks, number):
            if len(ranks) == world:
                return name, list(range(count * world))
            return f"{name}.{number}", [rank + number * world for rank in ranks]

        def regrouped(text, number):
            event = json.loads(text + "}")
            args = event["args"]
            size = args.get("Group size", world)
            listed = [int(rank) for rank in re.findall(r"\d+", args.get("Process Group Ranks", ""))]
            members = listed if len(listed) == size else range(size)
            name, ranks = group(args.get("Process Group Name", ""), members, number)
            changed = {"Process Group Name": name, "Group size": len(ranks)}
            if listed:
                changed["Process Group Ranks"] = str(ranks)
            for peer in ("Src Rank", "Dst Rank", "Rank") if size == world else ():
                if args.get(peer, -1) >= 0:
                    changed[peer] = args[peer] + number * world
            args |= {key: value for key, value in changed.items() if key in args}
            return encode(event)[:-1]

        def renumbered(text, number):
            peers = re.compile(r'(?<="nccl:(?:send|recv) )(\d+)(->|<-)(\d+)')
            first = number * world
            return peers.sub(lambda m: f"{int(m[1]) + first}{m[2]}{int(m[3]) + first}", text)

        for number in range(count):
            header, rank = dict(self.header), self.rank + number * world
            if count > 1:
                header["host_name"] = f"{self.machine or f'machine{self.rank}'}-{number}"
                groups = [
                    group(each["pg_name"], each.get("ranks") or range(each["pg_size"]), number)
                    for each in info.get("pg_config", [])
                ]
                header["distributedInfo"] = info | {
                    "rank": rank,
                    "world_size": count * world,
                    "pg_config": [{"pg_name": n, "pg_size": len(r), "ranks": r} for n, r in groups],
                }
            lines = [
                renumbered(same, number) if '"nccl:send ' in same or '"nccl:recv ' in same else same
            ]
            lines += [line(start, us, regrouped(body.text, number)) for start, us, body in own]
            opening = encode(header)[:-1] + "," * bool(header)
            events = ",\n".join(filter(None, lines))
            yield f"rank{rank}", f'{opening}"traceEvents":[\n{events}\n]}}'.encode()
