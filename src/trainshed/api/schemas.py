"""Describes, for OpenAPI, the bodies that routes read themselves."""

import functools
from datetime import timedelta
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from trainshed.api.deferred import built_routes
from trainshed.spec.parse import KINDS
from trainshed.spec.units import format_duration

_REFERENCE = "#/components/schemas/{model}"
#: Those that `json_body` has referred to.
_BODIES: list[type[BaseModel]] = []
#: Those that `json_changes` has, by the name of their changes.
_CHANGES: dict[str, type[BaseModel]] = {}
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_FROM_ALGORITHM = {
    "title": "AlgorithmJob",
    "description": "A saved job template, and the settings of its kind that differ from it.",
    "type": "object",
    "properties": {"algorithm": {"type": "string"}},
    "required": ["algorithm"],
}

BINARY: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}


def json_body(model: type[BaseModel], *, required: bool = True) -> dict[str, Any]:
    """For a route's `openapi_extra`."""
    return _body(_refer_to(model), required=required)


def job_body() -> dict[str, Any]:
    return _body({"anyOf": [*map(_refer_to, KINDS.values()), _FROM_ALGORITHM]})


def json_changes(name: str, model: type[BaseModel]) -> dict[str, Any]:
    """Any of the model's settings but its name. A null restores the default."""
    _refer_to(model)
    _CHANGES[name] = model
    return _body({"$ref": _REFERENCE.format(model=name)})


@functools.lru_cache(maxsize=1)
def describe_api(app: FastAPI) -> dict[str, Any]:
    description = get_openapi(title=app.title, version=app.version, routes=built_routes(app.router))
    wanted: Any = [(model, "validation") for model in _BODIES]
    bodies = models_json_schema(wanted, ref_template=_REFERENCE, schema_generator=AsWritten)[1]["$defs"]
    for model in KINDS.values():
        # Python callers may leave `kind` to the class; in JSON it has to be there.
        bodies[model.__name__].setdefault("required", []).append("kind")
    for name, changed in _CHANGES.items():
        settings = {
            key: _or_null(each) for key, each in bodies[changed.__name__]["properties"].items() if key != "name"
        }
        bodies[name] = {"title": name, "type": "object", "properties": settings, "additionalProperties": False}
    description["components"]["schemas"].update(bodies)
    return description


class AsWritten(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        """pydantic would write PT1M, which no request may."""
        return format_duration(dft) if isinstance(dft, timedelta) else super().encode_default(dft)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Behind a validator of ours, pydantic gives bounds under its own names, which JSON Schema does not know."""
        return {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}


def _refer_to(model: type[BaseModel]) -> dict[str, Any]:
    if model not in _BODIES:
        _BODIES.append(model)
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def _body(schema: dict[str, Any], *, required: bool = True) -> dict[str, Any]:
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def _or_null(setting: dict[str, Any]) -> dict[str, Any]:
    """Without its default, which a generated client would send, and so undo the present value."""
    about = {key: setting[key] for key in ("title", "description", "writeOnly") if key in setting}
    value = {key: each for key, each in setting.items() if key not in (*about, "default")}
    choices = [each for each in value.get("anyOf", [value]) if each != {"type": "null"}]
    return about | {"anyOf": [*choices, {"type": "null"}]}
