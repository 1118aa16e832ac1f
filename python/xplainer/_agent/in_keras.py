"""The hooks that see Keras's phases, settings and batches, on any of its backends."""

from __future__ import annotations

import os
import sys
import time
import weakref
from typing import Any

from .hooks import FAILED, Leave
from .libraries import Library
from .phases import Phase
from .samples import Batch
from .whose_code import is_users

NEVER = object()
#: The stages of tf.data that leave a batch's size as it is.
KEEP_BATCHES = ("Prefetch", "Map", "Cache", "Options", "Repeat", "Shuffle", "Take", "Skip")


def batch_size_of(dataset: Any) -> int:
    while dataset is not None and not hasattr(dataset, "_batch_size"):
        keeps_batches = any(name in type(dataset).__name__ for name in KEEP_BATCHES)
        dataset = getattr(dataset, "_input_dataset", None) if keeps_batches else None
    size = dataset is not None and sys.modules["tensorflow"].get_static_value(dataset._batch_size)
    return int(size or 0)


def place_of_getitem(dataset: object) -> str | None:
    code = getattr(getattr(type(dataset), "__getitem__", None), "__code__", None)
    if code is None or not is_users(code.co_filename):
        return None
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno} {code.co_name}"


class Fit:
    def __init__(self, library: Library) -> None:
        self.hooks = library.hooks
        self.observer = library.observer
        self.latest: Any = bool  # Each of these two gives an iterator over epochs, while it lives.
        self.training: Any = bool
        self.batch_size = 0

    def on_iterator(self, arguments: list[Any], _keywords: object) -> None:
        self.latest = weakref.ref(arguments[0])

    def on_train_begin(self, callbacks: Any, *_: object) -> None:
        self.training, model = self.latest, getattr(callbacks, "model", None)
        adapter = getattr(self.training(), "data_adapter", None)
        settings = self.observer.settings
        settings.copy_from(model, ("steps_per_execution", "jit_compile", "run_eagerly"))
        settings.put("dtype_policy", getattr(getattr(model, "dtype_policy", None), "name", ()))
        if model is not None and getattr(model, "built", False):
            settings.put("parameters", int(model.count_params()))
        self.batch_size = int(getattr(adapter, "batch_size", None) or 0)
        if type(adapter).__name__ == "TorchDataLoaderAdapter":
            self.batch_size = 0  # Its loader counts them.
        elif not self.batch_size and type(adapter).__name__ == "TFDatasetAdapter":
            self.batch_size = batch_size_of(getattr(adapter, "_dataset", None))

    def on_batch_begin(self, arguments: list[Any], _keywords: object) -> None:
        epochs, capture = self.training(), self.observer.capture
        if not (epochs and capture and self.batch_size and len(arguments) > 1):
            return
        adapter = epochs.data_adapter
        left = (epochs.num_batches or sys.maxsize) - arguments[1]
        samples = self.batch_size * min(epochs.steps_per_execution, left)
        if left <= epochs.steps_per_execution and not epochs.steps_per_epoch:
            samples -= self.batch_size - (adapter.partial_batch_size or self.batch_size)
        capture.settings.put("batch_size", self.batch_size)
        capture.samples.add("Keras", "Keras's batches", Batch(samples), is_sure=True)

    def on_dataset(self, arguments: list[Any], _keywords: object) -> Leave:
        adapter = arguments[0]

        def watched(batches: Any) -> object:
            if batches is FAILED:
                return None
            take = self.hooks.wrap(batches.__next__, lambda *_: self.on_next(adapter), is_open=True)
            return iter(take, NEVER)

        return watched

    def on_next(self, adapter: Any) -> Leave | None:
        if id(adapter) != id(getattr(self.training(), "data_adapter", None)):
            return None
        capture, dataset = self.observer.capture, adapter.py_dataset
        end_event = capture.annotate("PyDataset") if capture else bool
        began_s = time.monotonic()

        def leave(batch: object) -> None:
            end_event()
            self.observer.whole_run.add_wait(time.monotonic() - began_s, is_first=False)
            if batch is FAILED:
                return
            self.batch_size = max(self.batch_size, Batch.of(batch).samples)
            if capture:
                loader = capture.loaders[id(dataset)]
                loader.waited_s += time.monotonic() - began_s
                loader.settings.copy_from(dataset, ("workers", "use_multiprocessing"))
                # That is all the code that it has, wherever it runs.
                loader.only_function = place_of_getitem(dataset)

        return leave


def plan(library: Library) -> None:
    fit = Fit(library)
    library.phase("Model.evaluate", Phase.EVALUATION)
    library.phase("Model.save", Phase.CHECKPOINT)
    library.phase("Model.save_weights", Phase.CHECKPOINT)
    library.phase("callbacks.ProgbarLogger.on_train_batch_end", "logging")
    inside = {
        name: Library(f"keras.src.{name}", library.hooks, library.observer)
        for name in ("trainers.epoch_iterator", "trainers.data_adapters.py_dataset_adapter")
        if f"keras.src.{name}" in sys.modules
    }
    if len(inside) == 2:
        iterators, adapters = inside.values()
        iterators.around("EpochIterator.__init__", fit.on_iterator)
        adapters.around("PyDatasetAdapter._get_iterator", fit.on_dataset)
        library.settings("callbacks.CallbackList.on_train_begin", fit.on_train_begin)
        library.around("callbacks.CallbackList.on_train_batch_begin", fit.on_batch_begin, True)
