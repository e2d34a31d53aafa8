"""Checks a request that holds a password, a token or a secret, without ever quoting it."""

from collections.abc import Mapping

from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import ModelT, parse_input


def parse_confidential(model: type[ModelT], data: object) -> ModelT:
    """For models whose fields are all text. It first refuses whatever `parse_input` would refuse by showing it."""
    if not isinstance(data, Mapping):
        raise InvalidInput(f"The request must be a mapping with the keys {', '.join(model.model_fields)}.")
    for key in model.model_fields:
        value = data.get(key)
        if value is not None and not isinstance(value, str):
            raise InvalidInput(f"{key}: is not text. Put it in quotes.", field=key)
        if value and ("\0" in value or value != value.encode(errors="replace").decode()):
            raise InvalidInput(f"{key}: holds a NUL or is not UTF-8. Encode binary data, as with base64.", field=key)
    # The value under a misspelt key is as confidential as the one that was meant.
    return parse_input(model, {key: value if key in model.model_fields else None for key, value in data.items()})
