"""Runs a fine-tune's first step for `job check`, outside the queue.

It is confined as the job would be, and gets nothing of the job's that could run code or name an address: no `env`
but the hubs' tokens, and no code from the model's repository.
"""

import json
import subprocess
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from trainshed.agent.bubblewrap import Bubblewrap
from trainshed.agent.view import SandboxError
from trainshed.backends.local.sandbox import sandbox_for
from trainshed.engine.errors import JobError
from trainshed.engine.findings import Findings
from trainshed.engine.output_folder import CHECK_FILE
from trainshed.jobfolder.layout import read_end
from trainshed.launch.engine import launch_engine
from trainshed.launch.model import LaunchContext
from trainshed.services.context import Context
from trainshed.services.model_lookup import TOKEN_VARIABLES, has_own_way_to_hub, lies_in_bucket
from trainshed.spec.tuning import FinetuneSpec

#: The engine holds the rows in memory, and nothing is set aside for a check.
_MOST_DATASET_BYTES = 64 * 2**20
_MOST_RESULT_BYTES = 2**24
_MOST_WAIT_SECONDS = 60
_MOST_SECONDS = 240

_turns = threading.BoundedSemaphore(2)


class NotChecked(Exception):
    """The message is the reason."""


def run_preflight(ctx: Context, spec: FinetuneSpec, context: LaunchContext, config: Mapping[str, Any]) -> Findings:
    """`context` has a folder for the check alone. Raises JobError as the job would."""
    if ctx.cluster is not None:
        raise NotChecked("the engine is only in the pods")
    if reason := _obstacle(spec, context, config):
        raise NotChecked(reason)
    if not _turns.acquire(timeout=_MOST_WAIT_SECONDS):
        raise NotChecked("the server is busy with other checks")
    try:
        output = _run(ctx, spec, context, {**config, "most_seconds": _MOST_SECONDS})
    except (OSError, SandboxError, subprocess.TimeoutExpired) as error:
        output = str(error)
    finally:
        _turns.release()
    with suppress(ValueError):
        result = json.loads(read_end(context.folder.output / CHECK_FILE, _MOST_RESULT_BYTES))
        if "findings" in result:
            return Findings(**result["findings"])
        if not result["may_pass"]:
            raise JobError(result["message"], result["field"])
        output = result["message"]
    last_line = (output.strip().splitlines() or ["it took too long"])[-1]
    raise NotChecked(f"the check did not finish here ({last_line[:300].rstrip('.')})")


def _obstacle(spec: FinetuneSpec, context: LaunchContext, config: Mapping[str, Any]) -> str | None:
    datasets = filter(None, (context.inputs.dataset, context.inputs.evaluation_dataset))
    if spec.image is not None:
        return "they depend on the image"
    if spec.runs_model_code:
        return "the model's own code runs only in a job"
    models = [source["base"] for source in (config["model"], config["reward_model"]) if source]
    if has_own_way_to_hub(spec) and not all(model.startswith("/") for model in models):
        return "the job's `env` names its own way to the hub"
    if any(lies_in_bucket(model, spec, context.inputs) for model in models):
        return "the model is copied from its bucket only when the job starts"
    if sum(path.stat().st_size for path in datasets) > _MOST_DATASET_BYTES:
        return "the dataset is too large to read here"
    if not context.host.engine.python.exists():
        return "the engine is not built yet, which `trainshed engine install` on the server does"
    return None


def _run(ctx: Context, spec: FinetuneSpec, context: LaunchContext, config: Mapping[str, Any]) -> str:
    """Returns what it printed."""
    tokens = {name: value for name, value in spec.env.items() if name in TOKEN_VARIABLES}
    folder, slot = context.folder, replace(context.placement[0], millicpus=1000, gpus=())
    launch = launch_engine(
        spec.model_copy(update={"env": tokens}), replace(context, placement=(slot,)), "preflight", config
    )
    (replica,) = launch.replicas
    tmp = folder.tmp(context.attempt, slot.replica)
    for path in (folder.work, folder.output, tmp, *(replica.confinement.writable if replica.confinement else ())):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, content in launch.files.items():
        file = folder.generated(context.attempt) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    env = {**replica.command.env, **context.inputs.secrets, "CUDA_VISIBLE_DEVICES": ""}
    mounts = [replace(mount, read_only=True) for mount in context.inputs.mounts]
    if (sandbox := sandbox_for(replica.confinement, mounts, ctx.home.jobs, tmp)) is None:
        return _output_of(list(replica.command.argv), env=env, cwd=replica.cwd)
    with closing(Bubblewrap(sandbox, replica.command.argv, env, str(replica.cwd))) as wrapped:
        return _output_of(wrapped.argv, env={}, pass_fds=wrapped.descriptors)


def _output_of(argv: list[str], **options: Any) -> str:
    # The check ends itself in time, even if the server has died meanwhile.
    options |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return str(subprocess.run(argv, timeout=_MOST_SECONDS + 30, errors="replace", **options).stdout)
