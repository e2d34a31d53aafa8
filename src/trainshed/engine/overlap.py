"""BLEU by sacreBLEU and ROUGE by rouge-score: how many of an answer's words its references share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

from .scoring import Metric, Pooled, Role, Sample, Scores

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
#: Kana, Thai, Lao, Burmese and Khmer, which like Chinese are written without spaces.
_UNSPACED = "\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_LAST_LATIN = "\u024f"
_ROUGES = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}
_NEEDS = frozenset({"references", "answers"})


@dataclass(frozen=True)
class Bleu:
    lowercase: bool
    #: One of sacreBLEU's. Without it, the one that suits the references' script.
    tokenizer: str | None
    needs = _NEEDS

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        """Any reference will do."""

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        import numpy as np
        from sacrebleu.metrics import BLEU

        settings = {"lowercase": self.lowercase, "tokenize": self.tokenizer or _bleu_tokenizer(samples), "force": True}
        of_sentence, of_corpus = BLEU(effective_order=True, **settings), BLEU(**settings)
        scored = {
            role: [of_sentence.sentence_score(each.answers[role].text, each.references_for(role)) for each in samples]
            for role in roles
        }
        statistics = {
            role: np.array([[*each.counts, *each.totals, each.sys_len, each.ref_len] for each in scores], dtype=float)
            for role, scores in scored.items()
        }
        # It signs only what it has scored as a whole. References go in as streams, None where a sample has fewer.
        streams = list(zip_longest(*(sample.references for sample in samples)))
        whole = of_corpus.corpus_score([sample.answers["model"].text for sample in samples], streams)
        values = {role: [min(each.score, 100.0) for each in scores] for role, scores in scored.items()}
        signature = str(of_corpus.get_signature())
        warnings = [] if whole.totals[-1] else ["No answer of the model's has four words, so its BLEU is 0."]
        return Scores(
            [Metric("bleu", "BLEU", values, signature=signature, pooled=Pooled(statistics, _bleu))], (), warnings
        )


def _bleu(sums: Any) -> Any:
    """sacreBLEU's formula with its default smoothing, for thousands of resamples at once."""
    import numpy as np

    matches, totals, length, reference_length = sums[:, :4], sums[:, 4:8], sums[:, 8], sums[:, 9]
    smoothed = np.where(matches > 0, matches, 0.5 ** (matches == 0).cumsum(axis=1))
    brevity = np.minimum(1 - reference_length / length.clip(min=1), 0)
    score = 100 * np.exp(brevity + np.log(smoothed / totals.clip(min=1)).mean(axis=1))
    return np.where(matches.any(axis=1) & totals.all(axis=1), score, 0)


def _bleu_tokenizer(samples: Sequence[Sample]) -> str:
    """`zh` splits other text much as `13a` does, so a few Chinese rows are enough to choose it."""
    text = _all_references(samples)
    han, unspaced = (len(re.findall(f"[{script}]", text)) for script in (_HAN, _UNSPACED))
    return "char" if unspaced > max(han, len(text) / 10) / 2 else "zh" if han else "13a"


class Rouge:
    needs = _NEEDS

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        """Any reference will do."""

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        from rouge_score.rouge_scorer import RougeScorer
        from rouge_score.tokenizers import DefaultTokenizer

        is_plain = _is_plain_latin(_all_references(samples))
        scorer = RougeScorer(list(_ROUGES), tokenizer=DefaultTokenizer() if is_plain else _any_script_tokenizer())
        scored = {
            role: [scorer.score_multi(each.references_for(role), each.answers[role].text) for each in samples]
            for role in roles
        }
        tokenizer, version = "default" if is_plain else "unicode", metadata.version("rouge-score")
        signature = f"measure:f1|refs:best|case:lc|stem:no|tok:{tokenizer}|version:{version}"
        return Scores(
            [
                Metric(
                    name,
                    title,
                    {role: [100.0 * s[name].fmeasure for s in scored[role]] for role in roles},
                    signature=signature,
                )
                for name, title in _ROUGES.items()
            ]
        )


def _is_plain_latin(text: str) -> bool:
    """rouge-score's own tokenizer drops all but a-z and 0-9. It is kept where that matters little, as it is the one
    that published figures use."""
    others = [character for character in text if not character.isascii() and character.isalpha()]
    return len(others) <= len(text) / 100 and max(others, default="") <= _LAST_LATIN


def _any_script_tokenizer() -> Any:
    """Words, and single characters where a script has no spaces. On ASCII it agrees with rouge-score's own."""
    import regex

    alone = f"[{_HAN}{_UNSPACED}]"
    token = regex.compile(rf"(?=[\p{{L}}\p{{N}}]){alone}\p{{M}}*|(?:(?!{alone})[\p{{L}}\p{{M}}\p{{N}}])+")
    return SimpleNamespace(tokenize=lambda text: token.findall(text.lower()))


def _all_references(samples: Sequence[Sample]) -> str:
    return "\n".join(reference for sample in samples for reference in sample.references)
