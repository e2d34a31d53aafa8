"""The base class of everything that users write, and the field types that several specs share."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from trainshed.spec.field_docs import describe_fields

#: The validation context for data read back from storage, which a later release may have written.
STORED = {"stored": True}
KEY_ERROR = "key"

_ENTRY_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
_DIGEST = r"sha256:[0-9a-f]{64}"


def is_digest(text: str) -> bool:
    return re.fullmatch(_DIGEST, text) is not None


def key_error(key: str, problem: str) -> PydanticCustomError:
    """An error that a model's validator raises about one of its keys, so that the key's line can be named."""
    return PydanticCustomError(KEY_ERROR, "{problem}", {"key": key, "problem": problem})


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    nearest = difflib.get_close_matches(word[:100].strip().lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(choices)}."


def _describe_input(schema: dict[str, Any], model: type[BaseModel]) -> None:
    describe_fields(schema, model)
    schema["additionalProperties"] = False


class Input(BaseModel):
    """Refuses unknown keys on the way in and tolerates them in stored data. A null means the default."""

    model_config = ConfigDict(frozen=True, defer_build=True, json_schema_extra=_describe_input)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        if info.context != STORED:
            for key in data:
                if key not in cls.model_fields:
                    raise key_error(key, f"unknown key. {suggest(key, cls.model_fields)}")
        return {key: value for key, value in data.items() if value is not None}


def _refuse_boolean(value: Any) -> Any:
    # pydantic would read `retries: true` as 1.
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number")
    return value


def as_text(value: Any) -> Any:
    """Lets JSON and Python callers write `{"SEED": 1}` for a value that is text."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def as_list(value: Any) -> Any:
    """Words between commas or spaces, since a flag or an environment variable cannot hold a list."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


def any_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    """A validator whose message describes the form instead of quoting the pattern."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value[:100]!r} is not {expected}")
        return value

    return check


def _check_display_name(name: str) -> str:
    name = name.strip()
    if not 2 <= len(name) <= 50:
        raise ValueError(f"{name[:60]!r} has {len(name)} characters. Use 2 to 50")
    if any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in name):
        raise ValueError(f"{name!r} holds a control character or a line break. Remove it")
    return name


Whole = Annotated[int, BeforeValidator(_refuse_boolean)]
Positive = Annotated[Whole, Field(ge=1, le=10_000_000)]
Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Text = Annotated[str, BeforeValidator(as_text)]
DisplayName = Annotated[Text, AfterValidator(_check_display_name)]
VariableName = Annotated[
    str, AfterValidator(matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name. Use letters, digits and _"))
]
Digest = Annotated[str, AfterValidator(matching(_DIGEST, "a content hash (sha256: and 64 hex digits)"))]
EntryName = Annotated[
    Text,
    AfterValidator(matching(_ENTRY_NAME, "a name. Use 1 to 63 of a-z, 0-9, '.', '_' and '-'")),
]

AlgorithmReference = Annotated[
    Text, AfterValidator(matching(rf"{_ENTRY_NAME}(@[0-9]{{1,9}})?", "an algorithm's NAME or NAME@VERSION"))
]

_DATASET_NAME = r"\w[\w.-]{0,62}"
_DATASET_NAME_RULE = "1 to 63 letters, digits, '.', '_' or '-', starting with a letter or a digit"
DatasetName = Annotated[Text, AfterValidator(matching(_DATASET_NAME, f"a dataset name. Use {_DATASET_NAME_RULE}"))]
DatasetReference = Annotated[
    Text,
    AfterValidator(
        matching(
            rf"([A-Za-z0-9][A-Za-z0-9._-]{{0,62}}:)?{_DATASET_NAME}(@[0-9]{{1,9}})?",
            "a dataset's [TENANT:]NAME[@VERSION]. To use a file, add it first: trainshed dataset add NAME FILE",
        )
    ),
]


class Priority(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"

    @property
    def level(self) -> int:
        """1 to 3, where 3 is high."""
        return list(Priority).index(self) + 1


def _read_priority(value: Any) -> Any:
    by_level = {str(priority.level): priority for priority in Priority}
    return by_level.get(str(value), any_case(value))


PriorityName = Annotated[Priority, BeforeValidator(_read_priority, json_schema_input_type=Priority | Literal[1, 2, 3])]
