"""How often the verdict is wrong, by simulation. Every value comes from the real scorers."""

import random
from dataclasses import replace

import numpy as np
import pytest

from trainshed.engine.classification import Classification
from trainshed.engine.confusion import Labels
from trainshed.engine.exact_match import Accuracy
from trainshed.engine.overlap import Bleu, Rouge
from trainshed.engine.reading_scores import Perplexity
from trainshed.engine.scoring import Answer, Reading, Sample
from trainshed.engine.verdict import verdict, weigh

pytestmark = pytest.mark.slow

RUNS = 1000
#: Fewer than a job's 2,000, for speed. That makes the test of significance a little noisier, not stricter.
RESAMPLES = 400
PROMPTS, ANSWERS = 300, 6
LABELS = ["red", "green", "blue", "black", "white"]


def scored(scorers, samples):
    return [metric for scorer in scorers for metric in scorer.score(samples, ["model"]).metrics]


def drawn(metrics, model, baseline):
    """`model` and `baseline` are the places of their answers among those that were scored."""
    picks = {"model": model, "baseline": baseline}
    for metric in metrics:
        given = np.asarray(metric.values["model"])
        pooled = metric.pooled and replace(
            metric.pooled, statistics={role: metric.pooled.statistics["model"][at] for role, at in picks.items()}
        )
        yield replace(metric, values={role: given[at] for role, at in picks.items()}, pooled=pooled)


@pytest.fixture(scope="module")
def text_metrics():
    """Several answers to each prompt, from one model. Some prompts are hard and some easy."""
    generator, samples = random.Random(0), []
    for _ in range(PROMPTS):
        words, ease = generator.choices("abcdefghijklmnop", k=generator.randint(4, 14)), generator.uniform(0.5, 1)
        for _ in range(ANSWERS):
            said = [word if generator.random() < ease else "x" for word in words][: generator.randint(4, 20)]
            reading = Reading(len(words), -len(words) * generator.lognormvariate(1 - ease, 0.5))
            answers, readings = {"model": Answer(" ".join(said))}, {"model": {"reference": [reading]}}
            samples.append(Sample(0, [], [" ".join(words)], answers=answers, readings=readings))
    return scored([Bleu(False, None), Rouge(), Perplexity(), Accuracy(False)], samples)


@pytest.fixture(scope="module")
def label_metrics():
    """Every answer to every label."""
    samples = [Sample(0, [], [right], answers={"model": Answer(said)}) for right in LABELS for said in LABELS]
    return scored([Accuracy(False), Classification(Labels(LABELS, False), True)], samples)


def label_verdicts(metrics, chances):
    """`chances` are those of: both right, only the model, only the baseline, neither."""
    for seed in range(RUNS):
        generator = np.random.default_rng(seed)
        right, case = generator.integers(5, size=300), generator.choice(4, size=300, p=chances)
        model, baseline = (
            5 * right + (right + generator.integers(1, 5, size=300) * ~np.isin(case, knows)) % 5
            for knows in ((0, 1), (0, 2))
        )
        yield verdict(weigh(list(drawn(metrics, model, baseline)), seed, RESAMPLES))


@pytest.mark.parametrize("rows", [20, 300])
def test_equal_models_are_rarely_told_apart_by_six_metrics_together(text_metrics, rows):
    claims = alone = 0
    for seed in range(RUNS):
        generator = np.random.default_rng(seed)
        prompts = generator.choice(PROMPTS, rows, replace=False)
        model, baseline = (ANSWERS * prompts + generator.integers(ANSWERS, size=rows) for _ in range(2))
        results = weigh(list(drawn(text_metrics, model, baseline)), seed, RESAMPLES)
        claims += verdict(results) != "no_difference"
        alone += any(result.leaning != "no_difference" for result in results)
    print(f"{claims} false verdicts, where some interval excluded zero {alone} times")
    assert claims <= 0.07 * RUNS < alone


def test_equal_classifiers_are_rarely_told_apart(label_metrics):
    claims = sum(each != "no_difference" for each in label_verdicts(label_metrics, [0.5, 0.2, 0.2, 0.1]))
    print(f"{claims} false verdicts")
    assert claims <= 0.07 * RUNS


def test_a_ten_point_gain_on_300_rows_is_found_even_where_the_errors_are_independent(label_metrics):
    found = list(label_verdicts(label_metrics, [0.8 * 0.7, 0.8 * 0.3, 0.2 * 0.7, 0.2 * 0.3])).count("better")
    print(f"Found {found} times")
    assert found >= 0.7 * RUNS


def test_the_same_answers_make_no_difference_and_the_seed_fixes_the_intervals(text_metrics):
    answers = ANSWERS * np.arange(PROMPTS)
    first, again, other = (weigh(list(drawn(text_metrics, answers, answers)), seed) for seed in (1, 1, 2))
    assert verdict(first) == "no_difference"
    assert {result.estimates["difference"].value for result in first} == {0}
    assert (
        [each.estimates for each in first] == [each.estimates for each in again] != [each.estimates for each in other]
    )


def test_resampled_intervals_cover_the_truth_about_95_times_in_100(text_metrics):
    everything = np.arange(PROMPTS * ANSWERS)
    truth = [each.estimates["model"].value for each in weigh(list(drawn(text_metrics, everything, everything)), 0, 10)]
    covered = np.zeros(len(truth))
    for seed in range(300):
        answers = np.random.default_rng(seed).choice(everything, 200)
        results = weigh(list(drawn(text_metrics, answers, answers)), seed, RESAMPLES)
        found = [each.estimates["model"] for each in results]
        covered += [each.low <= value <= each.high for each, value in zip(found, truth, strict=True)]
    assert all(0.9 < share < 0.99 for share in covered / 300), covered / 300
