"""Describes, for OpenAPI, the bodies that routes read themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from trainshed.spec.parse import KINDS

_REFERENCE = "#/components/schemas/{model}"
#: Those that `json_body` has referred to.
_BODIES: list[type[BaseModel]] = []

BINARY: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}


def json_body(*models: type[BaseModel], required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    _BODIES.extend(model for model in models if model not in _BODIES)
    choices = [{"$ref": _REFERENCE.format(model=model.__name__)} for model in models]
    schema = choices[0] if len(choices) == 1 else {"oneOf": choices}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def json_changes() -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}}


def describe_api(app: FastAPI) -> dict[str, Any]:
    description = app.openapi()
    _, bodies = models_json_schema([(model, "validation") for model in _BODIES], ref_template=_REFERENCE)
    for model in KINDS.values():
        # Python callers may leave `kind` to the class; in JSON it has to be there.
        bodies["$defs"][model.__name__].setdefault("required", []).append("kind")
    description["components"]["schemas"].update(bodies["$defs"])
    return description
