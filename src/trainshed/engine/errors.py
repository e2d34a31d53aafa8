"""The one error that a fine-tune or an evaluation ends on without a traceback."""


class JobError(Exception):
    """Something that the job's owner can put right. The message says what is wrong and what to do."""
