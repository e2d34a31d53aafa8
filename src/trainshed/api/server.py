"""The server itself."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import backups
from trainshed.services.health import health
from trainshed.spec.backup import Backup, BackupFile, BackupRequest
from trainshed.spec.health import Health
from trainshed.spec.replies import Page

router = APIRouter(prefix="/server", tags=["server"], route_class=DEFERRED)


@router.get("/health")
def get_health(ctx: Ctx) -> Health:
    """What `/healthz` says."""
    return health(ctx)


@router.post("/backups", status_code=201, openapi_extra=json_body(BackupRequest, required=False))
def create_backup(ctx: Ctx, caller: Who, body: JsonBody) -> Backup:
    """Into the home's folder of backups. It answers when the backup is whole."""
    return backups.create_backup(ctx, caller, body)


@router.get("/backups")
def list_backups(ctx: Ctx, caller: Who) -> Page[BackupFile]:
    """Those in the home's folder of backups, newest first."""
    return backups.list_backups(ctx, caller)
