"""What is sent and answered about backups."""

from datetime import datetime

from trainshed.spec.fields import Input
from trainshed.spec.replies import Reply
from trainshed.spec.units import Size


class BackupRequest(Input):
    outputs: bool = True
    """Without them, jobs' outputs and working copies, and users' home folders, are left out."""
    max_output_size: Size | None = None
    """Leave out only those of these folders that are larger."""

    @property
    def max_output_bytes(self) -> int | None:
        return self.max_output_size if self.outputs else 0


class BackupFile(Reply):
    file: str
    """On the server's machine."""
    size_bytes: int
    created_at: datetime


class Backup(BackupFile):
    version: str
    """The release that made it."""
    scope: str
    """`home`; or `database` for one made before an upgrade, which holds only that and the key to its secrets."""
    files: int
    jobs: int
    unfinished_jobs: list[str]
    left_out: list[str]
    """The bulky folders that were left out as asked."""
    missed: dict[str, str]
    """What jobs wrote that could not be taken, each with the reason."""


class Restoration(Reply):
    backup: Backup
    replaced: str | None
    """The folder that now has what the home and its database held. Null if they held nothing."""
    stopped_jobs: list[str]
    """Those that were running here."""
    config_file: str | None
    """The backup's settings, if they differ from this home's. They are not applied."""
    server_url: str | None = None
    """Set if the server was started again."""
