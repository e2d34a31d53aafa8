"""Merging a job into an algorithm, and changing a spec by path."""

import pytest

from trainshed.client.draft import Draft
from trainshed.spec.algorithms import fill_template, parse_template
from trainshed.spec.changes import apply_changes
from trainshed.spec.errors import InvalidInput
from trainshed.spec.jobfile import read_setting
from trainshed.spec.parse import dump_spec, parse_spec

TEMPLATE = {
    "kind": "training",
    "boot_file": "train.py",
    "code": "s3://bucket/code",
    "image": "torch",
    "hyperparameters": {"lr": 0.1, "layers": [1, 2], "optimizer.beta": 0.9, "schedule": {"warmup": 5, "decay": 1}},
    "resources": {"cpu": 2, "gpu": 1},
    "mounts": [{"storage": "data", "path": "/data"}],
    "inputs": {"data": "s3://bucket/data"},
    "outputs": {"model": {"path": "s3://bucket/out", "predownload": True}},
}


def test_a_job_gives_only_what_differs():
    job = {
        "hyperparameters": {"lr": 0.2, "layers": [3], "optimizer.beta": None, "schedule": {"decay": 2}},
        "resources": {"gpu": 2},
        "outputs": {"model": "s3://bucket/mine"},
    }
    assert fill_template(TEMPLATE, job) == TEMPLATE | {
        "hyperparameters": {"lr": 0.2, "layers": [3], "schedule": {"warmup": 5, "decay": 2}},
        "resources": {"cpu": 2, "gpu": 2},
        "inputs": {"data": {"path": "s3://bucket/data"}},
        "outputs": {"model": {"path": "s3://bucket/mine", "predownload": True}},
    }


def test_a_setting_replaces_its_alternatives():
    job = {"flavor": "big", "command": "true", "environment": "conda", "inputs": {"data": {"dataset": "rows"}}}
    spec = parse_spec(fill_template(TEMPLATE, job))
    assert (spec.resources.is_given, spec.boot_file, spec.image, spec.inputs["data"].path) == (False, None, None, None)
    with pytest.raises(InvalidInput, match="of the kind training"):
        fill_template(TEMPLATE, {"kind": "finetune"})


def test_a_fine_tune_may_leave_its_model_and_dataset_open_and_is_still_checked():
    assert parse_template({"kind": "finetune", "preset": "fast"}).preset == "fast"
    assert parse_template({"kind": "evaluation", "lowercase": True}).lowercase
    assert fill_template({"kind": "finetune", "evaluate": {"max_samples": 5}}, {"evaluate": True})["evaluate"] == {
        "max_samples": 5
    }
    for wrong in ({"kind": "finetune", "preset": "fats"}, {"kind": "training"}, TEMPLATE | {"algorithm": "other"}):
        with pytest.raises(InvalidInput):
            parse_template(wrong)


@pytest.mark.parametrize(
    ("settings", "key", "expected"),
    [
        (["image=3.10"], "image", "3.10"),
        (["image=null", "requirements=[numpy==2.10, scipy]"], "requirements", ["numpy==2.10", "scipy"]),
        (["boot_file=null", "command=echo a: b"], "command", "echo a: b"),
        (["image=", "environment=conda"], "environment", "conda"),
        (["inputs.data="], "inputs", {}),
        (
            ["hyperparameters.lr=", "hyperparameters.optimizer.beta=null", "hyperparameters.schedule=null"],
            "hyperparameters",
            {"layers": [1, 2]},
        ),
        (["user=1000:100"], "user", "1000:100"),
        (["annotations.example.com/team=007"], "annotations", {"example.com/team": "007"}),
        (["mounts.0.read_only=true"], "mounts", [{"storage": "data", "path": "/data", "read_only": True}]),
        (["inputs.data.pass_as=variable"], "inputs", {"data": {"pass_as": "variable", "path": "s3://bucket/data"}}),
        (
            ["hyperparameters.optimizer.beta=0.5", "hyperparameters.model.depth=3", "hyperparameters.schedule.decay=2"],
            "hyperparameters",
            TEMPLATE["hyperparameters"]
            | {"optimizer.beta": 0.5, "model.depth": 3, "schedule": {"warmup": 5, "decay": 2}},
        ),
    ],
)
def test_set_reaches_every_kind_of_setting(settings, key, expected):
    assert dump_spec(parse_spec(apply_changes(TEMPLATE, dict(map(read_setting, settings)))))[key] == expected


def test_set_refuses_a_position_that_is_not_there():
    with pytest.raises(InvalidInput, match="from 0 to 0"):
        apply_changes(TEMPLATE, {"mounts.1.path": "/x"})


def test_set_refuses_to_remove_a_misspelt_name_and_leaves_an_algorithms_to_the_merge():
    with pytest.raises(InvalidInput, match=r"no such setting to remove\. Did you mean 'layers'"):
        Draft(TEMPLATE).with_changes({"hyperparameters.layer": None})
    job = Draft({"inputs": {"data": "s3://bucket/mine"}}).with_changes({"algorithm": "saved", "inputs.data": None})
    assert fill_template(TEMPLATE, job.data)["inputs"] == {}
