"""A model's card, in the Markdown that Hugging Face reads. No I/O."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping

from trainshed.spec.model import Model, ModelType
from trainshed.spec.units import describe_size

#: vLLM takes no other.
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def model_card(model: Model) -> str:
    origin, evaluation = model.origin, model.origin.evaluation or {}
    scores = {
        name: f"{each['value']:.4g} (95% interval {each['low']:.4g} to {each['high']:.4g})"
        for name, each in (evaluation.get("metrics") or {}).items()
    }
    about = {name: evaluation.get(name) for name in ("verdict", "summary", "job", "dataset", "baseline")}
    sections = {
        "Use": "\n\n".join(_usage(model)),
        "Settings": _table(origin.settings),
        "Metrics": _table({name: f"{value:.6g}" for name, value in origin.metrics.items()}),
        "Evaluation": _table(about | scores),
        "Export": _table(origin.export or {}),
        "Lineage": "\n".join(f"1. {each.kind} {_text(each.reference)}" for each in origin.lineage),
        "Files": _table({f.name: f"{f.sha256} ({describe_size(f.size_bytes)})" for f in model.files or ()}, "SHA-256"),
    }
    parts = [_front_matter(model), f"# {_text(model.reference)}", _text(model.description or ""), _facts(model)]
    parts += [f"## {title}\n\n{body}" for title, body in sections.items() if body]
    return "\n\n".join(filter(None, parts)) + "\n"


def _front_matter(model: Model) -> str:
    values = {
        "library_name": "peft" if model.is_adapter else "transformers" if _is_transformers(model) else None,
        "base_model": next((each.reference for each in model.origin.lineage if each.kind == "repository"), None),
        "tags": [model.type, model.task],
    }
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in values.items() if value), "---"])


def _facts(model: Model) -> str:
    origin = model.origin
    has_own_base = model.is_adapter and model.base is None
    return _table(
        {
            "Type": model.type,
            "ML app": model.task,
            "Field": model.field,
            "Architecture": model.architecture,
            "Owner": model.owner,
            "Repository": model.repository,
            "Base": "kept with the adapter, or not shown to you" if has_own_base else model.base,
            "Revision": model.revision,
            "Dataset": origin.dataset,
            "Dataset's SHA-256": origin.dataset_sha256,
            "Job": origin.job,
            "Step": origin.step,
            "Added": f"{model.created_at:%Y-%m-%d %H:%M} UTC",
            "SHA-256": model.sha256,
        }
    )


def _usage(model: Model) -> Iterator[str]:
    name, reference = shlex.quote(model.name), shlex.quote(model.reference)
    if model.type == ModelType.REWARD:
        yield f"Name it in a fine-tune of the stage ppo: `reward_model: {model.reference}`."
    elif model.origin.export is None and (model.is_adapter or _is_transformers(model)):
        yield _commands(
            f"trainshed job create --type train --model-checkpoint {reference} --dataset DATASET",
            f"trainshed model export {reference} --dest FOLDER",
        )
    elif model.is_adapter:
        is_repository = any(each.kind == "repository" and each.reference == model.base for each in model.origin.lineage)
        base = shlex.quote((model.base or "").removeprefix("modelscope://")) if is_repository else "BASE"
        revision = f" --revision {shlex.quote(model.revision)}" if is_repository and model.revision else ""
        rank = model.origin.settings.get("lora_rank", 0)
        most = next((allowed for allowed in _VLLM_RANKS if allowed >= rank), rank)
        options = f"--tokenizer . --enable-lora --max-lora-rank {most} --lora-modules {name}=."
        yield "In the downloaded folder:"
        yield _commands(f"vllm serve {base}{revision} {options}")
        if model.origin.settings.get("method") == "qlora":
            yield "It was trained on a quantized base, and answers a little differently on the original one."
    elif model.origin.export is not None:
        yield "In the downloaded folder:"
        yield _commands(f"vllm serve . --served-model-name {name}", f"ollama create {name} -f Modelfile")


def _is_transformers(model: Model) -> bool:
    return model.repository is not None or any(file.name == "config.json" for file in model.files or ())


def _commands(*lines: str) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _table(rows: Mapping[str, object], heading: str = "") -> str:
    lines = [f"| {_text(name)} | {_text(value)} |" for name, value in rows.items() if value not in (None, "", {}, [])]
    return "\n".join([f"| | {heading} |", "|---|---|", *lines]) if lines else ""


def _text(value: object) -> str:
    """Users' text stays text: no link, picture, HTML or further cell comes of it."""
    if isinstance(value, float):
        value = f"{value:.6g}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"[\\`*\[\]<>|&~]|^[#+=-]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)
