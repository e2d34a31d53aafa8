"""What is particular to judges in the catalog: their keys, a trial, and the judge that an evaluation names."""

import time
from contextlib import closing

from sqlalchemy.orm import Session

from trainshed.db.resources import EntryRow
from trainshed.engine.errors import JobError
from trainshed.engine.rubric import Rubric
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.entries import entries, entry_row
from trainshed.services.entry_keys import read_encrypted, store_encrypted
from trainshed.services.judge_endpoint import CallFailed, Endpoint
from trainshed.services.model_references import pin_model
from trainshed.services.permissions import require, visible_tenant
from trainshed.spec.errors import InvalidInput, NotFound, Unavailable
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.judge import JudgeChoice, JudgeSpec, JudgeTrial
from trainshed.spec.roles import Role
from trainshed.spec.scoring import EvaluationSettings

_TRIAL_RUBRIC = Rubric.of("correctness")
_TRIAL_CASE = {"prompt": "How many days has a week?", "reference": "Seven.", "answer": "A week has seven days."}
TRIAL_QUESTION = [{"role": "user", "content": _TRIAL_RUBRIC.prompt(_TRIAL_CASE)}]


def store_key(ctx: Context, session: Session, row: EntryRow, spec: JudgeSpec) -> None:
    if spec.api_key is not None:
        store_encrypted(ctx, session, row, spec.api_key or None)


def open_judge(ctx: Context, session: Session, name: str, tenant: str | None) -> Endpoint:
    """Touches no network. The caller closes it."""
    spec, row = entries(session, JudgeSpec, tenant).get(name), entry_row(session, "judge", name)
    if spec is None or row is None:
        raise NotFound(f"There is no judge {name[:100]!r}. `trainshed judge list` shows them.", code="unknown_judge")
    return Endpoint(spec, None if row.encrypted is None else read_encrypted(ctx, row, "key", "--key"))


def try_judge(ctx: Context, caller: Caller, name: str) -> JudgeTrial:
    with ctx.db.read() as session:
        endpoint = open_judge(ctx, session, name, visible_tenant(caller))
    with closing(endpoint):
        require(caller, Role.ADMIN, "test judges")
        with ctx.db.write() as session:
            audit(ctx, session, caller, "judge.test", name, tenant_id=None)
        began = time.monotonic()
        try:
            reply = endpoint.ask(TRIAL_QUESTION)
        except CallFailed as failure:
            raise unreachable(endpoint.spec, failure) from None
    grade, seconds = _TRIAL_RUBRIC.read(reply), round(time.monotonic() - began, 2)
    return JudgeTrial(judge=name, reply=reply, grade=None if grade is None else float(grade), seconds=seconds)


def unreachable(spec: JudgeSpec, failure: CallFailed) -> Unavailable:
    return Unavailable(
        f"The judge {spec.name!r} cannot be reached at {spec.url} ({failure}). An administrator checks it with "
        f"`trainshed judge test {spec.name}`, and changes it with `trainshed judge update`.",
        code="judge_unreachable",
    )


def pin_judge(session: Session, caller: Caller, settings: EvaluationSettings, field: str) -> dict[str, JudgeChoice]:
    """The changes to `settings`. A registered judge comes before a model of that name, which NAME@VERSION reaches."""
    if (choice := settings.judge) is None:
        return {}
    try:
        rubric = Rubric.of(choice.template, choice.scale)
    except JobError as error:
        raise InvalidInput(f"{field}.{error.field}: {error}", field=f"{field}.{error.field}") from None
    is_alone = isinstance(settings, EvaluationSpec) and not (
        settings.finetune_job or settings.baseline or settings.baseline_predictions
    )
    if rubric.scale is None and is_alone:
        message = f"{field}.template: it compares two answers, and there is no baseline. Add one, or choose another."
        raise InvalidInput(message, field=f"{field}.template")
    registered = entries(session, JudgeSpec, caller.tenant)
    if choice.model in registered:
        return {}
    try:
        return {
            "judge": choice.model_copy(update={"model": pin_model(session, caller, choice.model, f"{field}.model")})
        }
    except InvalidInput as error:
        if error.code != "unknown_model" or not choice.is_registered:
            raise
        advice = f"The judges are: {', '.join(registered)}." if registered else "No judge is registered for you."
        message = f"{error.message.rstrip()} Nor is there a judge of that name. {advice}"
        raise InvalidInput(message, code="unknown_judge", field=error.field) from None
