"""Showing, saving, editing and loading a form's job file."""

import json
from pathlib import Path

from trainshed.console.job_fields.job_text import job_as_text, job_of_file, reads_as
from trainshed.console.job_fields.settings import without
from trainshed.console.kit.basics import button, notice
from trainshed.console.kit.dialogs import dialog, dialog_buttons
from trainshed.console.kit.forms import Form
from trainshed.console.kit.transfers import Upload, download
from trainshed.console.pages.new_job.editor import Editor
from trainshed.spec.jobfile import decode_job_file
from trainshed.spec.parse import MAX_SPEC_BYTES

_NAME = "job.yaml"


class JobFile:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        #: Is shown again, with its comments, for as long as the job is the same.
        self._loaded = ""

    def text(self) -> str:
        job = self._editor.job
        if reads_as(self._loaded, job):
            return self._loaded
        written = job_as_text(job)
        # A job file has no way to remove one variable of its algorithm.
        return written if reads_as(written, job) else job_as_text(without(self._editor.whole, "algorithm"))

    def open(self) -> None:
        editor, visit, before = self._editor, self._editor.visit, self.text()

        async def apply() -> None:
            if (typed := form["file"]) != before:
                await editor.load(job_of_file(typed.encode(errors="replace"), _NAME, editor.kind))
                self._loaded = typed
            shown.close()

        async def take(path: Path) -> None:
            async def read() -> None:
                with open(path, "rb") as file:
                    form.fill({"file": decode_job_file(file.read(MAX_SPEC_BYTES + 1), path.name)})

            await form.attempt(read)

        def copy() -> None:
            visit.tab.run_javascript(f"shed.copy({json.dumps(form['file'])})")
            visit.toast("Copied.")

        with dialog(visit, "Job file", wide=True) as shown:
            form = Form(visit)
            for error in editor.unwritten.values():
                notice(error.message, "warn", title="This is not in the file yet")
            hint = "Edit it, paste another or load one. The command line takes it too: trainshed job create -f job.yaml"
            form.lines("file", "YAML", before, hint=hint).classes("job-text")
            Upload(visit, "Load a job file", take, accept=".yaml,.yml,.json")
            form.problems()
            with dialog_buttons():
                button("Copy", copy)
                button("Download", lambda: download(visit, _NAME, lambda _: [form["file"].encode(errors="replace")]))
                button("Cancel", shown.close).classes("push-right")
                form.submit_button("Apply to the form", apply)
