"""How the hub's models are shown on several pages."""

from trainshed.console import addresses
from trainshed.console.kit.values import Badge, Text, size
from trainshed.console.pages.datasets import words
from trainshed.console.pages.report.metrics import TONES
from trainshed.spec.model import Model, ModelScope
from trainshed.spec.report import VERDICTS

TYPES = {"pretrained": "Pretrained", "fine-tuned": "Fine-tuned", "adapter": "Adapter", "reward": "Reward"}
TASKS = words.TASKS | {"any": "General"}
SHARES = {"private": "Owner only"} | words.SHARES


def name_of(model: Model) -> str:
    """For all its versions."""
    return model.reference.partition("@")[0]


def linked(model: Model) -> Text:
    label = f"{model.name}@{model.version}" if model.scope == ModelScope.PLATFORM else model.reference
    return Text(label, addresses.model(model.reference), model.description or model.repository)


def verdict_of(model: Model) -> Badge | None:
    verdict = (model.origin.evaluation or {}).get("verdict")
    return Badge(VERDICTS.get(verdict, verdict), TONES.get(verdict, "neutral")) if verdict else None


def size_of(model: Model) -> str | None:
    return None if model.repository else size(model.size_bytes)
