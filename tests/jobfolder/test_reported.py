"""Lines that are parsed a block at a time give exactly what they give one by one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.watching.replica import Replica
from trainshed.agent.metrics.points import MAX_SERIES
from trainshed.jobfolder.metrics import add_plain_reports, add_reported, load_json
from trainshed.jobfolder.point_index import Recorded

FIRST = '{"step": 5, "loss": 1}'
ODD_LINES = {
    "text": ['{"step": 6, "loss": "high"}'],
    "NaN as text": ['{"step": 6, "loss": "nan"}'],
    "null": ['{"step": 6, "loss": null}'],
    "a list": ['{"step": 6, "loss": [1]}'],
    "nested": ['{"step": 6, "loss": {"a": 1}}'],
    "too large": ['{"step": 6, "loss": 1' + "0" * 400 + "}"],
    "no step": ['{"loss": 1}'],
    "a truth value as step": ['{"step": true, "loss": 1}'],
    "a fraction as step": ['{"step": 6.5, "loss": 1}'],
    "a step too far": [json.dumps({"step": -(2**53) - 1, "loss": 1})],
    "a brace in a name": ['{"step": 6, "a {b": 1}'],
    "half a surrogate pair": ['{"step": 6, "\\ud800": 1}'],
    "blank": [""],
    "cut short": ['{"step": 6, "lo'],
    "two on a line": ['{"step": 6, "loss": 1}, 2.5 {"step": 7, "loss": 1}'],
    "one over two lines": ['{"step": 6, "total_steps": [1', '], "loss": 1}, 2.5 {"step": 7, "loss": 1}'],
    "a number in front": ['7.5, 8.5 {"step": 6, "loss": 1}'],
    "too many series": [json.dumps({"step": 6} | {f"m{number}": 1 for number in range(MAX_SERIES)})],
}


def block(lines):
    return "".join(f"{100.5 + number} {line}\n" for number, line in enumerate(lines)).encode()


def one_by_one(text):
    recorded = Recorded()
    for line in text.splitlines():
        add_reported(recorded, line)
    return recorded


def contents(recorded):
    """As text, in which NaN equals NaN."""
    return repr([(key, vars(points)) for key, points in recorded.series.items()]), recorded.problems


names = st.sampled_from(["loss", "lr", "total_steps", "größe", 'a "b"\n'])
values = st.dictionaries(names, st.floats() | st.integers(-(10**30), 10**30) | st.booleans())
reports = st.builds(lambda step, rest: rest | {"step": step}, st.integers(-2, 9), values)
lines = st.lists(st.builds(json.dumps, reports, ensure_ascii=st.booleans()), min_size=1, max_size=6)


@given(lines, lines)
def test_plain_lines_are_taken_as_a_block(earlier, later):
    recorded = one_by_one(block(earlier))
    assert add_plain_reports(recorded, block(later))
    assert contents(recorded) == contents(one_by_one(block(earlier) + block(later)))


@pytest.mark.parametrize("odd", ODD_LINES)
def test_a_block_with_an_odd_line_is_left_whole_to_be_read_line_by_line(odd):
    recorded = one_by_one(block([FIRST]))
    assert not add_plain_reports(recorded, block([FIRST, *ODD_LINES[odd], FIRST]))
    assert contents(recorded) == contents(one_by_one(block([FIRST])))


@pytest.mark.parametrize("text", ["1e999", "-Infinity", "-0.0", "5e-324", '\ufeff{"a": 1, "a": 2}', '"\\ud800"'])
def test_the_quick_parser_agrees_with_the_standard_one(text):
    assert repr(load_json(text.encode())) == repr(json.loads(text.encode()))


def test_a_burst_is_looked_at_again_soon_and_keeps_every_point_and_line_number(tmp_path):
    replica = Replica(tmp_path)
    lines = [json.dumps({"step": step, "loss": 1 / step}) + "\n" for step in range(1, 10_001)]
    lines[7000] = "oops\n"

    def rest_after(written):
        with open(replica.files.metrics_inbox, "a") as file:
            file.writelines(written)
        replica.recorder.collect_metrics()
        return replica.recorder.rest_seconds

    assert rest_after(lines[:100]) > 1 > rest_after(lines[100:])
    assert [rest_after([]) for _ in range(10)][-1] > 1
    assert replica.end().points == {"loss": {step: 1 / step for step in range(1, 10_001) if step != 7001}}
    assert replica.metrics.warnings == ["Metrics of worker-0 in attempt 1: line 7001 is not a JSON object."]
