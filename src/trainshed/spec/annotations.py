"""A job's annotations, under Kubernetes's rules, so that a job file is good on either back end."""

from typing import Annotated

from pydantic import AfterValidator

from trainshed.spec.fields import Text, matching

_MAX_BYTES = 256 * 2**10
_DNS_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
KEY_PATTERN = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?[A-Za-z0-9]([A-Za-z0-9_.-]{{0,61}}[A-Za-z0-9])?"
_KEY_RULE = (
    "an annotation's key. Write NAME or DOMAIN/NAME, where NAME has up to 63 letters, digits, '.', '_' and '-', "
    "and starts and ends with a letter or a digit"
)


def _check_size(annotations: dict[str, str]) -> dict[str, str]:
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > _MAX_BYTES:
        raise ValueError("keys and values may add up to 256 KiB. Move long texts into files")
    return annotations


Annotations = Annotated[
    dict[Annotated[str, AfterValidator(matching(KEY_PATTERN, _KEY_RULE))], Text], AfterValidator(_check_size)
]
