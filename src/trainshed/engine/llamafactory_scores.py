"""The figures that LLaMA-Factory's `do_predict` reports, for comparison with its runs.

Its BLEU is a mean over sentences, of characters, and often twice sacreBLEU's. Its ROUGE is of jieba's words.
"""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from .scoring import Metric, Role, Sample, Scores

_ROUGES = ("rouge-1", "rouge-2", "rouge-l")
_NO_ROUGE = (
    "LLaMA-Factory's ROUGE figures are left out: they need the packages jieba and rouge-chinese, which this "
    "job's image lacks."
)


@dataclass(frozen=True)
class LlamaFactoryScores:
    #: They have a say in the verdict only where no other metric is asked for.
    decides: bool
    needs = frozenset({"references", "answers"})

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        """Any reference will do."""

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        def metric(name: str, signature: str, measure: Callable[[str, str], float]) -> Metric:
            # It knows one reference for each row, so a prompt with several gets the mean of its rows.
            values = {
                role: [
                    fmean(round(100 * measure(each.answers[role].text, one), 4) for one in each.references_for(role))
                    for each in samples
                ]
                for role in roles
            }
            title = f"LLaMA-Factory's {name}"
            return Metric(f"llamafactory_{name}", title, values, signature=signature, decides=self.decides)

        metrics = [metric("bleu-4", "nltk|tok:char|smooth:method3|mean of sentences", _bleu)]
        if not (find_spec("jieba") and find_spec("rouge_chinese")):
            return Scores(metrics, warnings=[_NO_ROUGE])
        return Scores(metrics + [metric(name, "rouge-chinese|tok:jieba", partial(_rouge, name)) for name in _ROUGES])


def _bleu(answer: str, reference: str) -> float:
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    return float(sentence_bleu([list(reference)], list(answer), smoothing_function=SmoothingFunction().method3))


def _rouge(name: str, answer: str, reference: str) -> float:
    from rouge_chinese import Rouge

    texts = [" ".join(_word_cutter().cut(text)) for text in (answer, reference)]
    # Its ROUGE-L recurses once for each word of the two.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), sum(map(len, texts)) + 1000))
    return float(Rouge(metrics=[name]).get_scores(*texts)[0][name]["f"]) if all(map(str.strip, texts)) else 0.0


@cache
def _word_cutter() -> Any:
    import jieba

    jieba.setLogLevel(logging.ERROR)
    cutter = jieba.Tokenizer()
    # It would otherwise load its dictionary from whatever anyone has left in /tmp under its name.
    with TemporaryDirectory() as cutter.tmp_dir:
        cutter.initialize()
    return cutter
