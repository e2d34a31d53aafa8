"""A job's checkpoints with their metrics, and what can be done with one."""

from urllib.parse import quote, unquote

from nicegui import ui

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button, cluster, element, notice
from trainshed.console.kit.dialogs import close_button, confirm, dialog, form_dialog
from trainshed.console.kit.forms import Form
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.transfers import download
from trainshed.console.kit.values import Badge, Text, Value, size
from trainshed.console.pages.confusion import confusion_matrix
from trainshed.console.pages.hub.words import TYPES
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.checkpoints import CheckpointInfo, Checkpoints
from trainshed.spec.model import Model
from trainshed.spec.replies import Job
from trainshed.spec.roles import Role
from trainshed.spec.status import JobAction, Status

_REFRESH_SECONDS = 5.0
_DEFAULT_METRICS = 4
_SHARES = {"private": "Only me", "tenant": "My tenant", "all": "Every tenant"}
_TYPES = {"": "Judge from its files"} | TYPES


class CheckpointsTab:
    def __init__(self, followed: Followed) -> None:
        self._followed, self._visit, self._id = followed, followed.visit, followed.id
        self._listed = Checkpoints(items=[], incomplete=[], best_by=None, warnings=[])
        self._matrix_steps: set[int | None] = set()
        self._table: Table[CheckpointInfo] | None = None
        self._warnings: list[str] = []
        self._reload = followed.keep_loading(self._load, _REFRESH_SECONDS)
        self._notes, self._place = element("div", "contents"), element("div", "contents")
        self._visit.query.watch(["columns"], self._show_columns)

    async def _load(self) -> None:
        self._listed, matrices = await self._visit.call(
            lambda client: (client.checkpoints.list(self._id), client.reports.confusion_matrices(self._id))
        )
        self._matrix_steps = {each.step for each in matrices.items}
        if self._place.is_deleted:
            return
        if self._table is None:
            with self._place:
                self._table = self._draw()
        self._show_columns()
        await self._table.refresh()
        if self._listed.warnings != self._warnings and not self._notes.is_deleted:
            self._warnings = self._listed.warnings
            with self._notes.clear():
                for warning in self._warnings:
                    notice(warning, "warn")

    def _draw(self) -> Table[CheckpointInfo]:
        may_save = self._visit.may(Role.MEMBER)
        actions: list[Action[CheckpointInfo]] = [
            Action("Save to hub", self._save, lambda each: may_save and each.problem is None),
            Action("Confusion matrix", self._show_matrix, lambda each: each.step in self._matrix_steps),
            Action("Download", self._download, lambda each: each.problem is None),
            Action("Delete", self._delete, lambda _: JobAction.DELETE_CHECKPOINT in self._followed.job.actions, True),
        ]
        table: Table[CheckpointInfo] = Table(
            self._visit,
            "Checkpoints",
            [],
            lambda _, ask: ask.among([*reversed(self._listed.items + self._listed.incomplete)], str),
            key=lambda each: each.name,
            empty=(
                "No checkpoints",
                "They are found in the job's output folder, $TRAINSHED_OUTPUT_DIR, as it saves them.",
            ),
            searchable=False,
            actions=actions,
        )
        with table.toolbar:
            self._chooser = ui.select([], multiple=True, on_change=self._choose).classes("filter")
            self._chooser.props("outlined dense options-dense prefix=Columns aria-label=Columns")
            with cluster().classes("push-right"):
                self._csv = button("CSV", self._download_csv, symbol="download")
                if may_save:
                    self._followed.redraw(lambda job: job.status, self._result_button)
        return table

    def _result_button(self, job: Job) -> None:
        if job.status == Status.SUCCEEDED:
            button("Save result to hub", lambda: self._save(None), symbol="hub")

    def _metrics(self) -> list[str]:
        names, asked = self._listed.choose_metrics(), self._visit.query.get("columns")
        return [name for name in map(unquote, asked.split(",")) if name in names] if asked else names[:_DEFAULT_METRICS]

    def _choose(self) -> None:
        if self._chooser.value != self._metrics():
            self._visit.query.change({"columns": ",".join(quote(name) for name in self._chooser.value) or ","})

    def _show_columns(self) -> None:
        if self._table is None:
            return

        def metric(name: str) -> Column[CheckpointInfo]:
            return Column(name, lambda each: each.metrics.get(name), numeric=True)

        names, chosen = self._listed.choose_metrics(), self._metrics()
        if (names, chosen) != (self._chooser.options, self._chooser.value):
            self._chooser.set_options(names, value=chosen)
        self._chooser.props["display-value"] = f"{len(chosen)} of {len(names)} metrics"
        self._chooser.set_visibility(bool(names))
        self._csv.set_visibility(bool(self._listed.items))
        self._table.set_columns(
            [
                Column("Checkpoint", lambda each: Text(_title(each), note=each.name)),
                Column("", self._remark, wraps=True),
                *map(metric, chosen),
                Column("Size", lambda each: size(each.size_bytes), "90px", numeric=True),
                Column("Saved", lambda each: each.created_at, "104px", numeric=True),
            ]
        )

    def _remark(self, checkpoint: CheckpointInfo) -> Value:
        if checkpoint.problem is not None:
            return [Badge("Incomplete", "warn"), checkpoint.problem]
        return Badge(f"Best by {self._listed.best_by}", "good") if checkpoint.best else " "

    async def _save(self, checkpoint: CheckpointInfo | None) -> None:
        def fields(form: Form) -> None:
            form.text("name", "Name", hint="A new model, or one to add a version to. The copy outlives the job.")
            form.select("share", "Shared with", {"": "As it is; a new model only with me"} | _SHARES, "")
            form.select("type", "Type", _TYPES, "")
            if self._followed.job.kind == "training":
                form.text("base", "Base model", hint="Only for an adapter: the model that it was trained on.")
            form.text("description", "Description")

        def send(client: Client, form: Form) -> Model:
            return client.models.save(
                self._id, checkpoint.name if checkpoint else "final", **{"name": ""} | form.values()
            )

        title = f"Save {_title(checkpoint).lower() if checkpoint else 'the result'} to the hub"
        if model := await form_dialog(self._visit, title, "Save", fields, send):
            self._visit.go(addresses.model(model.reference))

    async def _show_matrix(self, checkpoint: CheckpointInfo) -> None:
        matrix = await self._visit.call(lambda client: client.reports.confusion(self._id, checkpoint.step))
        with dialog(self._visit, f"Confusion matrix of step {checkpoint.step:,}", wide=True) as shown:
            confusion_matrix(matrix)
            close_button(shown)

    async def _download(self, checkpoint: CheckpointInfo) -> None:
        name = f"{self._id}-checkpoint-{checkpoint.step}.tar"
        await download(self._visit, name, lambda client: client.checkpoints.archive(self._id, checkpoint.name))

    async def _download_csv(self) -> None:
        metrics = self._metrics()
        await download(self._visit, f"{self._id}-checkpoints.csv", lambda c: [c.checkpoints.csv(self._id, metrics)])

    async def _delete(self, checkpoint: CheckpointInfo) -> None:
        consequence = (
            f"This frees {size(checkpoint.size_bytes)} and cannot be undone. A copy in a storage or in the hub stays."
        )
        if await confirm(self._visit, f"Delete the checkpoint of {_title(checkpoint).lower()}?", consequence, "Delete"):
            await self._visit.call(lambda client: client.checkpoints.delete(self._id, checkpoint.name))
            await self._reload()


def _title(checkpoint: CheckpointInfo) -> str:
    return f"{'Epoch' if checkpoint.is_epoch else 'Step'} {checkpoint.step:,}"
