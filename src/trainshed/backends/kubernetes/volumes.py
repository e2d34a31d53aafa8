"""A replica's mounts, as a pod's volumes. Pure functions."""

from pathlib import Path

from trainshed.agent.pod import places
from trainshed.backends.kubernetes.names import Object, group_name
from trainshed.backends.kubernetes.site import Site
from trainshed.backends.protocol import AttemptKey
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Launch, Mount, ReplicaLaunch, Volume
from trainshed.spec.errors import Unavailable


def secrets_name(key: AttemptKey) -> str:
    return f"{group_name(key)}-variables"


def pod_volumes(
    site: Site, key: AttemptKey, launch: Launch, replica: ReplicaLaunch
) -> tuple[list[Object], list[Object]]:
    """The volumes, and the container's mounts of them."""
    folder, name = JobFolder(site.jobs_root, key.job_id), replica.slot.replica
    size = {"sizeLimit": str(launch.shared_memory_bytes)} if launch.shared_memory_bytes else {}
    volumes: dict[str, Object] = {
        "shared": {"persistentVolumeClaim": {"claimName": site.settings.claim}},
        "scratch": {"emptyDir": {}},
        "private": {"emptyDir": {}},
        "shm": {"emptyDir": {"medium": "Memory", **size}},
    }
    mounts = [_mount("private", places.PRIVATE), _mount("shm", "/dev/shm")]
    if launch.secrets:
        volumes["secrets"] = {"secret": {"secretName": secrets_name(key)}}
        mounts.append(_mount("secrets", places.SECRETS, read_only=True))
    agents = (
        Mount(site.runtime, str(places.RUNTIME), read_only=True, is_own=True),
        Mount(folder.path, str(places.JOB), read_only=True, is_own=True),
        Mount(folder.replica(key.number, name).folder, str(places.RECORDS), read_only=False, is_own=True),
    )
    if any(Path(mount.target).is_relative_to(places.ROOT) for mount in replica.mounts):
        raise Unavailable(f"Nothing can be mounted in {places.ROOT}. Choose another path, such as /data.")
    # Of two mounts for one path, the earlier counts.
    for mount in {mount.target: mount for mount in reversed((*agents, *replica.mounts))}.values():
        if mount.source == folder.scratch(key.number, name):
            mounts.append(_mount("scratch", mount.target))
        elif mount.is_own:
            mounts.append(_mount("shared", mount.target, _in_volume(site, mount.source), read_only=mount.read_only))
        else:
            storage = _storage_of(site, launch, mount)
            source = _source(storage)
            volume = next((each for each in volumes if volumes[each] == source), f"storage-{len(volumes)}")
            volumes[volume] = source
            # The kubelet keeps a subPath inside its volume, whatever links a job has made there.
            inner = mount.source.relative_to(storage.path)
            mounts.append(_mount(volume, mount.target, inner, read_only=mount.read_only))
    listed = [{"name": each, **source} for each, source in volumes.items()]
    return listed, sorted(mounts, key=lambda each: Path(each["mountPath"]).parts)


def _mount(volume: str, target: Path | str, inner: Path = Path(), *, read_only: bool = False) -> Object:
    extras = ({"subPath": str(inner)} if inner.parts else {}) | ({"readOnly": True} if read_only else {})
    return {"name": volume, "mountPath": str(target), **extras}


def _in_volume(site: Site, path: Path) -> Path:
    if site.volume_root not in path.parents:
        raise Unavailable(f"{path} is not on the volume that pods share with the server, {site.volume_root}.")
    return path.relative_to(site.volume_root)


def _storage_of(site: Site, launch: Launch, mount: Mount) -> Volume:
    holding = [each for each in launch.volumes if mount.source.is_relative_to(each.path)]
    storage = max(holding, key=lambda each: len(each.path.parts), default=Volume(mount.source))
    if storage.claim == site.settings.claim or site.jobs_root.is_relative_to(storage.path):
        message = f"The storage at {storage.path} holds the server's own files, so no pod may mount it."
        raise Unavailable(f"{message} An administrator must register another folder or claim.")
    return storage


def _source(storage: Volume) -> Object:
    if storage.claim is not None:
        return {"persistentVolumeClaim": {"claimName": storage.claim}}
    if storage.export is not None:
        server, _, path = storage.export.partition(":/")
        return {"nfs": {"server": server.strip("[]"), "path": f"/{path}"}}
    return {"hostPath": {"path": str(storage.path), "type": "Directory"}}
