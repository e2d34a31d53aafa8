"""Finds out at submission whether a job can have its model, and reads the model's `config.json`.

The server asks only the hubs of its own environment, and reads a member's path only inside a mounted storage and
through no link. Where that does not tell, the answer is None, and the job's first step finds out.
"""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from trainshed.engine.errors import JobError
from trainshed.engine.model_source import MODELSCOPE, hub_refusal
from trainshed.launch.engine import NETWORK_VARIABLES
from trainshed.launch.model import Inputs
from trainshed.spec.tuning import EngineJobSpec
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import Kind, StorageError

HF_TOKEN, MODELSCOPE_TOKEN = TOKEN_VARIABLES = ("HF_TOKEN", "MODELSCOPE_API_TOKEN")

_MAX_CONFIG_BYTES = 2**20
_PATIENCE_SECONDS = 4


def find_model_config(
    model: str, revision: str | None, spec: EngineJobSpec, inputs: Inputs, server_env: Mapping[str, str]
) -> dict[str, Any] | None:
    """Raises JobError if the job is sure not to get the model. A path must have passed `check_model_path`."""
    if lies_in_bucket(model, spec, inputs):
        return None
    if model.startswith("/"):
        content = _read_folder(PurePosixPath(model), inputs)
    elif has_own_way_to_hub(spec) or server_env.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        return None
    else:
        content = _ask_hub(model, revision, spec, inputs, server_env)
    try:
        config = json.loads(content or b"")
    except (ValueError, RecursionError):
        return None
    return config if isinstance(config, dict) else None


def lies_in_bucket(model: str, spec: EngineJobSpec, inputs: Inputs) -> bool:
    """Before a job starts, `inputs` has only those of its mounts that are folders of this machine."""
    mount = spec.mount_around(model)
    return mount is not None and mount.path not in {each.target for each in inputs.mounts}


def has_own_way_to_hub(spec: EngineJobSpec) -> bool:
    """Whether the job names a mirror, a proxy or a cache, which the server must not use for it."""
    names = {*spec.env, *spec.secrets} - {*TOKEN_VARIABLES}
    return any(
        name in NETWORK_VARIABLES or name.startswith(("HF_", "HUGGING", "MODELSCOPE_", "XDG_")) for name in names
    )


def _read_folder(model: PurePosixPath, inputs: Inputs) -> bytes | None:
    mount = next((mount for mount in inputs.mounts if model.is_relative_to(mount.target)), None)
    if mount is None:
        file = Path(os.path.realpath(model / "config.json"))
        store, inside = FolderStore(Path("/")), file.parts[1:]
    else:
        store, inside = FolderStore(mount.source), (*model.relative_to(mount.target).parts, "config.json")
    try:
        for depth in range(1, len(inside) + 1):
            if (item := store.find("/".join(inside[:depth]))) is None:
                problem = "has no config.json" if depth == len(inside) else "does not exist"
                raise JobError(f"The model folder {model} {problem}. Give a folder that holds a transformers model.")
            if item.kind is not (Kind.FILE if depth == len(inside) else Kind.FOLDER):
                return None
        with store.open_file("/".join(inside)) as descriptor:
            return os.read(descriptor, _MAX_CONFIG_BYTES)
    except StorageError:
        return None


def _ask_hub(
    model: str, revision: str | None, spec: EngineJobSpec, inputs: Inputs, server_env: Mapping[str, str]
) -> bytes | None:
    if model.startswith(MODELSCOPE):
        variable, endpoint = MODELSCOPE_TOKEN, server_env.get("MODELSCOPE_ENDPOINT") or "https://modelscope.cn"
        query = urlencode({"Revision": revision or "master", "FilePath": "config.json"})
        path = f"api/v1/models/{quote(model.removeprefix(MODELSCOPE))}/repo?{query}"
    else:
        variable, endpoint = HF_TOKEN, server_env.get("HF_ENDPOINT") or "https://huggingface.co"
        path = f"{quote(model)}/resolve/{quote(revision or 'main', safe='').replace('..', '%2E%2E')}/config.json"
    token = {**spec.env, **inputs.secrets}.get(variable, "").strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # ModelScope's older routes read the token only from this cookie.
    cookies = httpx.Cookies()
    if token and variable == MODELSCOPE_TOKEN:
        cookies.set("m_session_id", token, domain=httpx.URL(endpoint).host)
    give_up_at, content = time.monotonic() + _PATIENCE_SECONDS, b""
    try:
        with (
            httpx.Client(timeout=_PATIENCE_SECONDS, follow_redirects=True, max_redirects=3, cookies=cookies) as client,
            client.stream("GET", f"{endpoint.rstrip('/')}/{path}", headers=headers) as reply,
        ):
            if reply.status_code in (401, 403, 404) and (token or not _may_be_logged_in(spec, inputs, server_env)):
                raise JobError(hub_refusal(model, reply.status_code, reply.headers.get("X-Error-Code")))
            for part in reply.iter_bytes() if reply.is_success else ():
                content += part
                if len(content) > _MAX_CONFIG_BYTES or time.monotonic() > give_up_at:
                    return None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, OSError, ImportError):
        return None
    return content


def _may_be_logged_in(spec: EngineJobSpec, inputs: Inputs, server_env: Mapping[str, str]) -> bool:
    """Whether the job will find a stored token, which the server does not read."""
    logins = (".cache/huggingface/token", ".modelscope/credentials")
    if inputs.user_home is not None:
        try:
            return any(FolderStore(inputs.user_home.resolve()).find(login) for login in logins)
        except StorageError:
            return False
    env = {**server_env, **spec.submitter_env}
    places = [Path(env.get("HOME", "/"), login) for login in logins] + [Path(env.get("HF_HOME", "/"), "token")]
    return any(map(os.path.exists, places))
