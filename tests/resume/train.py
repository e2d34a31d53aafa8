"""A plain Hugging Face Trainer script, with dropout, shuffling and random masking. It knows nothing of Trainshed."""

import argparse
import hashlib
import json
import os
import random
from datetime import datetime

import torch
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments, set_seed

from pacing import wait_at  # isort: skip

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", default="out")
parser.add_argument("--settings", type=json.loads, default={})
parser.add_argument("--patience", type=int)
parser.add_argument("--folds", type=int, default=1)
given, _ = parser.parse_known_args()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Dropout(0.2), torch.nn.Linear(16, 1))

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.layers(x), labels)}


def collate(rows):
    x = torch.stack([row["x"] for row in rows])
    if not torch.utils.data.get_worker_info():
        x = x * (torch.rand(x.shape) > 0.1) + random.random() / 100
    return {"x": x, "labels": torch.stack([row["labels"] for row in rows])}


class Pace(TrainerCallback):
    """Lets a test interrupt the training at a point of its choosing."""

    def on_step_begin(self, args, state, control, **_):
        wait_at("step", state.global_step + 1)

    def on_prediction_step(self, args, state, control, **_):
        wait_at("validation", state.global_step)

    def on_save(self, args, state, control, **_):
        wait_at("saved", state.global_step)


settings = {
    "num_train_epochs": 3,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "use_cpu": True,
    "learning_rate": 0.05,
    "logging_steps": 2,
    "eval_strategy": "steps",
    "eval_steps": 5,
    "save_steps": 10,
    "report_to": "none",
    "dataloader_pin_memory": False,
}
for fold in range(given.folds):
    set_seed(fold)
    rows = [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(48, 4)]
    arguments = TrainingArguments(
        datetime.now().strftime(os.path.expandvars(given.output_dir)), **settings | given.settings
    )
    callbacks = [Pace()] + [EarlyStoppingCallback(given.patience)] * bool(given.patience)
    trainer = Trainer(Model(), arguments, collate, rows[:32], rows[32:], callbacks=callbacks)
    try:
        result = trainer.train()
    finally:
        print("The code after the training runs.")
    if trainer.is_world_process_zero():
        weights = b"".join(each.detach().numpy().tobytes() for each in trainer.model.parameters())
        history = [
            [entry["step"], name, round(entry[name], 4)]
            for entry in trainer.state.log_history
            for name in ("loss", "eval_loss", "train_loss")
            if name in entry
        ]
        best = trainer.state.best_model_checkpoint
        summary = {"weights": hashlib.sha256(weights).hexdigest(), "history": history, "best": best and best[-3:]}
        print("RESULT", json.dumps(summary))
wait_at("end", 0)
