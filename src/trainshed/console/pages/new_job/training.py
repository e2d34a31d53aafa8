"""The sections of a training job."""

from pathlib import Path

from trainshed.console.job_fields import rows, training
from trainshed.console.job_fields.fields import number, text, word
from trainshed.console.kit.basics import card
from trainshed.console.kit.controls import Cell
from trainshed.console.kit.transfers import Upload
from trainshed.console.kit.values import put
from trainshed.console.pages.jobs.cells import FRAMEWORKS
from trainshed.console.pages.new_job import common, hardware
from trainshed.console.pages.new_job.editor import Editor, across, folded
from trainshed.spec.frameworks import ROLES

_ROLES = {
    "master": ("Master", ""),
    "chief": ("Chief", ""),
    "launcher": ("Launcher", "Given beside workers, it runs no rank."),
    "ps": ("Parameter servers", ""),
    "evaluator": ("Evaluator", ""),
    "worker": ("Workers", ""),
}
_PASS_AS = Cell("pass_as", "Passed as", "104px", options={"": "Both", "argument": "Argument", "variable": "Variable"})


def sections(editor: Editor) -> None:
    with card("What it runs"):
        _command(editor)
    with card("Code"):
        _code(editor)
    with card("Software"):
        hardware.image(editor)
    with card("Resources", "For each replica.", actions=lambda: hardware.capacity(editor)):
        hardware.resources(editor)
    with card("Framework and replicas"):
        _replicas(editor)
    with card("Storage, inputs and outputs"):
        _storage(editor)
    with card("Environment and logs"):
        common.environment(editor)
    common.scheduling(editor)
    with folded("Advanced"):
        common.advanced(editor)
        with across(3):
            editor.line(text("working_dir"), "Working directory", "The code's folder")
            editor.line(text("local_code_dir"), "Code directory", hint="Where the job sees $MA_JOB_DIR.")
            editor.line(text("best_by"), "Best checkpoint by", "Validation loss; or max:accuracy")
            editor.choice(word("resume"), "Resume a Trainer", {"": "Off", "auto": "Automatically"})
            common.checkpoints(editor, "All")


def _command(editor: Editor) -> None:
    editor.area(training.COMMAND, "Command", "python train.py", "It runs in bash.")
    editor.area(training.ARGUMENTS, "Arguments", hint="One per line. A pasted script with continued lines stays one.")
    cells = [Cell("name", "Name", placeholder="lr"), Cell("value", "Value", "2fr", "3e-4")]
    editor.rows(rows.HYPERPARAMETERS, "Hyperparameters", "hyperparameter", cells, "Appended as --name=value.")


def _code(editor: Editor) -> None:
    async def take(path: Path) -> None:
        folder, name = (path, path.name[:60]) if path.is_dir() else (path.parent, "code")
        digest = await editor.visit.call(lambda client: client.jobs.upload_code(folder))
        editor.change(editor.whole | {"code": digest, "code_name": name})

    with across(2):
        Upload(editor.visit, "Upload a folder", take, folder=True)
        Upload(editor.visit, "Upload one script", take)
        editor.line(training.CODE, "Code location", "s3://bucket/prefix", "A storage path, or an upload's hash.")
        editor.line(text("boot_file"), "Boot file", "src/train.py", "A .py or .sh file, in place of a command.")


def _replicas(editor: Editor) -> None:
    def has_role(name: str) -> bool:
        framework = training.framework_of(editor.whole)
        return bool(editor[f"roles.{name}"]) or (framework is not None and name in ROLES[framework])

    def role(name: str, label: str, hint: str) -> None:
        with editor.only_when(lambda: has_role(name)):
            count = editor.line(training.role(name), label, hint=hint)
        editor.follow(lambda: put(count, placeholder=str(training.role_counts(editor.whole).get(name, 0))))

    editor.choice(training.FRAMEWORK, "Framework", {"": "None"} | FRAMEWORKS)
    with across(4):
        total = editor.line(training.REPLICAS, "Replicas")
        for name, (label, hint) in _ROLES.items():
            role(name, label, hint)
        editor.line(number("min_available"), "Minimum replicas", "All", "To start with, if not all fit.")
    editor.follow(lambda: put(total, placeholder=str(sum(training.role_counts(editor.whole).values()))))


def _storage(editor: Editor) -> None:
    common.mounts(editor)
    source = Cell("path", "Source", "2fr", "s3://bucket/data, or a dataset")
    editor.rows(rows.INPUTS, "Inputs", "input", [Cell("name", "Name", placeholder="data_url"), source, _PASS_AS])
    cells = [
        Cell("name", "Name", placeholder="train_url"),
        Cell("path", "Destination", "2fr", "s3://bucket/out"),
        _PASS_AS,
        Cell("predownload", "Fetch first", "64px", is_flag=True),
    ]
    editor.rows(rows.OUTPUTS, "Outputs", "output", cells)
