"""Real PyTorch in the sandbox."""

import json
import re
import tarfile

import pytest

from tests.harness import ROOT
from trainshed.launch.model import Mount, TunedModel, Weights

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(600)]


def test_two_confined_replicas_train_one_model(rig, engine_python, tmp_path):
    with tarfile.open(tmp_path / "code.tar", "w") as archive:
        archive.add(ROOT / "examples/pytorch_ddp/train.py", "train.py")
    inputs = rig.confined(snapshot=tmp_path / "code.tar", environment=engine_python.parents[1].resolve())
    run = rig.start("torchrun train.py --steps=20", inputs, framework="pytorch", replicas=2, code="uploaded")
    weights = dict(re.findall(r"rank (\d) of 2 ends with weights (\w+)", run.output(300)))
    assert weights["0"] == weights["1"]
    assert (run.folder.output / "model.pt").exists()


def test_a_confined_finetune_and_its_evaluation(rig, tiny_model):
    pairs = [(f"{n} {thing}", colour) for thing, colour in (("grass", "green"), ("snow", "white")) for n in range(50)]
    turns = ([{"role": "user", "content": ask}, {"role": "assistant", "content": answer}] for ask, answer in pairs)
    dataset = rig.home.path / "records.jsonl"
    dataset.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in turns))
    mounts = (Mount(tiny_model, "/models/tiny", True),)
    parameters = {"epochs": 2, "learning_rate": 1e-2, "batch_size": 4}

    inputs = rig.confined(dataset=dataset, mounts=mounts)
    tuning = rig.start(
        None, inputs, kind="finetune", model="/models/tiny", dataset="d", parameters=parameters, evaluate=True
    )
    tuning.output(280)
    assert '"loss"' in tuning.files.metrics.read_text()

    tuned = TunedModel(Weights("/models/tiny", tuning.folder.adapter), Weights("/models/tiny"), (tuning.folder,))
    inputs = rig.confined(tuned=tuned, mounts=mounts)
    evaluation = rig.start(None, inputs, kind="evaluation", finetune_job=tuning.key.job_id)
    evaluation.output(280)
    report = json.loads(evaluation.folder.report.read_text())
    assert report["metrics"]["accuracy"]["value"] > report["baseline"]["accuracy"]["value"]
