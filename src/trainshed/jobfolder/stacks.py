"""Asks supervisors for stacks, and reads their replies. `agent.stack_door` is the other end."""

import contextlib
import json
import time
from collections.abc import Mapping

from pydantic import BaseModel, Field, ValidationError

from trainshed.agent.records import ReplicaFiles
from trainshed.agent.stacks import MAX_SECONDS
from trainshed.jobfolder.layout import read_end

_MAX_REPLY_BYTES = 2**24
_PATIENCE_SECONDS = MAX_SECONDS + 10
_GLANCE_SECONDS = 0.05


class Answer(BaseModel):
    """One process's. It is the job's own word."""

    pid: int = Field(ge=0, lt=2**32)
    ancestors: list[int] = Field(default_factory=list)
    #: RANK:LOCAL_RANK, of which either may be empty.
    rank: str = ""
    main: str = ""
    others: str = ""
    problem: str = ""


class _Reply(BaseModel):
    id: str
    processes: list[Answer]


def ask_for_stacks(replicas: Mapping[str, ReplicaFiles]) -> dict[str, list[Answer] | str]:
    """Each replica's answers, or why there are none, as a clause. It may take half a minute."""
    results: dict[str, list[Answer] | str] = dict.fromkeys(replicas, "did not answer")
    waiting = {name: _read(files) for name, files in replicas.items()}
    for name, files in replicas.items():
        try:
            with contextlib.suppress(FileExistsError):  # so a link that a pod has put there is not followed
                files.stacks_request.touch(exist_ok=False)
        except OSError as error:
            results[name] = f"could not be asked ({error.strerror})"
            del waiting[name]
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while waiting and time.monotonic() < give_up_at:
        time.sleep(_GLANCE_SECONDS)
        for name, earlier in list(waiting.items()):
            if (reply := _read(replicas[name])) != earlier:
                with contextlib.suppress(ValidationError):
                    results[name] = _Reply.model_validate_json(reply).processes
                del waiting[name]
            elif _has_ended(replicas[name]):
                results[name] = "has already ended"
                del waiting[name]
    return results


def _read(files: ReplicaFiles) -> bytes:
    return read_end(files.stacks, _MAX_REPLY_BYTES)


def _has_ended(files: ReplicaFiles) -> bool:
    try:
        return bool(json.loads(read_end(files.state, _MAX_REPLY_BYTES))["finished"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False
