"""The server without its API, driven a pass at a time, with a clock that the test moves."""

import time
from contextlib import contextmanager

from tests.databases import new_database_url
from tests.harness import eventually
from trainshed.home import Home
from trainshed.launch.model import Addresses
from trainshed.scheduler.model import Slot, Start
from trainshed.server import open_platform
from trainshed.services import attempts, jobs
from trainshed.services.accounts import authenticate, set_up_owner
from trainshed.services.submission import submit_job
from trainshed.settings import Settings


class Platform:
    def __init__(self, folder):
        self.home = Home(folder)
        self.home.create()
        self.database_url = new_database_url()
        self.skipped_seconds = 0

    @contextmanager
    def running(self, **settings):
        clock = lambda: time.time() + self.skipped_seconds  # noqa: E731
        with open_platform(
            self.home, Settings(**{"cpus": 1, "retry_backoff": 0, **settings}, database_url=self.database_url), clock
        ) as (
            self.ctx,
            self.controller,
        ):
            self.caller = authenticate(self.ctx, set_up_owner(self.ctx), same_machine=True)
            yield

    def submit(self, command, **fields):
        return submit_job(self.ctx, self.caller, {"kind": "training", "command": command, **fields})

    def get(self, job):
        return jobs.get_job(self.ctx, self.caller, job.id)

    def until(self, job, status):
        def reached():
            self.controller.run_pass()
            return self.get(job).status == status

        eventually(reached)
        return self.get(job)

    def admit_only(self, job):
        attempts.admit(
            self.ctx, Start(job.id, (Slot("worker", 0, "local", 1000, None, ()),)), Addresses("127.0.0.1", 1), ()
        )
