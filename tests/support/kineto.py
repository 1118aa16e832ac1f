"""Builds PyTorch profiler traces. Times are microseconds."""

import itertools
import json
import random

BASE_NS = 1_790_857_026_000_000_000
START_US = 7_000_000_000_000
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "totalGlobalMem": 85_000_000_000, "numSms": 132}
MAIN, AUTOGRAD = 100, 101
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
NCCL = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"


def shapes(*arguments):
    """The args of record_shapes. A tensor is (type, dims), and any other argument is its text."""
    tensors = [each if isinstance(each, tuple) else ("Scalar", []) for each in arguments]
    return {
        "Input type": [kind for kind, _ in tensors],
        "Input Dims": [dims for _, dims in tensors],
        "Concrete Inputs": ["" if isinstance(each, tuple) else each for each in arguments],
    }


class Trace:
    def __init__(self, rank=None, world_size=2, gpu=True):
        self.header = {"schemaVersion": 1, "deviceProperties": [H100] * gpu}
        if rank is not None:
            self.header["distributedInfo"] = {"rank": rank, "world_size": world_size}
        self.events = []
        self.correlations = itertools.count(1)
        self.add("Trace", "PyTorch Profiler (0)", 0, 0, "Spans", "PyTorch Profiler")

    def add(self, category, name, start, duration, pid=MAIN, tid=MAIN, args=None):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self.events.append(event | {"ts": START_US + start, "dur": duration, "args": args or {}})
        return self

    def op(self, name, start, duration, tid=MAIN, args=None, sequence=None, forward_thread=0):
        numbers = {"Sequence number": sequence, "Fwd thread id": forward_thread}
        args = (args or {}) | (numbers if sequence is not None else {})
        return self.add("cpu_op", name, start, duration, tid=tid, args=args)

    def node(self, name, start, duration, sequence, tid=AUTOGRAD):
        for each in (f"autograd::engine::evaluate_function: {name}", name):
            self.op(each, start, duration, tid, sequence=sequence, forward_thread=1)
        return self

    def annotate(self, name, start, duration, tid=MAIN, args=None):
        return self.add("user_annotation", name, start, duration, tid=tid, args=args)

    def step(self, number, start, duration):
        return self.annotate(f"ProfilerStep#{number}", start, duration)

    def frame(self, name, start, duration, tid=MAIN):
        return self.add("python_function", name, start, duration, tid=tid)

    def call(self, name, start, duration=2, tid=MAIN):
        """Gives its correlation."""
        correlation = next(self.correlations)
        self.add("cuda_runtime", name, start, duration, tid=tid, args={"correlation": correlation})
        return correlation

    def work(self, name, start, duration, correlation=-1, stream=7, device=0, args=None):
        category = {"Memcpy": "gpu_memcpy", "Memset": "gpu_memset"}.get(name[:6], "kernel")
        args = {"correlation": correlation, "External id": correlation} | (args or {})
        return self.add(category, name, start, duration, device, stream, args)

    def kernel(self, name, launch, start, duration, tid=MAIN, **more):
        return self.work(
            name, start, duration, self.call("cudaLaunchKernel", launch, tid=tid), **more
        )

    def run(self, op, launch, start, duration, tid=MAIN, args=None, kernel="kernel", **numbers):
        """An op of 6 us that launches one kernel after 2."""
        self.op(op, launch - 2, 6, tid, args, **numbers)
        return self.kernel(kernel, launch, start, duration, tid)

    def allocate(self, at, size, address, total, device_type=1):
        args = {"Bytes": size, "Addr": address, "Total Allocated": total}
        args |= {"Device Type": device_type, "Device Id": 0}
        self.add("cpu_instant_event", "[memory]", at, 0, args=args)
        self.events[-1]["ph"] = "i"
        return self

    def text(self, seed=0, indent=2):
        """Kineto writes events in no order of time."""
        events = random.Random(seed).sample(self.events, len(self.events))
        # Of two with the same times, the first is the outer.
        events.sort(key=lambda event: not event["name"].startswith("autograd::engine"))
        document = self.header | {"traceEvents": events, "baseTimeNanoseconds": BASE_NS}
        return json.dumps(document, indent=indent)

    def save(self, folder, name="trace.json", **layout):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(self.text(**layout))
        return folder / name
