"""What a supervisor is told to record about its replica, beside how it ends."""

from dataclasses import dataclass, field

DEFAULT_MAX_LOG_BYTES = 2**30


@dataclass(frozen=True)
class Watch:
    max_log_bytes: int = DEFAULT_MAX_LOG_BYTES
    #: Look for metrics and progress in what the job prints.
    reads_output: bool = False
    #: The user's regular expressions, for lines of other forms.
    patterns: list[str] = field(default_factory=list)
    #: Folders of the job's own to search for event files. Replicas share them, so only the first is given any.
    own_folders: list[str] = field(default_factory=list)
    #: The folder of a job that runs in place, where others may write too.
    shared_folder: str | None = None
    #: Lasts over the attempts, so that a count which starts again with each epoch runs on after a resume.
    counts_file: str | None = None
    #: The replica's cards, as NVML numbers them.
    gpus: list[int] = field(default_factory=list)
    #: Other jobs may be on those cards too.
    shares_gpus: bool = False
    #: As in a pod, where NVML numbers them from 0 and `gpus` only labels them.
    sees_only_own_gpus: bool = False
