"""What the text under a field's declaration says of it.

pydantic's `use_attribute_docstrings` parses the source whenever a class is declared, which would be half of every
command's start. Here that waits until someone asks for a JSON schema.
"""

import ast
import functools
import inspect
import itertools
import sys
from typing import Any

from pydantic import BaseModel


def field_docs(model: type[BaseModel]) -> dict[str, str]:
    """By name, for the fields that have a description, inherited ones too."""
    docs: dict[str, str | None] = {}
    for cls in reversed(model.__mro__):
        if issubclass(cls, BaseModel) and cls is not BaseModel:
            docs |= _declared_in(cls.__module__).get(cls.__name__, {})
    found = {name: field.description or docs.get(name) for name, field in model.model_fields.items()}
    return {name: text for name, text in found.items() if text}


def describe_fields(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """For a model's `json_schema_extra`."""
    for name, text in field_docs(model).items():
        if name in schema.get("properties", ()):
            schema["properties"][name]["description"] = text


@functools.cache
def _declared_in(module: str) -> dict[str, dict[str, str | None]]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (OSError, TypeError):  # a class from an interactive session
        return {}
    return {node.name: _fields_of(node) for node in tree.body if isinstance(node, ast.ClassDef)}


def _fields_of(cls: ast.ClassDef) -> dict[str, str | None]:
    docs: dict[str, str | None] = {}
    for pair in itertools.pairwise([*cls.body, None]):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docs[name] = inspect.cleandoc(text)
            case ast.AnnAssign(target=ast.Name(id=name)), _:
                docs[name] = None
    return docs
