"""The hooks that see what PyTorch's DataLoader delivers, and whose code takes its time."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from .frames import Annotate
from .hooks import FAILED, Hooks, Leave, if_possible
from .observer import Loader, Loading, Observer
from .samples import Batch
from .torch_profiler import FOLDER
from .tracers import Tracers

torch: Any = sys.modules["torch"]

#: A worker cannot tell when a capture runs, so it follows its first batches and then a few.
FIRST_BATCHES, EVERY_BATCHES = 3, 16
#: Workers come and go with each epoch, and their reports take turns in so many files.
REPORT_FILES = 4096


class Part:
    """The dataset's or the collator's part of a batch. Each has a tracer's budget of its own."""

    def __init__(self, loading: Loading, annotate: Annotate | None) -> None:
        self.loading = loading
        self.also_annotate = annotate
        self.own_s: dict[str, float] = {}
        self.running: list[str] = []
        self.frames = Tracers(self.annotate, [FOLDER])
        self.tracer = self.frames.follow_this_thread()
        self.began_s = self.since_s = time.monotonic()
        self.tracer.begin_call(names_lines=False)

    def settle(self) -> None:
        now_s = time.monotonic()
        if self.running:
            name = self.running[-1]
            self.own_s[name] = self.own_s.get(name, 0) + now_s - self.since_s
        self.since_s = now_s

    def annotate(self, name: str) -> Callable[[], object]:
        self.settle()
        self.running.append(name.removeprefix("$"))
        end_event = self.also_annotate(name) if self.also_annotate else bool

        def end() -> None:
            end_event()
            self.settle()
            self.running.pop()

        return end

    def end(self) -> None:
        # Where the budget ran out, the samples so far stand for the rest.
        followed_s = (self.tracer.resting_since_s or time.monotonic()) - self.began_s
        self.frames.stop()
        scale = (time.monotonic() - self.began_s) / max(followed_s, 1e-9)
        for name, seconds in self.own_s.items():
            self.loading.by_function_s[name] += seconds * scale


class Fetches:
    """Follows the making of batches, in the loop's process or in a worker."""

    def __init__(self, hooks: Hooks, observer: Observer) -> None:
        self.hooks = hooks
        self.observer = observer
        self.asked: dict[int, Loader] = {}  # By the id of the fetcher, while it is asked.
        self.worker_batches = 0

    def on_fetch(self, arguments: list[Any], _keywords: object) -> Leave | None:
        fetcher, capture = arguments[0], self.observer.capture
        if torch.utils.data.get_worker_info() is not None:
            self.worker_batches += 1
            if self.worker_batches > FIRST_BATCHES and self.worker_batches % EVERY_BATCHES:
                return None
            return self.follow(fetcher, None, self.report)
        loader = self.asked.get(id(fetcher))
        if loader is None or capture is None:
            return None
        return self.follow(fetcher, capture.annotate, loader.loading.add)

    def follow(
        self, fetcher: Any, annotate: Annotate | None, deliver: Callable[[Loading], object]
    ) -> Leave:
        loading, collate = Loading(), fetcher.collate_fn
        began_s, cpu_s = time.monotonic(), time.process_time()

        def on_collate(*_: object) -> None:
            parts.pop().end()
            parts.append(Part(loading, annotate))

        def leave(result: object) -> None:
            fetcher.collate_fn = collate
            parts.pop().end()
            loading.batches, loading.wall_s = 1, time.monotonic() - began_s
            loading.cpu_s = time.process_time() - cpu_s
            if result is not FAILED:
                deliver(loading)

        fetcher.collate_fn = self.hooks.wrap(functools.partial(collate), on_collate, is_open=True)
        parts = [Part(loading, annotate)]
        return leave

    def report_path(self, pid: int) -> str:
        return os.path.join(self.observer.scratch, f"worker{pid % REPORT_FILES}")

    def report(self, loading: Loading) -> None:
        path = self.report_path(os.getpid())
        with contextlib.suppress(OSError):
            with open(f"{path}.new", "w") as file:
                json.dump([os.getpid(), vars(loading)], file)
            os.replace(f"{path}.new", path)

    def read_reports(self, pids: set[int]) -> Loading:
        total = Loading()
        for pid in pids:
            with contextlib.suppress(OSError, ValueError), open(self.report_path(pid)) as file:
                writer, figures = json.load(file)
                vars(latest := Loading()).update(figures if writer == pid else {})
                total.add(latest)
        return total


class Batches:
    """Follows the loop's requests for a batch."""

    def __init__(self, observer: Observer, fetches: Fetches) -> None:
        self.observer = observer
        self.fetches = fetches

    def on_next(self, arguments: list[Any], _keywords: object) -> Leave | None:
        iterator, capture = arguments[0], self.observer.capture
        whole_run = self.observer.whole_run
        if whole_run.is_evaluating() or type(iterator._dataset).__module__.startswith("keras."):
            return None  # Keras makes that loader itself, so its settings are not the user's.
        began_s, is_first = time.monotonic(), iterator._num_yielded == 0
        if capture is None:
            return lambda _result: whole_run.add_wait(time.monotonic() - began_s, is_first)
        key = id(iterator._dataset)
        loader = capture.loaders[key]
        self.describe(iterator, loader)
        fetcher = id(getattr(iterator, "_dataset_fetcher", None))
        self.fetches.asked[fetcher] = loader
        # PyTorch's own annotation is only for its own profiler.
        end_event = bool if torch.autograd._profiler_enabled() else capture.annotate("DataLoader")

        def leave(result: object) -> None:
            end_event()
            loader.waited_s += (waited_s := time.monotonic() - began_s)
            whole_run.add_wait(waited_s, is_first)
            self.fetches.asked.pop(fetcher, None)
            if result is not FAILED:
                batch = if_possible(self.count, result, loader) or Batch()
                is_sure = "batch_size" in loader.settings
                capture.samples.add(key, "the DataLoader's batches", batch, is_sure)
            capture.frames.catch_up()

        return leave

    def describe(self, iterator: Any, loader: Loader) -> None:
        for name in ("num_workers", "pin_memory", "persistent_workers", "prefetch_factor"):
            loader.settings.put(name, getattr(iterator, f"_{name}", ()))
        if size := getattr(iterator._index_sampler, "__dict__", {}).get("batch_size"):
            loader.settings.put("batch_size", size)
        is_iterable = isinstance(iterator._dataset, torch.utils.data.IterableDataset)
        loader.settings.put("dataset_kind", "iterable" if is_iterable else "map")
        pids = [worker.pid for worker in getattr(iterator, "_workers", ())]
        loader.worker_pids.update(pids)
        loader.read_reports = self.fetches.read_reports

    def count(self, result: object, loader: Loader) -> Batch:
        """A collator may pack its samples, or put them second. An epoch's last batch is short."""
        batch, size = Batch.of(result), int(loader.settings.get("batch_size", 0))
        is_short = loader.last_samples == size and 0 < batch.samples < size
        loader.last_samples = batch.samples
        return batch if is_short or not size else batch._replace(samples=size)


def plan(hooks: Hooks, in_workers: Hooks, observer: Observer) -> None:
    """`in_workers` must stay in a forked child."""
    fetches = Fetches(in_workers, observer)
    data = torch.utils.data
    hooks.around(
        data.dataloader._BaseDataLoaderIter, "__next__", Batches(observer, fetches).on_next
    )

    def follow_fetchers() -> None:
        for fetcher in (
            data._utils.fetch._MapDatasetFetcher,
            data._utils.fetch._IterableDatasetFetcher,
        ):
            in_workers.around(fetcher, "fetch", fetches.on_fetch, is_open=True)

    in_workers.install(follow_fetchers)
