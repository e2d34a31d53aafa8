"""The tables of docs/job-files.md, from the spec. `python -m tests.docs.reference` rewrites them."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, get_args

from pydantic import BaseModel, TypeAdapter

from tests.harness import ROOT
from trainshed.spec.field_docs import field_docs
from trainshed.spec.job import BaseJobSpec
from trainshed.spec.parse import KINDS

PAGE = ROOT / "docs/job-files.md"
TABLES = {"all kinds": BaseJobSpec, **KINDS}

_TABLE = re.compile(r"<!-- The keys of (.+?), generated .*-->\n(?:\|.*\n)*")
_PLAIN_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
_UNITS = {"2Gi": "size", "30m": "duration", "off": "duration or `off`"}


@dataclass(frozen=True)
class Key:
    path: str
    type: str
    default: str
    description: str


def keys_of(table):
    """A mapping's own keys follow it, unless the page has them elsewhere."""
    model = TABLES[table]
    if model is BaseJobSpec:
        return list(_walk(model, "", model.model_fields, listed=set()))
    names = sorted(
        (name for name in model.model_fields if name not in BaseJobSpec.model_fields),
        key=lambda name: (name != "kind", name not in model.__annotations__),
    )
    listed = {base for kind in KINDS.values() for base in kind.__mro__}
    listed |= {_model_in(field.annotation) for field in BaseJobSpec.model_fields.values()}
    return list(_walk(model, "", names, listed))


def _walk(model, prefix, names, listed):
    schema, descriptions = model.model_json_schema(), field_docs(model)
    for name in names:
        field, own = model.model_fields[name], schema["properties"][name]
        kinds = _types(own, schema.get("$defs", {}))
        default = "required" if field.is_required() or name == "kind" else _default(field)
        yield Key(prefix + name, " or ".join(kinds), default, " ".join(descriptions.get(name, "").split()))
        if (inner := _model_in(field.annotation)) and inner not in listed:
            step = "[]." if own.get("type") == "array" else ".NAME." if "additionalProperties" in own else "."
            yield from _walk(inner, prefix + name + step, inner.model_fields, listed)


def _model_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _types(schema, definitions):
    if "$ref" in schema:
        return _types(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return list(dict.fromkeys(kind for each in schema["anyOf"] for kind in _types(each, definitions)))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return [", ".join(f"`{value}`" for value in values)]
    if units := [_UNITS[example] for example in schema.get("examples", ()) if example in _UNITS]:
        return units[:1]
    match schema["type"]:
        case "null":
            return []
        case "object":
            return ["mapping"]
        case "array":
            item = " or ".join(_types(schema["items"], definitions))
            return [f"list of {item}" if item.startswith("`") else "list"]
    return [_PLAIN_TYPES[schema["type"]]]


def _default(field):
    """Where there is none, the description says what happens without the key."""
    annotation = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    if field.default_factory or field.default is None:
        return ""
    value = TypeAdapter(annotation).dump_python(field.default, mode="json")
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(table):
    rows = [f"| `{key.path}` | {key.type} | {key.default} | {_cell(key.description)} |" for key in keys_of(table)]
    comment = f"<!-- The keys of {table}, generated from spec/ by: python -m tests.docs.reference -->"
    return "\n".join([comment, "| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""])


def _cell(description):
    # Between two bare dollar signs, GitHub would set mathematics.
    return re.sub(r'"\$@"|\$\w+', r"`\g<0>`", description).replace("|", r"\|").removesuffix(".")


def rewritten(page):
    if (found := _TABLE.findall(page)) != list(TABLES):
        raise ValueError(f"{PAGE.name} has tables for {found}. It needs one for each of {list(TABLES)}.")
    return _TABLE.sub(lambda match: _table(match[1]), page)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
