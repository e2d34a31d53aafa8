"""The image catalogue."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import job_body, json_body, json_changes
from trainshed.services import image_sync, images
from trainshed.spec.image import CatalogImage, ImageSettings, ImageSync, NewImage, Scenario, SyncResult, Word
from trainshed.spec.replies import Page

router = APIRouter(prefix="/images", tags=["images"], route_class=DEFERRED)


@router.get("")
def list_images(
    ctx: Ctx, caller: Who, framework: Word | None = None, vendor: Word | None = None, scenario: Scenario | None = None
) -> Page[CatalogImage]:
    """Those that the caller's tenant may use, and that fit a job with this framework, accelerator and scenario."""
    return images.list_images(ctx, caller, framework=framework, vendor=vendor, scenario=scenario)


@router.post("/offered", openapi_extra=job_body())
def offered_images(ctx: Ctx, caller: Who, body: JsonBody) -> Page[CatalogImage]:
    """Those that fit the job whose spec is sent."""
    return images.offered_images(ctx, caller, body)


@router.post("", status_code=201, openapi_extra=json_body(NewImage))
def add_image(ctx: Ctx, caller: Who, body: JsonBody) -> CatalogImage:
    return images.add_image(ctx, caller, body)


@router.post("/sync", openapi_extra=json_body(ImageSync))
def sync_images(ctx: Ctx, caller: Who, body: JsonBody) -> SyncResult:
    """Makes the platform's base images those of a registry."""
    return image_sync.sync_images(ctx, caller, body)


@router.get("/{image:path}")
def get_image(ctx: Ctx, caller: Who, image: str) -> CatalogImage:
    """By [TENANT::]NAME[:VERSION]."""
    return images.get_image(ctx, caller, image)


@router.patch("/{image:path}", openapi_extra=json_changes("ImageChange", ImageSettings))
def update_image(ctx: Ctx, caller: Who, image: str, body: JsonBody) -> CatalogImage:
    """Takes `framework`, `vendor`, `scenarios`, `share` and `description`. A null restores the default."""
    return images.update_image(ctx, caller, image, body)


@router.delete("/{image:path}")
def delete_image(ctx: Ctx, caller: Who, image: str) -> CatalogImage:
    return images.delete_image(ctx, caller, image)
