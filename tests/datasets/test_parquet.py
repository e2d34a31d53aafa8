import datetime
import gzip
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.datasets.writers import parquet
from trainshed.datasets import limits


def call(**arguments):
    calls = [{"type": "function", "function": {"name": "ring", "arguments": arguments}}]
    return {"messages": [{"role": "user", "content": "a\r\n"}, {"role": "assistant", "tool_calls": calls}]}


@pytest.mark.parametrize(
    "rows",
    [
        [{"instruction": "a", "input": None, "output": "null"}, {"instruction": "b", "input": "c", "output": "007"}],
        [call(when=240), call(sound="bell")],
        [{"prompt": "a", "completion": "b", "label": False, "history": [["c", "d"]]}],
        [{"prompt": str(number), "chosen": "b", "rejected": "c"} for number in range(200)],
    ],
    ids=["alpaca", "no null keys", "kto", "several groups"],
)
def test_parquet_gives_the_same_records_as_json(add, rows):
    content = parquet(rows, row_group_size=70, compression="zstd")
    assert add(content).canonical == add(gzip.compress(content)).canonical == add(rows).canonical
    assert add(content).file_format == "parquet"


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([2**62 + 1]), "4611686018427387905"),
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([Decimal("12.50")]), "12.50"),
        (pa.array([datetime.date(2031, 3, 4)]), "2031-03-04"),
        (pa.array([datetime.datetime(2031, 3, 4, 10, 30)], pa.timestamp("ns")), "2031-03-04 10:30:00"),
        (pa.array([1], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        (pa.array(["déjà".encode()]), "déjà"),
        (pa.array(["cards"]).dictionary_encode(), "cards"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_typed_cells_become_text(add, column, text):
    assert add(parquet({"prompt": ["a"], "completion": column})).texts == [["a", text]]


def test_only_a_cell_that_is_used_makes_its_row_invalid(add):
    table = {"prompt": [b"a", b"\xff", b"c"], "completion": [1.5, 2.5, float("nan")], "thumbnail": [b"\xff"] * 3}
    result = add(parquet(table), skip_invalid=True)
    assert result.texts == [["a", "1.5"]]
    assert result.problems == ("row 2: 'prompt' holds bytes that are not UTF-8 text", "row 3: completion is empty")


def test_limits(add, refusal, monkeypatch):
    def nested(depth):
        return {"a": nested(depth - 1)} if depth else 1

    assert add(parquet([{"prompt": "a", "id": nested(limits.MAX_NESTING - 1)}])).records == 1
    assert refusal(parquet([{"prompt": "a", "id": nested(limits.MAX_NESTING)}])).code == "nested_too_deeply"
    assert refusal(parquet({"prompt": ["a", "a" * (limits.MAX_RECORD_CHARS + 1)]})).message.startswith("Row 2 is")
    repeated = parquet({"prompt": ["a" * 1000] * 1000})
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_FILE_BYTES", 100_000)
        assert len(repeated) < 10_000
        assert refusal(repeated).code == "file_too_large"
    monkeypatch.setattr(limits, "MAX_ROWS", 999)
    assert "more than 999 rows" in refusal(repeated).message
    assert "more than 999 rows" in refusal("prompt\n" + "a\n" * 1000, "t.csv").message
    monkeypatch.setattr(limits, "MAX_STORED_BYTES", 10_000)
    assert "records come to more than" in refusal("prompt\n" + "a\n" * 20, "t.csv", before="b" * 1000).message
