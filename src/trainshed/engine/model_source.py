"""Finds a model, in a folder or on Hugging Face, and says in one sentence why it cannot be had."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

from .errors import JobError
from .output import say

_OFFLINE_BY_CHOICE = constants.HF_HUB_OFFLINE


def check_model(model: str, revision: str | None = None, token: str | None = None) -> None:
    """Fetch or find the model's `config.json`. The loaders would bury the same failure under others."""
    if os.path.isabs(model):
        if not os.path.isfile(os.path.join(model, "config.json")):
            problem = "has no config.json" if os.path.isdir(model) else "does not exist"
            raise JobError(f"The model folder {model} {problem}. Give a folder that holds a transformers model.")
        return
    with explained_download(model):
        if not constants.HF_HUB_OFFLINE and try_to_load_from_cache(model, "config.json", revision=revision):
            _go_offline_if_unreachable(hf_hub_url(model, "config.json", revision=revision), token)
        hf_hub_download(model, "config.json", revision=revision, token=token)


def _go_offline_if_unreachable(url: str, token: str | None) -> None:
    """Left online, the loaders retry every file that a model might have, for minutes, before they use the cache."""
    try:
        get_hf_file_metadata(url, token=token, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except httpx.TransportError:
        say(f"{constants.ENDPOINT} cannot be reached; using the model in the cache.")
        # huggingface_hub has already read the variable, and peft reads it at each call.
        constants.HF_HUB_OFFLINE = True
        os.environ["HF_HUB_OFFLINE"] = "1"
    except errors.HfHubHTTPError:
        # It answered. Whether the cache may stand in is for the download to decide.
        return


@contextmanager
def explained_download(model: str) -> Iterator[None]:
    """Turn a failure to get one of the model's files, however deeply it is wrapped, into a `JobError`."""
    try:
        yield
    except (OSError, ValueError, httpx.HTTPError, errors.EntryNotFoundError) as error:
        # The root cause is the most precise.
        for cause in reversed(list(_causes(error))):
            if explanation := _explain(cause, model):
                raise JobError(explanation) from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        if not isinstance(error, httpx.HTTPStatusError):
            yield error
        error = error.__cause__


def _explain(error: BaseException, model: str) -> str | None:
    if isinstance(error, errors.GatedRepoError):
        return (
            f"The model '{model}' is gated. Accept its terms on Hugging Face, "
            "and give the job that account's token as HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The model '{model}' has no such revision. Check model_revision."
    if isinstance(error, errors.HFValidationError):
        return f"'{model}' is not a model's name. Give OWNER/REPO on Hugging Face, or a folder's absolute path."
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            return (
                f"The model '{model}' was not found on Hugging Face, or is not open to you (HTTP {status}). "
                "Check the name; a private model needs a token as HF_TOKEN."
            )
        return f"Hugging Face answered HTTP {status} for the model '{model}'. Try again later."
    if isinstance(error, (httpx.TransportError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled)):
        reason = "HF_HUB_OFFLINE is set" if _OFFLINE_BY_CHOICE else f"{constants.ENDPOINT} cannot be reached"
        return (
            f"The model '{model}' is not in the cache, and {reason}. "
            "Check the network, give the job a proxy with --env HTTPS_PROXY, or give a folder that holds the model."
        )
    if isinstance(error, OSError) and any(text in str(error) for text in ("no file named", "have a file named")):
        return f"The model '{model}' has no weights that transformers can load. Choose one with safetensors files."
    return None
