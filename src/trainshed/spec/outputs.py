"""The files that a job has written."""

from trainshed.spec.replies import Reply


class OutputFile(Reply):
    name: str
    """Under output/ for TRAINSHED_OUTPUT_DIR, outputs/NAME/ for a named output, or work/ for the working copy."""
    size_bytes: int


class OutputFiles(Reply):
    items: list[OutputFile]
    left_out: list[str]
    """Links, special files, and names that are not plain text. They are never downloaded."""


class Download(OutputFiles):
    folder: str
    """Where the SDK saved them."""
