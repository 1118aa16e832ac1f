"""Makes up jobs from a seed, and plays them. Times are whole microseconds."""

import random
from dataclasses import dataclass, field, replace

PRODUCERS = ("tpu", "gpu", "xla_cpu", "tensorflow", "pytorch")
# These launch each kernel on its own, and have several streams.
ON_GPUS = ("gpu", "pytorch")
SCOPES = ("attention", "mlp", "mlp/up", "head")
FIRST_STEP = 100
ANNOTATIONS = ("load_batch", "log", "checkpoint")


@dataclass
class Op:
    name: str
    kind: str  # compute, communication or copy; or input, for an op that only waits for it.
    scope: str
    stream: int
    start: int = 0
    end: int = 0
    step: int = 0
    launch: "Span | None" = None


@dataclass
class Span:
    """Something that the thread which drives the devices did."""

    role: str  # step, annotation, call, launch, sync, input, transfer or compile.
    start: int
    end: int
    name: str = ""
    step: int = 0
    device: int = 0
    place: int = 0  # In the program, of the op that it launches.


@dataclass
class Host:
    name: str
    devices: list[list[Op]]
    spans: list[Span] = field(default_factory=list)
    now: int = 1000


@dataclass
class Job:
    producer: str
    marked: bool  # Its steps are annotated.
    synchronous: bool  # The host waits for each step's result.
    program: list[Op]
    steps: int
    hosts: list[Host]
    captured: tuple[int, int] = (0, 0)

    def ops(self):
        return [op for host in self.hosts for device in host.devices for op in device]


def make_program(rng, producer, devices):
    """The ops of one step, in order. Stream 0 computes, and the others run beside it."""
    program = [
        Op(f"fusion.{number}", "compute", rng.choice(SCOPES), 0)
        for number in range(rng.randint(3, 7))
    ]
    beside = int(producer in ON_GPUS and rng.random() < 0.7)
    if devices > 1:
        for number in range(rng.randint(0, 2)):
            # Work that was launched before PyTorch's capture goes by its kernel's name.
            name = "ncclDevKernel_AllReduce_" if producer == "pytorch" else "all-reduce."
            op = Op(f"{name}{number}", "communication", "", beside)
            program.insert(rng.randint(1, len(program)), op)
    if producer in (*ON_GPUS, "tpu") and rng.random() < 0.5:
        program.insert(rng.randint(1, len(program) - 1), Op("outfeed.1", "copy", "", 2 * beside))
    if producer == "tensorflow" and rng.random() < 0.7:
        program.insert(0, Op("IteratorGetNext", "input", "", 0))
    return program


class Player:
    """Plays a job. `scale` multiplies the durations of scopes, kinds and annotations; the same
    seed draws the same durations whatever it holds."""

    def __init__(self, producer, seed, scale, steps, stalls):
        self.rng = rng = random.Random(f"{producer} {seed}")
        self.scale = scale
        alone = producer == "tensorflow"
        hosts, devices = (1, 1) if alone else (rng.choice((1, 1, 2, 3)), rng.randint(1, 3))
        ranks = producer == "pytorch"
        devices = 1 if ranks else devices
        self.job = Job(
            producer,
            marked=alone or ranks or rng.random() < 0.7,
            synchronous=alone or rng.random() < 0.5,
            program=make_program(rng, producer, hosts * devices),
            steps=steps or rng.randint(7, 12),
            hosts=[
                Host(f"rank{h}" if ranks else f"w-{8 + h}", [[] for _ in range(devices)])
                for h in range(hosts)
            ],
        )
        self.usual = {op.name: rng.randint(200, 2000) for op in self.job.program}
        self.loading = rng.choice((50, 2000, 12000))
        self.loader = rng.choice(("input", "transfer", None))
        self.annotates_loading = rng.random() < 0.6
        self.rare = {rng.randrange(self.job.steps): role for role in ("compile", "checkpoint")}
        if rng.random() < 0.5 or not stalls:
            self.rare = {}

    def about(self, usual, *names):
        duration = self.rng.randint(usual, usual + usual // 8)
        for name in names:
            duration *= self.scale.get(name, 1)
        return round(duration)

    def spend(self, host, role, duration, **more):
        span = Span(role, host.now, host.now + duration, **more)
        host.now = span.end
        host.spans.append(span)
        return span

    def load(self, host):
        name = "load_batch" if self.annotates_loading else ""
        outer = self.spend(host, "annotation", self.about(40, name), name=name) if name else None
        if self.loader:
            # PyTorch's copies from pageable memory first wait for the device.
            waits = self.job.producer == "pytorch" and self.loader == "transfer"
            wait = max([0, *(op.end - host.now for op in host.devices[0] if waits)])
            self.spend(host, self.loader, wait + self.about(self.loading, self.loader, name))
        else:
            host.now += self.about(self.loading, name)
        if outer:
            outer.end = host.now

    def launch(self, host, step):
        """Gives the launch of each op, by device. A GPU's kernels are launched one by one."""
        call = self.spend(host, "call", self.about(16), step=step)
        if self.rare.get(step) == "compile" and self.job.producer != "tensorflow":
            self.spend(host, "compile", self.about(30000, "compile"))
        program, devices = self.job.program, range(len(host.devices))
        if self.job.producer in ON_GPUS:
            launches = [
                [
                    self.spend(host, "launch", self.about(8), step=step, device=d, place=k)
                    for k in range(len(program))
                ]
                for d in devices
            ]
        else:
            one = self.spend(host, "launch", self.about(8), step=step)
            launches = [[one] * len(program) for _ in devices]
        call.end = host.now = host.now + 2
        return launches

    def ready(self, device, op, launch):
        """When an op can start: after its launch, and after the ops that it depends on."""
        first = op is self.job.program[0]
        awaited = (0, 1) if first else (0, op.stream)
        before = [other.end + 2 for other in device if other.stream in awaited]
        return max([launch.start + 12, *before])

    def run(self, step, launches):
        devices = [device for host in self.job.hosts for device in host.devices]
        for place, op in enumerate(self.job.program):
            own = [each[place] for each in launches]
            starts = [self.ready(d, op, launch) for d, launch in zip(devices, own, strict=True)]
            names = (op.kind, *{op.scope, op.scope.partition("/")[0]})
            ends = [start + self.about(self.usual[op.name], *names) for start in starts]
            if op.kind == "communication":
                ends = [max(starts) + ends[0] - starts[0]] * len(devices)
            for device, start, end, launch in zip(devices, starts, ends, own, strict=True):
                device.append(replace(op, start=start, end=end, step=step, launch=launch))

    def finish(self, host, step, marker):
        if self.job.synchronous:
            done = max(op.end for device in host.devices for op in device)
            self.spend(host, "sync", max(done + 5 - host.now, 0), step=step)
        self.spend(host, "annotation", self.about(300, "log"), name="log")
        marker.end = host.now
        host.now += self.about(16)
        if self.rare.get(step) == "checkpoint":
            self.spend(host, "annotation", self.about(40000, "checkpoint"), name="checkpoint")

    def play(self):
        job = self.job
        for step in range(job.steps):
            markers = [self.spend(host, "step", 3, step=step) for host in job.hosts]
            launches = []
            for host in job.hosts:
                self.load(host)
                launches += self.launch(host, step)
            self.run(step, launches)
            for host, marker in zip(job.hosts, markers, strict=True):
                self.finish(host, step, marker)
        for host in job.hosts:
            host.spans = [span for span in host.spans if job.marked or span.role != "step"]
        job.captured = 0, 1000 + max([op.end for op in job.ops()] + [h.now for h in job.hosts])
        return job


def play(producer, seed, scale=None, steps=None, stalls=True):
    return Player(producer, seed, scale or {}, steps, stalls).play()


def cut(job, seed):
    """What a capture that starts and stops anywhere holds: the events that lie wholly inside it."""
    rng = random.Random(seed)
    length = job.captured[1]
    start, stop = rng.randint(0, length // 4), rng.randint(3 * length // 4, length)
    # PyTorch's profiler waits for the devices before it stops.
    stop = length if job.producer == "pytorch" else stop

    def inside(event):
        return start <= event.start and event.end <= stop

    def keep(op):
        return op if inside(op.launch) else replace(op, launch=None)

    hosts = [
        Host(
            host.name,
            [[keep(op) for op in device if inside(op)] for device in host.devices],
            [span for span in host.spans if inside(span)],
        )
        for host in job.hosts
    ]
    return replace(job, hosts=hosts, captured=(start, stop))
