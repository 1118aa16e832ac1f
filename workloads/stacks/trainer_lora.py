"""Hugging Face's Trainer with LoRA and accumulation. By default its collator is slow."""

import argparse
import tempfile
import time
from typing import Any

import peft
import torch
import transformers

from workloads.stacks.stopwatch import Stopwatch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=48)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--length", type=int, default=16)
parser.add_argument("--collate-ms", type=float, default=20)
parser.add_argument("--callback-ms", type=float, default=0)
parser.add_argument("--metric-ms", type=float, default=0)
parser.add_argument("--every", type=int, help="steps between evaluations, and between checkpoints")
parser.add_argument("--compile", action="store_true")
parser.add_argument("--step-file")
options = parser.parse_args()
stopwatch = Stopwatch()


def collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
    time.sleep(options.collate_ms / 1000)
    ids = torch.stack([row["input_ids"] for row in rows])
    return {"input_ids": ids, "labels": ids}


def score(_predictions: object) -> dict[str, float]:
    time.sleep(options.metric_ms / 1000)
    return {"score": 1.0}


class Report(transformers.TrainerCallback):
    def on_step_end(self, *_: object, **__: object) -> None:
        stopwatch.end_step()
        time.sleep(options.callback_ms / 1000)


def train(folder: str) -> None:
    transformers.set_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=128,
        hidden_size=options.width,
        intermediate_size=2 * options.width,
        num_hidden_layers=1 + options.width // 512,
        num_attention_heads=4,
    )
    lora = peft.LoraConfig(r=4, lora_dropout=0.1, target_modules=["q_proj"], task_type="CAUSAL_LM")
    model = peft.get_peft_model(transformers.LlamaForCausalLM(config), lora)
    rows = [{"input_ids": ids} for ids in torch.randint(128, (4096, options.length))]
    strategy = "steps" if options.every else "no"
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=options.steps,
        per_device_train_batch_size=options.batch,
        gradient_accumulation_steps=2,
        dataloader_num_workers=options.workers,
        dataloader_pin_memory=torch.cuda.is_available(),
        eval_strategy=strategy,
        eval_steps=options.every,
        save_strategy=strategy,
        save_steps=options.every or 500,
        logging_steps=options.every or 500,
        torch_compile=options.compile,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        data_collator=collate,
        train_dataset=rows,
        eval_dataset=rows[:16],
        compute_metrics=score,
        callbacks=[Report()],
    )
    trainer.remove_callback(transformers.PrinterCallback)  # Its lines have the time.
    print(trainer.train().training_loss)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as checkpoints:
        train(checkpoints)
    stopwatch.write(options.step_file)
