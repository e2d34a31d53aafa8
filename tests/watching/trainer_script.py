"""A plain Hugging Face Trainer script. It runs in the engine's environment, with settings as JSON in its argument."""

import json
import os
import sys

import torch
from transformers import Trainer, TrainingArguments

# The engine has no TensorBoard, so the tests lend it theirs.
sys.path.append(sys.argv[2])
import transformers.integrations.integration_utils as integrations

integrations.is_tensorboard_available = lambda: True


class Line(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(super().forward(x), labels)}


torch.manual_seed(0)
rows = [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(40, 4)]
output = os.environ["TRAINSHED_OUTPUT_DIR"]
settings = {"max_steps": 21, "logging_steps": 3, "eval_strategy": "steps", "eval_steps": 7, "learning_rate": 0.05}
arguments = TrainingArguments(output, use_cpu=True, **settings, **json.loads(sys.argv[1]))
trainer = Trainer(Line(4, 1), arguments, train_dataset=rows, eval_dataset=rows)
trainer.train()
with open(os.path.join(output, "history.json"), "w") as file:
    json.dump(trainer.state.log_history, file)
trainer.predict(rows)
