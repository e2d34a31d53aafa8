"""The scorer that has a judge grade each answer, or choose between the model's and the baseline's."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from .errors import JobError
from .judge_records import Judgment
from .output import count, record_metrics, say
from .rubric import TEMPLATES, Case, Grade, Rubric
from .scoring import Metric, Role, Sample, Scores, preference

_MOST_REFERENCES = 5
#: By the role whose answer is shown as A: what each verdict is worth to the model.
_WINS: dict[Role, dict[Grade, float]] = {
    "model": {"A": 1, "B": 0, "TIE": 0.5},
    "baseline": {"A": 0, "B": 1, "TIE": 0.5},
}


class Judge(Protocol):
    name: str

    def check(self) -> None:
        """Raises JobError if it cannot be had."""

    def judge(self, cases: Sequence[Case], on_judged: Callable[[int], None]) -> list[Judgment]:
        """`on_judged` is told how many are done."""


def needs_of(rubric: Rubric) -> frozenset[str]:
    return frozenset({"answers", "references"} if "reference" in rubric.placeholders else {"answers"})


def require_prompts(rubric: Rubric, samples: Sequence[Sample]) -> None:
    if "prompt" in rubric.placeholders and (bare := next((each for each in samples if not each.prompt), None)):
        raise JobError(
            f'predictions: the judge is shown the prompt, and line {bare.line} has none. Give each line its "prompt", '
            "or write a template without {prompt}.",
            "predictions",
        )


class JudgeScorer:
    def __init__(self, judge: Judge, rubric: Rubric, log: Path) -> None:
        self._judge, self._rubric, self._log = judge, rubric, log
        self.needs = needs_of(rubric)

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        require_prompts(self._rubric, samples)
        say(f"Checking the judge, {self._judge.name}.")
        self._judge.check()

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        asked = [self._cases(sample, roles) for sample in samples]
        distinct = {_identity(case): case for cases in asked for case in cases.values()}
        say(f"Asking the judge for {count(len(distinct), 'grade')}.")
        begun = len(samples) * len(roles)  # the steps so far were the answers

        def on_judged(done: int) -> None:
            record_metrics({"step": begun + done, "total_steps": begun + len(distinct)})

        judged = dict(zip(distinct, self._judge.judge(list(distinct.values()), on_judged), strict=True))
        judgments = [{role: judged[_identity(case)] for role, case in cases.items()} for cases in asked]
        self._write_log(samples, asked, judgments)
        grades = [{role: self._grade(judgment) for role, judgment in each.items()} for each in judgments]
        section = self._section(list(judged.values()), grades)
        details = [{"judge": self._details(each)} for each in judgments]
        return Scores([self._metric(grades, roles, section)], details, _warnings(section), {"judge": section})

    def _cases(self, sample: Sample, roles: Sequence[Role]) -> dict[Role, Case]:
        """By the role whose answer is graded, or is shown first."""
        texts = {role: sample.answers[role].text for role in roles}
        if self._rubric.scale is None and texts["model"].strip() == texts["baseline"].strip():
            return {}
        cases: dict[Role, Case] = {}
        for role, other in zip(roles, reversed(roles), strict=True):
            references = list(dict.fromkeys(sample.references_for(role)))[:_MOST_REFERENCES]
            case = {"prompt": _transcript(sample.prompt), "reference": "\n\nOr:\n".join(references)}
            case |= {"answer": texts[role], "answer_a": texts[role], "answer_b": texts[other]}
            cases[role] = {name: case[name] for name in self._rubric.placeholders}
        return cases

    def _grade(self, judgment: Judgment) -> Grade | None:
        return self._rubric.read(judgment.replies[-1]) if judgment.replies else None

    def _faults(self, judgment: Judgment) -> list[str]:
        return [*filter(None, map(self._rubric.fault, judgment.replies)), *judgment.failures]

    def _metric(
        self, grades: Sequence[Mapping[Role, Grade | None]], roles: Sequence[Role], section: Mapping[str, Any]
    ) -> Metric:
        scale = f"|scale:{self._rubric.scale[0]}-{self._rubric.scale[1]}" if self._rubric.scale else "|both orders"
        options: dict[str, Any] = {
            "signature": f"judge:{section['name']}|template:{section['template']}{scale}",
            "missing_because": f"the judge failed on them ({_listed(section['failures'])})",
        }
        if self._rubric.scale is None:
            return preference("win_rate", "win rate", list(map(_win, grades)), **options)
        values = {role: [None if (grade := each[role]) is None else float(grade) for each in grades] for role in roles}
        return Metric("judge_score", "judge score", values, **options)

    def _section(self, judgments: Sequence[Judgment], grades: Sequence[Mapping[Role, Grade | None]]) -> dict[str, Any]:
        section = {
            "name": self._judge.name,
            "template": next((name for name, text in TEMPLATES.items() if text == self._rubric.text), "own"),
            "scale": self._rubric.scale,
            "cases": len(judgments),
            "ungraded": sum(self._grade(judgment) is None for judgment in judgments),
            "failures": dict(Counter(fault for each in judgments for fault in self._faults(each)).most_common()),
        }
        if self._rubric.scale is None:
            pairs = [wins for each in grades if each and (wins := _wins(each))]
            section |= {"pairs": len(pairs), "order_disagreements": sum(len(wins) > 1 for wins in pairs)}
        return section

    def _details(self, judgments: Mapping[Role, Judgment]) -> dict[str, Any]:
        return {
            role if self._rubric.scale else f"{role}_first": {
                "grade": self._grade(judgment),
                "reply": judgment.replies[-1] if judgment.replies else None,
                "failures": self._faults(judgment),
            }
            for role, judgment in judgments.items()
        }

    def _write_log(
        self, samples: Sequence[Sample], asked: Sequence[Mapping[Role, Case]], found: Sequence[Mapping[Role, Judgment]]
    ) -> None:
        with self._log.open("w", encoding="utf-8") as file:
            for sample, cases, judgments in zip(samples, asked, found, strict=True):
                for role, judgment in judgments.items():
                    line: dict[str, Any] = {
                        "row": sample.line,
                        "role": role,
                        "prompt": self._rubric.prompt(cases[role]),
                    }
                    line |= {"replies": judgment.replies, "grade": self._grade(judgment)}
                    file.write(json.dumps(line | {"failures": self._faults(judgment)}, ensure_ascii=False) + "\n")


def _identity(case: Case) -> str:
    return json.dumps(case, sort_keys=True)


def _transcript(messages: Sequence[Mapping[str, Any]]) -> str:
    def text(turn: Mapping[str, Any]) -> str:
        calls = json.dumps(turn["tool_calls"], ensure_ascii=False) if turn.get("tool_calls") else ""
        return f"{turn.get('content') or ''}{calls}"

    if len(messages) == 1:
        return text(messages[0])
    return "\n\n".join(f"{turn['role'].capitalize()}: {text(turn)}" for turn in messages)


def _wins(grades: Mapping[Role, Grade | None]) -> set[float] | None:
    """What the two orders gave the model. None unless both were judged."""
    wins = [_WINS[first][grade] for first, grade in grades.items() if grade is not None]
    return set(wins) if len(wins) == len(grades) else None


def _win(grades: Mapping[Role, Grade | None]) -> float | None:
    """Answers that are the same, and verdicts that change with the order, are ties."""
    wins = _wins(grades)
    return None if wins is None else wins.pop() if len(wins) == 1 else 0.5


def _listed(failures: Mapping[str, int]) -> str:
    return ", ".join(f"{reason}: {times:,}" for reason, times in failures.items())


def _warnings(section: Mapping[str, Any]) -> list[str]:
    warnings = []
    if section["failures"] and not section["ungraded"]:
        warnings.append(f"Calls to the judge failed, and succeeded when tried again ({_listed(section['failures'])}).")
    if section.get("order_disagreements", 0) > section.get("pairs", 0) / 3:
        warnings.append(
            f"On {section['order_disagreements']:,} of {count(section['pairs'], 'pair')} the judge's verdict changed "
            "with the order of the answers. These count as ties; a stronger judge may tell them apart."
        )
    return warnings
