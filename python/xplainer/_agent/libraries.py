"""The hooks in libraries above the frameworks: their phases, and the settings that advice needs.

Each is optional, so a version that lacks a function is followed without it.
"""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .hooks import Enter, Hooks, if_possible
from .phases import Phase

if TYPE_CHECKING:
    from .observer import Observer

LOGGING = "logging"

TRAINING_ARGUMENTS = (
    *("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps"),
    *("dataloader_num_workers", "dataloader_pin_memory", "dataloader_persistent_workers"),
    *("bf16", "fp16", "torch_compile", "use_liger_kernel", "optim"),
    *("eval_strategy", "eval_steps", "save_strategy", "save_steps", "save_only_model"),
    "logging_steps",
)
LIGHTNING_ARGUMENTS = (
    *("precision", "accumulate_grad_batches", "log_every_n_steps"),
    *("val_check_interval", "check_val_every_n_epoch", "limit_val_batches"),
)


class Library:
    """One module of one, which has just been imported."""

    def __init__(self, name: str, hooks: Hooks, observer: Observer) -> None:
        self.module = sys.modules[name]
        self.package = name.partition(".")[0]
        self.hooks = hooks
        self.observer = observer

    def around(self, path: str, enter: Enter, is_open: bool = False) -> None:
        *outer, name = path.split(".")
        owner = functools.reduce(lambda each, part: getattr(each, part, None), outer, self.module)  # type: ignore[arg-type, return-value]
        if callable(getattr(owner, name, None)):
            self.hooks.around(owner, name, enter, is_open)

    def phase(self, path: str, phase: str, counts: bool | None = None) -> None:
        """The library calls it by itself, so no line of the user's would name it."""
        timed = phase if phase in Phase.ALL else None
        self.around(path, self.observer.timing(timed, phase, counts), is_open=True)

    def settings(self, path: str, read: Callable[..., None]) -> None:
        """`read` gets the arguments of each call."""

        def enter(arguments: list[Any], _keywords: object) -> None:
            self.observer.settings.note_version(self.package)
            if_possible(read, *arguments)

        self.around(path, enter, is_open=True)


def trainer(library: Library) -> None:
    def read(self: Any, *_: object) -> None:
        settings, given = library.observer.settings, getattr(self, "args", None)
        settings.copy_from(given, TRAINING_ARGUMENTS)
        renamed = hasattr(given, "activation_checkpointing")
        settings.copy_from(
            given, ["activation_checkpointing" if renamed else "gradient_checkpointing"]
        )
        settings.note_version("peft")

    library.settings("Trainer.train", read)
    library.phase("Trainer.evaluate", Phase.EVALUATION)
    library.phase("Trainer._evaluate", Phase.EVALUATION)  # A subclass may have its own `evaluate`.
    library.phase("CallbackHandler.on_save", Phase.CHECKPOINT, counts=False)
    library.phase("Trainer._save_checkpoint", Phase.CHECKPOINT)
    library.phase("Trainer.save_model", Phase.CHECKPOINT)
    library.phase("Trainer.log", LOGGING)


def generation(library: Library) -> None:
    def read(_model: object, config: object = None, *_: object) -> None:
        library.observer.settings.copy_from(config, ("use_cache", "cache_implementation"))

    library.settings("GenerationMixin._prepare_cache_for_generation", read)


def lightning_trainer(library: Library) -> None:
    def read(self: Any, model: object = None, *_: object) -> None:
        if model is not None:
            library.observer.model = weakref.ref(model)
        settings = library.observer.settings
        settings.copy_from(self, LIGHTNING_ARGUMENTS)
        saver = getattr(self, "checkpoint_callback", None)
        for name in ("every_n_train_steps", "every_n_epochs"):
            settings.put(name, getattr(saver, f"_{name}", None) or ())

    library.settings("Trainer._run", read)
    library.phase("Trainer.save_checkpoint", Phase.CHECKPOINT)
    library.phase("_EvaluationLoop.run", Phase.EVALUATION)
    library.phase("_LoggerConnector.log_metrics", LOGGING)


def saves(*paths: str) -> Callable[[Library], None]:
    """The user's code calls these, and so names them in a capture."""

    def plan(library: Library) -> None:
        for path in paths:
            library.around(path, library.observer.timing(Phase.CHECKPOINT))

    return plan


def in_own_file(name: str) -> Callable[[Library], None]:
    return lambda library: importlib.import_module(f".{name}", __package__).plan(library)


PLANS: dict[str, Callable[[Library], None]] = {
    "transformers.trainer": trainer,
    "transformers.generation.utils": generation,
    "transformers.modeling_utils": saves("PreTrainedModel.save_pretrained"),
    "peft.peft_model": saves("PeftModel.save_pretrained"),
    "accelerate.accelerator": saves("Accelerator.save_state", "Accelerator.save_model"),
    "deepspeed.runtime.engine": saves("DeepSpeedEngine.save_checkpoint"),
    "torch.distributed.checkpoint.state_dict_saver": saves("save", "async_save"),
    "lightning.pytorch.trainer.trainer": lightning_trainer,
    "pytorch_lightning.trainer.trainer": lightning_trainer,
    "orbax.checkpoint": saves("Checkpointer.save", "AsyncCheckpointer.save"),
    "flax.training.checkpoints": saves("save_checkpoint"),
    "tensorflow.python.checkpoint.checkpoint": saves("Checkpoint._write"),
    "keras": in_own_file("in_keras"),
    "flax.nnx": in_own_file("in_nnx"),
}
