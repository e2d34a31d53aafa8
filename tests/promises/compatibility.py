"""What counts as breaking a promise.

A surface is described by facts: for each item, such as `trainshed job list > --limit`, its aspects.

    accepts, gives      the types that go in, or come out. A literal value is written as JSON, in backquotes
    required            a caller must give it
    minimum, ...        JSON Schema's bounds
    any other aspect    must stay as it is
"""

import json
import operator

INSIDE = " > "

_NUMBERS = {"integer", "number"}
#: The types that each applies to, and how a narrower bound compares with a wider one.
BOUNDS = {
    **dict.fromkeys(("minimum", "exclusiveMinimum"), (_NUMBERS, operator.gt)),
    **dict.fromkeys(("maximum", "exclusiveMaximum"), (_NUMBERS, operator.lt)),
    "minLength": ({"string"}, operator.gt),
    "maxLength": ({"string"}, operator.lt),
    "minItems": ({"array"}, operator.gt),
    "maxItems": ({"array"}, operator.lt),
    "minProperties": ({"object"}, operator.gt),
    "maxProperties": ({"object"}, operator.lt),
    "pattern": ({"string"}, operator.ne),
}
PRIMITIVES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_WIDER = {"integer": "number", "date-time": "string", "path": "string"}


def literal(value):
    return f"`{json.dumps(value)}`"


def breaks(old, new):
    """A line for each way in which a program that was written against `old` could fail on `new`."""
    found = []
    for item in old:
        if item in new:
            found += (f"{item}: {problem}" for problem in _problems(old[item], new[item]))
        elif _parent(item) in new or not _parent(item):
            found.append(f"{item}: is gone")
    added = (item for item in new if item not in old and _parent(item) in old)
    return found + [f"{item}: is new, and required" for item in added if new[item].get("required")]


def _parent(item):
    return item.rpartition(INSIDE)[0]


def _problems(old, new):
    for kind in old.get("accepts", ()):
        if not _covers(new.get("accepts", ()), kind):
            yield f"no longer accepts {kind}"
    if "gives" in old:
        yield from _problems_of_result(old["gives"], new.get("gives", ["nothing"]))
    if new.get("required") and not old.get("required"):
        yield "has become required"
    for bound, (kinds, is_narrower) in BOUNDS.items():
        applies = bound in new and not kinds.isdisjoint(old.get("accepts", ()))
        if applies and (bound not in old or is_narrower(new[bound], old[bound])):
            yield f"its {bound} has narrowed from {old.get(bound, 'none')} to {new[bound]}"
    for aspect in sorted(old.keys() - {"accepts", "gives", "required", *BOUNDS}):
        if old[aspect] != new.get(aspect):
            yield f"its {aspect} has changed from {old[aspect]!r} to {new.get(aspect)!r}"


def _problems_of_result(old, new):
    """Clients tolerate values that they do not know, but not a new type, and they may wait for a value that they do."""
    for kind in new:
        if not _covers([*map(_type_of, old)], kind):
            yield f"may now give {kind}"
    for kind in old:
        if kind.startswith("`") and kind not in new:
            yield f"no longer gives {kind}"


def _type_of(kind):
    return PRIMITIVES[type(json.loads(kind[1:-1]))] if kind.startswith("`") else kind


def _covers(kinds, kind):
    return not {kind, _type_of(kind), _WIDER.get(_type_of(kind)), "any"}.isdisjoint(kinds)
