"""A whole form: its sections, and beside them its buttons and its check."""

from collections.abc import Awaitable, Callable

from trainshed.console.job_fields.settings import Settings
from trainshed.console.kit.basics import button, cluster, columns, element, stack, text
from trainshed.console.pages.new_job import evaluation, finetune, training
from trainshed.console.pages.new_job.check import Check
from trainshed.console.pages.new_job.editor import Editor
from trainshed.console.pages.new_job.job_file import JobFile
from trainshed.spec.algorithms import parse_template
from trainshed.spec.errors import TrainshedError
from trainshed.spec.parse import parse_spec

SECTIONS = {"training": training.sections, "finetune": finetune.sections, "evaluation": evaluation.sections}
KIND_NAMES = {"training": "training job", "finetune": "fine-tune", "evaluation": "evaluation"}


def draw_form(
    editor: Editor, first: Callable[[Editor], None], send: Callable[[Settings], Awaitable[str]], *, is_job: bool
) -> None:
    """`first` draws what stands above the kind's sections. `send` returns the address of what it has made."""
    address = None

    async def submit() -> None:
        nonlocal address
        try:
            check.require_valid()
            address = address or await send(editor.job)  # a second click, while the next page loads, makes no second
        except TrainshedError as error:
            check.refuse(error)
        else:
            editor.visit.go(address)

    def name_the_rest() -> None:
        paths = [path for path in editor.settings_without_fields() if path != "code_name"]
        rest.text = f"Also set, in the job file: {', '.join(paths)}."
        rest.set_visibility(bool(paths))

    with columns("minmax(0, 1fr) 312px"):
        with stack():
            first(editor)
            SECTIONS[editor.kind](editor)
        with element("aside", "stack sticky beside-form"):
            with cluster():
                button("Submit" if is_job else "Save", submit, kind="primary")
                button("Job file", JobFile(editor).open, symbol="description")
            check = Check(editor, parse_spec if is_job else parse_template, asks_server=is_job)
            rest = text("", "muted small lines")
    editor.follow(name_the_rest)
