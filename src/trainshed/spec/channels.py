"""A job's named inputs and outputs."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from trainshed.spec.fields import DatasetReference, Input, any_case, key_error
from trainshed.spec.locations import StoragePath


class ChannelSpec(Input):
    pass_as: Annotated[Literal["argument", "variable", "both"], BeforeValidator(any_case)] = "both"
    """How its folder reaches the script: as --NAME=PATH, as the variable NAME, or both."""


class InputSpec(ChannelSpec):
    path: StoragePath | None = None
    """A file or folder in a storage."""
    dataset: DatasetReference | None = None
    """In place of `path`: a dataset's NAME[@VERSION]."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.path is None) == (self.dataset is None):
            raise key_error("path", "give either `path` or `dataset`")
        return self


class OutputSpec(ChannelSpec):
    path: StoragePath
    """A folder in a writable storage."""
    predownload: bool = False
    """Bring back what is already there before the job starts."""


def _path_alone(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


NamedInput = Annotated[InputSpec, BeforeValidator(_path_alone, json_schema_input_type=InputSpec | str)]
NamedOutput = Annotated[OutputSpec, BeforeValidator(_path_alone, json_schema_input_type=OutputSpec | str)]
