"""The figures of docs/profiles.md and docs/steps.md, by looking at every instant in turn."""

import itertools
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction

from reference.jobs import FIRST_STEP, ON_GPUS

KINDS = ("compute", "communication", "copy")
CAUSES = {
    "annotation": "host",
    "call": "dispatch",
    "launch": "dispatch",
    "sync": "dispatch",
    "input": "input",
    "transfer": "transfer",
    "compile": "compile",
}


def pieces(events, start, end):
    """Cuts a time wherever an event starts or ends, so that nothing changes inside a piece."""
    instants = {at for event in events for at in (event.start, event.end) if start < at < end}
    return itertools.pairwise(sorted({start, *instants, end})) if start < end else []


def running(events, at):
    return [event for event in events if event.start <= at < event.end]


def idle_reason(job, host, ops, at):
    """The cause of an idle instant, and the annotation around it."""
    if any(op.kind == "input" for op in running(ops, at)):
        return "input", None
    coming = min((op for op in ops if op.start > at), key=lambda op: op.start, default=None)
    if coming and launched(job, ops, coming) <= at and coming.kind != "input":
        return "dispatch", None
    # Outer spans come first.
    spans = running(host.spans, at)
    causes = [CAUSES[span.role] for span in spans if span.role in CAUSES]
    names = [span.name for span in spans if span.role == "annotation"]
    cause, name = causes[-1] if causes else "unexplained", names[-1] if names else None
    # A sync's cost lasts up to the next launch. TensorFlow's call holds its wait.
    drains = ("sync", "launch", "transfer")
    earlier = [span.role for span in host.spans if span.role in drains and span.start <= at]
    if cause == "dispatch" and earlier[-1:] == ["sync"] and job.producer != "tensorflow":
        return "sync", None
    # PyTorch's calls go by their own names.
    return cause, name if cause == "host" or job.producer != "pytorch" else None


def launched(job, ops, op):
    """When an op was launched, as far as the capture shows."""
    if job.producer == "tensorflow":
        return op.start
    if op.launch:
        return op.launch.start
    if job.producer in ON_GPUS and any(other.launch for other in ops if other.stream == op.stream):
        return 0
    if job.producer in ON_GPUS:
        return op.start
    return min(other.start for other in ops if other.step == op.step)


def device_times(job, host, ops, start, end):
    """A device's time by kind, and its idle time by reason."""
    kinds, idle = Counter(), Counter()
    for a, b in pieces([*ops, *host.spans], start, end):
        at_work = {op.kind for op in running(ops, a)}
        kind = next((kind for kind in KINDS if kind in at_work), "idle")
        kinds[kind] += b - a
        if kind == "idle":
            idle[idle_reason(job, host, ops, a)] += b - a
    return kinds, idle


def window(ops):
    return min(op.start for op in ops), max(op.end for op in ops)


def budget_of(job, host, ops, start, end):
    """By kind and scope, or by "idle", cause and annotation. Concurrent ops share each instant."""
    rows = Counter()
    for a, b in pieces([*ops, *host.spans], start, end):
        at_work = [op for op in running(ops, a) if op.kind != "input"]
        for op in at_work:
            # Only its launch ties PyTorch's kernel to a scope.
            unscoped = job.producer == "pytorch" and op.kind == "compute" and not op.launch
            name = "all-reduce" if op.kind == "communication" else op.name if unscoped else op.scope
            rows[op.kind, name] += Fraction(b - a, len(at_work))
        if not at_work:
            rows[("idle", *idle_reason(job, host, ops, a))] += b - a
    return rows


@dataclass
class Step:
    number: int  # Of the job's own steps, from 0.
    start: int
    period: Fraction | None
    budget: Counter
    whole: bool  # Every device's ops were all captured.

    @property
    def marked_number(self):
        return FIRST_STEP + self.number

    @property
    def busy(self):
        return sum(time for row, time in self.budget.items() if row[0] != "idle")


def lags(job, host, markers):
    """Whether over 2% of the devices' time runs after the next step's marker."""
    busy = late = 0
    for op in itertools.chain(*host.devices):
        if op.step in markers and op.launch and job.producer != "tensorflow":
            busy += op.end - op.start
            if op.step + 1 in markers:
                late += max(op.end - max(op.start, markers[op.step + 1].start), 0)
    return late > busy / 50


def is_marked(job):
    """Whether the capture holds a marker together with work of its step."""
    marked = {span.step for host in job.hosts for span in host.spans if span.role == "step"}
    return any(op.step in marked for op in job.ops())


def starts_on(job, host, ops):
    """Where each step starts on one device."""
    markers = {span.step: span for span in host.spans if span.role == "step"}
    if is_marked(job) and not lags(job, host, markers):
        return {step: marker.start for step, marker in markers.items()}
    starts = {}
    for op in sorted(ops, key=lambda op: op.start):
        if op.step in markers or not is_marked(job):
            starts.setdefault(op.step, op.start)
    return starts


def steps(job):
    """The steps that start on every device. One has a period if the next does too."""
    devices = [(host, ops, starts_on(job, host, ops)) for host in job.hosts for ops in host.devices]
    shared = set.intersection(*(set(starts) for *_, starts in devices))
    found = []
    for number in sorted(shared):
        budget, period = Counter(), None
        if number + 1 in shared:
            period = 0
            for host, ops, _ in devices:
                # A host's step starts with that of its earliest device.
                own = [starts for other, _, starts in devices if other is host]
                bounds = [min(starts[k] for starts in own) for k in (number, number + 1)]
                period += Fraction(bounds[1] - bounds[0], len(devices))
                for row, time in budget_of(job, host, ops, *bounds).items():
                    budget[row] += Fraction(time, len(devices))
        counts = [sum(op.step == number for op in ops) for _, ops, _ in devices]
        start = min(starts[number] for *_, starts in devices)
        found.append(Step(number, start, period, budget, min(counts) == len(job.program)))
    return found


def slow_outliers(periods):
    median = statistics.median(periods)
    deviation = 1.4826 * statistics.median(abs(period - median) for period in periods)
    return [period - median > max(3.5 * deviation, 0.2 * median) for period in periods]


@dataclass
class Collective:
    count: int = 0
    total: int = 0
    exposed: int = 0
    wait: int = 0


def collectives(job):
    """Each collective's times, and the waits that each device caused by arriving last."""
    rows, instances, caused = defaultdict(Collective), defaultdict(list), Counter()
    for host in job.hosts:
        for ordinal, ops in enumerate(host.devices):
            for op in (op for op in ops if op.kind == "communication"):
                rows[op.name].count += 1
                rows[op.name].total += op.end - op.start
                for a, b in pieces(ops, op.start, op.end):
                    if all(other.kind != "compute" for other in running(ops, a)):
                        rows[op.name].exposed += b - a
                instances[op.name, op.step].append((op.start, host.name, ordinal))
    for (name, _), members in instances.items():
        if len(members) == sum(len(host.devices) for host in job.hosts):
            last, *_ = latest = max(members)
            wait = sum(last - start for start, *_ in members)
            rows[name].wait += wait
            tied = sum(start == last for start, *_ in members) > 1
            caused[None if tied else latest[1:]] += wait
    return rows, caused
