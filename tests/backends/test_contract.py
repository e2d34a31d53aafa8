"""What every back end promises the controller."""

import os
from contextlib import closing
from dataclasses import replace

import pytest

from tests.cluster.builders import NODE, PLAIN, admitted
from tests.harness import eventually, until_exists
from trainshed.backends.kubernetes.observing import CLUSTER_PREFIX
from trainshed.backends.local.backend import LocalBackend
from trainshed.backends.local.node import detect_node
from trainshed.backends.protocol import AttemptKey, Ending, Phase
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Command, Launch, Mount, ReplicaLaunch
from trainshed.scheduler.model import Slot

KEY = AttemptKey("job", 1, ("worker-0",))


@pytest.fixture(
    params=[
        "process",
        pytest.param("container", marks=pytest.mark.containers),
        pytest.param("pod", marks=pytest.mark.cluster),
    ]
)
def form(request):
    return request.param


@pytest.fixture
def jobs_root(request, form, tmp_path):
    return request.getfixturevalue("cluster").new_folder() if form == "pod" else tmp_path


@pytest.fixture
def folder(jobs_root):
    folder = JobFolder(jobs_root, KEY.job_id)
    folder.work.mkdir(parents=True)
    folder.attempt_file.write_text("1")
    return folder


@pytest.fixture
def new_backend(request, form, jobs_root):
    if form == "pod":
        cluster = request.getfixturevalue("cluster")
        yield lambda: closing(cluster.backend(jobs_root))
        cluster.clear("contract")
        return
    node, engine = detect_node(None, None, None), os.environ["TRAINSHED_CONTAINER_ENGINE"]
    yield lambda: closing(LocalBackend(node, jobs_root, jobs_root / "doorbell", engine))


@pytest.fixture
def backend(new_backend):
    with new_backend() as backend:
        yield backend


def shell(text):
    return Command(("bash", "-c", text), {"PATH": os.defpath})


@pytest.fixture
def launch(request, form):
    image = {"container": lambda: request.getfixturevalue("image"), "pod": lambda: PLAIN}.get(form, lambda: None)()

    def launch(folder, text, setup=None):
        mounts = (Mount(folder.work, str(folder.work), False, is_own=True),) if image else ()
        slot = Slot("worker", 0, NODE, 1000, None, ())
        replica = ReplicaLaunch(slot, shell(text), folder.work, setup and shell(setup), mounts=mounts)
        return Launch((replica,), grace_seconds=30, image=image, admitted=admitted([slot]))

    return launch


def observe(backend):
    """Without the cluster's own events."""
    seen = backend.observe([KEY])[KEY][0]
    return replace(seen, progress=tuple(line for line in seen.progress if not line.startswith(CLUSTER_PREFIX)))


def gone(backend):
    eventually(lambda: observe(backend).phase is Phase.GONE)
    return observe(backend)


def test_starting_again_starts_nothing(backend, folder, launch):
    assert observe(backend).phase is Phase.ABSENT
    once = launch(folder, f"echo ran >> runs; {until_exists('go')}; exit 3")
    backend.start(KEY, once)
    assert observe(backend).phase is Phase.ALIVE
    backend.start(KEY, once)
    (folder.work / "go").touch()
    assert (gone(backend).ending, gone(backend).exit_code) == (Ending.EXITED, 3)
    backend.start(KEY, once)
    assert observe(backend).phase is Phase.GONE
    assert (folder.work / "runs").read_text() == "ran\n"


def test_a_stop_right_after_the_start_is_not_missed(backend, folder, launch):
    backend.stop(KEY)
    assert observe(backend).phase is Phase.ABSENT
    backend.start(KEY, launch(folder, "sleep 1000"))
    backend.stop(KEY)
    assert gone(backend).ending is Ending.INTERRUPTED


def test_another_back_end_finds_and_stops_the_replica(new_backend, folder, launch):
    with new_backend() as first:
        first.start(KEY, launch(folder, "sleep 1000"))
    with new_backend() as second:
        eventually(lambda: observe(second).started_at)
        second.stop(KEY)
        second.stop(KEY)
        assert (gone(second).ending, gone(second).exit_code) == (Ending.INTERRUPTED, 143)


def test_a_replica_ends_itself_when_a_newer_attempt_is_named(backend, folder, launch):
    backend.start(KEY, launch(folder, "sleep 1000"))
    eventually(lambda: observe(backend).started_at)
    folder.attempt_file.write_text("2")
    assert gone(backend).ending is Ending.INTERRUPTED


def test_set_up_reports_progress_and_its_failure_is_a_failure_to_start(backend, folder, launch):
    backend.start(KEY, launch(folder, "touch ran", setup="echo one; echo detail >&2; echo No network.; exit 1"))
    seen = gone(backend)
    assert (seen.progress, seen.ending, seen.detail) == (("one", "No network."), Ending.START_FAILED, "No network.")
    assert "detail" in folder.replica(1, "worker-0").runner_log.read_text().splitlines()
    assert not (folder.work / "ran").exists()


def test_a_stop_during_set_up_keeps_the_command_from_starting(backend, folder, launch):
    backend.start(KEY, launch(folder, "touch ran", setup="echo building; sleep 1000"))
    eventually(lambda: observe(backend).progress)
    backend.stop(KEY)
    assert (gone(backend).ending, gone(backend).started_at) == (Ending.INTERRUPTED, None)
    assert not (folder.work / "ran").exists()


def test_remove_frees_scratch_space_and_keeps_logs(backend, folder, launch):
    backend.start(KEY, launch(folder, "echo kept"))
    gone(backend)
    folder.drafts(1).mkdir(parents=True)
    backend.remove(KEY)
    backend.remove(KEY)
    assert not folder.cache(1).exists()
    assert folder.replica(1, "worker-0").model_log.read_text() == "kept\n"


def test_set_up_does_not_run_among_the_jobs_files(backend, folder, launch):
    backend.start(KEY, launch(folder, "true", setup="pwd"))
    assert gone(backend).progress[0] == "/"
