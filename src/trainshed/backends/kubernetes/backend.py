"""The Kubernetes back end. Each replica is a pod whose process 1 is its supervisor."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from trainshed.agent.pod.places import CHALLENGE_BYTES, TERMINAL_PORT, answer_to
from trainshed.backends.kubernetes import fates, names
from trainshed.backends.kubernetes.api import Api, Refused, path_of
from trainshed.backends.kubernetes.cache import Cache
from trainshed.backends.kubernetes.errands import Errands
from trainshed.backends.kubernetes.journal import Journals
from trainshed.backends.kubernetes.making import Maker
from trainshed.backends.kubernetes.manifests import render, without_secrets
from trainshed.backends.kubernetes.names import Object, group_name, labels_of, pod_name
from trainshed.backends.kubernetes.observing import Look, scheduler_of, scheduler_reasons
from trainshed.backends.kubernetes.orders import write_orders
from trainshed.backends.kubernetes.queues import QueueMirror
from trainshed.backends.kubernetes.runtime import Runtime
from trainshed.backends.kubernetes.site import Site
from trainshed.backends.protocol import AttemptKey, NotTaken, Observation, Phase, Unreachable
from trainshed.home import Home
from trainshed.jobfolder.layout import JobFolder, remove_tree
from trainshed.launch.model import Addresses, Launch
from trainshed.scheduler.model import Node, Queue
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.units import format_duration

#: Each pod has all ports to itself.
_MASTER_PORT, _REPLICA_PORT = 29500, 29400
_CONNECT_SECONDS = 10
#: A kill by the supervisor leaves whole logs. After this long the kubelet does it.
_FORCED_GRACE_SECONDS = 5
_NO_GANGS = (
    "This cluster has no Volcano, so a gang's pods are placed one by one: some may hold their resources while others "
    "wait, until the gang returns to the queue. Queue weights count only among Trainshed's own jobs."
)


class KubernetesBackend:
    def __init__(
        self, settings: KubernetesSettings, installation: str, jobs_root: Path, wake: Callable[[], None]
    ) -> None:
        """The folder above `jobs_root` is the server's home. `wake` is called when there is news to observe."""
        self._settings, self._installation, self._jobs_root = settings, installation, jobs_root
        self._volume_root = (settings.mount_path or jobs_root.parent).resolve()
        if self._volume_root not in jobs_root.parents:
            message = f"kubernetes.mount_path: the server's home must lie in {self._volume_root}, and does not."
            raise InvalidInput(f"{message} Change TRAINSHED_HOME.", field="kubernetes.mount_path")
        self._api = Api(settings.kubeconfig)
        self._cache = Cache(self._api, settings, installation, wake)
        self._runtime = Runtime(Home(jobs_root.parent).pod_runtimes)
        self._queues, self._errands = QueueMirror(self._api, installation), Errands()
        self._journals = Journals(jobs_root)
        self._maker = Maker(self._api, settings.namespace, installation, self._journals)

    def close(self) -> None:
        self._cache.close()
        self._errands.close()
        self._api.close()

    def nodes(self) -> Sequence[Node]:
        return self._cache.nodes()

    def confinement_problem(self) -> None:
        """Every job is in a pod."""

    def container_problem(self, user: str | None = None) -> None:
        """Likewise."""

    def addresses(self, taken: Collection[Addresses], ports: int = 0) -> Addresses:
        return Addresses(None, _MASTER_PORT, ports=[_REPLICA_PORT] * ports)

    def start(self, key: AttemptKey, launch: Launch) -> None:
        """Raises Unreachable where it is worth calling again, and NotTaken once that has gone on for too long."""
        absent = {seen.replica for seen in self.observe([key])[key] if seen.phase is Phase.ABSENT}
        if not absent:
            return
        site = self._site()
        items = render(site, key, launch)
        self._runtime.install()
        for replica in launch.replicas:
            write_orders(site, key, launch, replica)
        try:
            if site.has_volcano and launch.admitted is not None:
                self._queues.put(launch.admitted.queue)
            self._maker.make(key, launch, items, absent)
        except Refused as error:
            raise self._put_off(key, error.message) if error.may_pass else error from None
        except Unreachable as error:  # such as a webhook that is down, or an API server that is overloaded
            raise self._put_off(key, error.message) from None
        with self._journals.open(key) as journal:
            journal.put_off_since = journal.put_off_because = None
            for caveat in self.caveats() if len(key.replicas) > 1 else ():
                journal.tell(caveat)

    def observe(self, keys: Sequence[AttemptKey]) -> Mapping[AttemptKey, Sequence[Observation]]:
        self._cache.require_current()
        cluster, since, observed = self._cache.snapshot(), self._cache.current_since, {}
        for key in keys:
            with self._journals.open(key) as journal:
                look = Look(key, self._folder(key), journal, cluster, self._settings, self._fetch, time.time(), since)
                observed[key] = look.observations()
        return observed

    def stop(self, key: AttemptKey, *, force: bool = False) -> None:
        with self._journals.open(key) as journal:
            started = [name for name in key.replicas if name in journal.pods and not journal.pods[name].vanished_at]
        pods = self._cache.snapshot().pods
        for name in started:
            orders, pod = self._folder(key).orders(key.number, name), pods.get(pod_name(key, name))
            if pod is not None and fates.has_ended(pod):  # its status is still needed
                continue
            # The signal needs no disk space. The file tells this stop from an eviction.
            with contextlib.suppress(OSError):
                orders.stop_request.touch()
                if force:
                    orders.kill_request.touch()
            grace_seconds = _FORCED_GRACE_SECONDS if force else None
            left_seconds = pod["metadata"].get("deletionGracePeriodSeconds") if pod else None
            if left_seconds is None or (force and left_seconds > _FORCED_GRACE_SECONDS):
                self._delete("pods", pod_name(key, name), grace_seconds=grace_seconds)

    def open_terminal(self, key: AttemptKey, replica: str) -> socket.socket | None:
        if (address := self.address_of(key, replica)) is None:
            return None
        secret = json.loads(self._folder(key).orders(key.number, replica).pod_plan.read_bytes())["terminal_key"]
        try:
            with contextlib.ExitStack() as stack:
                connection = stack.enter_context(socket.create_connection((address, TERMINAL_PORT), _CONNECT_SECONDS))
                with connection.makefile("rb") as reader:  # nothing follows the challenge until it is answered
                    connection.sendall(answer_to(reader.read(CHALLENGE_BYTES), secret))
                stack.pop_all()
                return connection
        except ConnectionError:
            return None
        except OSError as error:
            message = f"The server cannot reach the pod at {address}, port {TERMINAL_PORT}: {error}."
            raise Unavailable(f"{message} An administrator must let it into the pods' network.") from None

    def remove(self, key: AttemptKey) -> None:
        self._remove_objects(lambda job_id, number: (job_id, number) == (key.job_id, str(key.number)))
        self._delete("services", group_name(key))  # even one that the cache has not heard of
        self._journals.forget(key)
        remove_tree(self._folder(key).cache(key.number))

    def reconcile(self, active: Collection[AttemptKey], queues: Collection[Queue]) -> None:
        wanted = {(key.job_id, str(key.number)) for key in active}
        self._remove_objects(lambda job_id, number: (job_id, number) not in wanted)
        if not active and self._runtime.may_have_others and not self._cache.snapshot().pods:
            self._errands.run("the removal of earlier releases' code", self._runtime.remove_others)
        if self._cache.has_volcano and not self._queues.is_like(queues):
            self._errands.run("the mirroring of queues", partial(self._queues.put_only, queues))

    def problem(self) -> str | None:
        return self._cache.problem

    def caveats(self) -> list[str]:
        return [] if self._cache.has_volcano or self._cache.problem else [_NO_GANGS]

    def reasons(self, key: AttemptKey) -> list[str]:
        if (because := self._journals.put_off_because(key)) is not None:
            return [because]
        cluster = self._cache.snapshot()
        pods = [
            (name, cluster.pods[pod_name(key, name)]) for name in key.replicas if pod_name(key, name) in cluster.pods
        ]
        lines = [f"{scheduler_of(pods[0][1])} says: {reason}." for reason in scheduler_reasons(key, cluster)]
        if not lines and any(not pod["spec"].get("nodeName") for _, pod in pods):
            lines.append(f"{scheduler_of(pods[0][1])} has not placed it, and has given no reason yet.")
        troubles = ((name, fates.trouble(pod, cluster.events.get(pod_name(key, name), ()))) for name, pod in pods)
        return lines + [f"{name} waits. {trouble[0]}" for name, trouble in troubles if trouble][:3]

    def manifests(self, key: AttemptKey, launch: Launch) -> list[Object]:
        return without_secrets(render(self._site(), key, launch))

    def address_of(self, key: AttemptKey, replica: str) -> str | None:
        pod = self._cache.snapshot().pods.get(pod_name(key, replica))
        # The address of a pod that has ended may be another's by now.
        return pod["status"].get("podIP") if pod and not fates.has_ended(pod) else None

    def _site(self) -> Site:
        paths = self._volume_root, self._jobs_root, self._runtime.folder
        cluster = self._cache.has_volcano, self._cache.snapshot().nodes
        return Site(self._settings, self._installation, *paths, os.geteuid(), os.getegid(), *cluster)

    def _folder(self, key: AttemptKey) -> JobFolder:
        return JobFolder(self._jobs_root, key.job_id)

    def _put_off(self, key: AttemptKey, because: str) -> Unavailable:
        """It is tried for as long as a scheduler would have had to place it."""
        now, limit = time.time(), self._settings.bind_timeout
        with self._journals.open(key) as journal:
            if journal.put_off_since is None:
                journal.tell(because)
            since, journal.put_off_because = journal.put_off_since or now, because
            journal.put_off_since = since
        if self._cache.problem or now < max(since, self._cache.current_since) + limit.total_seconds():
            return Unreachable(because)
        return NotTaken(f"Its pods could not be made within {format_duration(limit)}. {because}")

    def _path(self, plural: str, name: str | None = None) -> str:
        return path_of(plural, self._settings.namespace, name)

    def _fetch(self, pod: str) -> Object | None:
        return self._api.get(self._path("pods", pod))

    def _remove_objects(self, is_unwanted: Callable[[str, str], bool]) -> None:
        """The cache holds only objects with this installation's label."""
        cluster = self._cache.snapshot()
        for plural, items in (("pods", cluster.pods), ("podgroups", cluster.groups), ("services", cluster.services)):
            for name, item in items.items():
                labels = labels_of(item)
                if names.JOB in labels and is_unwanted(labels[names.JOB], labels.get(names.ATTEMPT, "")):
                    # No kubelet will confirm the end of a pod on a lost node.
                    node = cluster.nodes.get(item["spec"].get("nodeName", ""))
                    is_stranded = node is not None and node.unready_since is not None
                    if is_stranded or not fates.is_being_deleted(item):
                        self._delete(plural, name, item["metadata"]["uid"], 0 if is_stranded else None)

    def _delete(self, plural: str, name: str, uid: str | None = None, grace_seconds: int | None = None) -> None:
        work = partial(self._api.delete, self._path(plural, name), uid=uid, grace_seconds=grace_seconds)
        self._errands.run(("the deletion", plural, name, uid, grace_seconds), work)
