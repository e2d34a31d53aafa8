"""Variables that the platform, a framework or the system gives a meaning."""

import re

#: By these the replicas of a gang find each other.
RANK_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
#: In a job's `env` it sets the grace period, as on ModelArts.
GRACE_VARIABLE = "MA_TERMINATION_GRACE_PERIOD_SECONDS"

_RESERVED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|IFS|ENV|LANG|TZ|TMPDIR|UID|HOSTNAME|VIRTUAL_ENV|LOCAL_RANK|PYTHON[A-Z]*"
    r"|(TRAINSHED|MA|VC|PET|OMPI|PRTE|OMP|CUDA|GLOO|LD|LC|BASH|CONDA)_.*"
)


def is_per_replica(name: str) -> bool:
    """One value for all replicas of a gang would keep them from meeting."""
    return name in (*RANK_VARIABLES, "TF_CONFIG", "VC_TASK_INDEX", "PET_NODE_RANK")


def is_reserved(name: str) -> bool:
    """A folder's path under this name would break the job."""
    return is_per_replica(name) or _RESERVED.fullmatch(name) is not None
