"""Describes, for OpenAPI, the bodies that routes read themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from trainshed.spec.changes import Resubmission
from trainshed.spec.dataset import DatasetImport
from trainshed.spec.parse import KINDS
from trainshed.spec.project import ProjectChoice
from trainshed.spec.secret import SecretValue
from trainshed.spec.tenant import TenantCreation
from trainshed.spec.token import Credentials, TokenCreation
from trainshed.spec.user import PasswordChange, UserChange, UserCreation

_REFERENCE = "#/components/schemas/{model}"
_BODIES: tuple[type[BaseModel], ...] = (*KINDS.values(), Resubmission, DatasetImport)
_BODIES += (TenantCreation, ProjectChoice, UserCreation, UserChange, PasswordChange)
_BODIES += (TokenCreation, Credentials, SecretValue)

BINARY: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}


def json_body(*models: type[BaseModel], required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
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
