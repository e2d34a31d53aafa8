"""The outside places that only an administrator names: storages, environments, judges and notifiers."""

from collections.abc import Callable
from typing import Any

from trainshed.console.kit.basics import notice
from trainshed.console.kit.dialogs import result_dialog
from trainshed.console.kit.forms import Form
from trainshed.console.kit.table import Action, Column
from trainshed.console.kit.values import Badge, Facts, Text, duration
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.listing import Entries, change
from trainshed.console.pages.admin.settings import Confidential, Flag, Json, Pick, Setting, Words
from trainshed.spec.catalog import Environment, Notifier, Storage
from trainshed.spec.judge import Judge, JudgeTrial
from trainshed.spec.topic import draw_signing_secret

_NEVER_SHOWN = "Stored encrypted, and never shown."
_STORAGE_TYPES = {"host": "Host folder", "nfs": "NFS export", "claim": "Volume claim", "s3": "S3 bucket"}
_ADDRESSING = {"path": "Bucket in the path", "virtual": "Bucket in the host name"}


def _of_type(*types: str) -> Callable[[Form], bool]:
    return lambda form: form["type"] in types


def _needs_keys(form: Form) -> bool:
    return form["type"] == "s3" and not form["anonymous"]


def _where(storage: Storage) -> Text:
    if storage.bucket is not None:
        return Text(f"s3://{storage.bucket}/{storage.prefix or ''}", note=storage.endpoint, mono=True)
    return Text(storage.path or "", note=storage.export or storage.claim, mono=True)


storages: Entries[Storage] = Entries(
    "storage",
    "Where jobs read and write files, as storage://NAME/PATH or as a mount.",
    lambda client: client.storages,
    [
        Column("Type", lambda storage: _STORAGE_TYPES.get(storage.type, storage.type)),
        Column("Where", _where),
        Column("Access", lambda storage: Badge("Read-only") if storage.read_only else Badge("Writable", "good")),
    ],
    [
        Pick("type", "Type", options=_STORAGE_TYPES),
        Setting("path", "Path", "A folder on the server's machine.", when=_of_type("host", "nfs", "claim")),
        Setting("export", "Export", "HOST:/PATH, which you have mounted at that path.", when=_of_type("nfs")),
        Setting("claim", "Claim", "The PersistentVolumeClaim that the server has there.", when=_of_type("claim")),
        Setting("endpoint", "Endpoint", blank="https://s3.REGION.amazonaws.com", when=_of_type("s3")),
        Setting("bucket", "Bucket", half=True, when=_of_type("s3")),
        Setting("prefix", "Prefix", blank="The whole bucket", half=True, when=_of_type("s3")),
        Setting("region", "Region", blank="us-east-1", half=True, when=_of_type("s3")),
        Pick("addressing", "Addressing", options=_ADDRESSING, half=True, when=_of_type("s3")),
        Confidential("access_key", "Access key", half=True, when=_needs_keys),
        Confidential("secret_key", "Secret key", _NEVER_SHOWN, half=True, when=_needs_keys),
        Flag("anonymous", "The bucket needs no keys", when=_of_type("s3")),
        # One for all tenants is shown as read-only whatever is stored, and must not become writable unasked.
        Flag("read_only", "Read-only", "One that is open to all tenants always is.", always=True),
    ],
    advice="Add a folder, an NFS export or an S3 bucket. It is tried at once, so a wrong key is named then.",
    kept="Its files stay.",
    unsent=["type"],
)

environments: Entries[Environment] = Entries(
    "environment",
    "The server's conda and virtual environments, which jobs choose by name.",
    lambda client: client.environments,
    [Column("Path", lambda environment: Text(environment.path, mono=True), wraps=True)],
    [Setting("path", "Path", "Its root on the server's machine.", blank="/opt/conda/envs/torch")],
    advice="Add one that has your frameworks installed, and jobs need no image.",
    kept="Its files stay.",
)


def _judge_actions(visit: Visit) -> list[Action[Judge]]:
    async def test(judge: Judge) -> None:
        await result_dialog(visit, f"Trial of {judge.name}", lambda client: client.judges.test(judge.name), draw)

    def draw(trial: JudgeTrial) -> None:
        if trial.grade is None:
            notice("Its reply holds no grade, so this model may not suit.", "warn")
        else:
            notice(f"It works, and grades a plainly right answer {trial.grade:g} of 5.", "good")
        Facts({"Reply": trial.reply, "Time": duration(trial.seconds)})

    return [
        Action("Test", test),
        change(
            visit,
            "Remove the key",
            lambda judge: f"of {judge.name}",
            lambda client, judge: client.judges.update(judge.name, api_key=""),
            "Removed the key",
            warning="Calls are then made without one. It cannot be read back, so keep a copy if you need it.",
            when=lambda judge: judge.has_key,
        ),
    ]


judges: Entries[Judge] = Entries(
    "judge",
    "OpenAI-compatible endpoints that grade the answers of an evaluation.",
    lambda client: client.judges,
    [
        Column("Model", lambda judge: Text(judge.model, note=judge.url)),
        Column("Key", lambda judge: Badge("Stored", "good") if judge.has_key else None),
        Column("Calls at once", lambda judge: judge.concurrency),
        Column("Timeout", lambda judge: judge.timeout),
    ],
    [
        Setting("url", "Base URL", blank="https://HOST/v1"),
        Setting("model", "Model", "Its name at that endpoint.", half=True),
        Confidential("api_key", "API key", _NEVER_SHOWN, half=True),
        Setting("concurrency", "Calls at once", "Over all jobs.", blank="4", half=True),
        Setting("timeout", "Timeout", "For one call.", blank="2m", half=True),
        Json(
            "parameters", "Parameters", "Added to each request. A null leaves one out.", blank='{"temperature": null}'
        ),
    ],
    advice="Add one, and evaluations can have it grade their answers.",
    kept="Its stored key is lost.",
    actions=_judge_actions,
)


class _SigningSecret(Flag):
    def read(self, value: Any) -> Any:
        return draw_signing_secret() if value else None


notifiers: Entries[Notifier] = Entries(
    "notifier",
    "The services through which topics send: a mail server, a chat channel, an SMS gateway, a webhook.",
    lambda client: client.notifiers,
    [
        Column("Service", lambda notifier: notifier.service),
        Column("Sends to", lambda notifier: ", ".join(notifier.recipients) or "A fixed destination", wraps=True),
    ],
    [
        Confidential(
            "url",
            "Address",
            f"As Apprise writes it: mailtos://USER:PASSWORD@HOST, slack://A/B/C, https://HOST/PATH. {_NEVER_SHOWN}",
        ),
        Words(
            "recipients",
            "Recipients",
            "The addresses that subscribers may give, such as *@example.com, +44*.",
            blank="A fixed destination",
        ),
        _SigningSecret(
            "signing_secret",
            "It is a webhook: draw a new signing secret",
            "A new address needs a new one.",
            shown_once="Give the receiver this signing secret. It is shown only this once.",
        ),
    ],
    advice="Add one, and members can subscribe to topics through it.",
    kept="Its stored address is lost.",
)
