"""What a form lets the user choose from."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from trainshed.client.client import Client
from trainshed.console.kit.visit import Visit
from trainshed.spec.algorithms import Algorithm
from trainshed.spec.catalog import Environment, Flavor, Pool, Queue, Storage
from trainshed.spec.dataset import Dataset
from trainshed.spec.image import CatalogImage
from trainshed.spec.judge import Judge
from trainshed.spec.model import Model
from trainshed.spec.node import NodeStatus
from trainshed.spec.replies import Job, Page
from trainshed.spec.secret import Secret
from trainshed.spec.topic import Topic

_NEWEST_FINETUNES = 200


@dataclass
class Offers:
    algorithms: list[Algorithm]
    environments: list[Environment]
    flavors: list[Flavor]
    images: list[CatalogImage]
    nodes: list[NodeStatus]
    pools: list[Pool]
    queues: list[Queue]
    secrets: list[Secret]
    storages: list[Storage]
    topics: list[Topic]
    datasets: list[Dataset]
    judges: list[Judge]
    models: list[Model]
    #: Those that have succeeded.
    finetunes: list[Job]

    @classmethod
    async def load(cls, visit: Visit, kind: str) -> Self:
        async def listed(name: str) -> list[Any]:
            if kind == "training" and name in ("datasets", "judges", "models", "finetunes"):
                return []
            fetch: Callable[[Client], Page[Any]] = (
                _finetunes if name == "finetunes" else lambda c: getattr(c, name).list()
            )
            return (await visit.call(fetch)).items

        return cls(*await asyncio.gather(*map(listed, cls.__dataclass_fields__)))


def _finetunes(client: Client) -> Page[Job]:
    return client.jobs.list(status="succeeded", kind="finetune", tenant=client.whoami().tenant, limit=_NEWEST_FINETUNES)
