"""TensorBoard opens in a tab of its own. That tab waits here for it, since a browser blocks one that opens late."""

import json
from collections.abc import Sequence

from trainshed.console import addresses
from trainshed.console.kit.basics import button_link, element, empty
from trainshed.console.kit.live import Task
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.visit import Visit
from trainshed.spec.errors import NotFound, TrainshedError


def tensorboard_link(job_ids: Sequence[str]) -> None:
    address = addresses.with_query(addresses.TENSORBOARD, jobs=",".join(job_ids))
    button_link("TensorBoard", address, symbol="open_in_new").props("target=_blank rel=noopener")


@page(addresses.TENSORBOARD)
async def opening(visit: Visit) -> None:
    if not (ids := [*filter(None, visit.query.get("jobs").split(","))]):
        raise NotFound("This address names no job. Open TensorBoard from a job's page.")

    async def start() -> None:
        try:
            board = await visit.call(lambda client: client.jobs.tensorboard(*ids))
        except TrainshedError as error:
            with place.clear(), empty("TensorBoard cannot be opened", error.message, symbol="error_outline"):
                button_link("Try again", visit.query.address())
            return
        if board.warnings:
            with place.clear(), empty("TensorBoard is ready", "\n".join(board.warnings), symbol="warning_amber"):
                element("a", "btn btn-primary", "Open it", href=board.url)
        else:
            visit.tab.run_javascript(f"location.replace({json.dumps(board.url)})")

    heading(visit, "TensorBoard")
    with element("div", "contents") as place:
        empty("Starting TensorBoard", "It takes a few seconds the first time.", symbol="hourglass_top")
    Task(start)
