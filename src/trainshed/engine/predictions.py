"""A file of answers that were generated elsewhere. The server reads it too, to refuse a bad one at submission."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import JobError
from .output import count
from .scoring import Answer, Sample

_FORM = 'Each line is a JSON object such as {"prediction": "text", "references": ["text"]}'
_MOST_PROBLEMS = 5
#: The last of each are those of LLaMA-Factory's generated_predictions.jsonl.
_PREDICTION_KEYS, _REFERENCE_KEYS = ("prediction", "predict"), ("references", "reference", "label")


def read_predictions(path: Path, baseline_path: Path | None) -> list[Sample]:
    """One sample for each line. The baseline's file answers the same questions in the same order."""
    samples = _read(path, "predictions")
    if baseline_path is None:
        return samples
    field, fix = "baseline_predictions", "Both files must hold the same samples in the same order"
    others = _read(baseline_path, field)
    if len(others) != len(samples):
        sizes = f"it has {count(len(others), 'line')} and `predictions` has {len(samples):,}"
        raise JobError(f"{field}: {sizes}. {fix}.", field)
    for sample, other in zip(samples, others, strict=True):
        for part, own, given in (
            ("references", set(sample.references), set(other.references)),
            ("prompt", sample.prompt, other.prompt),
        ):
            if own and given and own != given:
                problem = f"line {other.line} does not have the {part} of line {sample.line} of `predictions`"
                raise JobError(f"{field}: {problem}. {fix}.", field)
        sample.answers["baseline"] = other.answers["model"]
    return samples


def _read(path: Path, field: str) -> list[Sample]:
    samples, problems, bad_lines = [], [], 0
    for line, content in _lines(path, field):
        try:
            samples.append(_parse(line, content))
        except ValueError as error:
            bad_lines += 1
            if bad_lines <= _MOST_PROBLEMS:
                problems.append(f"line {line} {error}")
    if problems:
        more = f"; and {count(bad_lines - len(problems), 'more line')}" if bad_lines > len(problems) else ""
        raise JobError(f"{field}: {'; '.join(problems)}{more}. {_FORM}.", field)
    if not samples:
        raise JobError(f"{field}: the file is empty. {_FORM}.", field)
    return samples


def _lines(path: Path, field: str) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        start = file.read(3)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise JobError(f"{field}: the file is in UTF-16. Save it as UTF-8.", field)
        if start.startswith(b"\x1f\x8b"):
            raise JobError(f"{field}: the file is compressed. Unpack it.", field)
        file.seek(3 if start == codecs.BOM_UTF8 else 0)
        if re.match(rb"\s*\[\s*\{", file.peek()):
            raise JobError(f"{field}: the file is one JSON list. {_FORM}; `jq -c '.[]' FILE` makes that of it.", field)
        yield from ((line, content) for line, content in enumerate(file, start=1) if content.strip())


def _parse(line: int, content: bytes) -> Sample:
    """Raises ValueError, with a clause about the line."""
    try:
        # A label such as 1.0 or 1e3 stays as it is written.
        record = json.loads(content.decode(), parse_int=str, parse_float=str)
    except UnicodeError:
        raise ValueError("is not UTF-8 text") from None
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object")
    key = next((key for key in _PREDICTION_KEYS if key in record), None)
    if key is None:
        raise ValueError('has no "prediction"')
    given: Any = next((record[key] for key in _REFERENCE_KEYS if record.get(key) is not None), [])
    references = [_text(each, "reference") for each in (given if isinstance(given, list) else [given])]
    answer = Answer(_text(record[key], "prediction"))
    return Sample(line, _prompt(record.get("prompt")), references, answers={"model": answer})


def _prompt(given: Any) -> list[dict[str, Any]]:
    if not isinstance(given, list):
        return [] if given is None else [{"role": "user", "content": _text(given, "prompt")}]
    if not all(isinstance(turn, dict) for turn in given):
        raise ValueError("has a prompt that is neither text nor a list of turns")
    return [{key: _text(turn.get(key), f"turn's {key}") for key in ("role", "content")} for turn in given]


def _text(value: Any, noun: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError(f"has a {noun} that is {'null' if value is None else 'not text'}")
    # A tool that cuts text between the halves of an emoji leaves one that no file or reply can carry.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
