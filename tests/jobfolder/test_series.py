import math

from hypothesis import given
from hypothesis import strategies as st

from trainshed.jobfolder.points import Points
from trainshed.jobfolder.series import carry_on, leading_up_to, summarise, thin


def points(steps, values):
    return Points(list(steps), list(values), [0.0] * len(values))


def test_a_later_attempt_replaces_the_steps_that_it_repeats():
    joined = carry_on(points([1, 2, 3, 4], [9, 8, 7, 6]), points([3, 4, 5], [3, 2, 1]))
    assert (list(joined.steps), list(joined.values)) == ([1, 2, 3, 4, 5], [9, 8, 3, 2, 1])


def test_thinning_keeps_spikes_and_divergence():
    values = [1.0] * 10_000
    values[1234], values[5000], values[7777] = 50.0, math.nan, -3.0
    assert {0, 1234, 5000, 7777, 9999} <= set(thin(values, 20))


@given(st.lists(st.floats(), min_size=1), st.integers(2, 30))
def test_thinning_keeps_the_limit_and_the_ends(values, limit):
    kept = thin(values, limit)
    assert len(kept) <= limit
    assert (kept[0], kept[-1]) == (0, len(values) - 1)


def test_best_follows_the_name_and_is_always_finite():
    values = points(range(5), [math.nan, 2, -math.inf, 5, math.inf])
    best = {name: summarise(name, "r", "printed", values, None).best for name in ("eval_loss", "val/acc", "lr")}
    assert (best["eval_loss"].step, best["val/acc"].step, best["lr"]) == (1, 3, None)
    assert summarise("loss", "r", "printed", points([0], [math.nan]), None).best is None


steps = st.lists(st.integers(0, 20)).map(sorted)


@given(steps, steps, st.none() | st.integers(0, 20))
def test_series_that_are_known_to_be_ordered_are_joined_like_any_other(earlier, later, resumed):
    def joined(is_ordered):
        parts = (Points(each, [n] * len(each), each, is_ordered=is_ordered) for n, each in enumerate((earlier, later)))
        return list(zip((found := carry_on(*parts, resumed)).steps, found.values, strict=True))

    assert joined(True) == joined(False)


@given(st.lists(st.integers(0, 20), min_size=1), st.lists(st.integers(0, 20)))
def test_the_last_value_of_a_step_counts_in_whatever_order_the_steps_came(given_steps, wanted):
    appended, put = Points(), Points()
    for number, step in enumerate(given_steps):
        appended.append(step, number, 0)
        put.put(step, number, 0)
    last = {step: number for number, step in enumerate(given_steps)}
    ordered = put.one_for_each_step()
    assert list(zip(ordered.steps, ordered.values, strict=True)) == sorted(last.items())

    picked = leading_up_to(appended, wanted)
    latest = {max(step for step in last if step <= limit) for limit in wanted if limit >= min(last)}
    assert {(step, last[step]) for step in latest} <= set(zip(picked.steps, picked.values, strict=True))
    assert len(picked.steps) <= len(wanted)
