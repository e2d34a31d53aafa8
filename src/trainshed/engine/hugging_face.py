"""Downloads a model from Hugging Face into the usual cache, or says in one sentence why it cannot be had."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from huggingface_hub import (
    constants,
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    list_repo_files,
    try_to_load_from_cache,
)
from tqdm import tqdm

from .errors import JobError, Unreachable
from .model_source import hub_refusal
from .output import DownloadProgress, say

_OFFLINE_BY_CHOICE = constants.HF_HUB_OFFLINE


def download(model: str, revision: str | None, wanted: Callable[[Sequence[str]], list[str]]) -> tuple[Path, str]:
    """The folder and the commit. `wanted` picks from the names of the repository's files."""
    with _explained(model):
        if not constants.HF_HUB_OFFLINE and try_to_load_from_cache(model, "config.json", revision=revision):
            _go_offline_if_unreachable(hf_hub_url(model, "config.json", revision=revision))
        folder = Path(hf_hub_download(model, "config.json", revision=revision)).parent
        if not constants.HF_HUB_OFFLINE:
            for name in wanted(list_repo_files(model, revision=folder.name)):
                hf_hub_download(model, name, revision=folder.name, tqdm_class=_progress_bar(name))
    return folder, folder.name


def _go_offline_if_unreachable(url: str) -> None:
    """Left online, the library retries for minutes before it uses the cache."""
    try:
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except (httpx.TransportError, errors.HfHubHTTPError) as error:
        # Where it refuses the job, whether the cache may stand in is for the download to decide.
        if isinstance(error, httpx.TransportError) or error.response.status_code >= 429:
            say(f"{constants.ENDPOINT} cannot be reached; using the model in the cache.")
            constants.HF_HUB_OFFLINE = True


def _progress_bar(name: str) -> type:
    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)
            self._progress = DownloadProgress(name, total or 0)
            self._progress.update(initial)

        def update(self, n: float = 1) -> None:
            self._progress.update(int(n))

        def update_transfer(self, *_: Any, **__: Any) -> None:
            """With these two, a download by Xet makes no second bar for the bytes on the wire."""

        set_transfer_postfix_str = update_transfer

    return Bar


@contextmanager
def _explained(model: str) -> Iterator[None]:
    """Turn a failure to get one of the model's files, however deeply it is wrapped, into a `JobError`."""
    try:
        yield
    except (OSError, ValueError, httpx.HTTPError, errors.EntryNotFoundError) as error:
        # The root cause is the most precise.
        for cause in reversed(list(_causes(error))):
            if explanation := _explain(cause, model):
                raise explanation from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        if not isinstance(error, httpx.HTTPStatusError):
            yield error
        error = error.__cause__


def _explain(error: BaseException, model: str) -> JobError | None:
    if isinstance(error, errors.HFValidationError):
        return JobError(f"'{model}' is not a model's name. Give OWNER/REPO on Hugging Face, or a folder's path.")
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            code = error.response.headers.get("X-Error-Code")
            cause = "model_gated" if code == "GatedRepo" else "model_not_found"
            return JobError(hub_refusal(model, status, code), "model", cause=cause)
        return Unreachable(f"Hugging Face answered HTTP {status} for the model '{model}'. Try again later.")
    if isinstance(error, (httpx.TransportError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled)):
        reason = "HF_HUB_OFFLINE is set" if _OFFLINE_BY_CHOICE else f"{constants.ENDPOINT} cannot be reached"
        return Unreachable(
            f"The model '{model}' is not in the cache, and {reason}. "
            "Check the network, give the job a proxy with --env HTTPS_PROXY, or give a folder that holds the model."
        )
    return None
