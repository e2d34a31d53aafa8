"""What the users of the chaos test do. Each story submits its jobs, and says how they must end."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.harness import eventually
from trainshed import Client
from trainshed.client.connection import Disconnected
from trainshed.spec.errors import NotFound

GPUS = 4
SCRIPT = Path(__file__).with_name("chaos_job.sh")
_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Expected:
    #: `purged` for a job that must be gone.
    status: str
    id: str
    #: Where that is certain: how many attempts fail.
    faults: int | None = None


class User:
    def __init__(self, address, folder, chance, give_up: threading.Event):
        self.client, self.folder, self.chance, self.give_up = (
            Client(address.url, address.token),
            folder,
            chance,
            give_up,
        )
        self.jobs, self.expected = self.client.jobs, {}

    def until(self, condition):
        """Asks again and again, through any absence of the server."""

        def attempt():
            assert not self.give_up.wait(0.1), "another part of the test has failed"
            with suppress(Disconnected):
                return condition()

        return eventually(attempt, _PATIENCE_SECONDS)

    def submit(self, name, *, gated=False, failures=0, replicas=1, gpu=None, **fields):
        chance = self.chance
        env = {
            "CHAOS_FOLDER": str(self.folder),
            "NAME": name,
            "WORK_SECONDS": chance.choice([0, 0, 0.1, 0.5]),
            "STUBBORN": "yes" * (chance.random() < 0.25),
            "GATED": "yes" * gated,
            "FAILURES": failures,
            "FAILING_RANK": chance.randrange(replicas),
        }
        spec = {"kind": "training", "name": name, "command": f"exec bash {SCRIPT} $RANK", "env": env}
        spec |= {"replicas": replicas, "resources": {"gpu": chance.randint(0, 1) if gpu is None else gpu, "cpu": 1}}
        if chance.random() < 0.3:
            spec["outputs"] = {"out": {"path": f"storage://results/{name}", "pass_as": "variable"}}
        return self.until(lambda: self.jobs.create(spec | {"grace_period": "0.3s"} | fields, request_key=name))

    def expect(self, job, status, faults=None):
        self.until(lambda: self.jobs.wait(job.id, timeout_seconds=2).ended)
        self.expected[job.name] = Expected(status, job.id, faults)

    def see_running(self, job):
        self.until(lambda: self.jobs.get(job.id).status not in ("queued", "starting"))

    def open_gate(self, job):
        (self.folder / "gates" / job.name).touch()


def succeed(user, name):
    user.expect(user.submit(name, replicas=user.chance.choice([1, 1, 2, 3])), "succeeded", 0)


def fail_then_succeed(user, name):
    failures = user.chance.randint(1, 2)
    user.expect(user.submit(name, failures=failures, retries=2, replicas=user.chance.randint(1, 3)), "succeeded")


def fail_for_good(user, name):
    retries = user.chance.randint(0, 2)
    job = user.submit(name, failures=1000, retries=retries, replicas=user.chance.randint(1, 2))
    user.expect(job, "failed", retries + 1)
    if user.chance.random() < 0.3:
        user.until(lambda: user.jobs.resume(job.id))
        user.expect(job, "failed")
        # A resume whose answer was lost is sent again, and may by then find that the job has failed anew.
        events = user.until(lambda: user.jobs.events(job.id)).items
        user.expect(job, "failed", (1 + sum(event.message.startswith("Resumed") for event in events)) * (retries + 1))


def stop(user, name):
    job = user.submit(name, gated=True, replicas=user.chance.randint(1, 2), retries=1)
    if user.chance.random() < 0.7:
        user.see_running(job)
    force = user.chance.random() < 0.3
    user.until(lambda: user.jobs.stop(job.id, force=force))
    user.expect(job, "stopped", 0)
    return job


def stop_and_resume(user, name):
    job = stop(user, name)
    user.until(lambda: user.jobs.resume(job.id))
    user.open_gate(job)
    user.expect(job, "succeeded", 0)


def time_out(user, name):
    user.expect(user.submit(name, gated=True, timeout="0.5s", retries=1), "stopped", 0)


def preempt(user, name):
    victim = user.submit(name, gated=True, priority="low", gpu=1)
    user.see_running(victim)
    user.expect(user.submit(f"{name}-claimant", priority="high", gpu=GPUS), "succeeded", 0)
    user.open_gate(victim)
    user.expect(victim, "succeeded", 0)


def purge(user, name):
    job = user.submit(name)
    user.expect(job, "purged")
    user.until(lambda: user.jobs.release(job.id))
    with suppress(NotFound):  # the answer was lost with the server
        user.until(lambda: user.jobs.purge(job.id))


#: Each with the number of jobs that it submits. One round of them is 20 jobs.
STORIES = [
    *[(succeed, 1)] * 5,
    *[(fail_then_succeed, 1)] * 3,
    *[(fail_for_good, 1), (stop, 1), (stop_and_resume, 1), (preempt, 2)] * 2,
    (time_out, 1),
    (purge, 1),
]
