"""The one error that a fine-tune or an evaluation ends on without a traceback."""


class JobError(Exception):
    """Something that the job's owner can put right. The message says what is wrong and what to do."""

    def __init__(self, message: str, field: str | None = None) -> None:
        """`field` is the setting at fault, for a check that is made at submission."""
        super().__init__(message)
        self.field = field


class Unreachable(JobError):
    """A hub does not answer just now, which is no fault of the job's."""
