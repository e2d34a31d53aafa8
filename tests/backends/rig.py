"""Runs jobs as the controller does, without a server: compile, stage, start, observe."""

import itertools
import os
import threading
from dataclasses import dataclass, replace

from tests.harness import eventually
from trainshed.backends.local.backend import LocalBackend
from trainshed.backends.local.node import detect_node
from trainshed.backends.protocol import AttemptKey, Phase
from trainshed.home import Home
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.compile import compile_launch
from trainshed.launch.model import Inputs, LaunchContext
from trainshed.scheduler.model import Slot
from trainshed.server import _host
from trainshed.spec.parse import parse_spec
from trainshed.storage.staging import stage


@dataclass
class Run:
    backend: LocalBackend
    key: AttemptKey
    folder: JobFolder

    @property
    def files(self):
        return self.folder.replica(1, self.key.replicas[0])

    @property
    def log(self):
        logs = (self.folder.replica(1, name).model_log for name in self.key.replicas)
        return "".join(log.read_text() for log in logs if log.exists())

    def observe(self):
        return self.backend.observe([self.key])[self.key]

    def until(self, text):
        eventually(lambda: text in self.log or all(seen.phase is Phase.GONE for seen in self.observe()))
        assert text in self.log, (self.observe(), self.log)
        return self

    def finish(self, seconds=60):
        eventually(lambda: all(seen.phase is Phase.GONE for seen in self.observe()), seconds=seconds)
        return self.observe()[0]

    def stop(self):
        self.backend.stop(self.key)
        return self.finish()

    def output(self, seconds=60):
        seen = self.finish(seconds)
        assert [each.exit_code for each in self.observe()] == [0] * len(self.key.replicas), (seen.detail, self.log)
        return self.log


class Rig:
    def __init__(self, path, gpus=None):
        self.home = Home(path)
        self.home.create()
        self.home.database_file.write_text("the database")
        self.user_home = self.home.path / "homes" / "ada"
        engine = os.environ["TRAINSHED_CONTAINER_ENGINE"]
        self.backend = LocalBackend(detect_node(None, None, gpus), self.home.jobs, self.home.doorbell, engine)
        self._runs = []
        self._numbers = itertools.count()

    def start(self, command=None, inputs=None, memory_bytes=None, gpus=(), adjust=lambda launch: launch, **fields):
        spec = parse_spec({"kind": "training", "command": command} | fields if command else fields)
        inputs = inputs or Inputs()
        slots = tuple(Slot("worker", n, "local", 1000, memory_bytes, gpus) for n in range(fields.get("replicas", 1)))
        key = AttemptKey(f"job{next(self._numbers)}", 1, tuple(slot.replica for slot in slots))
        folder = JobFolder(self.home.jobs, key.job_id)
        context = LaunchContext(key.job_id, 1, folder, slots, self.backend.addresses([]), inputs, _host())
        launch = adjust(compile_launch(spec, context))
        stage(folder, 1, inputs.snapshot, launch.files, threading.Event())
        self.backend.start(key, launch)
        self._runs.append(Run(self.backend, key, folder))
        return self._runs[-1]

    def confined(self, **changes):
        return replace(Inputs(user_home=self.user_home, confined=True), **changes)

    def close(self):
        for run in self._runs:
            run.stop()
        self.backend.close()
