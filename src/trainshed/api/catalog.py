"""Pools, queues, flavors, environments, storages, registries and judges: the same five routes for each."""

from typing import Any

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body, json_changes
from trainshed.services import catalog
from trainshed.services.entries import NOUNS
from trainshed.spec.catalog import KINDS, Entry, EntrySpec
from trainshed.spec.judge import Judge, JudgeSpec
from trainshed.spec.replies import Page
from trainshed.spec.units import plural

router = APIRouter(route_class=DEFERRED)


def _add_routes(kind: type[EntrySpec], reply: type[Entry]) -> None:
    noun = NOUNS[kind]
    many, one = f"/{plural(noun)}", f"/{plural(noun)}/{{name}}"
    page: Any = Page.__class_getitem__(reply)

    @router.get(many, name=f"list_{plural(noun)}", tags=[plural(noun)], response_model=page)
    def list_entries(ctx: Ctx, caller: Who) -> Any:
        """Those that the caller's tenant may use. An administrator sees all."""
        return {"items": catalog.list_entries(ctx, caller, kind)}

    options: dict[str, Any] = {"tags": [plural(noun)], "response_model": reply}

    @router.post(many, name=f"create_{noun}", status_code=201, openapi_extra=json_body(kind), **options)
    def create_entry(ctx: Ctx, caller: Who, body: JsonBody) -> Any:
        return catalog.create_entry(ctx, caller, kind, body)

    @router.get(one, name=f"get_{noun}", **options)
    def get_entry(ctx: Ctx, caller: Who, name: str) -> Any:
        return catalog.get_entry(ctx, caller, kind, name)

    @router.patch(one, name=f"update_{noun}", openapi_extra=json_changes(f"{reply.__name__}Change", kind), **options)
    def update_entry(ctx: Ctx, caller: Who, name: str, body: JsonBody) -> Any:
        """Takes the keys that creating takes. Those left out stay, and a null restores the default."""
        return catalog.update_entry(ctx, caller, kind, name, body)

    @router.delete(one, name=f"delete_{noun}", **options)
    def delete_entry(ctx: Ctx, caller: Who, name: str) -> Any:
        """Refused while something depends on it."""
        return catalog.delete_entry(ctx, caller, kind, name)


for _kind, _reply in (KINDS | {JudgeSpec: Judge}).items():
    _add_routes(_kind, _reply)
