"""Asking for a TensorBoard, and the answer."""

from typing import Annotated

from pydantic import Field

from trainshed.spec.fields import Input
from trainshed.spec.replies import Reply

PATH_PREFIX = "/tensorboard"


class TensorBoardRequest(Input):
    others: Annotated[list[str], Field(max_length=19)] = Field(default_factory=list)
    """The ids of further jobs to show beside this one."""


class TensorBoard(Reply):
    url: str
    """Opens it in one browser, once."""
    link_seconds: float
    """The link works for that long."""
    idle_seconds: float
    """It stops when no browser has asked it anything for that long."""
    jobs: list[str]
    warnings: list[str]
