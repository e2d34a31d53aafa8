"""What the server answers about jobs. The API, the SDK and the CLI's `--json` share these types."""

from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from trainshed.spec.field_docs import describe_fields
from trainshed.spec.status import ENDED, EndReason, Status

ItemT = TypeVar("ItemT")
Count = Annotated[int, Field(ge=0, lt=2**53)]

# A client keeps, as text, a value that only a later server knows.
OpenStatus = Annotated[Status | str, Field(union_mode="left_to_right")]
OpenEndReason = Annotated[EndReason | str, Field(union_mode="left_to_right")]


class Reply(BaseModel):
    """Keeps fields that it does not know, and writes non-finite numbers as text, so that its JSON is strict."""

    model_config = ConfigDict(
        extra="allow", ser_json_inf_nan="strings", json_schema_extra=describe_fields, defer_build=True
    )


class Page(Reply, Generic[ItemT]):
    items: list[ItemT]
    next_cursor: str | None = None
    """Pass it as `cursor` for the next page. Null on the last."""


class ErrorDetail(Reply):
    code: str
    message: str
    field: str | None = None


class ErrorReply(Reply):
    error: ErrorDetail


class NodeInfo(Reply):
    name: str
    cpu: float
    memory_bytes: int
    gpu: int


class Whoami(Reply):
    """The caller, and what a client needs to know of the server."""

    user: str
    tenant: str
    role: str
    local: bool
    """An administrator on the server's own machine, whose jobs may run in place."""
    version: str
    max_code_bytes: int
    max_upload_bytes: int
    nodes: list[NodeInfo]
    on_cluster: bool = False
    """Jobs run as pods of a Kubernetes cluster."""


class Blob(Reply):
    digest: str
    size_bytes: int


class Replica(Reply):
    """What one replica of the current attempt was given."""

    name: str
    node: str
    cpu: float
    memory_bytes: int | None
    gpus: list[int]
    gpu_compute_percent: int
    gpu_memory_percent: int


class Progress(Reply):
    step: int
    total_steps: int | None = None
    seconds_left: float | None = None
    """An estimate, as of the last step that was reported. Null once the attempt has ended."""


class Job(Reply):
    id: str
    name: str
    kind: str
    status: OpenStatus
    message: str
    """The latest change, in a sentence."""
    end_reason: OpenEndReason | None
    """Why the latest attempt ended."""
    exit_code: int | None
    """That of the first replica to fail, or 128 plus its signal."""
    failed_replica: str | None
    upload_status: str | None = None
    """Of its outputs and logs, once an attempt has ended: `uploading`, `done` or `failed`. Null if it names none."""
    upload_error: str | None = None
    attempt: int
    """From 1; 0 before the first."""
    tenant: str
    project: str
    queue: str
    owner: str
    priority: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    retry_at: datetime | None = None
    """The end of its back-off, while it is queued after a fault."""
    released_at: datetime | None = None
    """Null unless it is in the recycle bin."""
    purge_at: datetime | None = None
    """From when it may be purged from there."""
    run_seconds: float
    """Running time over all attempts."""
    progress: Progress | None
    replicas: list[Replica]
    evaluation_job: str | None
    """The evaluation that this fine-tune queued when it succeeded."""
    output_dir: str | None
    """Null for a remote caller."""
    work_dir: str | None
    """Where the command runs. Null for a remote caller."""
    actions: list[str] = Field(default_factory=list)
    """What the caller's rights and the job's state allow now, such as `stop`, `resume` or `shell`."""
    spec: dict[str, Any]

    @property
    def ended(self) -> bool:
        return self.status in ENDED


class StatusCount(Reply):
    status: OpenStatus
    count: int


class JobSetup(Reply):
    """All but the hyperparameters are a fine-tune's, and null until it has found them out."""

    hyperparameters: dict[str, Any]
    """For a fine-tune: its preset's and its own parameters, what the engine chose, and its overrides."""
    architecture: str | None = None
    revision: str | None = None
    parameters: int | None = None
    """How many the model has."""
    template: str | None = None
    train_rows: int | None = None
    validation_rows: int | None = None
    test_rows: int | None = None


class PurgedJob(Reply):
    id: str
    name: str
    files_removed: bool
    """False if some could not be removed. The server tries again every hour."""


class ExamplePart(Reply):
    text: str
    trained: bool


class FinetuneCheck(Reply):
    """A field is null if it could not be checked, or does not apply."""

    model: str
    revision: str | None
    parameters: int | None
    train_rows: int
    validation_rows: int
    test_rows: int
    steps: int
    rows_per_step: int
    overlap_rows: int | None
    """Rows of the evaluation's dataset whose prompts are trained on."""
    template: str | None
    cut_share: float | None
    """Of the rows, from 0 to 1, that `cutoff_len` cuts. It is measured on at most 5,000."""
    longest_row: int | None
    """In tokens."""
    example: list[ExamplePart] | None
    """One row as the model will see it."""
    memory_bytes: int | None
    """The estimated peak of each process: on its GPU, if it has one."""
    memory_limit_bytes: int | None
    device: str
    computation: str
    warnings: list[str]
    lines: list[str]
    """All of the above, as the job's log will tell it."""
    left_to_job: str | None
    """What only the job's first step will check, and why."""


class JobCheck(Reply):
    """A spec that submission would accept."""

    spec: dict[str, Any]
    replicas: list[Replica]
    """What it would be given on an idle server."""
    finetune: FinetuneCheck | None = None
    notes: list[str] = Field(default_factory=list)
    """What the checks found, such as the size of the inputs."""
    warnings: list[str] = Field(default_factory=list)
    """What does not stop the job, but may not be meant."""
    manifests: list[dict[str, Any]] | None = None
    """If they were asked for: the Kubernetes objects of a first attempt, with secrets hidden."""


class Event(Reply):
    id: int
    time: datetime
    attempt: int
    type: str
    """The status that the job entered, or `progress`, `hang`, `hang_cleared`, `upload` or `priority`."""
    message: str
