"""The cgroup code against an ordinary folder, with the test playing the kernel's part."""

import os
from contextlib import closing

import pytest

from tests.backends.rig import Rig
from tests.harness import eventually
from trainshed.agent.cgroup import delegated_parent
from trainshed.backends.local import backend
from trainshed.backends.protocol import Ending

HOLD = ["python", "-c", "import time; held = b'x' * (60 * 2**20); print('ready'); time.sleep(1000)"]


@pytest.fixture
def unit(tmp_path):
    (tmp_path / "unit").mkdir()
    (tmp_path / "unit" / "cgroup.controllers").write_text("cpu memory\n")
    return tmp_path / "unit"


@pytest.fixture
def rig(unit, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "delegated_parent", lambda: unit)
    with closing(Rig(tmp_path / "home")) as rig:
        yield rig


def test_only_a_delegated_group_with_the_memory_controller_is_used(unit, tmp_path):
    def found(membership):
        (tmp_path / "membership").write_text(membership)
        return delegated_parent(tmp_path, tmp_path / "membership")

    assert found("0::/unit/server\n") is None
    try:
        os.setxattr(unit, "user.delegate", b"1")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    assert found("0::/unit/server\n") == unit
    assert found("0::/unit\n") is found("4:memory:/unit/server\n0::/\n") is None
    (unit / "cgroup.controllers").write_text("cpu\n")
    assert found("0::/unit/server\n") is None


def test_the_command_joins_a_group_and_the_kernels_kill_is_reported(rig, unit):
    run = rig.start(HOLD, memory_bytes=30 * 2**20).until("ready")
    eventually(lambda: "enforced by a cgroup" in run.files.runner_log.read_text())
    (group,) = unit.glob("replica-*")
    assert (group / "memory.max").read_text() == str(30 * 2**20)
    assert f"Started process {(group / 'cgroup.procs').read_text()} " in run.files.runner_log.read_text()
    (group / "memory.peak").write_text("31000000\n")
    (group / "memory.events").write_text("low 0\nmax 9\noom 1\noom_kill 1\n")
    seen = run.finish()
    assert (seen.ending, seen.memory_used_bytes) == (Ending.OUT_OF_MEMORY, 31_000_000)


def test_memory_is_watched_if_no_group_can_be_made(rig, unit):
    (unit / "cgroup.subtree_control").mkdir()
    run = rig.start(HOLD, memory_bytes=30 * 2**20)
    assert run.finish().ending is Ending.OUT_OF_MEMORY
    assert "enforced by watching" in run.files.runner_log.read_text()
