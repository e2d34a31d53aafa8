"""What is sent and answered about datasets."""

import json
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trainshed.spec.fields import DatasetName, DatasetReference, Digest, Input, Text, any_case, key_error
from trainshed.spec.locations import StoragePath
from trainshed.spec.replies import ErrorDetail, Reply

_MAX_INSTRUCTION_CHARS = 100_000


class Task(StrEnum):
    """What a dataset serves: its "ML app"."""

    CHAT = "chat"
    TEXT_GENERATION = "text_generation"
    CLASSIFICATION = "classification"


class Share(StrEnum):
    """Who may read a dataset and train on it."""

    TENANT = "tenant"
    #: Every tenant, as TENANT:NAME.
    ALL = "all"
    #: Every tenant, also by its name alone. Only administrators provide these.
    PLATFORM = "platform"


def any_spelling(value: Any) -> Any:
    return "_".join(value.lower().replace("-", " ").split()) if isinstance(value, str) else value


def _check_instruction(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Write the instruction, or leave it out")
    if len(text) > _MAX_INSTRUCTION_CHARS:
        raise ValueError(f"has {len(text):,} characters. The most is {_MAX_INSTRUCTION_CHARS:,}")
    return text


class DatasetChoice(Input):
    dataset: DatasetReference


class DatasetChange(Input):
    """These hold for all versions of a dataset. What is left out stays as it is."""

    task: Annotated[Task, BeforeValidator(any_spelling)] | None = None
    """For a new dataset, it is otherwise judged from the records."""
    share: Annotated[Share, BeforeValidator(any_case)] | None = None
    """A new dataset is otherwise the tenant's alone."""


class DatasetFile(Input):
    """A file, and how to read it."""

    content: Digest | None = None
    """The uploaded file."""
    source: StoragePath | None = None
    """In place of `content`: a file in one of the tenant's storages, as s3://BUCKET/KEY or storage://NAME/PATH."""
    filename: str | None = Field(default=None, max_length=255)
    """The file's name as the user knows it, for its extension and for messages."""
    mapping: dict[str, str] = Field(default_factory=dict)
    """Such as {"prompt": "text", "response": "category"}, for columns that are not detected."""
    instruction: Annotated[str, AfterValidator(_check_instruction)] | None = None
    """Put before every prompt, on a line of its own."""
    sheet: Text | None = None
    """A sheet's name, or its position from 1. Needed where several sheets of a workbook could be meant."""

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if (self.content is None) == (self.source is None):
            raise key_error("content", "give either `content` or `source`")
        return self


class DatasetImport(DatasetFile, DatasetChange):
    name: DatasetName
    project: str = "default"
    skip_invalid: bool = False


class DatasetPreview(Reply):
    """What an import would make of a file's first 10,000 rows."""

    file_format: str
    sheet: str | None
    columns: list[str]
    rows: list[list[str]]
    """The first few as the file has them, shortened, with a cell for each column."""
    refusal: ErrorDetail | None = None
    """Why the columns give no records. All that follows `suggested_mapping` is then empty."""
    suggested_mapping: dict[str, str] = Field(default_factory=dict)
    form: str | None = None
    stages: list[str] = Field(default_factory=list)
    task: str | None = None
    records: list[dict[str, Any]] = Field(default_factory=list)
    """The first few, shortened."""
    valid: int = 0
    invalid: int = 0
    problems: list[str] = Field(default_factory=list)
    """The first twenty invalid rows, with their causes."""
    is_whole: bool = False
    """The file has no further rows."""
    notes: list[str] = Field(default_factory=list)


class NumberedRecord(Reply):
    number: int
    """From 1."""
    record: dict[str, Any]


class SkippedRow(Reply):
    line: int
    record: int
    """Its position among the file's rows, from 1."""
    cause: str


def record_parts(record: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A canonical record as texts, each with its role, or with `chosen`, `rejected`, `label` or `tools`."""
    turns = [(turn["role"], turn) for turn in record["messages"]]
    turns += [(side, record[side]) for side in ("chosen", "rejected") if side in record]
    parts = [(part, turn["content"] or json.dumps(turn.get("tool_calls"), ensure_ascii=False)) for part, turn in turns]
    return parts + [(key, json.dumps(record[key], ensure_ascii=False)) for key in ("label", "tools") if key in record]


class Lengths(Reply):
    min: int
    median: int
    p95: int
    max: int


class LabelCount(Reply):
    label: str
    records: int


class Statistics(Reply):
    prompt_chars: Lengths
    """Of all that comes before a record's last reply."""
    reply_chars: Lengths | None
    """Of the last reply, or of both sides of a pair. Null for prompts alone."""
    duplicates: int
    """Records that are equal to an earlier one. They are kept."""
    labels: list[LabelCount]
    """KTO's true and false, or a classifier's replies; the most frequent first."""
    samples: list[dict[str, Any]]
    """A few records from anywhere in the file, shortened."""


class Dataset(Reply):
    """One immutable version. Of another tenant's, nothing is told about its file or its people."""

    name: str
    version: int
    reference: str
    """What a job calls this version: NAME@VERSION, or TENANT:NAME@VERSION for another tenant's."""
    tenant: str
    task: Annotated[Task | str, Field(union_mode="left_to_right")]
    share: Annotated[Share | str, Field(union_mode="left_to_right")]
    records: int
    skipped: int
    stages: list[str]
    form: str
    file_format: str
    sha256: str
    size_bytes: int
    created_at: datetime
    statistics: Statistics | None = None
    """Null in a list."""
    may_change: bool | None = None
    """Whether the caller may share, retag or delete it. Null in a list."""
    filename: str | None = None
    sheet: str | None = None
    problems: list[str] = Field(default_factory=list)
    """The first twenty skipped rows, with their causes."""
    notes: list[str] = Field(default_factory=list)
    project: str | None = None
    owner: str | None = None
