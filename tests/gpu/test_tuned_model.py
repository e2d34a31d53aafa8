"""One fine-tune on a real card: interrupted, evaluated, exported and asked."""

from pathlib import Path

import pytest

from tests.engine.jobs import COLOURS, chat, write_lines
from tests.harness import eventually

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(900)]

ROWS = [chat(f"{number} {thing}", colour) for thing, colour in COLOURS.items() for number in range(60)]
STEPS = 150


def succeeded(site, job_id):
    job = site.client.jobs.wait(job_id, timeout_seconds=600)
    assert job.status == "succeeded", "\n".join([job.message, *site.lines(job)])
    return job


@pytest.fixture(scope="module")
def tuned(gpu_site, tiny_model):
    """An undisturbed run with its evaluation, and the same run stopped and resumed."""
    site, jobs = gpu_site, gpu_site.client.jobs
    site.client.datasets.add("colours", write_lines(site.cwd / "colours.jsonl", ROWS))
    spec = {"kind": "finetune", "model": str(tiny_model), "dataset": "colours", "flavor": "slice"}
    spec |= {"parameters": {"learning_rate": 0.01, "batch_size": 4}}
    spec |= {"overrides": {"max_steps": STEPS, "logging_steps": 1, "lora_dropout": 0.1}}
    spec |= {"evaluate": {"metrics": ["accuracy", "perplexity", "bleu"]}}
    plain, resumed = jobs.create(spec), jobs.create(spec)
    eventually(lambda: (job := jobs.get(resumed.id)).ended or (job.progress and job.progress.step), 300)
    jobs.stop(resumed.id)
    assert site.finish(resumed).status == "stopped", site.lines(resumed)
    jobs.resume(resumed.id)
    plain, resumed = succeeded(site, plain.id), succeeded(site, resumed.id)
    for job in (plain, resumed):
        succeeded(site, job.evaluation_job)
    return plain, resumed


def test_a_resumed_run_ends_with_the_same_weights(site, tuned):
    plain, resumed = (Path(job.output_dir, "adapter/adapter_model.safetensors").read_bytes() for job in tuned)
    assert any("Resuming from step" in line for line in site.lines(tuned[1]))
    assert hash(plain) == hash(resumed)


def test_the_evaluation_finds_the_gain(site, tuned):
    report = site.client.jobs.report(tuned[0].id)
    assert (report.verdict, report.metrics["accuracy"].value) == ("better", 100)
    assert site.client.jobs.usage(tuned[0].evaluation_job).replicas[0].gpus


def test_its_export_answers_as_it_was_taught(site, tuned):
    client = site.client
    client.models.save(tuned[0].id, name="colours")
    merged = client.models.exported(succeeded(site, client.models.export("colours").id).id)
    specs = ({"finetune_job": tuned[0].id}, {"model": merged.reference})
    for service in [client.inference.start(**spec, flavor="slice") for spec in specs]:
        job = client.inference.wait(service.job.id).job
        *_, answers = client.inference.compare(job.id, "7 snow", temperature=0, max_tokens=8)
        assert answers[-1].text == "white"
