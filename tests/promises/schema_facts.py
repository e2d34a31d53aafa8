"""The facts in an OpenAPI description or a JSON Schema, however a library chose to spell them."""

import re

from tests.promises.compatibility import BOUNDS, INSIDE, literal

_PROSE = {"title", "description", "summary", "examples", "tags"}
#: Their keys are names, and a field may well be called `description`.
_NAMED = {"properties", "schemas", "$defs", "paths"}


def without_prose(node, *, of_names=False):
    if isinstance(node, list):
        return [*map(without_prose, node)]
    if not isinstance(node, dict):
        return node
    if of_names:
        return {name: without_prose(value) for name, value in node.items()}
    kept = {key: value for key, value in node.items() if key not in _PROSE}
    # OpenAPI demands that a response has a description.
    return {
        key: {status: without_prose(reply) | {"description": ""} for status, reply in value.items()}
        if key == "responses"
        else (value if key == "default" else without_prose(value, of_names=key in _NAMED))
        for key, value in kept.items()
    }


def openapi_facts(description):
    reader = _Reader(description["components"]["schemas"])
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            reader.facts[route] = {"operation id": operation["operationId"], "needs a token": "security" in operation}
            for each in operation.get("parameters", ()):
                item = f"{route}{INSIDE}{each['in']} {each['name']}"
                reader.read_input(item, each["schema"], each.get("required", False))
            body = operation.get("requestBody", {})
            for media, content in body.get("content", {}).items():
                reader.read_input(f"{route}{INSIDE}body {media}", content["schema"], body.get("required", False))
            for status, reply in operation["responses"].items():
                reader.facts[answer := f"{route}{INSIDE}{status}"] = {}
                for media, content in reply.get("content", {}).items():
                    reader.read(f"{answer}{INSIDE}{media}", content.get("schema", {}), "gives")
    return reader.facts


def input_facts(name, schema):
    reader = _Reader(schema.get("$defs", {}))
    reader.read_object(name, schema, "accepts")
    return reader.facts


class _Reader:
    def __init__(self, definitions):
        self._definitions, self.facts = definitions, {}

    def read_input(self, item, schema, required):
        self.read(item, schema, "accepts")
        default = schema.get("default")
        self.facts[item] |= {"required": True} if required else {"default": None if default in ([], {}) else default}

    def read_object(self, name, schema, direction):
        if name in self.facts:
            return
        self.facts[name] = {}
        for key, inner in schema["properties"].items():
            if direction == "accepts":
                self.read_input(f"{name}{INSIDE}{key}", inner, key in schema.get("required", ()))
            else:
                self.read(f"{name}{INSIDE}{key}", inner, direction)

    def read(self, item, schema, direction):
        kinds, aspects = set(), self.facts.setdefault(item, {})
        for name, choice in self._choices(schema):
            if direction == "accepts":
                aspects |= {bound: choice[bound] for bound in BOUNDS if bound in choice}
            if "properties" in choice and name is None:
                kinds.add("object")
                self.read_object(f"{item}{INSIDE}object", choice, direction)
            elif "properties" in choice:
                kinds.add(name)
                self.read_object(f"{'request' if direction == 'accepts' else 'reply'} {name}", choice, direction)
            elif "enum" in choice or "const" in choice:
                kinds.update(map(literal, choice.get("enum") or [choice["const"]]))
            else:
                kind = "date-time" if choice.get("format") == "date-time" else choice.get("type", "any")
                kinds.update([kind] if isinstance(kind, str) else kind)
                if kind in ("array", "object"):
                    inner = choice.get("items" if kind == "array" else "additionalProperties")
                    self.read(f"{item}{INSIDE}each", inner if isinstance(inner, dict) else {}, direction)
        aspects[direction] = sorted(kinds.union(aspects.get(direction, ())))

    def _choices(self, schema, name=None):
        """The alternatives, each with the name that it is defined under, and the bounds that were set around it."""
        bounds = {bound: schema[bound] for bound in BOUNDS if bound in schema}
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            yield from self._choices(self._definitions[name] | bounds, re.sub("-(Input|Output)$", "", name))
        elif choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            for choice in choices:
                yield from self._choices(bounds | choice, name)
        else:
            yield name, schema
