"""The files that an evaluation names: predictions become uploads, and a labels file becomes its labels."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainshed.client.connection import Connection
from trainshed.client.text_files import read_small_text
from trainshed.client.transfers import upload_file
from trainshed.spec.evaluation import UPLOADED_FIELDS
from trainshed.spec.fields import is_digest


def with_evaluation_files(connection: Connection, settings: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """`settings` are a job's, or changes to one by dotted path. Relative paths start at `base`."""
    sent = dict(settings)
    for field in UPLOADED_FIELDS:
        if isinstance(file := sent.get(field), str) and not is_digest(file):
            sent[field] = upload_file(connection, base / os.path.expanduser(file), field, "a JSON Lines file")
    for field in ("labels", "evaluate.labels"):
        if isinstance(file := sent.get(field), str):
            sent[field] = _read_labels(base / os.path.expanduser(file), field)
    if isinstance(inner := sent.get("evaluate"), Mapping) and isinstance(file := inner.get("labels"), str):
        sent["evaluate"] = {**inner, "labels": _read_labels(base / os.path.expanduser(file), "evaluate.labels")}
    return sent


def _read_labels(path: Path, field: str) -> list[Any]:
    """One on each line, or a JSON list."""
    text = read_small_text(path, field, "Name a file, or list the labels, as in [yes, no]")
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(text, parse_int=str, parse_float=str, parse_constant=str), list):
            return listed
    return [line for line in text.replace("\r", "\n").split("\n") if line.strip()]
