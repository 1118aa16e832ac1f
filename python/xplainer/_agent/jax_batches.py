"""Finds the batch among the arguments of a jitted function."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

from .samples import Batch, Samples, arrays_in

jax: Any = sys.modules["jax"]

#: Weights and batches are both only arrays, so the parameter's name must say which it is.
BATCH_NAMES = re.compile(
    r"x|xs|xb|data|examples|features|images?|inputs?|input_ids|tokens|token_ids|(.*_)?batch(_.*)?"
)


def place_of_batch(
    function: Any, arguments: Sequence[Any], output: object
) -> tuple[int, str] | None:
    if getattr(function, "__module__", "") == "jax._src.pmap":
        return None  # Its first dimension is the devices.
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return None
    leaves = jax.tree_util.tree_leaves(output)
    results = {(each.shape, each.dtype) for each in leaves if hasattr(each, "dtype")}
    for place, name in enumerate(names[: len(arguments)]):
        arrays = [array for _, array in arrays_in(arguments[place])]
        if not arrays or not BATCH_NAMES.fullmatch(name) or arrays[0].ndim < 2:
            continue
        is_state = name == "x" and all((each.shape, each.dtype) in results for each in arrays)
        if not is_state and all(getattr(each, "is_fully_addressable", True) for each in arrays):
            return place, name
    return None


class Arguments:
    def __init__(self) -> None:
        self.places: dict[str, tuple[int, str] | None] = {}  # By the function's name.

    def count(
        self, samples: Samples, name: str, function: Any, arguments: Sequence[Any], output: object
    ) -> None:
        if name not in self.places:
            self.places[name] = place_of_batch(function, arguments, output)
        place, parameter = self.places[name] or (len(arguments), "")
        if place < len(arguments):
            basis = f"the first dimension of {name}'s {parameter}"
            samples.add(name, basis, Batch.of(arguments[place], parameter), is_sure=False)
