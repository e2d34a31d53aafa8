"""Why a job waits, hangs or failed; and how each node stands to it."""

from collections.abc import Sequence

from trainshed.console.kit.basics import Tone, card, cluster, code, element, prose, text
from trainshed.console.kit.dialogs import close_button, dialog
from trainshed.console.kit.live import Task, every
from trainshed.console.kit.table import Column, Table
from trainshed.console.kit.values import Badge, Bar, Facts, Shown, Value
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.jobs.followed import Followed
from trainshed.console.wording import without_commands
from trainshed.spec.explanation import Explanation, NodeScore, Retry
from trainshed.spec.replies import Job
from trainshed.spec.stacks import Stacks
from trainshed.spec.status import Status

_REFRESH_SECONDS = 5.0
_RETRY: dict[str | None, str] = {
    Retry.MAY_HELP: "A retry may help",
    Retry.UNLIKELY: "A retry is unlikely to help",
    Retry.FUTILE: "A retry cannot help",
}


def explanation(followed: Followed) -> None:
    """It stands above the tabs, and only while there is something to explain."""
    visit, place = followed.visit, element("div", "contents")
    drawn: list[object] = []

    async def load(*, politely: bool = False) -> None:
        job, found = await visit.call(lambda client: (client.jobs.get(followed.id), client.jobs.explain(followed.id)))
        shown = found.model_copy(update={"nodes": []})
        if [job.status, shown] != drawn and job.status == followed.job.status:
            if politely and await visit.is_in_use(place):
                return
            drawn[:] = [job.status, shown]
            with place.clear():
                _draw(job, found)

    def start(job: Job) -> None:
        Task(load)
        if not job.ended:
            every(visit, _REFRESH_SECONDS, lambda: load(politely=True))

    followed.redraw(lambda job: (job.status, job.message, job.priority), start)


def _draw(job: Job, found: Explanation) -> None:
    tone: Tone = "bad" if job.status == Status.FAILED else "warn"
    if job.status == Status.QUEUED or found.cause == "awaiting_cluster":
        title = "Why it waits"
    elif job.status == Status.FAILED:
        title = "Why it failed"
    elif found.cause == "hung":
        title = "Why it seems stuck"
    elif found.advice or found.stacks:
        title = "Why it stopped" if job.status == Status.STOPPED else "Worth a look"
    else:
        return
    place = f"Number {found.place_in_line:,} in the queue {job.queue}" if found.place_in_line else None
    with element("section", f"notice explanation tone-{tone}", aria_label="Explanation"):
        with cluster():
            element("h2", "", title)
            for remark in filter(None, (place, found.replica, _RETRY.get(found.retry))):
                Shown(Badge(remark))
        prose(without_commands(found.summary))
        with element("div", "explanation-lists"):
            _list("Evidence", found.evidence)
            _list("What you can do", [*map(without_commands, found.advice)])
        if found.stacks is not None:
            element("h3", "", f"Stacks of attempt {found.stacks.attempt}")
            _stacks(found.stacks)


def _list(title: str, items: Sequence[str]) -> None:
    if items:
        with element("div"):
            element("h3", "", title)
            with element("ul"):
                for item in items:
                    prose(item, "li")


def _stacks(taken: Stacks) -> None:
    for index, stack in enumerate(taken.stacks):
        with element("details", "job-stack", open=stack.differs or index == 0 or None):
            with element("summary"):
                element("span", "", stack.label)
                if stack.differs or stack.role != "rank":
                    Shown(Badge("Differs", "bad") if stack.differs else Badge(stack.role.capitalize()))
            lines = [f"No stack, as {stack.problem}."] if stack.problem else [*map(str, stack.frames)]
            for thread in stack.other_threads:
                lines += ["", f"Its thread {thread.name}:", *(f"  {frame}" for frame in thread.frames)]
            code("\n".join(lines))
    text(" ".join(["The innermost call is last.", *taken.notes]), "muted small")


async def show_stacks(visit: Visit, job_id: str) -> None:
    taken = await visit.call(lambda client: client.jobs.stacks(job_id))
    with dialog(visit, "Where each process is now", wide=True) as shown:
        text(taken.summary, "lines")
        _stacks(taken)
        close_button(shown)


def scheduling_tab(followed: Followed) -> None:
    followed.redraw(lambda job: (job.status, job.attempt, job.priority), lambda job: _scheduling(followed.visit, job))


def _scheduling(visit: Visit, job: Job) -> None:
    is_waiting = job.status == Status.QUEUED

    def verdict(node: NodeScore) -> Value:
        own = [] if is_waiting else [replica.name for replica in job.replicas if replica.node == node.node]
        reason = node.reason or "can take it"
        return f"Was given {', '.join(own)}" if own else reason[0].upper() + reason[1:]

    def score(node: NodeScore) -> Value:
        return Badge("Ruled out") if node.score is None else Bar(node.score / 100, f"{node.score:.0f}")

    with card("Place in line"):
        Facts(
            {
                "Queue": job.queue,
                "Pool": job.spec.get("pool") or "Any that is open to it",
                "Priority": job.priority.capitalize(),
                "Fewest replicas": job.spec.get("min_available"),
                "Next retry": job.retry_at,
            }
        )
    when = "As they are now." if is_waiting else "As they were when it was placed."
    with card("Nodes", f"{when} The higher score, out of 100, is preferred."):
        Table(
            visit,
            "Nodes",
            [
                Column("Node", lambda node: node.node),
                Column("Score", score, "180px"),
                Column("Verdict", verdict, "55%", wraps=True),
            ],
            lambda client, ask: ask.among(client.jobs.explain(job.id).nodes, lambda node: node.node),
            key=lambda node: node.node,
            empty=("No node was weighed", "The job has not been in line for one."),
            searchable=len(visit.me.nodes) > 10,
            seconds=_REFRESH_SECONDS if is_waiting else None,
        )
