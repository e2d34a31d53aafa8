"""What replicas use, over time."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.harness import eventually, python
from tests.watching.load import LOAD, MEBIBYTE, check_load, total
from trainshed.agent.usage.history import History, parse


@pytest.fixture(scope="module")
def stand_in_driver(tmp_path_factory, program):
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("stand_in_nvml.c")
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))}


@pytest.mark.slow
@pytest.mark.parametrize("confined", [False, True])
def test_each_replica_is_charged_its_own_use_and_not_its_neighbours(site, program, confined):
    user = site.colleague() if confined and program("bwrap") else site
    job = user.submit('[ $RANK = 1 ] || exec sleep 1000; python -c "$LOAD"', replicas=2, env={"LOAD": LOAD})
    eventually(lambda: user.client.jobs.usage(job.id).replicas)
    check_load(lambda: user.client.jobs.usage(job.id).replicas[1])
    idle = user.client.jobs.usage(job.id).replicas[0]
    assert (total(idle, "cpus") < 0.2, max(idle.memory_bytes) < 10 * MEBIBYTE) == (True, True)
    assert set(idle.sent_bytes_per_second + idle.received_bytes_per_second) == {0}

    merged = site.json("job", "usage", job.id, "--max-points", 1)["replicas"]
    assert [(each["replica"], len(each["times"])) for each in merged] == [("worker-0", 1), ("worker-1", 1)]
    assert "no attempt 2" in site.cli("job", "usage", job.id, "--attempt", 2, code=2).stderr


@pytest.mark.slow
def test_gpus_are_those_of_the_replica_and_a_lost_one_is_null(own_site, stand_in_driver):
    own_site.env |= stand_in_driver
    site = own_site.start("--cpus=4", "--gpus=4")
    job = site.submit("sleep 1000", replicas=2, resources={"gpu": 2})

    def latest():
        cards = [card for replica in site.client.jobs.usage(job.id).replicas for card in replica.gpus]
        return {card.index: (card.percent[-1], card.memory_bytes[-1]) for card in cards if card.percent}

    eventually(lambda: latest() == {0: (10, 2**30), 1: (20, 2**31), 2: (None, None), 3: (40, 2**32)})
    rows = [line.split()[:7] for line in site.cli("job", "usage", job.id).stdout.splitlines()]
    assert ["GPU", "3", "memory", "4", "GiB", "4", "GiB"] in rows
    assert ["GPU", "2", "-", "-", "-", "could", "not"] in rows


def test_on_a_shared_card_only_the_replicas_own_memory_counts(stand_in_driver):
    code = """
import json, os
from trainshed.agent.usage.gpus import Gpus
gpus = Gpus([1], is_shared=True)
while not (values := gpus.since_last({os.getpid()})):
    pass
print(json.dumps(values))
"""
    printed = subprocess.check_output(python(code), env=os.environ | stand_in_driver)
    assert json.loads(printed) == {"gpu1_percent": 20, "gpu1_memory_bytes": MEBIBYTE}


def test_a_long_history_stays_small_and_keeps_its_totals_its_peak_and_its_latest_detail(tmp_path):
    history, count = History(tmp_path / "usage"), 20_000
    for number in range(1, count + 1):
        history.add({"time": 5 * number, "seconds": 5, "cpus": number % 2, "memory_bytes": 9 if number == 77 else 1})
    samples = list(parse((tmp_path / "usage").read_bytes()))
    assert len(samples) < 2000
    assert sum(sample["seconds"] for sample in samples) == 5 * count
    assert sum(sample["seconds"] * sample["cpus"] for sample in samples) == pytest.approx(2.5 * count, rel=0.01)
    assert max(sample["memory_bytes"] for sample in samples) == 9
    assert {sample["seconds"] for sample in samples[-500:]} == {5}
    assert max(sample["seconds"] for sample in samples) < 5 * count / 250
