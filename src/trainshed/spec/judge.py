"""Judges: the endpoints that an administrator registers, and how an evaluation names one."""

import ipaddress
import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from trainshed.spec.catalog import Entry, EntrySpec
from trainshed.spec.fields import Input, Text, Whole, key_error
from trainshed.spec.model_reference import ModelReference
from trainshed.spec.replies import Reply
from trainshed.spec.units import Duration

_URL = r"https?://([A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?(/[\w.~%:@+/-]*)?"


def _is_host(host: str) -> bool:
    if not re.fullmatch(r"\[.*|[0-9.]+", host):
        return all(0 < len(label) < 64 for label in host.removesuffix(".").split("."))
    try:
        return ipaddress.ip_address(host.strip("[]")).version == (6 if "[" in host else 4)
    except ValueError:
        return False


def _check_url(url: str) -> str:
    # It is not quoted, in case it holds a key.
    match = re.fullmatch(_URL, url, re.ASCII)
    if match is None or int(match[2] or 0) > 65535:
        raise ValueError("is not a base URL. Write https://HOST/v1 or the like, with no password and no query")
    if not _is_host(match[1]):
        raise ValueError("has a host that is neither a name nor an IP address. Check its dots and numbers")
    return url.rstrip("/").removesuffix("/chat/completions")


class JudgeSpec(EntrySpec):
    """An OpenAI-compatible endpoint that evaluations may be graded by."""

    url: Annotated[str, Field(max_length=500), AfterValidator(_check_url)]
    """What an OpenAI client takes as `base_url`."""
    model: Annotated[Text, Field(min_length=1, max_length=200)]
    """Its name at that endpoint."""
    api_key: str | None = Field(default=None, repr=False, exclude=True, json_schema_extra={"writeOnly": True})
    """Stored encrypted, and never shown. An empty one removes it."""
    concurrency: Annotated[Whole, Field(ge=1, le=64)] = 4
    """Calls at once, over all jobs."""
    timeout: Duration = timedelta(minutes=2)
    """For one call."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    """Added to every request, over `temperature: 0` and `max_tokens: 1024`. A null leaves one out."""

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if not re.fullmatch(r"[!-~]{0,8000}", self.api_key or ""):
            raise key_error("api_key", "holds a space, a line break or a character outside ASCII. Remove it")
        for key in self.parameters.keys() & {"model", "messages", "stream"}:
            raise key_error(f"parameters.{key}", "Trainshed sets this itself. Remove it")
        if self.timeout == timedelta(0):
            raise key_error("timeout", "0 would fail every call. Give 2m, say")
        return self


class Judge(Entry):
    url: str
    model: str
    has_key: bool
    concurrency: int
    timeout: str
    parameters: dict[str, Any]


class JudgeTrial(Reply):
    """What a judge made of one plainly right answer."""

    judge: str
    reply: str
    grade: float | None
    """From 1 to 5. Null if the reply holds none."""
    seconds: float


def _check_scale(scale: list[int]) -> list[int]:
    if len(scale) != 2 or scale[0] >= scale[1]:
        raise ValueError("give the lowest grade and a higher one, such as [1, 10]")
    return scale


class JudgeChoice(Input):
    model: ModelReference
    """A registered judge; or else a model, which the job loads after those that it evaluates."""
    template: Annotated[str, Field(max_length=20_000)] = "helpfulness"
    """`helpfulness`, `correctness`, `pairwise`, or a text of your own with placeholders."""
    scale: Annotated[list[Annotated[Whole, Field(ge=-1000, le=1000)]], AfterValidator(_check_scale)] | None = None
    """The lowest grade and the highest: [1, 5] unless given."""

    @property
    def is_registered(self) -> bool:
        """Once it is pinned, every model has a version or a slash."""
        return "@" not in self.model and "/" not in self.model


def _name_alone(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


NamedJudge = Annotated[
    JudgeChoice | None, BeforeValidator(_name_alone, json_schema_input_type=JudgeChoice | str | None)
]
