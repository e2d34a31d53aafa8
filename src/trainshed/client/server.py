"""`client.server`."""

from trainshed.client.connection import Connection
from trainshed.spec.backup import Backup, BackupFile
from trainshed.spec.health import Health
from trainshed.spec.replies import Page


class Server:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def health(self) -> Health:
        return self._connection.call(Health, "GET", "/server/health")

    def back_up(self, *, outputs: bool = True, max_output_size: str | None = None) -> Backup:
        """Into the folder of backups in the server's home. Returns when it is whole."""
        body = {"outputs": outputs, "max_output_size": max_output_size}
        return self._connection.call_once(Backup, "POST", "/server/backups", body=body, patience_seconds=None)

    def backups(self) -> Page[BackupFile]:
        """Newest first."""
        return self._connection.call(Page[BackupFile], "GET", "/server/backups")
