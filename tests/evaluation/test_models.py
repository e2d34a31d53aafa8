"""A tiny model through a real server: a label task's checkpoints, and evaluations of what it learned."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.engine.jobs import Job, chat, read_lines, refusal, source, write_lines
from tests.harness import Site

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

COLOURS = {"grass": "green", "snow": "white", "coal": "黑"}
ROWS = [
    chat(f"{number} {thing}", colour, system="Colour?") for thing, colour in COLOURS.items() for number in range(40)
]
#: With dropout, so that a random number taken from the training would show.
FINETUNE = {
    "kind": "finetune",
    "dataset": "colours",
    "resources": {"cpu": 1, "gpu": 0},
    "parameters": {"learning_rate": 0.01, "batch_size": 8, "val_size": 0.15},
    "overrides": {"max_steps": 20, "save_steps": 4, "lora_dropout": 0.05},
}


@pytest.fixture(scope="module")
def tuned(tiny_model, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("labels")).start("--cpus=1")
    site.client.datasets.add("colours", write_lines(site.cwd / "rows.jsonl", ROWS))
    spec = FINETUNE | {"model": str(tiny_model)}
    job = finished(site, site.client.jobs.create(spec | {"evaluate": {"metrics": ["accuracy", "perplexity"]}}).id)
    yield SimpleNamespace(site=site, spec=spec, job=job, output=Path(job.output_dir))
    site.close()


def finished(site, job_id):
    job = site.client.jobs.wait(job_id, timeout_seconds=600)
    assert job.status == "succeeded", "\n".join(site.lines(job))
    return job


def test_each_checkpoint_has_an_accuracy_and_a_matrix_that_outlives_it(tuned):
    client, job = tuned.site.client, tuned.job.id
    metrics = client.jobs.metrics(job)
    accuracy = next(each for each in metrics.series if each.name == "eval_accuracy")
    assert accuracy.steps == [each.step for each in metrics.confusion_matrices] == [4, 8, 12, 16, 20]
    assert accuracy.values[0] < 80 <= accuracy.values[-1]
    kept = client.checkpoints.list(job).items
    assert 4 not in [each.step for each in kept]
    assert kept[-1].metrics["eval_accuracy"] == accuracy.values[-1]

    first, last = client.reports.confusion(job, 4), client.reports.confusion(job)
    assert (first.accuracy, last.step, last.labels) == (accuracy.values[0], 20, ["green", "white", "黑"])
    validation = [row["messages"][-1]["content"] for row in read_lines(tuned.output / "data/validation.jsonl")]
    assert [sum(row) for row in last.counts] == [validation.count(label) for label in last.labels]
    assert str(tuned.output / "confusion/step-4.svg") in tuned.site.cli("job", "metrics", job).stdout.split()
    assert "黑" in Path(last.image_path).read_text()


def test_scoring_the_checkpoints_leaves_the_training_as_it_was(tuned):
    unscored = tuned.spec | {"parameters": FINETUNE["parameters"] | {"confusion_matrix": False}}
    other = Path(finished(tuned.site, tuned.site.client.jobs.create(unscored).id).output_dir)
    assert not (other / "confusion").exists()
    for file in ("adapter_model.safetensors", "tokenizer_config.json"):
        ours, theirs = (folder / "checkpoints/checkpoint-20" / file for folder in (tuned.output, other))
        assert ours.read_bytes() == theirs.read_bytes()


def test_its_evaluation_finds_the_gain(tuned):
    finished(tuned.site, tuned.job.evaluation_job)
    report = tuned.site.client.jobs.report(tuned.job.id)
    assert (report.verdict, report.samples, list(report.metrics)) == (
        "better",
        12,
        ["accuracy", "perplexity", "macro_f1"],
    )
    assert [facts.finding for facts in report.about.values()] == ["better", "better", None]
    assert report.metrics["perplexity"].value < 2 < 1000 < report.baseline["perplexity"].value
    assert sum(row[-1] for row in report.confusion["baseline"].counts) == 12


def test_a_model_against_itself_and_a_second_attempt_that_generates_only_what_is_missing(
    tuned, tiny_model, engine_python, tmp_path
):
    model, job = source(tiny_model, tuned.output / "adapter"), Job(engine_python, tmp_path)
    rows = read_lines(tuned.output / "data/validation.jsonl")
    # A second reference, far longer than the first.
    rows.append({"messages": [*rows[0]["messages"][:-1], {"role": "assistant", "content": "some colour " * 20}]})
    settings = {"baseline": model, "metrics": ["bleu", "rouge", "accuracy", "perplexity"]}

    def evaluate():
        result = job.evaluate(model, rows, **settings)
        assert result.returncode == 0, result.stdout
        return (
            result.stdout,
            json.loads((job.output / "report.json").read_text()),
            read_lines(job.output / "samples.jsonl"),
        )

    _, report, samples = evaluate()
    assert (report["verdict"], report["regressions"], report["decoding"]["max_new_tokens"]) == (
        "no_difference",
        [],
        512,
    )
    assert all(each["value"] == 0 for each in report["difference"].values())
    assert (len(samples), len(samples[0]["references"])) == (len(rows) - 1, 2)

    # As if the attempt had been killed while the baseline was answering.
    kept = job.output / "generated.jsonl"
    lines = kept.read_text().splitlines()
    models_last = next(
        at for at, line in enumerate(lines[:-1]) if "finished" not in line and "finished" in lines[at + 1] and at
    )
    kept.write_text("\n".join(lines[: models_last + 1]) + "\n" + lines[models_last + 1][:20])
    log, again, same_samples = evaluate()
    assert "Running the baseline" in log and "Running the model" not in log
    assert (again, same_samples) == (report, samples)


def test_an_output_that_cannot_be_written_is_found_before_a_model_is_looked_at(engine_python, tmp_path):
    job = Job(engine_python, tmp_path)
    job.output.mkdir()
    (job.output / "samples.jsonl").symlink_to("/dev/full")
    assert "No space left on device" in refusal(job.evaluate(source("/absent"), ROWS))
    assert [each["cause"] for each in read_lines(tmp_path / "last_words.jsonl")] == ["disk_full"]
