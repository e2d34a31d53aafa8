"""What is sent and answered about projects."""

from typing import Annotated

from pydantic import AfterValidator

from trainshed.spec.fields import Input, Text, matching
from trainshed.spec.replies import Reply

DEFAULT_PROJECT = "default"

_RULE = "a project's name. Use 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or a digit"
ProjectName = Annotated[Text, AfterValidator(matching(r"\w[\w.-]{0,62}", _RULE))]


class ProjectChoice(Input):
    name: ProjectName


class Project(Reply):
    name: str
    tenant: str
