"""torchrun in containers. The image's torch is the engine's, on a mount."""

import json
import re
from pathlib import Path

import pytest

from tests.harness import ROOT, eventually
from tests.resume.runs import HERE, OFFLINE, TERM, steps_begun
from trainshed.launch.model import Mount

pytestmark = [pytest.mark.containers, pytest.mark.engine, pytest.mark.slow]

TORCHRUN = "python -m torch.distributed.run"
SAVES_WHEN_TOLD = """
import os, signal, sys, time
def save(*_):
    time.sleep(2)
    print("saved")
    sys.exit()
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(1000)
"""


def test_two_containers_train_one_model_and_a_stop_reaches_their_workers(rig, torch_image, tmp_path):
    image, packages = torch_image
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "save.py").write_text(SAVES_WHEN_TOLD)
    (tmp_path / "code" / "train.py").write_text(Path(ROOT, "examples/pytorch_ddp/train.py").read_text())
    inputs = rig.confined(image=image, mounts=(packages, Mount(tmp_path / "code", "/code", True)))
    command = f"{TORCHRUN} /code/train.py --steps=20 && {TORCHRUN} /code/save.py"

    run = rig.start(command, inputs, framework="pytorch", replicas=2)
    eventually(lambda: run.log.count("ready\n") == 2 or any(seen.ending for seen in run.observe()), seconds=170)
    run.stop()
    weights = dict(re.findall(r"rank (\d) of 2 ends with weights (\w+)", run.log))
    assert len(weights) == 2 and weights["0"] == weights["1"], run.log
    assert run.log.count("saved\n") == 2


@pytest.mark.timeout(900)
def test_a_trainer_script_resumes_though_the_image_has_a_pythonpath_and_it_saves_in_tmp(rig, torch_image):
    image, packages = torch_image
    inputs = rig.confined(image=image, mounts=(packages, Mount(HERE, "/script", True)))
    env = OFFLINE | {"PLAN": json.dumps([("step", 13, TERM)])}
    train = "python /script/train.py --output_dir=/tmp/out"
    forget = """python -c 'import shutil; shutil.rmtree("/tmp/out")'"""
    run = rig.start(f"{train} || {forget} && {train}", inputs, env=env, resume="auto")
    assert "Stopped by SIGTERM at step 13 of 24" in run.output(seconds=800)
    assert steps_begun(run.folder.output) == list(range(1, 25))
