"""Plain data -> a checked spec, or one message that names each field at fault."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.export import ExportSpec
from trainshed.spec.fields import KEY_ERROR, STORED, any_case, suggest
from trainshed.spec.inference import InferenceSpec
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec

JobSpec = TrainingSpec | FinetuneSpec | EvaluationSpec | InferenceSpec | ExportSpec
#: Gives " (job.yaml, line 7)" for a field's dotted path, or nothing.
Locate = Callable[[str], str]
ModelT = TypeVar("ModelT", bound=BaseModel)

MAX_SPEC_BYTES = 2**20
MAX_DEPTH = 32
KINDS: dict[str, type[JobSpec]] = {
    "training": TrainingSpec,
    "finetune": FinetuneSpec,
    "evaluation": EvaluationSpec,
    "inference": InferenceSpec,
    "export": ExportSpec,
}

_MAX_PROBLEMS_SHOWN = 5
_PROBLEMS = {
    "missing": "is required",
    "int": "{value} is not a whole number",
    "float": "{value} is not a number",
    "bool": "{value} is not true or false",
    "string": "{value} is not text",
    "list": "{value} is not a list",
    "dict": "{value} is not a mapping of keys to values",
    "model": "{value} is not a mapping of keys to values",
    "literal_error": "{value} is not supported. Use {expected}",
    "enum": "{value} is not supported. Use {expected}",
    "greater_than": "{value} is too small. It must be above {gt}",
    "greater_than_equal": "{value} is too small. The least is {ge}",
    "less_than_equal": "{value} is too large. The most is {le}",
    "too_short": "is empty",
    "string_too_short": "is empty",
}


def _nowhere(field: str) -> str:
    return ""


def parse_spec(data: object, locate: Locate = _nowhere) -> JobSpec:
    """Raises InvalidInput, whose `field` is the first field at fault."""
    if not isinstance(data, Mapping):
        raise InvalidInput(f"A job is a mapping of keys to values, such as `kind: training`, not {_show(data)}.")
    kind = any_case(data.get("kind"))
    if not isinstance(kind, str) or kind not in KINDS:
        # Point at a misspelt `Kind:` rather than claim that there is none.
        field = next((key for key in data if any_case(key) == "kind"), "kind")
        if field != "kind":
            raise _refusal(field, "unknown key. Did you mean 'kind'?", locate)
        problem = "is required." if kind is None else f"{_show(kind)} is not a kind of job."
        raise _refusal(field, f"{problem} {suggest(str(kind), KINDS)}", locate)
    return parse_input(KINDS[kind], {**data, "kind": kind}, locate)


def parse_input(model: type[ModelT], data: object, locate: Locate = _nowhere) -> ModelT:
    _check_plain(data, (), locate)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise describe_errors(error.errors(), locate) from None


def check_growth(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Changes upon changes must not make a spec that no request could have sent."""
    _check_plain(after, (), _nowhere)
    old_bytes, new_bytes = (len(json.dumps(spec, ensure_ascii=False).encode()) for spec in (before, after))
    if new_bytes > max(MAX_SPEC_BYTES, old_bytes):
        message = f"changes: the spec would have {new_bytes:,} bytes, and the limit is 1 MiB. Move data into files."
        raise TooLarge(message, field="changes")


def load_spec(stored: Mapping[str, Any]) -> JobSpec:
    """The way back from `dump_spec`."""
    return KINDS[stored["kind"]].model_validate(stored, context=STORED)


def dump_spec(spec: JobSpec) -> dict[str, Any]:
    """Defaults are written out, so that a stored job keeps its meaning if a later release changes them."""
    return {"kind": spec.kind} | spec.model_dump(mode="json", exclude_none=True)


def describe_errors(errors: list[ErrorDetails], locate: Locate = _nowhere) -> InvalidInput:
    refusals = [_refusal(*_describe(error), locate) for error in errors[:_MAX_PROBLEMS_SHOWN]]
    return InvalidInput("\n".join(refusal.message for refusal in refusals), field=refusals[0].field)


def _describe(error: ErrorDetails) -> tuple[str, str]:
    # pydantic's own parts of a location, such as "[key]" or a union's branch, hold brackets.
    path = [str(part) for part in error["loc"] if not str(part).endswith("]")]
    context = error.get("ctx", {})
    if error["type"] == KEY_ERROR:
        return ".".join([*path, context["key"]]), context["problem"]
    if error["type"] == "value_error":
        return ".".join(path), str(context["error"])
    if error["type"] in ("too_long", "string_too_long"):
        given = error["input"] if isinstance(error["input"], list | tuple | Mapping) else str(error["input"])
        noun = "characters" if isinstance(given, str) else "entries"
        return ".".join(path), f"has {len(given):,} {noun}. The most is {context['max_length']:,}"
    template = _PROBLEMS.get(error["type"])
    if template is None and error["type"].endswith(("_type", "_parsing", "_from_float")):
        template = _PROBLEMS.get(error["type"].partition("_")[0])
    return ".".join(path), template.format(value=_show(error["input"]), **context) if template else error["msg"]


def _refusal(field: str, problem: str, locate: Locate) -> InvalidInput:
    shown = field if field.isprintable() and len(field) <= 100 else _show(field)
    return InvalidInput(f"{shown}: {problem}{locate(field)}" if field else problem, field=shown or None)


def _show(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _check_plain(value: object, path: tuple[str, ...], locate: Locate) -> None:
    """Refuses what strict JSON, the database or a process's arguments could not carry."""
    problem = None
    if len(path) > MAX_DEPTH:
        problem = f"is nested more than {MAX_DEPTH} levels deep"
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if not isinstance(key, str):
                raise _refusal(".".join(path), f"the key {_show(key)} is not text", locate)
            _check_plain(key, path, locate)
            _check_plain(item, (*path, key), locate)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _check_plain(item, (*path, str(index)), locate)
    elif isinstance(value, float) and not math.isfinite(value):
        problem = f"{value} is not a finite number"
    elif isinstance(value, str) and ("\0" in value or value != value.encode(errors="replace").decode()):
        problem = f"{_show(value)} holds a NUL or is not valid Unicode"
    if problem:
        raise _refusal(".".join(path), problem, locate)
