"""Which user and group a job has inside its container."""

import io
import os
import tarfile

from trainshed.agent.container.arguments import Ids, only_user
from trainshed.agent.container.client import Client, removal_arguments
from trainshed.agent.container.image import LocalImage
from trainshed.agent.container.plan import Container, ContainerError, Engine


def server_ids() -> Ids:
    return Ids(os.geteuid(), os.getegid())


def user_problem(engine: Engine, user: str | None) -> str | None:
    only = only_user(engine, server_ids())
    if only is None or user in (None, f"{only.uid}", f"{only.uid}:{only.gid}"):
        return None
    return (
        f"Under Docker a job runs as {only.uid}:{only.gid}, or the server could not remove its files. "
        "Leave `user` out, or have an administrator install podman."
    )


def choose_user(client: Client, container: Container, image: LocalImage) -> Ids:
    if problem := user_problem(container.engine, container.user):
        raise ContainerError(problem)
    if only := only_user(container.engine, server_ids()):
        return only
    user, _, group = (container.user or image.user).partition(":")
    if user in ("", "0", "root") and not group:
        return Ids(0, 0)
    if user.isdecimal() and group.isdecimal():
        return Ids(int(user), int(group))
    # Read from a container that is never started: nothing of the image's runs outside the job's limits.
    client.run("create", f"--name={container.name}", "--pull=never", "--network=none", "--user=0:0", image.id, "true")
    users = _table(client, container.name, "passwd")
    groups = _table(client, container.name, "group") if group and not group.isdecimal() else []
    client.run(*removal_arguments(container.engine, container.name))
    uid, gid = next((row[2:4] for row in users if user in (row[0], row[2])), (user or "0", "0"))
    gid = next((row[2] for row in groups if row[0] == group), group or gid)
    if not (uid.isdecimal() and gid.isdecimal()):
        raise ContainerError(f"The image's user, {image.user!r}, is not in its /etc/passwd. Give `user` as UID:GID.")
    return Ids(int(uid), int(gid))


def _table(client: Client, name: str, file_name: str) -> list[list[str]]:
    try:
        with tarfile.open(
            fileobj=io.BytesIO(client.run("cp", f"{name}:/etc/{file_name}", "-").output), mode="r:"
        ) as tar:
            file = tar.extractfile(tar.getmembers()[0])
            lines = file.read(2**20).decode(errors="replace").splitlines() if file else []
    except (tarfile.TarError, LookupError):
        return []
    return [row for row in (line.split(":") for line in lines) if len(row) >= 4]
