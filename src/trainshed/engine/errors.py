"""The one error that a fine-tune or an evaluation ends on without a traceback."""

_CAUSES_BY_FIELD = {
    "dataset": "unsuitable_dataset",
    "labels": "unsuitable_dataset",
    "metrics": "unsuitable_dataset",
    "overrides": "invalid_setting",
    "parameters": "invalid_setting",
    "template": "invalid_setting",
}


class JobError(Exception):
    """Something that the job's owner can put right. The message says what is wrong and what to do."""

    #: What `job explain` calls it: a code of diagnosis/causes.py.
    cause = "engine_refused"

    def __init__(self, message: str, field: str | None = None, *, cause: str | None = None) -> None:
        """`field` is the setting at fault, for a check that is made at submission."""
        super().__init__(message)
        self.field = field
        self.cause = cause or _CAUSES_BY_FIELD.get((field or "").partition(".")[0], self.cause)


class Unreachable(JobError):
    """A hub does not answer just now, which is no fault of the job's."""

    cause = "unreachable"


class UnsuitableDataset(JobError):
    cause = "unsuitable_dataset"
