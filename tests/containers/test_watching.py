"""Usage and metrics of a replica in a container, whose processes are the engine's children."""

from types import SimpleNamespace

import pytest

from tests.watching.load import LOAD, check_load
from tests.watching.replica import points
from tests.watching.writers import write_simple
from trainshed.agent.usage.history import parse
from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.jobfolder.layout import read_end

pytestmark = [pytest.mark.containers, pytest.mark.slow]

WRITE = """
import os, sys
os.makedirs(os.environ["TRAINSHED_TENSORBOARD_DIR"])
with open(os.environ["TRAINSHED_TENSORBOARD_DIR"] + "/x.tfevents", "wb") as file:
    file.write(bytes.fromhex(sys.argv[1]))
print("step 3 acc=0.5")
"""


def test_usage_and_metrics_are_recorded(rig, inputs, tmp_path):
    events = write_simple(tmp_path / "real", loss=[2]).read_bytes()
    run = rig.start(["python3", "-c", WRITE + LOAD, events.hex()], inputs)

    def usage():
        samples = list(parse(read_end(run.files.usage, 2**20)))
        names = ("seconds", "cpus", "memory_bytes", "sent_bytes_per_second", "received_bytes_per_second")
        return SimpleNamespace(times=samples, **{name: [sample[name] for sample in samples] for name in names})

    check_load(usage)
    run.stop()
    assert points(read_metrics(run.folder, {1: run.key.replicas}, None)) == {"loss": {1: 2}, "acc": {3: 0.5}}
