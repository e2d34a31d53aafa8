"""Makes an attempt's objects on the cluster. It may be cut short at any point, and is then done again."""

import time
from collections.abc import Collection, Sequence

from trainshed.backends.kubernetes import names
from trainshed.backends.kubernetes.api import Api, path_of
from trainshed.backends.kubernetes.journal import Journals, PodNote
from trainshed.backends.kubernetes.names import Object, group_name, labels_of
from trainshed.backends.kubernetes.quantities import memory_limit_bytes
from trainshed.backends.protocol import AttemptKey
from trainshed.launch.model import Launch
from trainshed.spec.errors import Unavailable


class Maker:
    def __init__(self, api: Api, namespace: str, installation: str, journals: Journals) -> None:
        self._api, self._namespace, self._installation, self._journals = api, namespace, installation, journals

    def make(self, key: AttemptKey, launch: Launch, items: Sequence[Object], absent: Collection[str]) -> None:
        """`items` are as `render` gives them. Of the pods, only those of the `absent` replicas are made."""
        service, *owned = items
        # With an owner, Secrets go without the right to list or delete them, and `kubectl drain` takes the pods.
        uid = self._make(service)["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Service", "name": group_name(key), "uid": uid}
        for item in owned:
            made_at, replica = time.time(), labels_of(item).get(names.REPLICA)
            if replica is not None and replica not in absent:
                continue
            references = [owner | {"controller": item["kind"] == "Pod"}]
            made = self._make(item | {"metadata": item["metadata"] | {"ownerReferences": references}})
            if replica is not None:
                with self._journals.open(key) as journal:
                    note = journal.pods.setdefault(replica, PodNote(created_at=made_at))
                    note.memory_limit_bytes = memory_limit_bytes(made)
                    note.pull_timeout_seconds = launch.image.pull_timeout_seconds if launch.image else None

    def _make(self, item: Object) -> Object:
        """One that is there already was made by an earlier try, unless its labels say otherwise."""
        plural, name = f"{item['kind'].lower()}s", item["metadata"]["name"]
        made = self._api.create(path_of(plural, self._namespace), item)
        if made is not None or plural not in ("services", "pods"):
            return made or item
        found = self._api.get(path_of(plural, self._namespace, name))
        if found is None or labels_of(found).get(names.INSTALLATION) != self._installation:
            raise Unavailable(f"The cluster has another {item['kind']} called {name}.")
        return found
