"""A fine-tune and its evaluation with `image`. The image's LLaMA-Factory is the engine's packages, on a mount."""

import json
from pathlib import Path

import pytest

from tests.engine.jobs import chat, write_lines
from trainshed.launch.model import Mount, TunedModel, Weights

pytestmark = [pytest.mark.containers, pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

JOB = {"kind": "finetune", "model": "/models/tiny", "dataset": "d"}


@pytest.fixture
def given(rig, tiny_model):
    rows = [
        chat(f"{n} {thing}", colour) for thing, colour in (("grass", "green"), ("snow", "white")) for n in range(50)
    ]
    dataset = Path(write_lines(rig.home.path / "records.jsonl", rows))
    return {"dataset": dataset, "mounts": (Mount(tiny_model, "/models/tiny", True),)}


def test_the_images_own_packages_train_and_evaluate(rig, given, torch_image):
    image, packages = torch_image
    mounts = (*given["mounts"], packages)

    inputs = rig.confined(image=image, dataset=given["dataset"], mounts=mounts)
    tuning = rig.start(None, inputs, **JOB, parameters={"epochs": 2, "learning_rate": 1e-2, "batch_size": 4})
    assert "is in /home/ma-user/modelarts/output/adapter" in tuning.output(400)

    tuned = TunedModel(Weights("/models/tiny", tuning.folder.adapter), Weights("/models/tiny"), (tuning.folder,))
    inputs = rig.confined(image=image, tuned=tuned, mounts=mounts)
    evaluation = rig.start(None, inputs, kind="evaluation", finetune_job=tuning.key.job_id)
    evaluation.output(400)
    report = json.loads(evaluation.folder.report.read_text())
    assert report["metrics"]["accuracy"]["value"] > report["baseline"]["accuracy"]["value"]


def test_an_image_is_shown_the_hubs_folders_for_an_export(rig, tiny_model, torch_image):
    image, packages = torch_image
    models = {"tiny@1": Weights(tiny_model, folders=(tiny_model,))}
    export = rig.start(
        None, rig.confined(image=image, models=models, mounts=(packages,)), kind="export", model="tiny@1"
    )
    assert "the same at 100.0%" in export.output(400)


def test_an_image_without_llamafactory_says_so(rig, given, image):
    run = rig.start(None, rig.confined(image=image, **given), **JOB)
    run.finish(200)
    assert "its python3 must have LLaMA-Factory" in run.log.splitlines()[-1]
