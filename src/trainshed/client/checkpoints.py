"""`client.checkpoints`. Each call takes a step, "best", "last" or a checkpoint's name."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainshed.client.connection import Connection
from trainshed.client.jobs import job_path
from trainshed.client.outputs import unpack
from trainshed.spec.checkpoints import CheckpointInfo, Checkpoints
from trainshed.spec.outputs import Download


class JobCheckpoints:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self, job_id: str) -> Checkpoints:
        return self._connection.call(Checkpoints, "GET", f"{job_path(job_id)}/checkpoints")

    def csv(self, job_id: str, metrics: Sequence[str] | None = None) -> bytes:
        """The same table for a spreadsheet, with the columns of these metrics or of all."""
        query = {"metric": [*metrics] if metrics else None}
        with self._connection.open("GET", f"{job_path(job_id)}/checkpoints.csv", query=query) as response:
            return response.read()

    def get(self, job_id: str, which: int | str) -> CheckpointInfo:
        return self._connection.call(CheckpointInfo, "GET", f"{job_path(job_id)}/checkpoint", query={"which": which})

    def archive(self, job_id: str, which: int | str) -> Iterator[bytes]:
        """All its files as one .tar, in chunks."""
        with self._connection.open("GET", f"{job_path(job_id)}/checkpoint/archive", query={"which": which}) as response:
            yield from response.iter_bytes()

    def download(self, job_id: str, which: int | str, folder: str | os.PathLike[str]) -> Download:
        """Saves it in the folder, under the name that the job gave it."""
        root = Path(os.path.expanduser(folder)).resolve()
        download = Download(folder=str(root), items=[], left_out=[])
        unpack(self.archive(job_id, which), root, download)
        return download

    def delete(self, job_id: str, which: int | str) -> CheckpointInfo:
        """From the server. A copy in a storage or in the hub stays."""
        return self._connection.call(CheckpointInfo, "DELETE", f"{job_path(job_id)}/checkpoint", query={"which": which})
