"""The supervisor that is forked ahead of its replica."""

import psutil
import pytest

from tests.harness import eventually
from trainshed.backends.local.spawning import is_supervisor


@pytest.fixture
def spawner(rig):
    def spawners():
        return [each for each in psutil.Process().children() if is_supervisor(command_line(each), rig.home.jobs)]

    eventually(spawners)
    return spawners()[0]


def command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def is_gone(process):
    return not command_line(process)


def spare_of(rig, spawner):
    rig.backend.addresses([])
    eventually(spawner.children)
    (spare,) = spawner.children()
    return spare


def test_there_is_one_spare_and_it_takes_the_next_replica(rig, spawner):
    spare = spare_of(rig, spawner)
    run = rig.start("echo ready; exec sleep 100").until("ready")
    assert spawner.children() == [spare]
    assert spare.children()
    run.stop()
    eventually(lambda: not spawner.children())


def test_a_replica_starts_although_the_spare_was_killed(rig, spawner):
    (spare := spare_of(rig, spawner)).kill()
    eventually(lambda: not spawner.children() and is_gone(spare))
    assert rig.start("echo ran").output() == "ran\n"


def test_a_spare_ends_with_its_spawner(rig, spawner):
    spare = spare_of(rig, spawner)
    spawner.kill()
    eventually(lambda: is_gone(spare))
    assert rig.start("echo ran").output() == "ran\n"
