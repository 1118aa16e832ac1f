"""Names PyTorch's modules in a capture, and notes what their calls show of the job."""

from __future__ import annotations

import inspect
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

from .hooks import Hooks
from .observer import Observations
from .samples import Batch, arrays_in
from .torch_profiler import FOLDER
from .tracers import Tracers

torch: Any = sys.modules["torch"]

MODULE_CALLS = ("_wrapped_call_impl", "_call_impl", "inner")
READS_SEQUENCES = re.compile("Attention|Transformer|LSTM|GRU|RNN")


class Thread(threading.local):
    module: Any = None  # The innermost one that is being called.


def kind_of(module: Any) -> str:
    """Hugging Face's `kernels` wraps functions in modules, whose classes all have one name."""
    kind = type(module)
    if "<locals>" in kind.__qualname__ and inspect.isfunction(kind.forward):
        free = kind.forward.__code__.co_freevars
        if "func" in free:
            wrapped = kind.forward.__closure__[free.index("func")].cell_contents  # type: ignore[index]
            return str(getattr(wrapped, "__name__", kind.__name__))
    return str(kind.__name__)


def autocast_type() -> object:
    on_gpu = torch.is_autocast_enabled()
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype("cuda" if on_gpu else "cpu")
    return torch.get_autocast_gpu_dtype() if on_gpu else torch.get_autocast_cpu_dtype()


def has_no_true_size(parameter: Any) -> bool:
    """It is not made yet, or is this rank's part under DeepSpeed or the first FSDP."""
    marks = ("ds_numel", "_is_flat_param", "_fsdp_flattened")
    return torch.nn.parameter.is_lazy(parameter) or any(hasattr(parameter, each) for each in marks)


def hide_from_compiler(hooks: Hooks) -> None:
    """It may trace through a wrapper, but must not compile one as a function of its own."""
    for is_open in (False, True):
        wrapper = hooks.wrap(len, lambda *_: None, is_open)
        sys.modules["torch._dynamo.eval_frame"].skip_code(wrapper.__code__)


class Model:
    """What is the same in each call of an outermost module."""

    def __init__(self, module: Any) -> None:
        parts = list(torch.nn.Module.modules(module))
        wrapped = dict(module._modules.items())
        inner = wrapped.get("_orig_mod", wrapped.get("module", module))
        self.name = type(inner).__name__
        self.has_batch_second = any(vars(each).get("batch_first") is False for each in parts)
        self.reads_tokens = any(isinstance(each, torch.nn.Embedding) for each in parts) and any(
            READS_SEQUENCES.search(type(each).__name__) for each in parts
        )


class Modules:
    def __init__(self, capture: Observations, root: object) -> None:
        self.capture = capture
        self.paths: dict[int, str] = {}  # Attribute paths, by id.
        self.models: dict[int, Model] = {}
        self.thread = Thread()
        self.sizes: dict[int, tuple[int, bool]] = {}  # Of parameters, and whether each is trained.
        self.knows_sizes = True
        if isinstance(root, torch.nn.Module):
            self.paths = {id(each): path for path, each in torch.nn.Module.named_modules(root)}

    def enter(self, module: Any) -> Callable[[], None]:
        if getattr(vars(module).get("forward"), "__name__", "") == "wrapped_forward":
            return self.follow_step()
        caller, self.thread.module = self.thread.module, module
        name = self.scope_of(module, caller)
        end = self.capture.annotate_always(name) if name else bool
        self.note_autocast()

        def leave() -> None:
            end()
            self.thread.module = caller

        return leave

    def follow_step(self) -> Callable[[], None]:
        """Under DDP, Lightning passes `training_step` off as the model's `forward`."""
        frames = Tracers(self.capture.annotate, [FOLDER])
        frames.files[torch.nn.modules.module.__file__].passages = MODULE_CALLS
        frames.follow_this_thread().begin_call()
        return frames.stop

    def scope_of(self, module: Any, caller: Any) -> str | None:
        """Its attribute path from the module that calls it, as in "blocks.0"."""
        if id(module) not in self.paths:
            for path, each in torch.nn.Module.named_modules(module):
                self.paths.setdefault(id(each), path)
        outer = self.paths.get(id(caller))
        name = self.paths[id(module)].removeprefix(f"{outer}." if outer else "")
        if name:
            return f"{kind_of(module)}_{name}" if name.isdigit() else name
        return None if type(module) is type(caller) else kind_of(module)

    def note_autocast(self) -> None:
        settings = self.capture.settings
        if settings.get("autocast", "off") == "off" and torch._C._is_any_autocast_enabled():
            settings.put("autocast", str(autocast_type()).removeprefix("torch."))

    def note_call(self, module: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """For an outermost one."""
        self.note_autocast()
        if id(module) not in self.models:
            self.models[id(module)] = Model(module)
            self.note_parameters(module)
        model = self.models[id(module)]
        arrays = arrays_in([*arguments[:1], keywords])
        if not arrays:
            return
        first = arrays[0][1]
        ids = keywords.get("input_ids")
        is_ids = model.reads_tokens and not first.dtype.is_floating_point
        batch = Batch.of(
            {"input_ids": first if ids is None else ids} if is_ids or ids is not None else first
        )
        if model.has_batch_second or first.ndim < 2:
            batch = batch._replace(samples=0)
        basis = f"the first dimension of {model.name}'s input"
        if "logits_to_keep" in keywords or keywords.get("past_key_values") is not None:
            batch, basis = (
                Batch(tokens=batch.samples),
                "the sequences that it decodes, with any beams",
            )
        self.capture.samples.add((id(module), torch.is_grad_enabled()), basis, batch, is_sure=False)

    def note_parameters(self, module: Any) -> None:
        """Those of all the models that run."""
        settings = self.capture.settings
        for each in torch.nn.Module.parameters(module):
            self.knows_sizes = self.knows_sizes and not has_no_true_size(each)
            if self.knows_sizes:
                self.sizes[id(each)] = each.numel(), each.requires_grad
        sizes = self.sizes.values()
        settings.put("parameters", sum(size for size, _ in sizes))
        settings.put("trainable_parameters", sum(size for size, is_trained in sizes if is_trained))
        if not self.knows_sizes:
            del settings["parameters"], settings["trainable_parameters"]
