"""The sections that every kind of job has."""

from collections.abc import Iterable

from trainshed.console.job_fields import fields, rows
from trainshed.console.job_fields.fields import number, several, text, view, word
from trainshed.console.job_fields.settings import without
from trainshed.console.kit.basics import card
from trainshed.console.kit.controls import Cell
from trainshed.console.kit.dialogs import confirm
from trainshed.console.pages.new_job.editor import Editor, across
from trainshed.spec.fields import Priority
from trainshed.spec.notify import JobEvent
from trainshed.spec.project import DEFAULT_PROJECT
from trainshed.spec.units import count

_EVENTS = {
    JobEvent.STARTED.value: "Started",
    JobEvent.COMPLETED.value: "Succeeded",
    JobEvent.FAILED.value: "Failed",
    JobEvent.TERMINATED.value: "Stopped",
    JobEvent.HANGED.value: "Hangs",
}
_NAME = Cell("name", "Name")


def named(names: Iterable[str], nothing: str | None = None) -> dict[str, str]:
    """Options. `nothing` is what leaving the setting out is called."""
    return ({} if nothing is None else {"": nothing}) | {name: name for name in names}


def basics(editor: Editor) -> None:
    algorithms = [a.reference for a in editor.offers.algorithms if a.template["kind"] == editor.kind]

    async def use_algorithm() -> None:
        if not (chosen := editor["algorithm"]):
            await editor.load(without(editor.whole, "algorithm"))
            return
        own = {key: value for key, value in editor.job.items() if key in ("name", "project")}
        has_input = editor.job.keys() - {"kind", "algorithm", *own}
        question, consequence = f"Fill the form from {chosen}?", "All but the name and the project is replaced."
        is_wanted = not has_input or await confirm(editor.visit, question, consequence, "Replace")
        await editor.load(own | {"algorithm": chosen} if is_wanted else editor.job)

    with card("Basics"), across(3):
        editor.line(text("name"), "Name", "Made up if empty")
        editor.pick(text("project", DEFAULT_PROJECT), "Project", named(editor.visit.projects))
        with editor.only_when(lambda: algorithms or editor["algorithm"]):
            editor.pick(view("algorithm", text("algorithm").read), "Saved algorithm", named(algorithms, "None"))
    editor.react("algorithm", use_algorithm)


def scheduling(editor: Editor) -> None:
    offers = editor.offers
    queues = {q.name: f"{q.name} · {q.waiting} waiting" if q.waiting else q.name for q in offers.queues}
    stops = {each: count(int(each[:-1]), "hour") for each in fields.AUTO_STOPS}
    with card("Scheduling and notifications"):
        with across(3):
            editor.pick(text("queue"), "Queue", {"": "The project's default"} | queues)
            editor.pick(text("pool"), "Pool", named((pool.name for pool in offers.pools), "Any"))
            editor.choice(fields.PRIORITY, "Priority", {each.value: each.capitalize() for each in Priority})
        editor.choice(fields.AUTO_STOP, "Auto stop", {"": "Off", **stops, "custom": "Custom"})
        with editor.only_when(lambda: editor["auto_stop"] == "custom"), across(3):
            editor.line(text("timeout"), "Stop after", "90m, 12h, 2d", "Of running time, over all attempts.")
        with across(3):
            editor.line(number("retries"), "Retries", "0", "Further attempts after a failure.")
            topics = named((topic.name for topic in offers.topics), "Nobody")
            editor.pick(fields.TOPIC, "Notify", topics, "" if offers.topics else "There is no topic yet.")
            with editor.only_when(lambda: editor["notify.topic"]):
                editor.pick(several("notify.events"), "Events", _EVENTS, "All, if none is chosen.", multiple=True)


def mounts(editor: Editor) -> None:
    storages = {each.name: f"{each.name} ({each.type})" for each in editor.offers.storages}
    cells = [
        Cell("storage", "Storage", options={"": "Choose"} | storages),
        Cell("path", "Path", "1.4fr", "/data"),
        Cell("read_only", "Read-only", "64px", is_flag=True),
    ]
    hint = "Without any, the project's default mounts." if storages else "No storage is registered yet."
    editor.rows(rows.MOUNTS, "Mounts", "mount", cells, hint)


def environment(editor: Editor) -> None:
    secrets = named((secret.name for secret in editor.offers.secrets), "Choose")
    editor.rows(rows.texts("env"), "Variables", "variable", [_NAME, Cell("value", "Value", "2fr")])
    cells = [Cell("name", "Variable", placeholder="HF_TOKEN"), Cell("value", "Secret", "2fr", options=secrets)]
    editor.rows(rows.texts("secrets"), "Secrets", "secret", cells)
    editor.rows(rows.texts("annotations"), "Annotations", "annotation", [_NAME, Cell("value", "Value", "2fr")])
    editor.line(text("log_path"), "Log path", "s3://bucket/logs", "Where the logs are saved, besides on the server.")


def advanced(editor: Editor) -> None:
    with across(3):
        editor.line(text("hang_timeout"), "Hang timeout", "30m", "Without progress; or off.")
        editor.choice(word("on_hang", "warn"), "On a hang", {"warn": "Warn", "restart": "Restart", "stop": "Stop"})
        editor.line(text("grace_period"), "Grace period", "60s", "From SIGTERM to SIGKILL.")
        editor.line(text("shared_memory"), "Shared memory", hint="The size of /dev/shm, such as 8Gi.")
        editor.line(text("user"), "Run as", "UID or UID:GID")


def checkpoints(editor: Editor, kept: str) -> None:
    editor.line(text("checkpoint_interval"), "Checkpoint interval", "About 10m")
    editor.line(number("keep_checkpoints"), "Checkpoints to keep", kept, "Besides the best.")
