"""The sections of an evaluation."""

from trainshed.console import addresses
from trainshed.console.job_fields import tuning
from trainshed.console.job_fields.fields import lines, number, text
from trainshed.console.kit.basics import card
from trainshed.console.kit.values import Facts, Text, put
from trainshed.console.pages.new_job import common, hardware, subjects
from trainshed.console.pages.new_job.editor import Editor, across, folded


def sections(editor: Editor) -> None:
    with card("Model and dataset"):
        _subject(editor)
    with card("Scoring"):
        subjects.scoring(editor)
    with card("Resources and image", actions=lambda: hardware.capacity(editor)):
        hardware.resources(editor)
        hardware.image(editor)
    common.scheduling(editor)
    with folded("Advanced"):
        with across(2):
            editor.area(lines("labels"), "Labels", hint="The classes of a label task, one per line.")
            editor.line(number("max_new_tokens"), "Longest answer", "512 tokens")
        subjects.remote_code(editor)
        common.mounts(editor)
        common.environment(editor)
        common.advanced(editor)


def _subject(editor: Editor) -> None:
    offers = editor.offers
    finetunes = {job.id: job for job in offers.finetunes}
    models, jobs = subjects.model_options(offers.models), subjects.finetune_options(offers.finetunes)

    def show_link() -> None:
        job = finetunes.get(editor["finetune_job"])
        held_out = f"The rows of {job.spec['dataset']} that it held out" if job else "Choose"
        put(editor.controls["dataset"], placeholder=held_out)
        brought.set_visibility(job is not None)
        if job is not None:
            result = Text(f"The result of {job.name}", addresses.job(job.id))
            brought.set({"Model": result, "Tuned from": job.spec.get("model"), "Trained on": job.spec["dataset"]})

    sources = {"job": "A fine-tune", "hub": "A model of the hub", "path": "A path or repository"}
    default = "job" if finetunes else "hub" if models else "path"
    editor.choice(tuning.model_source("finetune_job", default), "Evaluate", sources)
    with editor.only_when(lambda: editor["model_source"] == "job"):
        field = tuning.linked_finetune({job.id: job.spec for job in offers.finetunes})
        editor.search(field, "Fine-tune", lambda: jobs, "Choose one that has succeeded")
        brought = Facts({})
    with editor.only_when(lambda: editor["model_source"] == "hub"):
        editor.search(text("model"), "Model", lambda: models, "Choose")
    subjects.model_path(editor)
    hint = "A model of the hub, a repository or a path to compare it with. A fine-tune is compared with its base."
    editor.line(text("baseline"), "Baseline", hint=hint)
    subjects.dataset(editor, tuning.dataset_name("dataset"), "Dataset", "Choose", lambda _: True)
    editor.follow(show_link)
