import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.jobs import chat
from trainshed.engine.errors import JobError
from trainshed.engine.findings import Findings, check_overlap
from trainshed.engine.records import Row, read_rows, sample, write_rows
from trainshed.engine.split import split_rows


def rows_of(records):
    return [Row(line, record) for line, record in enumerate(records, start=1)]


def records_of(rows):
    return [row.record for row in rows]


def labels_of(rows):
    return {row.record["messages"][-1]["content"] for row in rows}


SORTED_BY_LABEL = rows_of(chat(f"question {number}", f"label {number // 100}") for number in range(1000))


def test_sizes_and_a_fair_draw_from_a_sorted_file():
    split = split_rows(SORTED_BY_LABEL, val_size=0.2, hold_out_test=True, seed=1)
    assert (len(split.train), len(split.validation), len(split.test)) == (700, 200, 100)
    assert len(labels_of(split.validation)) == len(labels_of(split.test)) == 10


def test_the_test_rows_depend_on_the_seed_but_not_on_order_or_val_size():
    def test_records(rows, val_size, seed):
        return records_of(split_rows(rows, val_size=val_size, hold_out_test=True, seed=seed).test)

    backwards = rows_of(records_of(SORTED_BY_LABEL)[::-1])
    assert test_records(SORTED_BY_LABEL, 0.1, 1) == test_records(backwards, 0.3, 1) != test_records(backwards, 0.3, 2)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 12), min_size=2, max_size=40).filter(lambda prompts: len(set(prompts)) > 1),
    st.floats(0, 0.89),
    st.booleans(),
)
def test_every_row_lands_once_and_equal_prompts_stay_together(prompts, val_size, hold_out_test):
    rows = rows_of(chat(f"prompt {prompt}", f"answer {index}") for index, prompt in enumerate(prompts))
    split = split_rows(rows, val_size=val_size, hold_out_test=hold_out_test, seed=0)
    parts = (split.train, split.validation, split.test)

    assert sorted(row.line for part in parts for row in part) == [row.line for row in rows]
    assert sum(len({row.prompt_key for row in part}) for part in parts) == len(set(prompts))
    assert split.train
    assert bool(split.test) == hold_out_test
    assert bool(split.validation) == (val_size > 0 and len({row.prompt_key for row in parts[0] + parts[1]}) > 1)


def test_an_answer_that_is_trained_on_within_a_longer_conversation_is_never_scored():
    short = [chat(f"question {number}", f"answer {number}") for number in range(100)]
    longer = [{"messages": each["messages"] + chat("Why?", "So.")["messages"]} for each in short[:80]]
    split = split_rows(rows_of(short + longer), val_size=0.1, hold_out_test=True, seed=1)
    assert (len(split.train), len(split.validation), len(split.test)) == (144, 18, 18)
    assert all(record in records_of(split.train) for record in short[:80])

    findings = Findings("a/b", 80, 0, 0)
    with_tools = short[0] | {"tools": [{"name": "search"}]}
    check_overlap(findings, rows_of(longer), rows_of([*short, with_tools]), included=False)
    assert findings.overlap_rows == 80


def test_one_prompt_trains_but_cannot_be_tested():
    rows = rows_of([chat("same", "a"), chat("same", "b")])
    assert len(split_rows(rows, val_size=0.5, hold_out_test=False, seed=0).train) == 2
    with pytest.raises(JobError, match="only one distinct prompt"):
        split_rows(rows, val_size=0, hold_out_test=True, seed=0)


def test_shares_that_leave_no_training_rows_are_refused():
    with pytest.raises(JobError, match="Lower val_size"):
        split_rows(SORTED_BY_LABEL, val_size=0.95, hold_out_test=True, seed=0)


def test_a_sample_is_seeded_and_not_the_first_rows():
    drawn = sample(SORTED_BY_LABEL, 100, seed=1)
    assert (len(drawn), len(labels_of(drawn))) == (100, 10)
    assert drawn == sample(SORTED_BY_LABEL, 100, seed=1) != sample(SORTED_BY_LABEL, 100, seed=2)
    assert sample(SORTED_BY_LABEL, None, seed=1) == SORTED_BY_LABEL


def test_rows_survive_their_file(tmp_path):
    rows = rows_of([chat("line\u2028separator\r\n", "007"), chat("你好", "null")])
    write_rows(tmp_path / "rows.jsonl", rows)
    assert read_rows(tmp_path / "rows.jsonl") == rows


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("", "has no rows"), ("\n{", "Line 2"), ('{"messages": [{"role": "assistant"}]}', "Row 1 .* has no prompt")],
)
def test_an_unusable_file_is_refused(tmp_path, content, complaint):
    (tmp_path / "rows.jsonl").write_text(content)
    with pytest.raises(JobError, match=complaint):
        read_rows(tmp_path / "rows.jsonl")
