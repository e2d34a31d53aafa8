"""Starting a TensorBoard for some jobs, and who may then look at it."""

from functools import partial
from typing import Any

from sqlalchemy import select

from trainshed.boards.board import Board
from trainshed.boards.copies import MAX_COPIED_BYTES, ShownJob
from trainshed.boards.passes import TICKET_SECONDS
from trainshed.boards.process import require_tensorboard
from trainshed.db.jobs import JobRow
from trainshed.db.people import TokenRow
from trainshed.services.accounts import as_caller
from trainshed.services.context import Caller, Context
from trainshed.services.credentials import is_live
from trainshed.services.jobs import find_job
from trainshed.services.views import replica_names
from trainshed.spec.errors import NotFound
from trainshed.spec.parse import parse_input
from trainshed.spec.tensorboard import TensorBoard, TensorBoardRequest
from trainshed.spec.units import describe_size


def open_tensorboard(ctx: Context, caller: Caller, job_id: str, body: Any) -> TensorBoard:
    """For anyone who may see the jobs. The link still lacks its origin."""
    job_ids = frozenset([job_id, *parse_input(TensorBoardRequest, body).others])
    with ctx.db.read() as session:
        for each in job_ids:
            find_job(session, caller, each)
    require_tensorboard()
    if all(job.is_empty for job in _shown_jobs(ctx, job_ids)):
        raise NotFound(
            "There is nothing to show so far: no event files and no other metrics. A job can write event files "
            "to $TRAINSHED_TENSORBOARD_DIR, or print lines such as `step 10 loss=0.5`.",
            code="no_metrics",
        )
    idle_seconds = ctx.settings.tensorboard_idle_timeout.total_seconds()
    board = ctx.boards.claim(ctx.home.tensorboards, job_ids, caller.user_id, ctx.settings.max_tensorboards)
    board.start(partial(_shown_jobs, ctx, job_ids), idle_seconds)
    too_large = f"Only the first {describe_size(MAX_COPIED_BYTES)} of the event files are shown."
    return TensorBoard(
        url=f"{board.path_prefix}/?ticket={board.passes.issue_ticket(caller.token_id or '')}",
        link_seconds=TICKET_SECONDS,
        idle_seconds=idle_seconds,
        jobs=sorted(job_ids),
        warnings=[too_large] if board.is_full else [],
    )


def redeem_ticket(ctx: Context, board_id: str, ticket: str) -> str | None:
    board = ctx.boards.find(board_id)
    return None if board is None else board.passes.redeem(ticket)


def admit(ctx: Context, board_id: str, given_pass: str) -> Board | None:
    """Rights are checked at each request, so a page stops working with the token that opened it."""
    if (board := ctx.boards.find(board_id)) is None or (token_id := board.passes.token_id(given_pass)) is None:
        return None
    with ctx.db.read() as session:
        token = session.scalar(select(TokenRow).where(TokenRow.id == token_id, is_live(ctx)))
        if token is None or token.owner.disabled:
            return None
        try:
            for job_id in board.job_ids:
                find_job(session, as_caller(token.owner), job_id)
        except NotFound:
            return None
    board.note_use()
    return board


def _shown_jobs(ctx: Context, job_ids: frozenset[str]) -> list[ShownJob]:
    with ctx.db.read() as session:
        return [
            ShownJob(
                f"{job.name} ({job.id})",
                ctx.folder(job.id),
                {attempt.number: replica_names(attempt) for attempt in job.attempts},
                job.spec.get("in_place"),
            )
            for job in session.scalars(select(JobRow).where(JobRow.id.in_(job_ids)))
        ]
