"""The metrics that need no judge, and which of them suit the data. The server makes this choice too, as a check."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .classification import Classification
from .confusion import MOST_LABEL_CHARS, MOST_LABELS, Labels, distinct_references, find_labels
from .errors import JobError
from .exact_match import Accuracy
from .llamafactory_scores import LlamaFactoryScores
from .overlap import Bleu, Rouge
from .reading_scores import PairRanking, Perplexity
from .records import read_rows
from .samples import group_rows
from .scoring import Role, Sample, Scorer

#: In UTF-8, in which a Chinese character weighs about as much as it says.
_SHORT_ANSWER_BYTES = 30
_ROLES: tuple[Role, ...] = ("model", "baseline")


def auto_scorers(config: Mapping[str, Any], samples: Sequence[Sample]) -> list[Scorer]:
    answered = [sample for sample in samples if sample.references]
    labels = config["labels"] or _known_labels(config, answered)
    rewarding = frozenset(role for role in _ROLES if (config[role] or {}).get("is_reward"))
    names = list(dict.fromkeys(config["metrics"] or _suitable(config, answered, bool(labels), bool(rewarding))))
    if rewarding and (other := next((name for name in names if name != "preference"), None)):
        raise JobError(f"metrics: a reward model writes no text, so it has no {other}. Use preference.", "metrics")
    if "macro_f1" in names and not labels:
        labels = _references_as_labels(answered)
    lowercase, decides = config["lowercase"], "macro_f1" in names
    scorers: dict[str, Scorer] = {
        "accuracy": Accuracy(lowercase),
        "macro_f1": Classification(Labels(labels, lowercase), decides),
        "bleu": Bleu(lowercase, config["bleu_tokenizer"]),
        "rouge": Rouge(),
        "llamafactory": LlamaFactoryScores(decides=len(names) == 1 and not config.get("judge")),
        "perplexity": Perplexity(),
        "preference": PairRanking(rewarding),
    }
    if not decides and (config["labels"] or (labels and "accuracy" in names)) and not rewarding:
        names.append("macro_f1")
    return [scorers[name] for name in names]


def _suitable(config: Mapping[str, Any], samples: Sequence[Sample], has_labels: bool, rewards: bool) -> list[str]:
    references = [reference for sample in samples for reference in sample.references]
    is_short = sum(len(each.encode()) <= _SHORT_ANSWER_BYTES for each in references) >= len(references) / 2
    calls_tools = any(row.record["messages"][-1].get("tool_calls") for sample in samples for row in sample.rows)
    if rewards:
        return ["preference"]
    if any(row.form == "pairs" for sample in samples for row in sample.rows):
        # Preference tuning is known to make even the chosen answers less likely, so perplexity would mislead.
        return ["preference", "accuracy"] if is_short or has_labels else ["preference"]
    if has_labels:
        return ["accuracy", "macro_f1"]
    written = ["accuracy"] if is_short else ["bleu", "rouge", *["accuracy"] * calls_tools]
    return written if config["predictions_file"] else [*written, "perplexity"]


def _known_labels(config: Mapping[str, Any], samples: Sequence[Sample]) -> list[str]:
    """A test set may be too small to tell that it is a label task, where the rows that were trained on do tell."""
    if labels := find_labels(samples):
        return labels
    trained = [sample for path in config["trained_files"][:1] for sample in group_rows(read_rows(Path(path)))]
    return find_labels([*trained, *samples]) if set(find_labels(trained)) & set(distinct_references(samples)) else []


def _references_as_labels(samples: Sequence[Sample]) -> list[str]:
    labels = distinct_references(samples)
    if len(labels) > MOST_LABELS or any(len(label) > MOST_LABEL_CHARS for label in labels):
        raise JobError(
            f"metrics: macro_f1 is for label tasks, with at most {MOST_LABELS:,} different answers of up to "
            f"{MOST_LABEL_CHARS} characters, and these answers are free text. Use bleu, rouge or perplexity.",
            "metrics",
        )
    return labels
