"""Builds the scorer for the judge that an evaluation names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .judging import Judge, JudgeScorer
from .rubric import Rubric


def judge_scorer(config: Mapping[str, Any]) -> JudgeScorer:
    given, output = config["judge"], Path(config["output_dir"])
    rubric = Rubric.of(given["template"], given["scale"])
    judge: Judge
    if given["source"] is None:
        from .relayed_judge import RelayedJudge

        judge = RelayedJudge(given["name"], output, Path(given["judgments_file"]))
    else:
        from .model_judge import ModelJudge

        judge = ModelJudge(config, rubric)
    return JudgeScorer(judge, rubric, output / "judgments.jsonl")
