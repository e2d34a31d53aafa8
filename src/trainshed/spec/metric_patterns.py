"""A job file's regular expressions for metrics in printed lines."""

import re
import warnings
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

MAX_PATTERNS = 10
MAX_PATTERN_CHARACTERS = 500
_EXAMPLE = r"'it (?P<step>\d+): cost (?P<loss>\S+)'"


def _check_pattern(pattern: str) -> str:
    """Only compiles it. It is matched by the replica's supervisor alone, under a time limit."""
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise ValueError(f"has {len(pattern):,} characters. The most is {MAX_PATTERN_CHARACTERS}; split it in two")
    try:
        with warnings.catch_warnings(action="ignore"):
            # As bytes: a range over all of Unicode takes long to compile.
            groups = set(re.compile(pattern.encode()).groupindex)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}. Write one in Python's form, as {_EXAMPLE}") from None
    if ("name" in groups) != ("value" in groups):
        raise ValueError("has only one of the groups `name` and `value`. Give both, or name the group after its metric")
    if not groups - {"total_steps"}:
        raise ValueError(f"has no named group, so it finds nothing. Name each value, as in {_EXAMPLE}")
    return pattern


def _one_or_several(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


MetricPatterns = Annotated[
    list[Annotated[str, AfterValidator(_check_pattern)]],
    Field(max_length=MAX_PATTERNS),
    BeforeValidator(_one_or_several, json_schema_input_type=list[str] | str),
]
