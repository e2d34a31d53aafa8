"""The variables that every replica gets. Nothing else of the server's or the submitter's environment reaches it."""

import os
from collections.abc import Mapping
from pathlib import Path

from trainshed.launch.model import LaunchContext
from trainshed.launch.paths import SCRATCH_PATH, seen
from trainshed.scheduler.model import Slot
from trainshed.spec.job import BaseJobSpec

#: How this machine reaches the network.
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
PROXY_VARIABLES = tuple(case(f"{s}_proxy") for s in ("http", "https", "all", "no") for case in (str.lower, str.upper))
_FROM_SERVER = ("HOME", "USER", "LOGNAME", "TZ")
SYSTEM_PATH = "/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def replica_environment(
    spec: BaseJobSpec, context: LaunchContext, slot: Slot, kind_env: Mapping[str, str], processes: int = 1
) -> dict[str, str]:
    """`kind_env` is what the job's kind or framework adds; the job's own `env` wins over it."""
    folder = context.folder
    scratch = folder.scratch(context.attempt, slot.replica)
    return {
        # Python would otherwise hold back output that goes to a pipe.
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": str(max(slot.millicpus // 1000 // processes, 1)),
        "TRAINSHED_TENSORBOARD_DIR": str(seen(context, folder.output / "tensorboard")),
        **(_image_environment(context) if context.inputs.image else _host_environment(spec, context, scratch)),
        **kind_env,
        **spec.env,
        "TRAINSHED_JOB_ID": context.job_id,
        "TRAINSHED_ATTEMPT": str(context.attempt),
        "TRAINSHED_OUTPUT_DIR": str(seen(context, folder.output)),
        "TRAINSHED_CACHE_DIR": str(SCRATCH_PATH if context.inputs.image else scratch),
        "TRAINSHED_METRICS_FILE": str(seen(context, folder.replica(context.attempt, slot.replica).metrics_inbox)),
    }


def _image_environment(context: LaunchContext) -> dict[str, str]:
    """A job that names no image keeps its owner's lasting home on a cluster, and with it what it has downloaded."""
    image, home = context.inputs.image, context.inputs.user_home
    return {"HOME": str(seen(context, home))} if image and image.is_default and home else {}


def _host_environment(spec: BaseJobSpec, context: LaunchContext, scratch: Path) -> dict[str, str]:
    """What an image would have set."""
    host, inputs = context.host, context.inputs
    path = SYSTEM_PATH if inputs.confined else host.env.get("PATH", os.defpath)
    env = {
        **{name: host.env[name] for name in _FROM_SERVER if name in host.env},
        "PATH": path if inputs.environment else f"{host.python.parent}{os.pathsep}{path}",
        "LANG": "C.UTF-8",
        **spec.submitter_env,
    }
    if inputs.user_home or inputs.confined:
        env["HOME"] = str(inputs.user_home or scratch)
    return _activate(inputs.environment, env) if inputs.environment else env


def _activate(root: Path, env: Mapping[str, str]) -> dict[str, str]:
    # Tools go by these variables, so the wrong one, or the submitter's, would have them install elsewhere.
    variable = "CONDA_PREFIX" if os.path.isdir(root / "conda-meta") else "VIRTUAL_ENV"
    kept = {name: value for name, value in env.items() if name != "VIRTUAL_ENV" and not name.startswith("CONDA_")}
    return kept | {variable: str(root), "PATH": f"{root / 'bin'}{os.pathsep}{env['PATH']}"}
