"""A registered judge, from the job's side. The server holds its key and makes the calls; the job only waits."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .errors import JobError
from .judge_records import MAX_CASE_BYTES, TOO_LONG, Journal, Judgment, cases_file
from .rubric import Case

_POLL_SECONDS = 0.1


class RelayedJudge:
    def __init__(self, name: str, output: Path, judgments: Path) -> None:
        self.name = name
        self._cases = output / cases_file(int(os.environ.get("TRAINSHED_ATTEMPT", 1)))
        self._news = _follow(Journal(judgments))

    def check(self) -> None:
        self.name += f" ({next(self._news)['model']})"

    def judge(self, cases: Sequence[Case], on_judged: Callable[[int], None]) -> list[Judgment]:
        self._cases.parent.mkdir(exist_ok=True)
        draft = self._cases.with_suffix(".part")
        lines = {place: text for place, case in enumerate(cases) if len(text := json.dumps(case)) < MAX_CASE_BYTES}
        draft.write_text("".join(f"{line}\n" for line in lines.values()), encoding="utf-8")
        draft.replace(self._cases)
        places = list(lines)
        judged: dict[int, Judgment] = {}
        while len(judged) < len(places):
            record = next(self._news)
            judged[places[record["case"]]] = Judgment(record["replies"], record["failures"])
            on_judged(len(judged))
        self._cases.unlink()
        return [judged.get(place, Judgment(failures=[TOO_LONG])) for place in range(len(cases))]


def _follow(journal: Journal) -> Iterator[dict[str, Any]]:
    """It waits for as long as the server is away."""
    while True:
        for record in journal.read_new():
            if "error" in record:
                raise JobError(record["error"], cause=record["cause"])
            yield record
        time.sleep(_POLL_SECONDS)
