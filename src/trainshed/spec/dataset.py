"""What is sent and answered about datasets."""

from datetime import datetime

from pydantic import Field

from trainshed.spec.fields import DatasetName, DatasetReference, Digest, Input
from trainshed.spec.replies import Reply


class DatasetChoice(Input):
    dataset: DatasetReference


class DatasetImport(Input):
    name: DatasetName
    project: str = "default"
    content: Digest
    """The uploaded file."""
    filename: str = Field(max_length=255)
    """The file's name as the user knows it, for its extension and for messages."""
    mapping: dict[str, str] = Field(default_factory=dict)
    """Such as {"prompt": "text", "response": "category"}, for columns that are not detected."""
    skip_invalid: bool = False


class Dataset(Reply):
    """One immutable version."""

    name: str
    version: int
    records: int
    skipped: int
    stages: list[str]
    form: str
    file_format: str
    filename: str
    sha256: str
    size_bytes: int
    problems: list[str]
    """The first twenty skipped rows, with their causes."""
    notes: list[str]
    project: str
    owner: str
    created_at: datetime
