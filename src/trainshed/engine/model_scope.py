"""Downloads a model from ModelScope into its usual cache, or says in one sentence why it cannot be had."""

from collections.abc import Callable, Sequence
from pathlib import Path

from modelscope_hub import HubApi, errors

from .errors import JobError, Unreachable
from .model_source import MODELSCOPE, hub_refusal
from .output import DownloadProgress, say, sentence


def download(model: str, revision: str | None, wanted: Callable[[Sequence[str]], list[str]]) -> tuple[Path, str]:
    """The folder, and the branch or tag. `wanted` picks from the names of the repository's files."""
    api, revision = HubApi(), revision or "master"
    try:
        files = api.list_repo_files(model, "model", revision=revision, recursive=False)
        names = wanted([file.path for file in files if not file.is_dir])
        if not names:
            raise JobError(f"'{model}' on ModelScope has no config.json. Choose a transformers model.")
        folder = api.download_repo(
            model, "model", revision=revision, allow_patterns=names, progress_callbacks=[DownloadProgress]
        )
    except (errors.NotExistError, errors.AuthenticationError, errors.PermissionDeniedError) as error:
        refusal = hub_refusal(MODELSCOPE + model, error.status_code or 404, None)
        raise JobError(refusal, "model", cause="model_not_found") from error
    except errors.NetworkError as error:
        try:
            folder = api.download_repo(model, "model", revision=revision, local_files_only=True)
        except errors.HubError:
            raise Unreachable(
                f"The model '{model}' is not in the cache, and ModelScope cannot be reached. "
                "Check the network, or give a folder that holds the model."
            ) from error
        say("ModelScope cannot be reached; using the model in the cache.")
    except errors.HubError as error:
        raise Unreachable(f"'{model}' could not be had from ModelScope: {sentence(error)}. Try again later.") from error
    return Path(folder), revision
