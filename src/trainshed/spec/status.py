"""The words for where a job stands and why an attempt ended."""

from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class EndReason(StrEnum):
    COMPLETED = "completed"
    ERROR = "error"
    START_FAILED = "start_failed"
    OUT_OF_MEMORY = "out_of_memory"
    HUNG = "hung"
    PREEMPTED = "preempted"
    EVICTED = "evicted"
    NODE_LOST = "node_lost"
    STOPPED = "stopped"
    TIMEOUT = "timeout"
    UPLOAD_FAILED = "upload_failed"


class UploadStatus(StrEnum):
    UPLOADING = "uploading"
    DONE = "done"
    FAILED = "failed"


class JobAction(StrEnum):
    STOP = "stop"
    PRIORITY = "priority"
    RESUME = "resume"
    RETRY_UPLOAD = "retry_upload"
    RESUBMIT = "resubmit"
    RELEASE = "release"
    RESTORE = "restore"
    PURGE = "purge"
    STACKS = "stacks"
    SHELL = "shell"
    DELETE_CHECKPOINT = "delete_checkpoint"


#: A job holds its resources in exactly these.
ACTIVE = frozenset({Status.STARTING, Status.RUNNING, Status.STOPPING})
ENDED = frozenset({Status.SUCCEEDED, Status.FAILED, Status.STOPPED})
