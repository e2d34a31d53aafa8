"""Cards and their users, against a stand-in for NVML."""

import json
import os
import platform
import shutil
from contextlib import closing
from functools import partial

import psutil
import pytest

from tests.backends.rig import Rig
from tests.backends.stand_in_nvml import pynvml
from tests.harness import eventually
from trainshed.backends.local import backend, gpus
from trainshed.backends.local.gpus import Card, OutsideUse, device_files
from trainshed.backends.local.node import detect_node


@pytest.fixture
def cards(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "pynvml", pynvml)
    monkeypatch.setenv("STAND_IN_NVML", str(tmp_path / "nvml.json"))
    return lambda *cards: (tmp_path / "nvml.json").write_text(json.dumps({"cards": cards}))


def test_the_node_is_described(cards, tmp_path):
    cards({"name": "NVIDIA L4"}, {"name": "NVIDIA L4"}, {"lost": True})
    node = detect_node(None, None, None, tmp_path / "jobs")
    assert (node.name, node.gpus, node.vendor, node.accelerator) == ("local", (0, 1, 2), "nvidia", "NVIDIA L4")
    assert (node.architecture, node.scratch_bytes) == (platform.machine(), shutil.disk_usage(tmp_path).total)


def test_declared_cards_need_no_driver(cards, tmp_path):
    assert (detect_node(None, None, None).gpus, detect_node(None, None, None).vendor) == ((), "")
    with closing(Rig(tmp_path / "home", gpus=2)) as rig:
        (node,) = rig.backend.nodes()
    assert (node.gpus, node.busy_gpus) == ((0, 1), frozenset())


def test_only_an_outsider_that_computes_makes_a_card_busy(cards, inputs, rig):
    # This one has neither the replica's marker nor a parent that has.
    run = rig.start("(env -i setsid sleep 987 &); echo ready; sleep 1000", inputs).until("ready")
    (ours,) = eventually(lambda: [p for p in psutil.Process().children(True) if p.cmdline() == ["sleep", "987"]])
    cards({"compute": [os.getpid()]}, {"compute": [ours.pid]}, {"graphics": [os.getpid()]}, {"lost": True})
    node = detect_node(None, None, None)
    with closing(backend.LocalBackend(node, rig.home.jobs, rig.home.doorbell)) as after_a_restart:
        assert after_a_restart.nodes()[0].busy_gpus == {0}
    with closing(backend.LocalBackend(node, rig.home.path / "elsewhere", rig.home.doorbell)) as another_server:
        assert another_server.nodes()[0].busy_gpus == {0, 1}
    run.stop()


def test_an_answer_lasts_a_second_and_a_dying_process_stays_ours(cards):
    now, ours = [0.0], {os.getpid()}
    use = OutsideUse(ours.__contains__, clock=lambda: now[0])
    cards({"compute": [os.getpid()]}, {})
    assert use.busy([0, 1]) == set()
    ours.clear()
    cards({"compute": [os.getpid()]}, {"compute": [os.getppid()]})
    assert use.busy([0, 1]) == set()
    now[0] = 1.0
    assert use.busy([0, 1]) == {1}


def test_a_confined_job_gets_the_devices_of_its_own_cards(cards, rig, tmp_path, monkeypatch):
    cards({"minor": 3}, {"minor": 2}, {"minor": 1}, {"minor": 0})
    dev = tmp_path / "dev"
    dev.mkdir()
    for name in ("nvidia0", "nvidia1", "nvidia2", "nvidia3", "nvidiactl"):
        (dev / name).touch()
    monkeypatch.setattr(backend, "device_files", partial(device_files, dev=dev))
    script = f"echo $CUDA_VISIBLE_DEVICES $(ls {dev} 2> /dev/null)"
    assert rig.start(script, rig.confined(), gpus=(2, 3)).output() == "0,1 nvidia0 nvidia1 nvidiactl\n"
    assert rig.start(script, rig.confined()).output() == "\n"
    assert rig.start(script, gpus=(2, 3)).output().startswith("2,3 ")


def test_cards_without_device_files_keep_their_numbers(tmp_path):
    assert device_files([2], [Card("", None)], tmp_path) == ([], [2])
