"""The sections of a fine-tune."""

from functools import partial

from trainshed.console.job_fields import tuning
from trainshed.console.job_fields.fields import flag, number, shown, text, view
from trainshed.console.job_fields.settings import Settings
from trainshed.console.kit import basics
from trainshed.console.kit.basics import card
from trainshed.console.kit.values import put
from trainshed.console.pages.new_job import common, hardware, subjects
from trainshed.console.pages.new_job.editor import Editor, Options, across, folded
from trainshed.spec.dataset import Dataset, Share, Task
from trainshed.spec.model import ModelType, suited_tasks

_APPS = {"": "All"} | {task.value: task.replace("_", " ").capitalize() for task in Task}
_SCOPES = {"": "All", "mine": "Mine", "shared": "Shared", "platform": "Platform"}
_STAGES = {"sft": "SFT", "dpo": "DPO", "kto": "KTO", "rm": "Reward", "ppo": "PPO"}
_METHODS = {"lora": "LoRA", "qlora": "QLoRA", "full": "Full"}
_PARAMETERS = {
    "epochs": "Epochs",
    "learning_rate": "Learning rate",
    "batch_size": "Batch size",
    "gradient_accumulation_steps": "Accumulation steps",
    "cutoff_len": "Cutoff length",
    "val_size": "Validation share",
    "lora_rank": "LoRA rank",
    "lora_alpha": "LoRA alpha",
}


def sections(editor: Editor) -> None:
    with card("Model and dataset"):
        _model(editor)
        _dataset(editor)
    with card("Training"):
        _stage_and_method(editor)
        _parameters(editor)
    with card("Evaluation"):
        editor.tick(tuning.EVALUATE, "Evaluate automatically when it succeeds")
        with editor.only_when(lambda: editor["evaluate"]):
            field = tuning.dataset_name("evaluate.dataset")
            subjects.dataset(editor, field, "Test set", "Rows held out of the training", lambda _: True)
            subjects.scoring(editor, "evaluate.")
    with card("Resources and image", actions=lambda: hardware.capacity(editor)):
        hardware.resources(editor)
        hardware.image(editor)
    with card("Storage"):
        common.mounts(editor)
        hint = "A new folder on a writable mount, which gets a copy of the result."
        editor.line(text("output_dir"), "Output directory", "Only the job's own folder", hint)
    common.scheduling(editor)
    with folded("Advanced"):
        with across(3):
            editor.line(number("replicas"), "Replicas", "1")
            common.checkpoints(editor, "2")
        subjects.remote_code(editor)
        editor.tick(flag("any_task"), "Allow a dataset that does not suit the model's ML app")
        common.environment(editor)
        common.advanced(editor)


def _app_of_model(editor: Editor, job: Settings) -> str:
    name, models = shown(job.get("model")).partition("@")[0], editor.offers.models
    return next((m.task for m in models if m.reference.partition("@")[0] == name and m.task in _APPS), "")


def _model(editor: Editor) -> None:
    offers = editor.offers

    def models() -> Options:
        app, scope = editor["ml_app"], editor["model_scope"]
        return subjects.model_options(
            each for each in offers.models if (not app or app in each.suits) and scope in ("", each.scope)
        )

    hint = "It narrows the models and the datasets. A model for chat can be tuned on any dataset."
    editor.choice(view("ml_app", partial(_app_of_model, editor)), "ML app", _APPS, hint)
    with across(2):
        sources = {"hub": "Hub", "path": "Path or repository", "job": "Fine-tune"}
        editor.choice(tuning.model_source("continue_from", "hub" if offers.models else "path"), "Start from", sources)
        with editor.only_when(lambda: editor["model_source"] == "hub"):
            editor.choice(view("model_scope"), "Whose models", _SCOPES)
    with editor.only_when(lambda: editor["model_source"] == "hub"):
        editor.search(text("model"), "Model", models, "Choose")
    subjects.model_path(editor)
    with editor.only_when(lambda: editor["model_source"] == "job"), basics.columns("1fr 160px"):
        earlier = subjects.finetune_options(offers.finetunes)
        editor.search(tuning.CONTINUED_JOB, "Earlier fine-tune", lambda: earlier, "Choose")
        editor.line(number("continue_from.checkpoint"), "Checkpoint step", "Its result")


def _dataset(editor: Editor) -> None:
    def admits(dataset: Dataset) -> bool:
        is_mine = dataset.owner == editor.visit.me.user
        scope = "platform" if dataset.share == Share.PLATFORM else "mine" if is_mine else "shared"
        app = editor["ml_app"]
        # An ML app that the model has filled in must not hide what that model can learn.
        tasks = suited_tasks(app) if app in ("", _app_of_model(editor, editor.whole)) else [app]
        return dataset.task in tasks and editor["dataset_scope"] in ("", scope)

    editor.choice(view("dataset_scope"), "Whose datasets", _SCOPES)
    field = tuning.training_dataset({subjects.bare(each): each.stages for each in editor.offers.datasets})
    subjects.dataset(editor, field, "Dataset", "Choose" if editor.offers.datasets else "Add one under Datasets", admits)


def _stage_and_method(editor: Editor) -> None:
    def disable_pairs() -> None:
        stage.forbid({each: tuning.pair_problem(each, editor["method"]) for each in _STAGES})
        method.forbid({each: tuning.pair_problem(editor["stage"], each) for each in _METHODS})

    with across(2):
        stage = editor.choice(tuning.STAGE, "Stage", _STAGES)
        method = editor.choice(tuning.METHOD, "Method", _METHODS)
    editor.follow(disable_pairs)
    with editor.only_when(lambda: editor["stage"] == "ppo" or editor["reward_model"]):
        rewards = subjects.model_options(each for each in editor.offers.models if each.type == ModelType.REWARD)
        rewards |= subjects.finetune_options(job for job in editor.offers.finetunes if job.spec["stage"] == "rm")
        editor.search(text("reward_model"), "Reward model", lambda: rewards, "Choose")


def _parameters(editor: Editor) -> None:
    def parameter(name: str) -> None:
        path = f"parameters.{name}"
        with editor.only_when(lambda: not name.startswith("lora") or editor["method"] != "full" or editor[path]):
            editor.line(number(path), _PARAMETERS[name])

    def show_preset() -> None:
        preset = tuning.preset_parameters(editor.whole)
        for name in _PARAMETERS:
            put(editor.controls[f"parameters.{name}"], placeholder=shown(preset.get(name, "Automatic")))

    presets = {"fast": "Fast", "standard": "Standard", "quality": "Quality"}
    editor.choice(tuning.PRESET, "Preset", presets, "It gives the parameters that are left empty.")
    with across(4):
        for name in _PARAMETERS:
            parameter(name)
    editor.follow(show_preset)
    hint = "Any LLaMA-Factory parameter, in YAML. These win over everything else."
    editor.yaml(tuning.OVERRIDES, "Overrides", "max_steps: 100\nwarmup_ratio: 0.1", hint)
