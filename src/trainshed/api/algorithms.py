"""Algorithms."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import algorithms
from trainshed.spec.algorithms import Algorithm, AlgorithmCreation
from trainshed.spec.fields import AlgorithmReference, EntryName
from trainshed.spec.replies import Page

router = APIRouter(prefix="/algorithms", tags=["algorithms"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=json_body(AlgorithmCreation))
def create_algorithm(ctx: Ctx, caller: Who, body: JsonBody) -> Algorithm:
    """Saves a job template as an algorithm's next version. A job names it with `algorithm`."""
    return algorithms.create_algorithm(ctx, caller, body)


@router.get("")
def list_algorithms(ctx: Ctx, caller: Who, name: EntryName | None = None) -> Page[Algorithm]:
    """The newest version of each; or, with a `name`, all its versions."""
    return algorithms.list_algorithms(ctx, caller, name)


@router.get("/{algorithm}")
def get_algorithm(ctx: Ctx, caller: Who, algorithm: AlgorithmReference) -> Algorithm:
    """By NAME@VERSION, or the newest version of NAME."""
    return algorithms.get_algorithm(ctx, caller, algorithm)


@router.delete("/{algorithm}")
def delete_algorithm(ctx: Ctx, caller: Who, algorithm: AlgorithmReference) -> Page[Algorithm]:
    """Deletes NAME@VERSION, or all versions of NAME, and returns them. Their jobs are untouched."""
    return algorithms.delete_algorithm(ctx, caller, algorithm)
