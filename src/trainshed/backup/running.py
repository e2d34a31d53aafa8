"""The jobs that run in a home. They are found by their folders, since a restore may be for a broken database."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from trainshed.backends.local.backend import LocalBackend
from trainshed.backends.local.node import detect_node
from trainshed.backends.protocol import AttemptKey, Backend, Phase
from trainshed.home import Home
from trainshed.jobfolder.layout import JobFolder

_POLL_SECONDS = 0.1


def running_jobs(home: Home) -> list[str]:
    with _backend(home) as backend:
        return [key.job_id for key in _alive(backend, _last_attempts(home))]


def stop_running_jobs(home: Home) -> list[str]:
    """Each gets its grace period. Returns their ids once all their processes are gone."""
    with _backend(home) as backend:
        alive = stopped = _alive(backend, _last_attempts(home))
        while alive:
            for key in alive:
                backend.stop(key)
                _tell_pods(JobFolder(home.jobs, key.job_id), key)
            time.sleep(_POLL_SECONDS)
            alive = _alive(backend, alive)
        for key in stopped:
            backend.remove(key)
    return [key.job_id for key in stopped]


@contextmanager
def _backend(home: Home) -> Iterator[Backend]:
    with closing(LocalBackend(detect_node(1, None, 0, home.jobs), home.jobs, home.doorbell)) as backend:
        yield backend


def _tell_pods(folder: JobFolder, key: AttemptKey) -> None:
    """A pod's supervisor holds the same lock as a local one, but takes its orders from another folder."""
    for name in key.replicas:
        with suppress(FileNotFoundError):
            folder.orders(key.number, name).stop_request.touch()


def _last_attempts(home: Home) -> list[AttemptKey]:
    keys = []
    for path in sorted(home.jobs.glob("*")):
        folder = JobFolder(home.jobs, path.name)
        with suppress(OSError, ValueError):
            number = int(folder.attempt_file.read_bytes())
            replicas = folder.replica(number, "any").folder.parent.iterdir()
            keys.append(AttemptKey(path.name, number, tuple(replica.name for replica in replicas)))
    return keys


def _alive(backend: Backend, keys: list[AttemptKey]) -> list[AttemptKey]:
    return [key for key, seen in backend.observe(keys).items() if any(each.phase is Phase.ALIVE for each in seen)]
