"""Memory limits, by watching real processes."""

import pytest

from trainshed.backends.protocol import Ending
from trainshed.diagnosis.outcome import natural_outcome

MIB = 2**20
HOLD = "import time; held = b'x' * (60 * 2**20); time.sleep(1000)"
SHARE = """
import os, time
held = b"x" * (60 * 2**20)
for _ in range(5):
    if os.fork() == 0:
        time.sleep(1.5)
        os._exit(0)
time.sleep(1.5)
"""


def test_the_limit_covers_the_whole_tree(rig, inputs):
    run = rig.start(f'(setsid python -c "{HOLD}" &); python -c "{HOLD}"', inputs, memory_bytes=100 * MIB)
    seen = run.finish()
    assert (seen.ending, seen.exit_code, seen.memory_limit_bytes) == (Ending.OUT_OF_MEMORY, 137, 100 * MIB)
    assert 100 * MIB < seen.memory_used_bytes < 160 * MIB
    outcome = natural_outcome([seen], lambda _: "", 0)
    assert outcome.reason == "out_of_memory"
    assert f"used {seen.memory_used_bytes / MIB:.1f}".removesuffix(".0") in outcome.message
    assert "limit is 100 MiB" in outcome.message


def test_pages_that_processes_share_count_once(rig, inputs):
    assert rig.start(["python", "-c", SHARE], inputs, memory_bytes=100 * MIB).finish().ending is Ending.EXITED


def test_files_in_a_sandboxs_shared_memory_count(rig):
    run = rig.start("head -c 60M /dev/zero > /dev/shm/big; sleep 1000", rig.confined(), memory_bytes=40 * MIB)
    assert run.finish().ending is Ending.OUT_OF_MEMORY


@pytest.mark.parametrize("limit_bytes", [None, 100 * MIB])
def test_only_a_stated_limit_is_enforced(rig, limit_bytes):
    run = rig.start("true", memory_bytes=limit_bytes)
    run.output()
    assert ("memory limit is enforced" in run.files.runner_log.read_text()) == (limit_bytes is not None)
