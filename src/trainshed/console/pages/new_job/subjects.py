"""The pickers of models, datasets and earlier fine-tunes, and the settings of an evaluation."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from trainshed.console.job_fields import tuning
from trainshed.console.job_fields.fields import Field, flag, number, several, text
from trainshed.console.kit.basics import columns
from trainshed.console.pages.new_job.editor import Editor, Options, across
from trainshed.console.pages.new_job.settling import when_settled
from trainshed.spec.dataset import Dataset
from trainshed.spec.errors import TrainshedError
from trainshed.spec.model import Model
from trainshed.spec.replies import Job
from trainshed.spec.units import count

PATH_HINT = "OWNER/REPO on Hugging Face, modelscope://OWNER/REPO, or a folder on a mount."
_METRICS = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "bleu": "BLEU",
    "rouge": "ROUGE",
    "perplexity": "Perplexity",
    "preference": "Preference",
    "llamafactory": "LLaMA-Factory's BLEU and ROUGE",
}
_TEMPLATES = {"helpfulness": "Helpfulness", "correctness": "Correctness", "pairwise": "Pairwise", "own": "Your own"}


def bare(dataset: Dataset) -> str:
    return dataset.reference.partition("@")[0]


def model_options(models: Iterable[Model]) -> dict[str, str]:
    return {m.reference: " · ".join(filter(None, (m.reference, m.type, m.architecture))) for m in models}


def finetune_options(jobs: Iterable[Job]) -> dict[str, str]:
    return {job.id: f"{job.name} · {job.id}" for job in jobs}


def model_path(editor: Editor) -> None:
    with editor.only_when(lambda: editor["model_source"] == "path"):
        editor.line(text("model").named("model.path"), "Model path or repository id", "OWNER/REPO", PATH_HINT)


def dataset(editor: Editor, field: Field, label: str, placeholder: str, admits: Callable[[Dataset], bool]) -> None:
    def names() -> Options:
        return {
            bare(each): f"{bare(each)} · {count(each.records, 'row')} · {', '.join(each.stages) or 'prompts'}"
            for each in filter(admits, editor.offers.datasets)
        }

    async def list_versions(name: str) -> None:
        with suppress(TrainshedError):  # the check tells what is wrong
            found = (await editor.visit.call(lambda client: client.datasets.versions(name))).items if name else []
            known[name] = {str(each.version): f"{each.version} · {count(each.records, 'row')}" for each in found}
            editor.refresh()

    known: dict[str, Options] = {}
    when_settled(editor, lambda: editor[field.name] or "", list_versions)
    with columns("1fr 160px"):
        editor.search(field, label, names, placeholder)
        editor.pick(
            tuning.dataset_version(field.name),
            f"{label} version",
            lambda: {"": "Newest", **known.get(editor[field.name], {})},
        )


def scoring(editor: Editor, prefix: str = "") -> None:
    """`prefix` is where the settings lie in the job."""
    mode, judge = tuning.mode(prefix), text(f"{prefix}judge.model")
    judges = {each.name: f"{each.name} · {each.model}" for each in editor.offers.judges}
    judges |= model_options(editor.offers.models)
    template = tuning.judge_template(prefix, _TEMPLATES.keys() - {"own"})
    editor.choice(mode, "Mode", {"auto": "Automatic metrics", "judge": "Judged by a model"})
    with editor.only_when(lambda: editor[mode.name] == "judge" or editor[judge.name]):
        editor.search(judge, "Judge", lambda: judges, "Choose", "A registered endpoint, or a model of the hub.")
        editor.choice(template, "Template", _TEMPLATES)
        with editor.only_when(lambda: editor[template.name] == "own"):
            hint = "With {prompt}, {reference}, and {answer} or {answer_a} and {answer_b}."
            editor.area(text(f"{prefix}judge.template"), "Template text", hint=hint)
    with across(2):
        hint = "If none is chosen, those that suit the data and the mode."
        editor.pick(several(f"{prefix}metrics"), "Metrics", _METRICS, hint, multiple=True)
        editor.line(number(f"{prefix}max_samples"), "Sample size", "All rows", "A seeded random sample.")
    editor.tick(flag(f"{prefix}lowercase"), "Compare answers without regard to case")
    editor.tick(flag(f"{prefix}include_trained_rows"), "Include rows that the model was trained on")


def remote_code(editor: Editor) -> None:
    editor.tick(flag("trust_remote_code"), "Run the code in the model's repository", "Some architectures need it.")
