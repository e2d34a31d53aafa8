"""Has a registered judge grade the cases of one attempt. engine/judge_records.py describes the files.

The job's owner can write any case, by way of a shell. So the server builds each prompt itself, from the template
that was submitted, and takes no more cases than the evaluation's rows can give.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from sqlalchemy.orm import Session

from trainshed.agent.beneath import open_beneath
from trainshed.backends.protocol import AttemptKey
from trainshed.datasets.limits import MAX_ROWS
from trainshed.db.jobs import JobRow
from trainshed.engine.judge_records import JUDGMENTS_FILE, MAX_CASE_BYTES, Journal, Judgment, KeptReplies, cases_file
from trainshed.engine.rubric import MOST_REPLIES, Case, Messages, Rubric
from trainshed.services.context import Context
from trainshed.services.datasets import find_dataset
from trainshed.services.evaluation_check import prediction_files
from trainshed.services.jobs import job_by_id
from trainshed.services.judge_calls import LONGEST_WAIT_SECONDS, Gate, ask_patiently
from trainshed.services.judge_endpoint import CallFailed, Endpoint
from trainshed.services.judges import TRIAL_QUESTION, open_judge, unreachable
from trainshed.spec.errors import InvalidInput, NotFound, TrainshedError
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.workers import in_background

_POLL_SECONDS = 0.1
#: After so many cases in a row that got no reply, the rest are not made to wait out their retries too.
_MOST_LOST_CASES = 12


def relay_attempt(ctx: Context, key: AttemptKey, spec: EvaluationSpec, gate: Gate, cancelled: threading.Event) -> None:
    """Returns when every case has its judgment, or the job has been told why not. Raises Cancelled."""
    folder = ctx.folder(key.job_id)
    judgments = Journal(folder.generated(key.number) / JUDGMENTS_FILE)
    written = judgments.read_new()
    if spec.judge is None or any("error" in record for record in written):
        return
    try:
        with ctx.db.read() as session:
            job = job_by_id(session, key.job_id)
            most_cases = _most_cases(ctx, session, job, spec)
            endpoint = open_judge(ctx, session, spec.judge.model, job.tenant.name)
        with closing(endpoint):
            if not written:
                _try(endpoint, gate, cancelled)
                judgments.add({"model": endpoint.spec.model})
            rubric, kept = Rubric.of(spec.judge.template, spec.judge.scale), KeptReplies(folder.judge_replies)
            relay = _Relay(endpoint, gate, rubric, kept, most_cases * MOST_REPLIES, cancelled)
            done = {record["case"] for record in written if "case" in record}
            with _await_cases(folder.output, key.number, cancelled) as file:
                relay.run((each for each in _numbered(file, most_cases) if each[0] not in done), judgments)
    except TrainshedError as error:
        judgments.add({"error": error.message, "cause": error.code})


def _most_cases(ctx: Context, session: Session, job: JobRow, spec: EvaluationSpec) -> int:
    if spec.predictions is not None:
        with prediction_files(ctx, job.tenant_id, spec)["predictions"].open("rb") as file:
            rows = sum(1 for line in file if line.strip())
    elif spec.dataset is not None:
        rows = find_dataset(session, job.tenant_id, spec.dataset).records
    else:
        rows = _held_out_rows(ctx, session, job_by_id(session, spec.finetune_job or ""))
    has_baseline = spec.finetune_job or spec.baseline or spec.baseline_predictions
    return min(rows, spec.max_samples or rows) * (2 if has_baseline else 1)


def _held_out_rows(ctx: Context, session: Session, finetune: JobRow) -> int:
    """That job wrote the file, so it is believed only up to the size of its dataset."""
    folder, most = ctx.folder(finetune.id), MAX_ROWS
    with suppress(NotFound):  # the rows outlive a dataset that has been deleted or withdrawn
        most = find_dataset(session, finetune.tenant_id, finetune.spec["dataset"]).records
    with suppress(OSError), open(open_beneath(str(folder.path), folder.relative(folder.held_out_rows)), "rb") as file:
        return sum(1 for _ in islice(_lines(file), most))
    return 0


def _lines(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.readline, MAX_CASE_BYTES), b"")


def _try(endpoint: Endpoint, gate: Gate, cancelled: threading.Event) -> None:
    try:
        ask_patiently(endpoint, gate, TRIAL_QUESTION, [], cancelled)
    except CallFailed as failure:
        raise unreachable(endpoint.spec, failure) from None


def _await_cases(output: Path, attempt: int, cancelled: threading.Event) -> BinaryIO:
    while not cancelled.wait(_POLL_SECONDS):
        with suppress(OSError):
            return open(open_beneath(str(output), cases_file(attempt)), "rb")
    raise Cancelled


def _numbered(file: BinaryIO, most_cases: int) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(_lines(file)):
        if number >= most_cases:
            raise InvalidInput(f"The job asked the judge for more than the {most_cases:,} grades that its rows allow.")
        yield number, line


@dataclass
class _Relay:
    endpoint: Endpoint
    gate: Gate
    rubric: Rubric
    kept: KeptReplies
    #: Over all attempts.
    most_replies: int
    cancelled: threading.Event
    lost_cases: int = 0
    is_sent_away: bool = False

    def run(self, cases: Iterator[tuple[int, bytes]], judgments: Journal) -> None:
        """Whatever ends it, it waits for the calls in flight, which are paid for."""
        lock = threading.Lock()
        errors: list[Exception] = []

        def work() -> None:
            try:
                while not errors:
                    with lock:
                        if (case := next(cases, None)) is None:
                            return
                    judgments.add({"case": case[0], **asdict(self._judge(self._read(case[1])))})
            except Exception as error:
                errors.append(error)

        for thread in [in_background("judge", work) for _ in range(self.endpoint.spec.concurrency)]:
            thread.join()
        if errors:
            raise errors[0]

    def _read(self, line: bytes) -> Case:
        with suppress(ValueError, RecursionError):
            case = json.loads(line)
            if isinstance(case, dict) and all(isinstance(case.get(name), str) for name in self.rubric.placeholders):
                return {name: case[name] for name in self.rubric.placeholders}
        raise InvalidInput("The job wrote something for the judge that is not a case to grade.")

    def _judge(self, case: Case) -> Judgment:
        judgment = Judgment()
        while (messages := self.rubric.next_question(case, judgment.replies)) is not None:
            question = [self.endpoint.spec.url, self.endpoint.request(messages)]
            if (reply := self.kept.get(question)) is None:
                if (reply := self._ask(messages, judgment.failures)) is None:
                    break
                self.kept.add(question, reply)
            judgment.replies.append(reply)
        return judgment

    def _ask(self, messages: Messages, failures: list[str]) -> str | None:
        if self.is_sent_away:
            failures.append("not asked, as the judge had asked for a long wait")
        elif self.lost_cases >= _MOST_LOST_CASES:
            failures.append("not asked, as the judge had stopped answering")
        elif len(self.kept) >= self.most_replies:
            failures.append("not asked, as the job had used up its calls")
        else:
            try:
                reply = ask_patiently(self.endpoint, self.gate, messages, failures, self.cancelled)
            except CallFailed as failure:
                self.lost_cases += failure.may_pass
                self.is_sent_away |= (failure.wait_seconds or 0) > LONGEST_WAIT_SECONDS
            else:
                self.lost_cases = 0
                return reply
        return None
