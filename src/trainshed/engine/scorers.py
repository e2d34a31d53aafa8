"""Which scorers an evaluation's configuration asks for."""

from collections.abc import Mapping, Sequence
from typing import Any

from .auto_metrics import auto_scorers
from .judge_choice import judge_scorer
from .scoring import Sample, Scorer


def choose_scorers(config: Mapping[str, Any], samples: Sequence[Sample]) -> list[Scorer]:
    """The first one's first metric leads the report, and ranks the regressions."""
    judged: list[Scorer] = [judge_scorer(config)] if config.get("judge") else []
    return judged + (auto_scorers(config, samples) if config["mode"] == "auto" or config["metrics"] else [])
