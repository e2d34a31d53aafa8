"""Whether a fine-tune teaches labels, and on what its checkpoints are then scored. Standard library only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .confusion import Labels, distinct_references, find_labels
from .output import count, say
from .records import Row
from .samples import draw, group_rows
from .scoring import Sample

#: With these a process holds only a part of the weights, and cannot run the model by itself.
_SHARDING = ("deepspeed", "fsdp")
_MOST_SAMPLES = 1000


@dataclass(frozen=True)
class LabelTask:
    labels: Labels
    samples: list[Sample]


def find_label_task(config: Mapping[str, Any], trained: Sequence[Row], validation: Sequence[Row]) -> LabelTask | None:
    if config["stage"] != "sft" or config["parameters"].get("confusion_matrix") is False:
        return None
    found = find_labels(group_rows([*trained, *validation]))
    if not found and not config.get("labels"):
        return None
    if not validation or any(config["overrides"].get(name) for name in _SHARDING):
        reason = "its weights are spread over several processes" if validation else "there are no validation rows"
        say(f"This is a label task, but its checkpoints get no accuracy: {reason}.")
        return None
    samples = draw(
        group_rows(validation),
        min(config["overrides"].get("max_samples") or _MOST_SAMPLES, _MOST_SAMPLES),
        config["seed"],
    )
    names = [*(config.get("labels") or found), *distinct_references(samples)]
    task = LabelTask(Labels(names, config.get("lowercase", False)), samples)
    say(
        f"This is a label task, with {count(len(task.labels.names), 'label')}. Each checkpoint gets an accuracy and "
        f"a confusion matrix, on {count(len(samples), 'validation sample')}."
    )
    return task
