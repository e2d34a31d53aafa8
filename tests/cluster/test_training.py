"""Real frameworks and the real engine in pods. The image's packages are a mounted folder."""

import openai
import pytest

from tests.cluster.builders import ENGINE_IMAGE
from tests.frameworks.environment import frameworks_root
from tests.frameworks.examples import check_example_trains
from tests.frameworks.image import frameworks_image
from tests.harness import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

COLOURS = {"grass": "green", "snow": "white", "coal": "black"}


@pytest.fixture(scope="module")
def packages(_common_kube, cluster, build_image, program):
    cluster.load_image(frameworks_image(build_image, program, tags=[ENGINE_IMAGE]))
    root = str(frameworks_root())
    return {"storage": _common_kube.client.storages.create("frameworks", path=root).name, "path": root}


@pytest.mark.parametrize("example", ["pytorch_ddp", "mpi", "deepspeed", "tensorflow"])
def test_two_pods_train_one_model(kube, packages, example):
    check_example_trains(kube, example, {"image": ENGINE_IMAGE, "mounts": [packages]})


def test_a_finetune_resumes_after_its_pod_is_deleted_and_is_then_evaluated_and_served(
    kube, cluster, packages, tiny_model
):
    member = kube.colleague()
    kube.client.storages.create("models", path=str(tiny_model))
    rows = [f"{number} {thing},{colour}" for thing, colour in COLOURS.items() for number in range(40)]
    (kube.cwd / "colours.csv").write_text("\n".join(["prompt,completion", *rows]))
    member.client.datasets.add("colours", kube.cwd / "colours.csv")
    common = {"mounts": [packages, {"storage": "models", "path": "/models/tiny"}], "resources": {"cpu": 1}}
    parameters = {"epochs": 4, "learning_rate": 1e-2, "batch_size": 4, "val_size": 0}
    spec = {"kind": "finetune", "model": "/models/tiny", "dataset": "colours", "parameters": parameters}
    job = member.client.jobs.create(spec | common | {"evaluate": True})

    eventually(lambda: (seen := member.client.jobs.get(job.id)).ended or (seen.progress and seen.progress.step), 400)
    cluster.kubectl("delete", "pod", f"job-{job.id}-1-worker-0", "--wait=false")
    job = member.client.jobs.wait(job.id, timeout_seconds=400)
    assert (job.status, job.attempt) == ("succeeded", 2), (job.message, member.lines(job))
    first, second = member.client.jobs.attempts(job.id).items
    assert first.end_reason == "evicted" and second.resumed_from_step == first.last_step > 0

    service = member.client.inference.start(finetune_job=job.id, **common).job
    evaluation = member.client.jobs.wait(job.evaluation_job_id, timeout_seconds=400)
    assert member.client.jobs.report(evaluation.id).verdict == "better"
    member.client.inference.wait(service.id)
    http = openai.DefaultHttpxClient(trust_env=False)
    api = openai.OpenAI(base_url=member.client.inference.base_url(service.id), api_key=member.token, http_client=http)
    question = {"messages": [{"role": "user", "content": "7 grass"}], "temperature": 0, "max_tokens": 8}
    after, before = (api.chat.completions.create(model=name, **question) for name in ("after", "before"))
    assert after.choices[0].message.content == "green" != before.choices[0].message.content
