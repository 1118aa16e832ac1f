"""Writes the files of a job's ranks and hosts, at chosen times."""

import gzip
import json
import random

from kineto import BASE_NS, NCCL, Trace
from profiles import Profile

HOUR = 3600


def write_rank(path, rank, *, at=0, us=500, world=2, elements=1024, padding=0, **header):
    """Six steps that begin `at` seconds on, or with no wall clock if that is None.

    With no `elements` it has no collectives. `first_step` numbers the steps.
    """
    first_step = header.pop("first_step", 0)
    trace = Trace(rank, world)
    collective = {"Collective name": "allreduce", "In msg nelems": elements}
    for step in range(6):
        start = 100 + 2 * us * step
        trace.step(first_step + step, start, 2 * us).run("aten::mm", start + 20, start + 30, us)
        if elements:
            trace.kernel(NCCL, start + 40, start + 40 + us, 9, stream=20, args=collective)
    document = json.loads(trace.text()) | header
    if at is None:
        del document["baseTimeNanoseconds"]
    for event in document["traceEvents"]:
        event["ts"] += round((at or 0) * 1e6)
    # It does not compress, and lies between the events and what follows them.
    document["traceEvents"].append({"ph": "M", "name": random.Random(0).randbytes(padding).hex()})
    content = json.dumps(document).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def write_host(path, host, *, at=0, op="fusion.1", padding=0, gpus=1):
    profile = Profile(host)
    for gpu in range(gpus):
        profile.gpu(gpu).kernel(op, 10, 500, note="x" * padding)
    if at is not None:
        start_ns = BASE_NS + round(at * 1e9)
        times = {"profile_start_time": start_ns, "profile_stop_time": start_ns + 10**9}
        profile.plane("Task Environment").stats(**times)
    return profile.save(path.parent, path.name)
