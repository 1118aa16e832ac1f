"""Writes a job as its profiler would have recorded it."""

import itertools
import random

import hlo_protos
import kineto
from profiles import Profile

from reference.jobs import FIRST_STEP

EPOCH_NS = 10**18
MODULE = {"hlo_module": "jit_step", "program_id": 7}
PAYLOAD_ELEMENTS = 1024


class Writer:
    """What JAX records on the host, whatever the device."""

    def __init__(self, job, host):
        self.job, self.host = job, host
        start, stop = job.captured
        self.profile = Profile(host.name, EPOCH_NS + 1000 * start, stop - start)
        self.ids = itertools.count(1)

    def when(self, first, last=None):
        """The start and duration of an event, or of all from one to another."""
        return first.start - self.job.captured[0], (last or first).end - first.start

    def runs(self, device):
        return [list(ops) for _, ops in itertools.groupby(device, lambda op: op.step)]

    def write(self):
        for span in self.host.spans:
            self.span(span)
        for ordinal, device in enumerate(self.host.devices):
            self.device(ordinal, device)
        return self.profile

    def span(self, span):
        names = {
            "annotation": span.name,
            "call": "PjitFunction(step)",
            "compile": "backend_compile_and_load",
            "input": "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
            "transfer": "DevicePutWithSharding",
            "sync": "PjRtBuffer::BlockHostUntilReady",
        }
        if span.role == "step":
            self.profile.step(FIRST_STEP + span.step, *self.when(span))
        elif span.role == "launch":
            self.launch(span)
        else:
            self.profile.host(names[span.role], *self.when(span))


class Gpu(Writer):
    def write(self):
        instructions = [
            hlo_protos.instruction(number, op.name, op.name.partition(".")[0], scope=op.scope)
            for number, op in enumerate(self.job.program, 1)
        ]
        self.profile.program("jit_step", 7, hlo_protos.module(*instructions))
        return super().write()

    def span(self, span):
        super().span(span)
        if span.role == "call":
            launches = [s for s in self.host.spans if s.role == "launch" and s.step == span.step]
            self.profile.host("jit_step:XLA GPU module", *self.when(launches[0], span))

    def launch(self, span):
        self.profile.host(
            "cuLaunchKernel", *self.when(span), correlation_id=span.start, device_id=span.device
        )

    def device(self, ordinal, ops):
        plane = self.profile.gpu(ordinal)
        for op in ops:
            # The ids of launches from before the capture lead nowhere.
            stats = {"correlation_id": op.launch.start if op.launch else -next(self.ids)}
            stats |= {"hlo_op": op.name, "scope_range_id": next(self.ids), **MODULE}
            kernel = op.name.replace(".", "_")
            if op.kind == "communication":
                kernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
            elif op.kind == "copy":
                kernel, stats["memcpy_details"] = "MemcpyD2H", "size:4096"
            else:
                stats["name"] = f"jit(step)/{op.scope}/dot_general"
            plane.kernel(kernel, *self.when(op), stream=13 + op.stream, **stats)


class Tpu(Writer):
    def launch(self, span):
        self.profile.host("TpuLoadedExecutable::Execute", *self.when(span), _pt=12, _p=span.start)

    def device(self, ordinal, ops):
        plane = self.profile.tpu(ordinal)
        members = ",".join(map(str, range(len(self.job.hosts) * len(self.host.devices))))
        shape = f"f32[{PAYLOAD_ELEMENTS}]{{0}}"
        for run in self.runs(ops):
            link = {"_ct": 12, "_c": run[0].launch.start} if run[0].launch else {}
            when = self.when(run[0], run[-1])
            plane.add("XLA Modules", "jit_step(7)", *when, run_id=run[0].step, **link)
        for op in ops:
            text = f"%{op.name} = {shape} {op.name.partition('.')[0]}({shape} %x)"
            if op.kind == "communication":
                text += f", replica_groups={{{{{members}}}}}"
            named = {"tf_op": f"jit(step)/{op.scope}/dot_general:"} if op.scope else {}
            plane.op(text, *self.when(op), program_id=7, **named)


class XlaCpu(Writer):
    def launch(self, span):
        name = "CommonPjRtLoadedExecutable::Execute (jit_step)"
        self.profile.host(name, *self.when(span), run_id=500 + span.step)

    def device(self, ordinal, ops):
        for op in ops:
            start, duration = self.when(op)
            link, thread = next(self.ids), f"tf_XLAPjRtCpuClient/{ordinal}"
            stats = {"hlo_op": op.name, "run_id": 500 + op.step, "device_ordinal": ordinal}
            if op.scope:
                stats["name"] = f"jit(step)/{op.scope}/dot_general"
            # Every third op hands its work to another thread, which marks its end.
            handed_on = link % 3 == 0
            own = duration // 4 if handed_on else duration
            self.profile.host(op.name, start, own, thread=thread, _p=link, **stats, **MODULE)
            thread = f"tf_XLAEigen/{ordinal}" if handed_on else thread
            self.profile.host(f"end: {op.name}", start + duration, 0, thread=thread, _c=link)


class TensorFlow(Writer):
    def span(self, span):
        if span.role == "call":
            self.profile.host("EagerExecute", *self.when(span))
        elif span.role == "sync":
            self.profile.host("FunctionRun", *self.when(span), _r=1)
        elif span.role == "launch":
            self.profile.host("ExecutorState::Process", *self.when(span))
        else:
            super().span(span)

    def device(self, _, ops):
        for op in ops:
            name = f"{op.scope}/{op.name}:MatMul" if op.scope else f"{op.name}:{op.name}"
            self.profile.host(name, *self.when(op), thread=f"tf_Compute/{next(self.ids) % 2}")


def write_pytorch(job, host, folder, seed):
    """One rank's Kineto trace. Each kernel has an operator of its own, inside its scope."""
    trace = kineto.Trace(job.hosts.index(host), len(job.hosts))
    names = {
        "call": ("cpu_op", "aten::linear"),
        "compile": ("user_annotation", "entire_frame_compile"),
        "input": ("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"),
        "transfer": ("cuda_runtime", "cudaMemcpy"),
        "sync": ("cuda_runtime", "cudaStreamSynchronize"),
    }

    def when(event):
        return event.start - job.captured[0], event.end - event.start

    correlations = {}
    for span in host.spans:
        if span.role == "step":
            trace.step(FIRST_STEP + span.step, *when(span))
        elif span.role == "launch":
            op = job.program[span.place]
            if op.scope:
                trace.annotate(op.scope, *when(span))
            trace.op(op.name, *when(span))
            call = "cudaMemcpyAsync" if op.kind == "copy" else "cudaLaunchKernel"
            correlations[span.start] = trace.call(call, *when(span))
        else:
            trace.add(*names.get(span.role, ("user_annotation", span.name)), *when(span))
    for op in host.devices[0]:
        correlation = correlations[op.launch.start] if op.launch else 10**6 + op.start
        args = {"Collective name": "allreduce", "Group size": len(job.hosts)}
        args = args if op.kind == "communication" else None
        kernel = "Memcpy DtoH (Device -> Pinned)" if op.kind == "copy" else op.name
        trace.work(kernel, *when(op), correlation, 7 + op.stream, args=args)
    trace.save(folder, f"{host.name}.json", seed=seed)


WRITERS = {"gpu": Gpu, "tpu": Tpu, "xla_cpu": XlaCpu, "tensorflow": TensorFlow}


def reorder(items, order):
    copies = [type(item).FromString(item.SerializeToString()) for item in items]
    order(copies)
    del items[:]
    items.extend(copies)


def write(job, folder, seed=0):
    """Planes and lines come in any order, and for odd seeds so do the events of a line."""
    rng = random.Random(seed)

    def by_time(events):
        events.sort(key=lambda event: (event.offset_ps, -event.duration_ps))

    for host in job.hosts:
        if job.producer == "pytorch":
            write_pytorch(job, host, folder, seed)
            continue
        profile = WRITERS[job.producer](job, host).write()
        for plane in profile.proto.planes:
            for line in plane.lines:
                # Lines count from different instants.
                line.timestamp_ns = rng.randint(0, min(e.offset_ps for e in line.events) // 1000)
                for event in line.events:
                    event.offset_ps -= 1000 * line.timestamp_ns
                reorder(line.events, rng.shuffle if seed % 2 else by_time)
            reorder(plane.lines, rng.shuffle)
        reorder(profile.proto.planes, rng.shuffle)
        profile.save(folder, f"{host.name}.xplane.pb")
    return folder
