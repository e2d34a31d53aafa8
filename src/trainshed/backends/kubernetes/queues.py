"""Keeps Volcano's queues like ours."""

import threading
import time
from collections.abc import Collection

from trainshed.backends.kubernetes.api import Api, path_of
from trainshed.backends.kubernetes.manifests import render_queue
from trainshed.backends.kubernetes.names import INSTALLATION, queue_name
from trainshed.scheduler.model import Queue

#: So often they are put right even if ours have not changed, in case someone changed Volcano's.
_REPAIR_SECONDS = 600


class QueueMirror:
    def __init__(self, api: Api, installation: str) -> None:
        self._api, self._installation = api, installation
        self._lock = threading.Lock()
        self._mirrored: tuple[frozenset[Queue], float] | None = None

    def is_like(self, queues: Collection[Queue]) -> bool:
        known = self._mirrored
        return known is not None and known[0] == frozenset(queues) and time.monotonic() < known[1] + _REPAIR_SECONDS

    def put(self, queue: Queue) -> None:
        item = render_queue(self._installation, queue)
        with self._lock:
            self._api.apply(path_of("queues", name=item["metadata"]["name"]), item)

    def put_only(self, queues: Collection[Queue]) -> None:
        for queue in queues:
            self.put(queue)
        wanted = {queue_name(self._installation, queue.name) for queue in queues}
        for page in self._api.list(path_of("queues"), {"labelSelector": f"{INSTALLATION}={self._installation}"}):
            for metadata in (item["metadata"] for item in page["items"]):
                if metadata["name"] not in wanted:
                    self._api.delete(path_of("queues", name=metadata["name"]), uid=metadata["uid"])
        self._mirrored = frozenset(queues), time.monotonic()
