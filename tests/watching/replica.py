"""A recorder in the test's own process, and what the server reads of it."""

from trainshed.agent.recorder import Recorder
from trainshed.agent.watch import Watch
from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.jobfolder.layout import JobFolder
from trainshed.jobfolder.progress import read_progress


def points(metrics):
    return {series.name: dict(zip(series.steps, series.values, strict=True)) for series in metrics.series}


class Replica:
    def __init__(self, root, attempt=1, secrets=(), **watch):
        self.folder, self._attempt = JobFolder(root, "job"), attempt
        self.files = self.folder.replica(attempt, "worker-0")
        self.files.metrics_inbox.parent.mkdir(parents=True)
        self.folder.output.mkdir(exist_ok=True)
        watch = {"reads_output": True, "own_folders": [str(self.folder.output)]} | watch
        self.recorder = Recorder(self.files, secrets, Watch(**watch))

    def end(self, printed=""):
        self.recorder.job_output(printed.encode())
        self.recorder.finish()
        assert self.files.runner_log.read_text() == ""
        return self

    @property
    def metrics(self):
        return read_metrics(self.folder, dict.fromkeys(range(1, self._attempt + 1), ("worker-0",)), None)

    @property
    def points(self):
        return points(self.metrics)

    @property
    def progress(self):
        progress = read_progress([self.files])
        return progress and (progress.step, progress.total_steps)
