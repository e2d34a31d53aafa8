"""The variables that every replica gets. Nothing else of the server's or the submitter's environment reaches it."""

import os
from collections.abc import Mapping

from trainshed.launch.model import LaunchContext
from trainshed.scheduler.model import Slot
from trainshed.spec.job import BaseJobSpec

_FROM_SERVER = ("HOME", "USER", "LOGNAME", "TZ")


def replica_environment(
    spec: BaseJobSpec, context: LaunchContext, slot: Slot, kind_env: Mapping[str, str], processes: int = 1
) -> dict[str, str]:
    """`kind_env` is what the job's kind or framework adds; the job's own `env` wins over it."""
    host, folder = context.host, context.folder
    return {
        **{name: host.env[name] for name in _FROM_SERVER if name in host.env},
        "PATH": f"{host.python.parent}{os.pathsep}{host.env.get('PATH', os.defpath)}",
        "LANG": "C.UTF-8",
        # Python would otherwise hold back output that goes to a pipe.
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": str(max(slot.millicpus // 1000 // processes, 1)),
        "TRAINSHED_TENSORBOARD_DIR": str(folder.output / "tensorboard"),
        **spec.submitter_env,
        **kind_env,
        **spec.env,
        "TRAINSHED_JOB_ID": context.job_id,
        "TRAINSHED_ATTEMPT": str(context.attempt),
        "TRAINSHED_OUTPUT_DIR": str(folder.output),
        "TRAINSHED_CACHE_DIR": str(folder.cache(context.attempt) / slot.replica),
        "TRAINSHED_METRICS_FILE": str(folder.replica(context.attempt, slot.replica).metrics_inbox),
    }
