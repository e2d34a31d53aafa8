"""Whether an evaluation's metrics suit its data, found at submission by the job's own code."""

from pathlib import Path
from typing import Any

from trainshed.engine.auto_metrics import auto_scorers
from trainshed.engine.errors import JobError
from trainshed.engine.judging import needs_of, require_prompts
from trainshed.engine.records import TrainedPrompts
from trainshed.engine.rubric import Rubric
from trainshed.engine.samples import read_samples, usable_samples
from trainshed.launch.evaluation import scoring_config
from trainshed.launch.model import Inputs
from trainshed.services.context import Context
from trainshed.spec.errors import InvalidInput
from trainshed.spec.evaluation import UPLOADED_FIELDS, EvaluationSpec
from trainshed.spec.fields import is_digest
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.tuning import FinetuneSpec
from trainshed.spec.units import describe_size

#: Larger files are left to the job, which checks them before it loads a model.
_QUICK_DATASET_BYTES = 2 * 2**20
_MOST_PREDICTION_BYTES = 256 * 2**20


def prediction_files(ctx: Context, tenant_id: int, spec: EvaluationSpec) -> dict[str, Path]:
    files = {}
    for field, digest in spec.uploads.items():
        if (file := ctx.blobs(tenant_id).find(digest) if is_digest(digest) else None) is None:
            raise InvalidInput(
                f"{field}: {digest[:100]!r} is not an upload. The CLI and the SDK upload the file for you; otherwise "
                "PUT it to /api/v1/blobs/sha256:HASH and give that sha256:HASH.",
                field=field,
            )
        if file.stat().st_size > _MOST_PREDICTION_BYTES:
            limit = describe_size(_MOST_PREDICTION_BYTES)
            raise InvalidInput(f"{field}: the file is larger than {limit}. Give a random part of it.", field=field)
        files[field] = file
    return files


def check_evaluation(spec: FinetuneSpec | EvaluationSpec, inputs: Inputs) -> None:
    """Raises JobError. A fine-tune's `evaluate` is checked now, and not after hours of training."""
    if isinstance(spec, EvaluationSpec):
        named = {role: inputs.models[reference] for role, reference in spec.model_references.items()}
        weights = ({"model": inputs.tuned.result} if inputs.tuned else {}) | named
        _check(spec, inputs, inputs.dataset, {role for role, each in weights.items() if each.is_reward})
    elif spec.evaluate is not None:
        try:
            rewarding = {"model"} if spec.stage == "rm" else set()
            _check(spec.evaluate, inputs, inputs.evaluation_dataset or inputs.dataset, rewarding)
        except JobError as error:
            raise JobError(f"evaluate: {error}", f"evaluate.{error.field}" if error.field else "evaluate") from None


def _check(settings: EvaluationSettings, inputs: Inputs, dataset: Path | None, rewarding: set[str]) -> None:
    if isinstance(settings.labels, str):
        raise JobError("labels: the CLI and the SDK read that file for you; otherwise send a list of labels.", "labels")
    if not inputs.predictions and (dataset is None or dataset.stat().st_size > _QUICK_DATASET_BYTES):
        return
    config: dict[str, Any] = scoring_config(settings) | {"dataset_file": dataset, "trained_files": []}
    config |= {f"{field}_file": inputs.predictions.get(field) for field in UPLOADED_FIELDS}
    config |= {role: {"is_reward": role in rewarding} for role in ("model", "baseline")}
    samples = read_samples(config)
    if settings.judge is not None:
        if rewarding:
            raise JobError("judge: a reward model writes no text to grade. Remove the judge.", "judge")
        rubric = Rubric.of(settings.judge.template, settings.judge.scale)
        require_prompts(rubric, usable_samples(config, samples, needs_of(rubric), TrainedPrompts(()))[0])
    for scorer in auto_scorers(config, samples) if settings.mode == "auto" or settings.metrics else ():
        scorer.check(usable_samples(config, samples, scorer.needs, TrainedPrompts(()))[0], ["model"])
