"""The virtual environments that jobs' `requirements` are installed in: HOME/requirements/USER/KEY.

Installing runs code of the user's choosing, so no two users share one.
"""

import hashlib
import json
import os
import secrets
import sys
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from trainshed.jobfolder.layout import remove_tree
from trainshed.launch.environment import SYSTEM_PATH
from trainshed.launch.model import EnvironmentBuild
from trainshed.services.cluster import ACTIVE_ATTEMPTS
from trainshed.services.context import Context
from trainshed.services.pip_settings import read_pip_settings, shareable_settings

#: These would make the new environment see, or install into, another one.
_FOREIGN = ("PYTHON", "VIRTUAL_ENV", "TRAINSHED_", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")
_DISCARDED = ".discarded"
#: Keeps an environment from being found unused just as a job takes it.
_lock = threading.Lock()


def environment_build(ctx: Context, owner_id: int, lines: Sequence[str], *, trusted: bool) -> EnvironmentBuild:
    """Counts as a use."""
    folder = _use(ctx, _folder(ctx, owner_id, lines, trusted))
    if trusted:
        return EnvironmentBuild(folder, {name: v for name, v in os.environ.items() if not name.startswith(_FOREIGN)})
    settings = read_pip_settings(os.environ)
    certificate = settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE")
    env, paths = shareable_settings(settings, os.environ, partial(ctx.index_relays.conceal, certificate=certificate))
    return EnvironmentBuild(folder, env | {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}, tuple(paths))


def build_in_pod(ctx: Context, owner_id: int, lines: Sequence[str], system: str) -> EnvironmentBuild:
    """`system` names all else that the build depends on, such as the image.

    A pod reaches neither the server's files nor its relay, so an index that needs a password is set in the image.
    """
    folder = _use(ctx, _folder(ctx, owner_id, lines, trusted=False))
    env, paths = shareable_settings(read_pip_settings(os.environ), os.environ, lambda word: word * ("@" not in word))
    env = {name: value for name, value in env.items() if not any(str(path) in value for path in paths)}
    env = {name: value for name, value in env.items() if value.strip() and name != "PIP_CONFIG_FILE"}
    return EnvironmentBuild(folder / hashlib.sha256(system.encode()).hexdigest()[:12], env)


def _use(ctx: Context, folder: Path) -> Path:
    with _lock:
        folder.mkdir(parents=True, exist_ok=True)
        _last_use(folder).touch()
        os.utime(_last_use(folder), (ctx.clock(), ctx.clock()))
    return folder


def remove_unused_environments(ctx: Context) -> None:
    root, oldest = ctx.home.requirements, ctx.clock() - ctx.settings.keep_unused_environments.total_seconds()
    with _lock:
        with ctx.db.read() as session:
            jobs = [job for job, _ in session.execute(ACTIVE_ATTEMPTS) if job.spec.get("requirements") is not None]
            in_use = {_folder(ctx, job.owner_id, job.spec["requirements"], t) for job in jobs for t in (True, False)}
        for mark in root.glob("*/*.used"):
            folder = mark.with_suffix("")
            if folder in in_use:
                os.utime(mark, (ctx.clock(), ctx.clock()))
            elif mark.stat().st_mtime < oldest:
                if folder.exists():  # at once, so that no job finds half of it
                    folder.rename(folder.with_name(secrets.token_hex(8) + _DISCARDED))
                mark.unlink()
    for folder in root.glob(f"*/*{_DISCARDED}"):
        remove_tree(folder)


def _folder(ctx: Context, owner_id: int, lines: Sequence[str], trusted: bool) -> Path:
    """What a member's job built is never run unconfined, even if that member becomes an administrator."""
    key = json.dumps([list(lines), sys.base_prefix, sys.version_info[:2], trusted])
    return ctx.home.requirements / str(owner_id) / hashlib.sha256(key.encode()).hexdigest()[:20]


def _last_use(folder: Path) -> Path:
    """Beside the folder, where no build can reach it."""
    return folder.with_suffix(".used")
