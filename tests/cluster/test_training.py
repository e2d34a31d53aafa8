"""Real frameworks and the real engine in pods. The image's packages are a mounted folder."""

import json
import re
from contextlib import closing

import pytest

from tests.cluster.builders import ENGINE_IMAGE
from tests.engine.jobs import COLOURS
from tests.frameworks.environment import frameworks_root
from tests.frameworks.examples import check_example_trains
from tests.frameworks.image import frameworks_image
from tests.harness import ROOT, eventually, stored_files
from tests.judges.stand_in import StandInJudge
from trainshed.client.draft import Draft

pytestmark = [pytest.mark.cluster, pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

ONE_CPU = {"cpu": 1}


@pytest.fixture(scope="module")
def packages(_common_kube, cluster, build_image, program):
    cluster.load_image(frameworks_image(build_image, program, tags=[ENGINE_IMAGE]))
    root = str(frameworks_root())
    return {"storage": _common_kube.client.storages.create("frameworks", path=root).name, "path": root}


def test_two_pods_train_one_model_with_ddp(kube, packages):
    changes = {"image": ENGINE_IMAGE, "mounts": [packages], "hyperparameters.steps": 48}
    draft = Draft.from_file(ROOT / "examples/pytorch_ddp/job.yaml").with_changes(changes)
    job = succeeded(kube, kube.client.jobs.create(draft))
    weights = dict(re.findall(r"rank (\d) of 2 ends with weights (\w+)", "\n".join(kube.lines(job))))
    loss = next(each.values for each in kube.client.jobs.metrics(job.id).series if each.name == "eval_loss")
    assert weights["0"] == weights["1"] and loss[-1] < loss[0] * 0.75


@pytest.mark.parametrize("example", ["mpi", "deepspeed", "tensorflow"])
def test_two_pods_train_one_model(kube, packages, example):
    check_example_trains(kube, example, {"image": ENGINE_IMAGE, "mounts": [packages]})


@pytest.fixture(scope="module")
def member(_common_kube, packages):
    """Every job of theirs mounts the packages."""
    member = _common_kube.colleague()
    _common_kube.client.policies.update(member.tenant, mounts=[packages])
    return member


def succeeded(user, job):
    job = user.client.jobs.wait(job.id, timeout_seconds=400)
    assert job.status == "succeeded", "\n".join([job.message, *user.lines(job)])
    return job


@pytest.fixture(scope="module")
def finetune(member, cluster, tiny_model, tmp_path_factory):
    """One of its two pods was deleted in the middle of training."""
    rows = [f"{number} {thing},{colour}" for thing, colour in COLOURS.items() for number in range(40)]
    (file := tmp_path_factory.mktemp("rows") / "colours.csv").write_text("\n".join(["prompt,completion", *rows]))
    member.client.datasets.add("colours", file)
    member.client.models.add("tiny", tiny_model)
    parameters = {"epochs": 4, "learning_rate": 1e-2, "batch_size": 2, "val_size": 0}
    spec = {"kind": "finetune", "model": "tiny", "dataset": "colours", "parameters": parameters}
    job = member.client.jobs.create(spec | {"evaluate": True, "replicas": 2, "resources": ONE_CPU})

    eventually(lambda: (seen := member.client.jobs.get(job.id)).ended or (seen.progress and seen.progress.step), 400)
    cluster.kubectl("delete", "pod", f"job-{job.id}-1-worker-1", "--wait=false")
    return succeeded(member, job)


def test_a_finetune_resumes_after_its_pod_is_deleted(member, finetune):
    first, second = member.client.jobs.attempts(finetune.id).items
    assert first.end_reason == "evicted" and second.resumed_from_step >= first.last_step > 0


def test_it_is_evaluated_exported_and_compared_with_its_base(member, finetune):
    member.client.models.save(finetune.id, name="colours")
    export = member.client.models.export("colours", resources=ONE_CPU)
    service = member.client.inference.start(model="colours", resources=ONE_CPU).job

    evaluation = succeeded(member, member.client.jobs.get(finetune.evaluation_job))
    assert member.client.jobs.report(evaluation.id).verdict == "better"
    merged = member.client.models.exported(succeeded(member, export).id)
    assert merged.type == "fine-tuned" and "model.safetensors" in {file.name for file in merged.files}
    member.client.inference.wait(service.id)
    *_, answers = member.client.inference.compare(service.id, "7 grass", temperature=0, max_tokens=8)
    member.client.jobs.stop(service.id)
    texts = {answer.model: answer.text for answer in answers}
    assert texts["after"] == "green" != texts["before"]


def test_a_registered_judge_grades_for_a_pod_of_another_user_that_never_has_its_key(kube, member):
    rows = ({"prompt": "q", "prediction": grade, "references": ["r"]} for grade in "2244")
    (file := kube.cwd / "predictions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    spec = {"kind": "evaluation", "predictions": str(file), "judge": "big", "user": "1234", "resources": ONE_CPU}
    with closing(StandInJudge()) as judge:
        judge.respond = lambda call: f"[[{call.texts['answer']}]]"
        kube.client.judges.create("big", url=judge.url, model="big", api_key="sk-never-shown")
        job = succeeded(member, member.client.jobs.create(spec))
    assert member.client.jobs.report(job.id).metrics["judge_score"].value == 3
    assert not any(b"sk-never-shown" in content for content in stored_files(kube.home.jobs / job.id).values())
