"""Lightning, whose loader's workers run a slow dataset."""

import argparse
import logging
import tempfile
import time
from typing import Any

import lightning
import torch

from workloads.stacks.stopwatch import Stopwatch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=48)
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--start-method", default="fork")
parser.add_argument("--decode-ms", type=float, default=10)
parser.add_argument("--step-ms", type=float, default=0)
parser.add_argument("--strategy", default="auto")
parser.add_argument("--step-file")
options = parser.parse_args()
stopwatch = Stopwatch()


def decode(index: int) -> Any:
    time.sleep(options.decode_ms / 1000)
    return torch.full((3, 8, 8), index / 100)


class Images(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return int(4 * options.steps)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return decode(index), index % 10


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.features = torch.nn.Conv2d(3, 4, 3)
        self.head = torch.nn.Linear(4 * 6 * 6, 10)

    def loss(self, images: Any, labels: Any) -> Any:
        logits = self.head(self.features(images).flatten(1))
        return torch.nn.functional.cross_entropy(logits, labels)

    def training_step(self, batch: tuple[Any, Any]) -> Any:
        stopwatch.end_step()
        time.sleep(options.step_ms / 1000)
        self.log("loss", loss := self.loss(*batch))
        return loss

    def validation_step(self, batch: tuple[Any, Any]) -> None:
        self.log("validation", self.loss(*batch))

    def configure_optimizers(self) -> Any:
        return torch.optim.AdamW(self.parameters(), 1e-3)


def fit(folder: str) -> None:
    lightning.seed_everything(0, verbose=False)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    training = torch.utils.data.DataLoader(
        Images(),
        4,
        num_workers=options.workers,
        multiprocessing_context=options.start_method if options.workers else None,
        persistent_workers=options.workers > 0,
        pin_memory=torch.cuda.is_available(),
    )
    validation = torch.utils.data.DataLoader(torch.utils.data.Subset(Images(), range(8)), 4)
    trainer = lightning.Trainer(
        max_epochs=1,
        strategy=options.strategy,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        default_root_dir=folder,
    )
    trainer.fit(Classifier(), training, validation)
    print({name: float(value) for name, value in trainer.callback_metrics.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as checkpoints:
        fit(checkpoints)
    stopwatch.write(options.step_file)
