"""Keras's fit, on the backend in KERAS_BACKEND. By default its PyDataset is slow."""

import argparse
import time
from typing import Any

import keras
import numpy as np

from workloads.stacks.stopwatch import Stopwatch

parser = argparse.ArgumentParser()
parser.add_argument("--batches", type=int, default=50)
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--steps-per-execution", type=int, default=1)
parser.add_argument("--load-ms", type=float, default=20)
parser.add_argument("--callback-ms", type=float, default=0)
parser.add_argument("--step-file")
options = parser.parse_args()
stopwatch = Stopwatch()


class Batches(keras.utils.PyDataset):
    def __len__(self) -> int:
        return int(options.batches)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        time.sleep(options.load_ms / 1000)
        random = np.random.default_rng(index)
        return random.normal(size=(64, 128)).astype("f4"), random.integers(10, size=64)


class Report(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        stopwatch.end_step()
        time.sleep(options.callback_ms / 1000)


keras.utils.set_random_seed(0)
layers = [keras.layers.Dense(256, "relu", name="wide"), keras.layers.Dense(10, name="head")]
model = keras.Sequential([keras.Input((128,)), *layers])
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, steps_per_execution=options.steps_per_execution)
history = model.fit(
    Batches(workers=options.workers),
    validation_data=(np.ones((64, 128), "f4"), np.ones(64, "i4")),
    epochs=options.epochs,
    verbose=0,
    shuffle=False,
    callbacks=[Report()],
)
print(history.history)
stopwatch.write(options.step_file)
