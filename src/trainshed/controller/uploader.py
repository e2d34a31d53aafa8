"""Keeps one upload going for each job that has outputs, and tells the controller when a job may end."""

from trainshed.controller.upload import Upload
from trainshed.services import uploads
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.channels import destinations
from trainshed.services.context import Context
from trainshed.services.uploads import UploadResult
from trainshed.spec.status import UploadStatus

#: How long a job that was stopped by force keeps its resources for the upload, which then goes on without them.
_FORCED_SECONDS = 5.0


class Uploader:
    """Used from the controller's thread only. No method waits for a transfer."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._uploads: dict[str, Upload] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._uploads)

    def attend(self, attempt: ActiveAttempt) -> Upload | None:
        """None for a job that has nothing to upload."""
        job_id = attempt.key.job_id
        publishes = attempt.spec.kind == "export"
        if job_id not in self._uploads and (publishes or destinations(attempt.spec, self._ctx.folder(job_id))):
            self._uploads[job_id] = Upload(self._ctx, job_id)
        return self._uploads.get(job_id)

    def result_for(self, attempt: ActiveAttempt, upload: Upload) -> UploadResult | None:
        """For an attempt whose processes are gone. None while it must wait."""
        upload.finish()
        waited_seconds = self._ctx.clock() - (upload.finishing_since or 0)
        if upload.result is None and attempt.kill_requested and waited_seconds > _FORCED_SECONDS:
            return UploadResult(UploadStatus.UPLOADING)
        return upload.result

    def forget(self, job_id: str, result: UploadResult | None) -> None:
        """Once the result is stored."""
        if result is not None and result.status is not UploadStatus.UPLOADING:
            del self._uploads[job_id]

    def attend_ended_jobs(self) -> None:
        for job_id in uploads.late_uploads(self._ctx):
            if job_id not in self._uploads:
                self._uploads[job_id] = Upload(self._ctx, job_id)
            self._uploads[job_id].finish()
            if (result := self._uploads[job_id].result) is not None:
                uploads.conclude_late_upload(self._ctx, job_id, result)
                self.forget(job_id, result)
                self._ctx.wake()  # it may have queued an evaluation

    def close(self) -> None:
        """The next server takes up what is cut short here."""
        for upload in self._uploads.values():
            upload.cancel()
        for upload in self._uploads.values():
            upload.join()
