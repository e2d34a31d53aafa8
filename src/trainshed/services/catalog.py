"""Creating, changing and showing pools, queues, flavors, storages, judges and the like. They differ only in details."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.people import TenantRow
from trainshed.db.resources import EntryRow, PolicyRow
from trainshed.scheduler.model import Cluster, Node
from trainshed.services import amounts, judges, notifiers, storages
from trainshed.services.audit import audit
from trainshed.services.cluster import load_busy_cluster, node_settings
from trainshed.services.context import Caller, Context
from trainshed.services.entries import DEFAULT, NOUNS, SpecT, entries, entry_row, new_row, usable_entry
from trainshed.services.folders import check_folder
from trainshed.services.permissions import require, visible_tenant
from trainshed.services.places import has_path_in
from trainshed.services.policies import check_policies
from trainshed.services.registries import check_one_default
from trainshed.spec.catalog import (
    EntrySpec,
    EnvironmentSpec,
    NotifierSpec,
    PoolSpec,
    QueueSpec,
    RegistrySpec,
    StorageSpec,
)
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.fields import suggest
from trainshed.spec.judge import JudgeSpec
from trainshed.spec.parse import parse_input
from trainshed.spec.roles import Role
from trainshed.spec.status import ENDED, Status
from trainshed.spec.units import plural

Kind = type[EntrySpec]
#: An entry as its reply type takes it.
Shown = dict[str, Any]

_KEYS = (*storages.KEYS, "api_key")


def list_entries(ctx: Context, caller: Caller, kind: Kind) -> list[Shown]:
    nodes = ctx.nodes()
    with ctx.db.read() as session:
        return _show(ctx, session, caller, list(entries(session, kind, visible_tenant(caller)).values()), nodes)


def get_entry(ctx: Context, caller: Caller, kind: Kind, name: str) -> Shown:
    nodes = ctx.nodes()
    with ctx.db.read() as session:
        return _show(ctx, session, caller, [_find(session, caller, kind, name)[0]], nodes)[0]


def create_entry(ctx: Context, caller: Caller, kind: Kind, data: object) -> Shown:
    noun = NOUNS[kind]
    require(caller, Role.ADMIN, f"create {plural(noun)}")
    spec = _read(kind, data)
    if isinstance(spec, StorageSpec):
        storages.try_storage(ctx, spec)
    with ctx.db.write() as session:
        if entry_row(session, noun, spec.name) is not None:
            message = f"There is already a {noun} {spec.name!r}. Change it with `trainshed {noun} update`."
            raise Conflict(message, code="name_taken", field="name")
        _check(ctx, session, spec)
        session.add(row := new_row(spec))
        _store_keys(ctx, session, row, spec)
        check_policies(session)
        audit(ctx, session, caller, f"{noun}.create", spec.name, tenant_id=None, detail=_audited(data))
    ctx.wake()
    return get_entry(ctx, caller, kind, spec.name)


def update_entry(ctx: Context, caller: Caller, kind: Kind, name: str, changes: object) -> Shown:
    """Keys that are left out stay, and a null restores the default. Running jobs keep what they were given."""
    noun = NOUNS[kind]
    with ctx.db.read() as session:
        before, row = _find(session, caller, kind, name)
    require(caller, Role.ADMIN, f"change {plural(noun)}")
    if not isinstance(changes, Mapping) or changes.get("name", name) != name:
        raise InvalidInput(f"Send the settings to change as a JSON object. A {noun} cannot be renamed.")
    # Access to a storage can be withdrawn while that storage is down.
    if isinstance(before, StorageSpec) and changes.keys() - {"name", "tenants", "read_only"}:
        storages.try_storage(ctx, _read(StorageSpec, {**row.settings, **changes}), row)
    with ctx.db.write() as session:
        _, row = _find(session, caller, kind, name)
        spec = _read(kind, {**row.settings, **changes})
        _check(ctx, session, spec)
        row.settings = spec.model_dump(mode="json")
        _store_keys(ctx, session, row, spec)
        check_policies(session)
        audit(ctx, session, caller, f"{noun}.update", name, tenant_id=None, detail=_audited(changes))
    ctx.wake()
    return get_entry(ctx, caller, kind, name)


def delete_entry(ctx: Context, caller: Caller, kind: Kind, name: str) -> Shown:
    """Only the name goes: an environment's or a storage's files stay."""
    noun, shown = NOUNS[kind], get_entry(ctx, caller, kind, name)
    require(caller, Role.ADMIN, f"delete {plural(noun)}")
    with ctx.db.write() as session:
        spec, row = _find(session, caller, kind, name)
        if (user := _user_of(session, spec)) is not None:
            raise Conflict(f"The {noun} {name!r} cannot be deleted: {user}.", code="in_use")
        session.delete(row)
        audit(ctx, session, caller, f"{noun}.delete", name, tenant_id=None)
    return shown


def _read(kind: type[SpecT], data: object) -> SpecT:
    """A folder is stored by its real path, since the sandbox follows no link that a job could have made."""
    if kind is NotifierSpec:
        return parse_input(kind, notifiers.unquotable(data))
    spec = parse_input(kind, _unquotable(kind, data) if kind in (StorageSpec, JudgeSpec) else data)
    path = getattr(spec, "path", None)
    return spec if path is None else spec.model_copy(update={"path": os.path.realpath(path)})


def _unquotable(kind: Kind, settings: object) -> object:
    """Refuses what parsing would refuse by showing a key."""
    if not isinstance(settings, Mapping):
        raise InvalidInput(f"Send the {NOUNS[kind]}'s settings as a JSON object.")
    for key in _KEYS:
        value = settings.get(key)
        if value is not None and not (isinstance(value, str) and value.isprintable()):
            raise InvalidInput(f"{key}: is not one line of text. Put it in quotes, with no line break.", field=key)
    known = {key: value if key in kind.model_fields else None for key, value in settings.items()}
    # A null restores the default, which is no key.
    return known | {"api_key": ""} if kind is JudgeSpec and settings.get("api_key", "") is None else known


def _store_keys(ctx: Context, session: Session, row: EntryRow, spec: EntrySpec) -> None:
    match spec:
        case StorageSpec():
            storages.store_keys(ctx, session, row, spec)
        case NotifierSpec():
            notifiers.store_destination(ctx, session, row, spec)
        case JudgeSpec():
            judges.store_key(ctx, session, row, spec)


def _audited(settings: Any) -> str:
    hidden = (*_KEYS, *notifiers.KEYS)
    return json.dumps({key: "(hidden)" if key in hidden else value for key, value in settings.items()})


def _find(session: Session, caller: Caller, kind: Kind, name: str) -> tuple[EntrySpec, EntryRow]:
    noun = NOUNS[kind]
    spec, row = entries(session, kind, visible_tenant(caller)).get(name), entry_row(session, noun, name)
    if spec is None or row is None:
        message = f"There is no {noun} {name[:100]!r}. `trainshed {noun} list` shows them."
        raise NotFound(message, code=f"unknown_{noun}")
    return spec, row


def _check(ctx: Context, session: Session, spec: EntrySpec) -> None:
    known = list(session.scalars(select(TenantRow.name)))
    for tenant in set(spec.tenants).difference(known):
        raise InvalidInput(f"tenants: there is no tenant {tenant[:100]!r}. {suggest(tenant, known)}", field="tenants")
    match spec:
        case QueueSpec(pool=str(pool)):
            for user in (None, *spec.tenants):
                usable_entry(session, PoolSpec, pool, user, "pool")
        case RegistrySpec(default=True):
            check_one_default(session, spec)
        case StorageSpec() | EnvironmentSpec():
            check_folder(ctx, session, spec)


def _user_of(session: Session, spec: EntrySpec) -> str | None:
    """What depends on an entry, and what to do about it."""
    noun = NOUNS[type(spec)]
    if isinstance(spec, NotifierSpec):
        return notifiers.subscriber_of(session, spec.name)
    if isinstance(spec, PoolSpec):
        if spec.name == DEFAULT:
            return "new nodes join it"
        if any(chosen.pool == spec.name for chosen in node_settings(session).values()):
            return "it has nodes. Move them with `trainshed node update NODE --pool POOL`"
        if any(queue.pool == spec.name for queue in entries(session, QueueSpec).values()):
            return "a queue runs its jobs there. Change that queue first"
    if any(_names(settings, noun, spec.name) for settings in session.scalars(select(PolicyRow.settings))):
        return "a policy names it. See `trainshed policy list`"
    if noun != "flavor":  # a job has had its flavor's sizes since it was submitted
        for job in session.scalars(select(JobRow).where(JobRow.status.not_in(ENDED))):
            if _names(job.spec, noun, spec.name) or (isinstance(spec, StorageSpec) and has_path_in(job, spec)):
                return f"job {job.id} uses it. Wait for that job, or stop it"
    return None


def _names(settings: Mapping[str, Any], noun: str, name: str) -> bool:
    if noun == "judge":
        return bool(((settings.get("evaluate") or settings).get("judge") or {}).get("model") == name)
    return any(each.get(noun) == name for each in (settings, *settings.get("mounts", ())))


def _show(ctx: Context, session: Session, caller: Caller, specs: list[EntrySpec], nodes: Sequence[Node]) -> list[Shown]:
    cluster = load_busy_cluster(ctx, session, nodes)
    shown = []
    for spec in specs:
        tenants = [tenant for tenant in spec.tenants if visible_tenant(caller) in (None, tenant)]
        shown.append(spec.model_dump(mode="json") | {"tenants": tenants} | _state(session, cluster, spec))
    return shown


def _state(session: Session, cluster: Cluster, spec: EntrySpec) -> Shown:
    match spec:
        case PoolSpec():
            nodes = [node for node in cluster.nodes if node.pool == spec.name]
            return {
                "nodes": [node.name for node in nodes],
                "total": amounts.total(map(amounts.capacity, nodes)),
                "free": amounts.total(amounts.free(cluster, node) for node in nodes),
            }
        case QueueSpec():
            holders = [holder for holder in cluster.holders if holder.request.queue == spec.name]
            waiting = select(func.count()).where(JobRow.status == Status.QUEUED, JobRow.queue == spec.name)
            used = amounts.held(slot for holder in holders for slot in holder.placement)
            return {"used": used, "running": len(holders), "waiting": session.scalar(waiting)}
        case StorageSpec():
            return {"type": spec.type, "read_only": not spec.is_writable}
        case JudgeSpec():
            return {"has_key": getattr(entry_row(session, "judge", spec.name), "encrypted", None) is not None}
    return {}
