"""Plays the ranks of a PyTorch job, each a host with one GPU. Times are microseconds.

A rank's program is first written down, as the host's actions and the work that they launch. `play`
then gives each its times, by three rules:

- A host does its actions in order. One that awaits work ends only after that work.
- A stream does its work in order, each after its launch and after what it was told to wait for.
- A collective, or a send and its receive, takes its time once the last member has started.
"""

import itertools
import random
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import kineto

MAIN_STREAM = 7
LAUNCH_LATENCY, KERNEL_GAP = 6, 1
JITTER = 0.02
NCCL_KERNELS = {
    "allreduce": ("all_reduce", "AllReduce_Sum_bf16_RING_LL"),
    "_allgather_base": ("_all_gather_base", "AllGather_RING_LL"),
    "_reduce_scatter_base": ("_reduce_scatter_base", "ReduceScatter_Sum_bf16_RING_LL"),
    "all_to_allv": ("all_to_all", "SendRecv"),
    "send": ("send {rank}->{peer}", "SendRecv"),
    "recv": ("recv {rank}<-{peer}", "SendRecv"),
}


@dataclass(eq=False)
class Work:
    """A kernel or a copy."""

    name: str
    duration: float
    stream: int
    step: int
    after: list["Work"]
    meeting: tuple | None  # The same for all members of one collective or transfer.
    args: dict
    launch: "Action | None" = None
    start: float | None = None
    end: float | None = None


@dataclass(eq=False)
class Action:
    """Something that a host does. If it awaits work, `duration` is the time to wake up."""

    duration: float
    awaits: list[Work]
    start: float | None = None
    end: float | None = None


@dataclass
class Span:
    """What the profiler records of some actions in a row."""

    category: str
    name: str
    thread: int
    args: dict
    actions: list[Action] = field(default_factory=list)


class Rank:
    """Writes down one rank's program. `scale` multiplies the time of whatever has one of its names.
    The same seed draws the same durations whatever it holds."""

    def __init__(self, number, world, seed, scale):
        self.number, self.world, self.scale = number, world, scale
        self.rng = random.Random(f"{seed} {number}")
        self.actions, self.spans = [], []
        self.streams = defaultdict(list)
        self.waits = defaultdict(list)  # By stream, what its next work must wait for.
        self.scopes = []
        self.thread, self.step = kineto.MAIN, 0
        self.groups, self.meetings = {world: 0}, Counter()
        self.correlations = itertools.count(1)

    def scaled(self, duration, *names):
        for name in set(names):
            duration *= self.scale.get(name, 1)
        # Eighths are exact both as floats and with a trace's three decimals.
        return round(8 * duration) / 8

    def about(self, usual, *names):
        return self.scaled(usual * self.rng.uniform(1 - JITTER, 1 + JITTER), *names, *self.scopes)

    def spend(self, usual, cause="dispatch", awaits=()):
        self.actions.append(Action(self.about(usual, cause), list(awaits)))
        return self.actions[-1]

    @contextmanager
    def span(self, category, name, args=None):
        first = len(self.actions)
        span = Span(category, name, self.thread, args or {})
        self.spans.append(span)
        yield span
        span.actions = self.actions[first:]

    @contextmanager
    def scope(self, name):
        self.scopes.append(name)
        with self.span("user_annotation", name):
            yield
        self.scopes.pop()

    @contextmanager
    def op(self, name, args=None):
        self.spend(4)
        with self.span("cpu_op", name, args):
            self.spend(5)
            yield
            self.spend(2)

    def code(self, name, usual, cause="host"):
        with self.scope(name):
            self.spend(usual, cause)

    def call(self, name, usual, launches=(), awaits=()):
        """A call of CUDA's runtime."""
        link = {"correlation": next(self.correlations)}
        with self.span("cuda_runtime", name, link):
            action = self.spend(usual, "sync" if awaits else "dispatch", awaits)
        for work in launches:
            work.launch, work.args = action, work.args | link

    def work(self, name, duration, stream=MAIN_STREAM, meeting=None, args=None):
        if meeting:
            self.meetings[meeting] += 1
            meeting = (*meeting, self.meetings[meeting])
        after = self.waits.pop(stream, [])
        work = Work(name, duration, stream, self.step, after, meeting, args or {})
        self.streams[stream].append(work)
        return work

    def queued(self, stream=MAIN_STREAM):
        """What an event stands for, if it is recorded on a stream now."""
        return self.streams[stream][-1:] + self.waits[stream]

    def wait(self, works, stream=MAIN_STREAM):
        """Makes a stream wait, and not the host."""
        self.call("cudaStreamWaitEvent", 1)
        self.waits[stream] += works

    def copy(self, direction, usual):
        work = self.work(f"Memcpy {direction}", self.about(usual, "copy"), args={"bytes": 4096})
        self.call("cudaMemcpyAsync", 6, [work])

    def item(self):
        with self.op("aten::item"), self.span("cpu_op", "aten::_local_scalar_dense"):
            self.copy("DtoH (Device -> Pinned)", 2)
            self.call("cudaStreamSynchronize", 4, awaits=self.queued())

    def communicate(self, kind, group, usual, stream, peer=None):
        """As ProcessGroupNCCL does it, on a stream that first waits for the current one. Gives what
        to wait for."""
        args = {"Collective name": kind, "dtype": "BFloat16", "Group size": len(group)}
        args |= {"In msg nelems": 2**24, "Out msg nelems": 2**24}
        args["Process Group Name"] = str(self.groups[group])
        args["Process Group Ranks"] = str(list(group))
        meeting = (group,)
        if peer is not None:
            args["Dst Rank" if kind == "send" else "Src Rank"] = peer
            meeting = (self.number, peer) if kind == "send" else (peer, self.number)
        annotation, kernel = NCCL_KERNELS[kind]
        annotation = annotation.format(rank=self.number, peer=peer)
        kernel = f"ncclDevKernel_{kernel}(ncclDevKernelArgsStorage<4096ul>)"
        with self.op(f"c10d::{kind}_"), self.span("cpu_op", "record_param_comms", args):
            self.call("cudaEventRecord", 1)
            self.wait(self.queued(), stream)
            with self.span("user_annotation", f"nccl:{annotation}"):
                work = self.work(kernel, self.about(usual, "communication"), stream, meeting, args)
                self.call("cudaLaunchKernelExC", 5, [work])
            self.call("cudaEventRecord", 1)
        return [work]


def advance_host(rank, done):
    """Plays the actions from `done` on, up to one that must wait. Gives how many are then done."""
    for action in rank.actions[done:]:
        if any(work.end is None for work in action.awaits):
            break
        action.start = rank.actions[done - 1].end if done else 1000
        action.end = max([action.start, *(work.end for work in action.awaits)]) + action.duration
        done += 1
    return done


def advance_stream(rank, stream, done, members):
    """The same for the work of a stream."""
    for work in stream[done:]:
        before = stream[max(done - 1, 0) : done] + work.after
        if work.launch.start is None or any(other.end is None for other in before):
            break
        gap, latency = (rank.scaled(us, "dispatch") for us in (KERNEL_GAP, LAUNCH_LATENCY))
        work.start = max([work.launch.start + latency, *(other.end + gap for other in before)])
        together = members[work.meeting] if work.meeting else [work]
        if any(member.start is None for member in together):
            break
        work.end = max(member.start for member in together) + together[0].duration
        done += 1
    return done


def play(ranks):
    streams = [(rank, stream) for rank in ranks for stream in rank.streams.values()]
    members = defaultdict(list)
    for _, stream in streams:
        for work in stream:
            members[work.meeting].append(work)
    actions_done, work_done = [0] * len(ranks), [0] * len(streams)
    # A round that completes nothing may still start a collective's last member.
    idle_rounds = 0
    while idle_rounds < 2:
        before = actions_done + work_done
        actions_done = [advance_host(*each) for each in zip(ranks, actions_done, strict=True)]
        work_done = [
            advance_stream(*each, done, members)
            for each, done in zip(streams, work_done, strict=True)
        ]
        idle_rounds = idle_rounds + 1 if before == actions_done + work_done else 0
    assert work_done == [len(stream) for _, stream in streams], "the ranks wait for each other"


def trace_of(rank, start):
    """What the profiler records from `start` on. Of earlier launches it has only the work."""
    trace = kineto.Trace(rank.number, len(rank.world))
    trace.header["host_name"] = "node0"
    trace.header["distributedInfo"] |= {
        "backend": "nccl",
        "pg_config": [
            {"pg_name": str(name), "pg_size": len(group), "ranks": list(group)}
            for group, name in rank.groups.items()
            if rank.number in group
        ],
    }
    process = 4000 + 10 * rank.number
    for span in rank.spans:
        first, last = span.actions[0], span.actions[-1]
        thread = process + span.thread - kineto.MAIN
        if first.start >= start:
            when = first.start, last.end - first.start
            trace.add(span.category, span.name, *when, process, thread, span.args)
    works = [work for stream in rank.streams.values() for work in stream if work.start >= start]
    for work in works:
        args = work.args if work.launch.start >= start else {}
        args = args | {"device": 0, "stream": work.stream}
        when = work.start, work.end - work.start
        trace.work(work.name, *when, work.args["correlation"], work.stream, args=args)
    end = max(rank.actions[-1].end, *(work.end for work in works))
    trace.events[0] |= {"ts": kineto.START_US + start, "dur": end - start}
    return trace
