"""Refuses at submission what the back end could not give a job."""

import os

from trainshed.services.context import Context
from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import JobSpec


def check_runtime(ctx: Context, spec: JobSpec) -> None:
    if spec.shared_memory == 0:
        raise InvalidInput("shared_memory: 0 is no size. Give one such as 1Gi, or leave it out.", field="shared_memory")
    if ctx.cluster is not None:
        return
    if spec.image is not None:
        for field, user in (("image", None), ("user", spec.user)):
            if (problem := ctx.container_problem(user)) is not None:
                raise InvalidInput(f"{field}: {problem}", code="cannot_run_containers", field=field)
        return
    for field in ("mounts", "shared_memory"):
        if getattr(spec, field) and (problem := ctx.confinement_problem()) is not None:
            raise InvalidInput(f"{field}: this needs the sandbox. {problem}", code="cannot_confine", field=field)
    uid, gid = os.geteuid(), os.getegid()
    if spec.user not in (None, f"{uid}", f"{uid}:{gid}"):
        raise InvalidInput(
            f"user: a job without an image runs as the server's user, {uid}:{gid}, and cannot be {spec.user}. "
            "Add an `image`, or leave `user` out.",
            field="user",
        )
