"""What the server and a pod's supervisor agree on. A pod keeps the code that it began with through an upgrade."""

import hmac
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path("/.trainshed")
#: The supervisor's code and its Python.
RUNTIME = ROOT / "runtime"
#: The job's whole folder, read-only.
JOB = ROOT / "job"
#: The replica's folder. The job runs as the same user as its supervisor, and so can write there too.
RECORDS = ROOT / "records"
#: On the node, for a FIFO, which a shared file system may not have.
PRIVATE = ROOT / "private"
SECRETS = ROOT / "secrets"
SECRETS_FILE = "variables.json"
LAST_MESSAGE = Path("/dev/termination-log")

#: Names a folder that goes first on the image's PATH.
PATH_VARIABLE = "TRAINSHED_PATH_PREFIX"
TERMINAL_PORT = 8471
CHALLENGE_BYTES = 32


class OrderFiles:
    """What the server tells one replica. The pod cannot write to this folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.plan = folder / "plan.json"
        self.pod_plan = folder / "pod.json"
        #: As in `ReplicaFiles`.
        self.stop_request = folder / "stop"
        self.kill_request = folder / "kill"


@dataclass(frozen=True)
class PodPlan:
    """What a supervisor needs in a pod, beside its `Plan`."""

    #: Whoever opens a terminal must know it.
    terminal_key: str = field(repr=False)
    #: The command starts once all of these resolve. The first is its own, for which it waits only so long.
    host_names: list[str]
    lookup_seconds: float
    #: Where the job's user is not the server's: the folders that both must be able to change.
    shared_folders: list[str]
    memory_limit_bytes: int | None
    #: By host name. A replica that has finished is not waited for, since its name never resolves again.
    state_files: dict[str, str]


def answer_to(challenge: bytes, key: str) -> bytes:
    return hmac.digest(key.encode(), challenge, "sha256")
