"""Scores answers and draws the verdict. Standard library only."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from .intervals import Estimate, paired_difference, rate
from .output import count

Verdict = Literal["better", "worse", "no_difference"]


@dataclass(frozen=True)
class Answer:
    """What a model said for one row. `ending` tells whether it finished, ran out of tokens, or was never asked."""

    text: str
    reference: str
    ending: Literal["finished", "cut_off", "too_long"]

    def matches(self, lowercase: bool) -> bool:
        # An unfinished answer may so far read like the reference, and would have gone on.
        if self.ending != "finished":
            return False
        text, reference = self.text.strip(), self.reference.strip()
        return text.lower() == reference.lower() if lowercase else text == reference


def build_report(
    answers: Sequence[Answer], baseline_answers: Sequence[Answer] | None, *, lowercase: bool, trained_rows: int
) -> dict[str, Any]:
    """The content of report.json. `trained_rows` of the rows have a prompt that the model was trained on."""
    matches = [answer.matches(lowercase) for answer in answers]
    accuracy = rate(matches)
    rows = count(len(answers), "row")
    report: dict[str, Any] = {
        "samples": len(answers),
        "metrics": {"accuracy": asdict(accuracy)},
        "baseline": None,
        "difference": None,
        "verdict": None,
        "summary": f"Accuracy is {accuracy.value:.1f}% on {rows} "
        f"(95% interval {accuracy.low:.1f}% to {accuracy.high:.1f}%).",
        "warnings": _warnings(answers, baseline_answers, trained_rows),
    }
    if baseline_answers is not None:
        baseline_matches = [answer.matches(lowercase) for answer in baseline_answers]
        baseline, difference = rate(baseline_matches), paired_difference(matches, baseline_matches)
        finding = _FINDINGS[verdict(difference)]
        report |= {
            "baseline": {"accuracy": asdict(baseline)},
            "difference": {"accuracy": asdict(difference)},
            "verdict": verdict(difference),
            "summary": f"{finding}: accuracy is {accuracy.value:.1f}% against {baseline.value:.1f}% on {rows} "
            f"({difference.value:+.1f} points, 95% interval {difference.low:+.1f} to {difference.high:+.1f}).",
        }
    return report


def verdict(difference: Estimate) -> Verdict:
    if difference.low > 0:
        return "better"
    return "worse" if difference.high < 0 else "no_difference"


_FINDINGS = {
    "better": "The model is better than its baseline",
    "worse": "The model is worse than its baseline",
    "no_difference": "These rows show no clear difference between the model and its baseline",
}


def _warnings(answers: Sequence[Answer], baseline_answers: Sequence[Answer] | None, trained_rows: int) -> list[str]:
    warnings = []
    rows = count(len(answers), "row")
    if trained_rows:
        warnings.append(
            f"The model was trained on the prompts of {trained_rows:,} of the {rows}, so its accuracy on new "
            "prompts is probably lower. Evaluate on rows that it has not seen."
        )
    for who, given in (("model", answers), ("baseline", baseline_answers or [])):
        if too_long := sum(answer.ending == "too_long" for answer in given):
            warnings.append(f"The {who}'s context is too short for {too_long:,} of the {rows}; they count as wrong.")
    # An untuned baseline is expected to ramble, so only the model's own cut-off answers are worth a warning.
    if cut_off := sum(answer.ending == "cut_off" for answer in answers):
        warnings.append(
            f"On {cut_off:,} of the {rows} the model's answer ran well past the reference's length and was cut off; "
            "they count as wrong."
        )
    return warnings
