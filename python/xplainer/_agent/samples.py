"""Counts the samples and tokens in a capture's steps, by shapes alone."""

from __future__ import annotations

import itertools
from collections import UserDict
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .statement import Statement

ARRAY_PACKAGES = ("torch", "torchvision", "numpy", "jax", "jaxlib", "tensorflow")
TOKEN_NAMES = ("input_ids", "tokens", "token_ids")
#: A batch is looked into only so far.
DEEPEST, MOST_ITEMS = 3, 32


def arrays_in(value: Any, name: object = "", depth: int = 0) -> list[tuple[object, Any]]:
    """Those with a dimension, each with its key. It runs no code of the user's."""
    package = str(type(value).__module__).partition(".")[0]
    if package in ARRAY_PACKAGES and hasattr(value, "dtype"):
        return [(name, value)] if getattr(value, "ndim", None) and not is_ragged(value) else []
    if package == "transformers" and isinstance(value, UserDict):
        value = value.data
    items: Iterable[tuple[object, Any]] = ()
    if isinstance(value, dict):
        items = dict.items(value)
    elif type(value) is list or isinstance(value, tuple):
        items = [(name, each) for each in value[:MOST_ITEMS]]
    items = itertools.islice(items, MOST_ITEMS if depth < DEEPEST else 0)
    return [array for key, each in items for array in arrays_in(each, key, depth + 1)]


def is_ragged(array: Any) -> bool:
    return bool(getattr(array, "is_nested", False)) or "Ragged" in type(array).__name__


class Batch(NamedTuple):
    samples: int = 0  # Either is 0 if it is not known.
    tokens: int = 0
    sample_shape: str = ""

    @staticmethod
    def of(value: object, name: str = "") -> Batch:
        """Its samples are the first dimension, if all its arrays have the same."""
        arrays = arrays_in(value, name)
        if not arrays:
            return Batch()
        firsts = {int(array.shape[0]) for _, array in arrays}
        ids = [each for key, each in arrays if key in TOKEN_NAMES and each.ndim == 2]
        return Batch(
            firsts.pop() if len(firsts) == 1 else 0,
            int(ids[0].shape[0] * ids[0].shape[1]) if ids else 0,
            str([int(size) for size in arrays[0][1].shape[1:]]),
        )


class Source:
    """A loader, or the calls of one model or function."""

    def __init__(self, basis: str, is_sure: bool) -> None:
        self.basis = basis
        self.is_sure = is_sure
        self.batches: list[Batch] = []  # Of the step that is running.
        self.samples = self.tokens = self.steps = 0
        self.lacks_samples = False
        self.sample_shape = ""


class Samples:
    MOST_SOURCES = 64

    def __init__(self) -> None:
        self.sources: dict[Hashable, Source] = {}
        self.steps = 0

    def add(self, key: Hashable, basis: str, batch: Batch, is_sure: bool) -> None:
        """A loader knows what a sample is. For any other source that is a guess."""
        if key in self.sources or len(self.sources) < self.MOST_SOURCES:
            self.sources.setdefault(key, Source(basis, is_sure)).batches.append(batch)

    def end_step(self) -> None:
        self.steps += 1
        for source in list(self.sources.values()):
            batches, source.batches = source.batches, []
            source.steps += bool(batches)
            for samples, tokens, sample_shape in batches:
                source.samples += samples
                source.tokens += tokens
                source.lacks_samples |= not samples
                source.sample_shape = source.sample_shape or sample_shape

    def state(self) -> Statement:
        # One that most steps lack is an evaluation's, or fills a buffer.
        usual = [each for each in self.sources.values() if 2 * each.steps > self.steps]
        loaders = [each for each in usual if each.is_sure]
        # The first model of a step gets the batch, and those after it get what it made of that.
        model = [each for each in usual if not each.is_sure][:1]
        statement: Statement = {"run:batched_steps": self.steps}
        for chosen in (model, loaders):
            if chosen and not any(each.lacks_samples for each in chosen):
                statement["run:samples"] = sum(each.samples for each in chosen)
                statement["run:samples_basis"] = chosen[0].basis
                statement["run:sample_shape"] = "" if chosen is loaders else chosen[0].sample_shape
            if tokens := sum(each.tokens for each in chosen):
                statement["run:tokens"] = tokens
                statement.setdefault("run:samples_basis", chosen[0].basis)
        return statement
