import random
from math import comb

import pytest

from trainshed.engine.intervals import paired_difference, rate

Z_SQUARED = 1.959964**2


def difference(gains, losses, ties):
    return paired_difference(
        [True] * gains + [False] * (losses + ties), [False] * gains + [True] * losses + [False] * ties
    )


def verdict(estimate):
    return "better" if estimate.low > 0 else "worse" if estimate.high < 0 else "no_difference"


def simulate(rows, gain_chance, loss_chance, runs=1000):
    generator = random.Random(0)
    for _ in range(runs):
        draws = generator.choices("gl=", [gain_chance, loss_chance, 1 - gain_chance - loss_chance], k=rows)
        yield difference(*map(draws.count, "gl="))


@pytest.mark.parametrize(("hits", "total"), [(1, 2), (7, 10), (231, 300)])
def test_wilson_limits_are_where_the_score_test_just_rejects(hits, total):
    estimate = rate([True] * hits + [False] * (total - hits))
    assert estimate.low < estimate.value == 100 * hits / total < estimate.high
    for limit in (estimate.low / 100, estimate.high / 100):
        assert (hits / total - limit) ** 2 * total / (limit * (1 - limit)) == pytest.approx(Z_SQUARED)


def test_no_interval_collapses_at_the_extremes():
    width = 100 * Z_SQUARED / (50 + Z_SQUARED)
    assert vars(rate([False] * 50)) == pytest.approx({"value": 0, "low": 0, "high": width})
    assert vars(rate([True] * 50)) == pytest.approx({"value": 100, "low": 100 - width, "high": 100})
    assert vars(difference(0, 0, 50)) == pytest.approx({"value": 0, "low": -width, "high": width})
    assert vars(difference(50, 0, 0)) == pytest.approx({"value": 100, "low": 100 - 2 * width, "high": 100})
    assert vars(difference(0, 50, 0)) == pytest.approx({"value": -100, "low": -100, "high": 2 * width - 100})


def test_the_verdict_agrees_with_mcnemars_test():
    for gains in range(15):
        for losses in range(15):
            significant = (gains - losses) ** 2 > Z_SQUARED * (gains + losses)
            expected = "no_difference" if not significant else "better" if gains > losses else "worse"
            assert verdict(difference(gains, losses, 40)) == expected


@pytest.mark.parametrize(("rows", "chance"), [(20, 0.25), (72, 0.05), (300, 0.01), (300, 0.2)])
def test_equal_models_rarely_raise_a_false_alarm(rows, chance):
    assert sum(verdict(estimate) != "no_difference" for estimate in simulate(rows, chance, chance)) <= 70


def test_a_ten_point_gain_is_found():
    assert sum(verdict(estimate) == "better" for estimate in simulate(300, 0.2, 0.1)) >= 800


def test_the_paired_interval_covers_the_truth_95_times_in_100():
    rows, coverage = 80, 0
    for gains in range(rows + 1):
        for losses in range(rows + 1 - gains):
            ties = rows - gains - losses
            estimate = difference(gains, losses, ties)
            if estimate.low <= 10 <= estimate.high:
                coverage += comb(rows, gains) * comb(rows - gains, losses) * 0.2**gains * 0.1**losses * 0.7**ties
    assert coverage == pytest.approx(0.95, abs=0.005)
