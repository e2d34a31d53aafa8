import pytest

from trainshed.datasets import statistics

ASK, REPLY = {"role": "user", "content": "a"}, {"role": "assistant", "content": "bb"}


def test_lengths_duplicates_and_classes(add):
    rows = [{"prompt": "p" * length, "completion": "odd" if length % 2 else "even"} for length in range(1, 96)]
    result = add(rows + rows[:1] * 5)
    assert result.task == "classification"
    assert result.statistics["prompt_chars"] == {"min": 1, "median": 45, "p95": 90, "max": 95}
    assert result.statistics["reply_chars"] == {"min": 3, "median": 3, "p95": 4, "max": 4}
    assert result.statistics["duplicates"] == 5
    assert result.statistics["labels"] == [{"label": "odd", "records": 53}, {"label": "even", "records": 47}]
    samples = result.statistics["samples"]
    assert len({str(sample) for sample in samples}) == 3
    assert all(sample in result.rows for sample in samples)


def test_duplicates_are_counted_exactly_once_they_spill_to_disk(add, monkeypatch):
    monkeypatch.setattr(statistics, "_BLOCK_BYTES", 16)
    assert add([{"prompt": str(number % 2000)} for number in range(2700)]).statistics["duplicates"] == 700


def test_a_label_that_never_occurs_is_shown_and_samples_are_short(add):
    about = add([{"prompt": "a" * 1000, "completion": "b", "label": 1}]).statistics
    assert about["labels"] == [{"label": "true", "records": 1}, {"label": "false", "records": 0}]
    assert about["samples"][0]["messages"][0]["content"] == "a" * 300 + "..."


@pytest.mark.parametrize(
    ("rows", "task", "longest_reply"),
    [
        ([{"prompt": "a", "completion": str(number)} for number in range(20)], "text_generation", 2),
        ([{"prompt": "a", "completion": "b", "history": [["c", "d"]]}], "chat", 1),
        ([{"messages": [ASK, REPLY]}], "chat", 2),
        ([{"prompt": "a", "chosen": "b", "rejected": "ccc"}], "text_generation", 3),
        ([{"prompt": "a"}], "text_generation", None),
    ],
)
def test_the_task_is_judged_from_the_records(add, rows, task, longest_reply):
    result = add(rows)
    assert (result.task, result.statistics["labels"]) == (task, [])
    assert (result.statistics["reply_chars"] or {}).get("max") == longest_reply
