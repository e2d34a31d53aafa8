"""What an algorithm means for a job that names it. The job is its submitter's, with that user's rights and secrets."""

import shlex
from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from trainshed.db.algorithms import AlgorithmRow
from trainshed.scheduler.amounts import gang_need
from trainshed.scheduler.demands import flavors_named
from trainshed.services.algorithms import find_algorithm, pinned_algorithm
from trainshed.services.context import Caller, Context
from trainshed.services.field_errors import about
from trainshed.services.planning import Plan
from trainshed.spec.algorithms import AlgorithmChoice, fill_template
from trainshed.spec.errors import Forbidden, InvalidInput
from trainshed.spec.parse import parse_input
from trainshed.spec.roles import Role


def with_algorithm(ctx: Context, caller: Caller, job: object) -> object:
    """A job as it was sent, completed by the algorithm that it names, if any, whose version is pinned."""
    if not isinstance(job, Mapping) or job.get("algorithm") is None:
        return job
    reference = parse_input(AlgorithmChoice, {"algorithm": job["algorithm"]}).algorithm
    with ctx.db.read() as session:
        with about("algorithm"):
            algorithm = find_algorithm(session, caller, reference)
        _check_trust(caller, algorithm, job)
        return fill_template(algorithm.template, job) | {"algorithm": algorithm.reference}


def check_resources(session: Session, caller: Caller, plan: Plan) -> None:
    """Refuses resources that the job's algorithm was not written for."""
    algorithm = pinned_algorithm(session, caller, plan.spec.algorithm) if plan.spec.algorithm else None
    if algorithm is None:
        return
    uses_gpu = gang_need(plan.request.gang).gpu_percent > 0
    if algorithm.resource_types and ("gpu" if uses_gpu else "cpu") not in algorithm.resource_types:
        advice = "runs on CPUs only. Set it to 0" if uses_gpu else "needs a GPU. Ask for one"
        message = f"resources.gpu: the algorithm {algorithm.reference} {advice}."
        raise InvalidInput(message, code="not_allowed_by_algorithm", field="resources.gpu")
    roles = getattr(plan.spec, "roles", {}).values()
    all_have_one = plan.spec.flavor is not None or (bool(roles) and all(role.flavor for role in roles))
    if algorithm.flavors and not (all_have_one and flavors_named(plan.spec) <= set(algorithm.flavors)):
        message = f"flavor: the algorithm {algorithm.reference} runs only on {', '.join(algorithm.flavors)}. Name one."
        raise InvalidInput(message, code="not_allowed_by_algorithm", field="flavor")


def _check_trust(caller: Caller, algorithm: AlgorithmRow, job: Mapping[str, Any]) -> None:
    whose = f"{algorithm.reference} is {algorithm.owner.name}'s"
    if caller.role is Role.ADMIN and not algorithm.trusted:
        message = (
            f"algorithm: {whose}, and as an administrator's job it would run unconfined. Let a member run it, "
            "or read it and save it as a version of your own."
        )
        raise Forbidden(message, code="would_run_unconfined", field="algorithm")
    if algorithm.owner_id == caller.user_id:
        return
    # The submitter must name each secret. `secrets: null` names them all, as not wanted.
    named = job.get("secrets", {})
    asked = algorithm.template.get("secrets", {}).items() if isinstance(named, Mapping) else ()
    wanted = [f"secrets.{variable}={name}" for variable, name in asked if variable not in named]
    if "registry_secret" in algorithm.template and "registry_secret" not in job:
        wanted.append(f"registry_secret={algorithm.template['registry_secret']}")
    if wanted:
        flags = " ".join(f"--set {shlex.quote(setting)}" for setting in wanted)
        message = f"algorithm: {whose}, and asks for secrets, which would be yours. To give them, add: {flags}"
        raise Forbidden(message, code="would_get_secrets", field="algorithm")
