"""FSDP2 under torchrun. The last rank's dataset is slow, and the others wait for it."""

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=48)
parser.add_argument("--read-ms", type=float, default=10)
options = parser.parse_args()


class Shard(torch.utils.data.IterableDataset):
    def __iter__(self) -> Iterator[Any]:
        is_last = distributed.get_rank() == distributed.get_world_size() - 1
        while True:
            time.sleep(is_last * options.read_ms / 1000)
            yield torch.randn(32)


device = "cuda" if torch.cuda.is_available() else "cpu"
distributed.init_process_group("nccl" if device == "cuda" else "gloo")
torch.manual_seed(0)
mesh = init_device_mesh(device, (distributed.get_world_size(),))
model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32)).to(device)
for part in (model[0], model[2], model):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in itertools.islice(torch.utils.data.DataLoader(Shard(), 4), options.steps):
    loss = model(batch.to(device)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
if distributed.get_rank() == 0:
    print(loss.item())
distributed.barrier()
distributed.destroy_process_group()
