"""A model as a job names it, and the folder that it is loaded from."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from .errors import JobError
from .fingerprint import fingerprint
from .output import sentence
from .output_folder import read_record

MODELSCOPE = "modelscope://"

_DESCRIPTIONS = (".json", ".txt", ".model", ".jinja", ".tiktoken")


@dataclass(frozen=True)
class Source:
    #: OWNER/REPO, modelscope://OWNER/REPO, or a folder.
    base: str
    adapter: Path | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    #: Of the weights that the adapter was trained on.
    fingerprint: str | None = None

    @classmethod
    def read(cls, given: Mapping[str, Any], *, trust_remote_code: bool) -> Self:
        """`given` has `base` and `adapter`, and for an earlier job's model the path of that job's `record`."""
        earlier = read_record(Path(given["record"])) if given.get("record") else {}
        earlier = earlier if earlier.get("model") == given["base"] else {}
        revision = earlier.get("revision") or given.get("revision")
        adapter = Path(given["adapter"]).absolute() if given["adapter"] else None
        if adapter and not (adapter / "adapter_config.json").is_file():
            raise JobError(f"There is no adapter in {adapter}. Name a fine-tune whose output is still there.")
        trained_on = (earlier.get("base_fingerprint") or given.get("fingerprint")) if adapter else None
        return cls(given["base"], adapter, revision, trust_remote_code, trained_on)

    def fetch(self, *, weights: bool) -> tuple[Path, Self]:
        """The base's folder, and this source held to the revision in it. Without `weights`, small files only."""
        if os.path.isabs(self.base):
            folder, pinned = Path(self.base), self
            if not (folder / "config.json").is_file():
                problem = "has no config.json" if folder.is_dir() else "does not exist"
                raise JobError(f"The model folder {folder} {problem}. Give a folder that holds a transformers model.")
        else:
            # Each library is imported only where it is needed: an image may lack one.
            if self.base.startswith(MODELSCOPE):
                from .model_scope import download
            else:
                from .hugging_face import download
            wanted = partial(files_to_fetch, weights=weights, code=self.trust_remote_code)
            folder, revision = download(self.base.removeprefix(MODELSCOPE), self.revision, wanted)
            pinned = replace(self, revision=revision)
        if weights and not _weight_files([path.name for path in folder.iterdir()]):
            raise JobError(
                f"The model '{self.base}' has no weights that transformers can load, or only a part of it is in the "
                "cache. Choose one with safetensors files."
            )
        if weights and self.fingerprint and self.fingerprint != base_record(folder)["base_fingerprint"]:
            raise JobError(
                f"The adapter was trained on other weights than those of '{self.base}', and would answer badly with "
                "these. Use the base as it was then.",
                "base",
            )
        return folder, pinned


def base_record(folder: Path) -> dict[str, Any]:
    """What a fine-tune notes about its base, by which that is known again."""
    names = _weight_files([path.name for path in folder.iterdir()])
    return {
        "base_fingerprint": fingerprint(folder / name for name in names),
        "architecture": read_model_config(folder).get("model_type"),
    }


def hub_refusal(model: str, status: int, code: str | None) -> str:
    """Why a hub answered 401, 403 or 404. `code` is Hugging Face's X-Error-Code."""
    hub, token = (
        ("ModelScope", "MODELSCOPE_API_TOKEN") if model.startswith(MODELSCOPE) else ("Hugging Face", "HF_TOKEN")
    )
    give_token = f"store your token with `trainshed secret set NAME`, and add `secrets: {{{token}: NAME}}`"
    if code == "GatedRepo":
        return f"The model '{model}' is gated. Accept its terms on {hub}, {give_token}."
    if code == "RevisionNotFound":
        return f"The model '{model}' has no such revision. Check model_revision."
    if code == "EntryNotFound":
        return f"'{model}' has no config.json. Choose a whole transformers model, not an adapter or a GGUF file."
    return (
        f"The model '{model}' was not found on {hub}, or is not open to you (HTTP {status}). "
        f"Check the name; for a private model, {give_token}."
    )


def files_to_fetch(names: Sequence[str], *, weights: bool, code: bool) -> list[str]:
    """Repositories often hold the same weights again in other formats."""
    top = [name for name in names if "/" not in name]
    small = [name for name in top if name.endswith(_DESCRIPTIONS) or (code and name.endswith(".py"))]
    return small + (_weight_files(top) if weights else [])


def read_model_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise JobError(f"{folder / 'config.json'} is damaged: {sentence(error)}. Give a whole model.") from error


def _weight_files(names: Sequence[str]) -> list[str]:
    safe = [
        name for name in names if name.endswith(".safetensors") and not name.startswith(("consolidated", "adapter"))
    ]
    return safe or [name for name in names if name.startswith("pytorch_model") and name.endswith(".bin")]
