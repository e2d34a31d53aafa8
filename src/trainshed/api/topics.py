"""Topics, their subscriptions and their deliveries."""

from typing import Annotated

from fastapi import APIRouter, Query

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, PageSize, Who
from trainshed.api.schemas import json_body
from trainshed.services import deliveries, topics
from trainshed.spec.replies import Page
from trainshed.spec.topic import Delivery, DeliveryStatus, Subscription, SubscriptionCreation, Topic, TopicCreation

router = APIRouter(prefix="/topics", tags=["topics"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=json_body(TopicCreation))
def create_topic(ctx: Ctx, caller: Who, body: JsonBody) -> Topic:
    return topics.create_topic(ctx, caller, body)


@router.get("")
def list_topics(ctx: Ctx, caller: Who) -> Page[Topic]:
    return topics.list_topics(ctx, caller)


@router.get("/{topic}")
def get_topic(ctx: Ctx, caller: Who, topic: str) -> Topic:
    return topics.get_topic(ctx, caller, topic)


@router.delete("/{topic}")
def delete_topic(ctx: Ctx, caller: Who, topic: str) -> Topic:
    """With its subscriptions. Refused while an unfinished job names it."""
    return topics.delete_topic(ctx, caller, topic)


@router.post("/{topic}/subscriptions", openapi_extra=json_body(SubscriptionCreation))
def subscribe(ctx: Ctx, caller: Who, topic: str, body: JsonBody) -> Subscription:
    """Subscribing the same destination again changes its events."""
    return topics.subscribe(ctx, caller, topic, body)


@router.delete("/{topic}/subscriptions/{subscription}")
def unsubscribe(ctx: Ctx, caller: Who, topic: str, subscription: str) -> Subscription:
    return topics.unsubscribe(ctx, caller, topic, subscription)


@router.post("/{topic}/test", status_code=202)
def test_topic(ctx: Ctx, caller: Who, topic: str) -> Page[Delivery]:
    """Sends each subscriber a trial. The deliveries are still pending; ask for them by `id` to see how they went."""
    return deliveries.send_trial(ctx, caller, topic)


@router.get("/{topic}/deliveries")
def list_deliveries(
    ctx: Ctx,
    caller: Who,
    topic: str,
    status: DeliveryStatus | None = None,
    job: Annotated[str | None, Query(description="A job's id.")] = None,
    ids: Annotated[list[str] | None, Query(alias="id", max_length=1000)] = None,
    limit: PageSize = 50,
    cursor: str | None = None,
) -> Page[Delivery]:
    """Newest first. They are kept for 30 days after their end."""
    return deliveries.list_deliveries(
        ctx, caller, topic, status=status, job=job, ids=ids or [], limit=limit, cursor=cursor
    )
