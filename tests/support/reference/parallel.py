"""A small transformer on four ranks, trained with each kind of parallelism, or served.

Job("pipeline", late={"augment": 400}).write(folder)
"""

import itertools
from statistics import mean

import kineto

from reference import cluster
from reference.cluster import MAIN_STREAM

WORLD = (0, 1, 2, 3)
LATE_RANK = 2
WARM_UP = 2  # Steps that are played before the capture. The captured ones are numbered from here.
LAYERS = range(3)
MICROBATCHES = range(4)
PREFILL_EVERY = 4
NCCL_STREAM = 20
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"

PRODUCT = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_cublas"
KERNELS = {
    "aten::mm": PRODUCT,
    "aten::_flash_attention_forward": "void pytorch_flash::flash_fwd_kernel<cutlass::bfloat16_t>()",
    "aten::gelu": "void at::native::vectorized_elementwise_kernel<4, GeluCUDAKernelImpl>()",
    "aten::_fused_adamw_": "void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor>()",
    "aten::argmax": "void at::native::reduce_kernel<512, 1, ArgMaxOps>()",
}
CUSTOM_ALL_REDUCE = "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 4>(vllm::RankData*)"
# The ops of each half of a layer, with their forward times.
BLOCKS = {
    "attention": (("aten::mm", 300), ("aten::_flash_attention_forward", 400)),
    "mlp": (("aten::mm", 600), ("aten::gelu", 60), ("aten::mm", 600)),
}


class Model:
    """The passes of one rank. With `reads`, each op's result is read with .item()."""

    def __init__(self, rank, reads):
        self.rank, self.reads = rank, reads
        self.sequence = itertools.count(1)
        self.tape = []  # The blocks that await their backward pass.

    def kernel(self, op, usual, *names):
        return self.rank.work(
            KERNELS[op], self.rank.about(usual, "compute", op, KERNELS[op], *names)
        )

    def run(self, op, usual, *names, args=None):
        with self.rank.op(op, args):
            self.rank.call("cudaLaunchKernel", 4, [self.kernel(op, usual, *names)])

    def forward(self, block, share=1):
        nodes = []
        with self.rank.scope(block):
            for op, usual in BLOCKS[block]:
                numbers = {"Sequence number": next(self.sequence), "Fwd thread id": 0}
                self.run(op, share * usual, args=numbers)
                nodes.append((op, 2 * share * usual, numbers | {"Fwd thread id": 1}))
                if self.reads:
                    self.rank.item()
                    self.rank.spend(80, "sync")
        self.tape.append((block, nodes))

    def backward(self):
        """Of the last block on the tape."""
        block, nodes = self.tape.pop()
        for op, usual, numbers in reversed(nodes):
            node = op.removeprefix("aten::").title().replace("_", "") + "Backward0"
            engine = f"autograd::engine::evaluate_function: {node}"
            with self.rank.op(engine, numbers), self.rank.span("cpu_op", node, numbers):
                self.run(op, usual, block)


def on_autograd_thread(rank, passes):
    rank.thread = kineto.AUTOGRAD
    passes()
    rank.thread = kineto.MAIN


def data_parallel(rank, model):
    """DDP: each layer's gradients are reduced beside the backward pass of the next."""
    for _, block in itertools.product(LAYERS, BLOCKS):
        model.forward(block)

    def backward():
        buckets = []
        for _ in LAYERS:
            for _ in BLOCKS:
                model.backward()
            buckets.append(rank.communicate("allreduce", WORLD, 500, NCCL_STREAM))
        for bucket in buckets:
            rank.wait(bucket)

    on_autograd_thread(rank, backward)


def sharded(rank, model):
    """FSDP: each layer's weights are gathered while the one before it runs."""

    def through_layers(run_layer):
        gathered = rank.communicate("_allgather_base", WORLD, 300, NCCL_STREAM)
        for layer in LAYERS:
            rank.wait(gathered)
            if layer != LAYERS[-1]:
                gathered = rank.communicate("_allgather_base", WORLD, 300, NCCL_STREAM)
            run_layer()

    def forward():
        for block in BLOCKS:
            model.forward(block)

    def backward():
        for _ in BLOCKS:
            model.backward()
        rank.communicate("_reduce_scatter_base", WORLD, 300, NCCL_STREAM)

    through_layers(forward)
    on_autograd_thread(rank, lambda: through_layers(backward))
    rank.wait(rank.queued(NCCL_STREAM))


def tensor_parallel(rank, model):
    """Pairs of ranks share each block and add up its result. The pairs are data parallel."""
    rank.groups |= {(0, 1): 1, (2, 3): 2, (0, 2): 3, (1, 3): 4}
    pair, replicas = (group for group in rank.groups if len(group) == 2 and rank.number in group)
    for _, block in itertools.product(LAYERS, BLOCKS):
        model.forward(block)
        rank.wait(rank.communicate("allreduce", pair, 40, NCCL_STREAM))

    def backward():
        while model.tape:
            model.backward()
            rank.wait(rank.communicate("allreduce", pair, 40, NCCL_STREAM))

    on_autograd_thread(rank, backward)
    rank.wait(rank.communicate("allreduce", replicas, 200, NCCL_STREAM + 1))


def pipeline_parallel(rank, model):
    """GPipe: each rank has one layer, and a stream for each of its neighbours."""

    def stage(source, target, run_block):
        for _ in MICROBATCHES:
            if source in WORLD:
                rank.wait(rank.communicate("recv", WORLD, 50, NCCL_STREAM + source, source))
            for block in BLOCKS:
                run_block(block)
            if target in WORLD:
                rank.communicate("send", WORLD, 50, NCCL_STREAM + target, target)
        if target in WORLD:
            rank.wait(rank.queued(NCCL_STREAM + target))

    before, after = rank.number - 1, rank.number + 1
    stage(before, after, lambda block: model.forward(block, share=0.5))
    on_autograd_thread(rank, lambda: stage(after, before, lambda _: model.backward()))


def expert_parallel(rank, model):
    """Tokens go to their experts and back. The host first reads how many go to each rank."""

    def exchange():
        rank.wait(rank.communicate("all_to_allv", WORLD, 60, NCCL_STREAM))

    for _ in LAYERS:
        model.forward("attention")
        rank.item()
        exchange()
        model.forward("mlp", share=rank.rng.uniform(0.9, 1.1))
        exchange()

    def backward():
        while model.tape:
            exchange()
            model.backward()

    on_autograd_thread(rank, backward)
    rank.wait(rank.communicate("allreduce", WORLD, 200, NCCL_STREAM))


TRAINING = {
    "data": data_parallel,
    "sharded": sharded,
    "tensor": tensor_parallel,
    "pipeline": pipeline_parallel,
    "expert": expert_parallel,
}
KINDS = (*TRAINING, "server")


def train(job, rank, model):
    with rank.span("user_annotation", f"ProfilerStep#{rank.step}"):
        with rank.span("user_annotation", LOADER):
            rank.spend(100, "input")
        rank.code("augment", 100)
        with rank.op("aten::copy_"):
            rank.copy("HtoD (Pinned -> Device)", 20)
        TRAINING[job.kind](rank, model)
        with rank.span("user_annotation", "Optimizer.step#AdamW.step"):
            model.run("aten::_fused_adamw_", 400)
        if job.logs:
            with rank.scope("log"):
                rank.item()
        rank.spend(10)


def serve(job, rank, model):
    """A step of vLLM, tensor parallel. Prefill is eager, and decode is a CUDA graph's replay."""
    prefills = rank.step % PREFILL_EVERY == 1
    requests = "1(512)_generation_7(7)" if prefills else "0(0)_generation_8(8)"
    with rank.span("user_annotation", f"execute_context_{requests}"):
        rank.code("augment", 100)
        with rank.op("aten::copy_"):
            rank.copy("HtoD (Pinned -> Device)", 4)
        graph = []
        for _, block in itertools.product(LAYERS, BLOCKS):
            if prefills:
                model.forward(block, share=2)
                rank.wait(rank.communicate("allreduce", WORLD, 60, NCCL_STREAM))
                continue
            graph += [model.kernel(op, usual) for op, usual in BLOCKS[block]]
            duration = rank.about(15, "communication")
            graph.append(rank.work(CUSTOM_ALL_REDUCE, duration, MAIN_STREAM, ("custom",)))
        if graph:
            rank.call("cudaGraphLaunch", 30, graph)
        model.run("aten::argmax", 30)
        with rank.op("aten::copy_"):
            rank.copy("DtoH (Device -> Pinned)", 2)
        rank.call("cudaEventRecord", 1)
        rank.call("cudaEventSynchronize", 4, awaits=rank.queued())
    rank.code("schedule", 50 + (job.turns if rank.number == job.late_in(rank.step + 1) else 0))


class Job:
    """A job that has been played.

    `scale` multiplies times on every rank, and `late` on LATE_RANK alone. Their keys are kinds of
    work, ops, kernels, annotations and idle causes, as for `whatif --scale`. With `turns`, one of
    a server's ranks after another takes that much longer to schedule the next step. With `logs`,
    each step of training reads its loss.
    """

    def __init__(self, kind, scale=(), late=(), turns=0, logs=True, reads=False, steps=6, seed=0):
        self.kind, self.turns, self.logs = kind, turns, logs
        self.steps = range(WARM_UP, WARM_UP + steps)
        self.ranks, self.first_actions = [], []
        for number in WORLD:
            factors = dict(scale)
            for name, factor in dict(late if number == LATE_RANK else ()).items():
                factors[name] = factors.get(name, 1) * factor
            rank = cluster.Rank(number, WORLD, seed, factors)
            model = Model(rank, reads)
            firsts = []
            for rank.step in range(self.steps.stop):
                firsts.append(len(rank.actions))
                (serve if kind == "server" else train)(self, rank, model)
            self.ranks.append(rank)
            self.first_actions.append([rank.actions[first] for first in firsts])
        cluster.play(self.ranks)

    def late_in(self, step):
        """The rank whose turn it is."""
        return WORLD[step % len(WORLD)]

    def period(self):
        """The mean over the captured steps but the last, as the GPUs finish them."""

        def end(rank, step):
            return max(w.end for stream in rank.streams.values() for w in stream if w.step == step)

        first, last = self.steps[0] - 1, self.steps[-2]
        return mean(end(rank, last) - end(rank, first) for rank in self.ranks) / (last - first)

    def write(self, folder):
        for rank, firsts in zip(self.ranks, self.first_actions, strict=True):
            trace = cluster.trace_of(rank, firsts[WARM_UP].start)
            trace.save(folder, f"rank{rank.number}.pt.trace.json", indent=None)
        return folder
