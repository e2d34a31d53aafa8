"""How a job names a model."""

import posixpath
import re
from typing import Annotated

from pydantic import AfterValidator

from trainshed.spec.fields import Text, matching

REPOSITORY = r"(modelscope://)?[A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9_][\w.-]{0,95}"

_NAME = r"\w[\w.-]{0,62}"
_IN_HUB = rf"([A-Za-z0-9][A-Za-z0-9._-]{{0,62}}:)?{_NAME}(@[0-9]{{1,9}})?"


def is_hub_reference(reference: str) -> bool:
    """Every other way to name a model has a slash in it."""
    return re.fullmatch(_IN_HUB, reference) is not None


def tidy_path(name: str) -> str:
    """Without `..`, by which a path would only seem to lie on a mount."""
    return "/" + posixpath.normpath(name).lstrip("/") if name.startswith("/") else name


ModelName = Annotated[
    Text,
    AfterValidator(
        matching(_NAME, "a model's name. Use 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit")
    ),
]
HubReference = Annotated[
    Text, AfterValidator(matching(_IN_HUB, "a model of the hub. Give [TENANT:]NAME[@VERSION], as in `model list`"))
]
ModelReference = Annotated[
    Text,
    AfterValidator(
        matching(
            rf"/.{{0,1000}}|{REPOSITORY}|{_IN_HUB}",
            "a model. Give the hub's NAME[@VERSION], OWNER/REPO on Hugging Face, modelscope://OWNER/REPO, "
            "or a path starting with / or ./",
        )
    ),
    AfterValidator(tidy_path),
]
