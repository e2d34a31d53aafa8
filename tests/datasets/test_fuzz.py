"""Whatever is written is read back, and whatever the bytes, an import succeeds or is refused in words."""

import csv
import gzip
import io
import json

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from trainshed.spec.errors import InvalidInput

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=[HealthCheck.too_slow]
)

texts = st.text(st.sampled_from(list('ab é猫🙂,;|\t\n"\\{}[]\u2028\x850')), min_size=1).filter(str.strip)
exchanges = st.lists(st.lists(texts, min_size=2, max_size=2), min_size=1, max_size=5)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])

keys = st.sampled_from(
    [
        *("instruction", "output", "prompt", "completion", "messages", "history", "system", "turns", "label"),
        *("chosen", "rejected", "role", "content", "tools", "tool_calls", "function", "name", "type", "weight"),
    ]
)
scalars = st.sampled_from([None, True, 0, 1.5, float("nan"), "", "a", "[", "\ud83d", "user", "assistant", "tool"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=5)

ASK, REPLY = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}
ROWS = [
    {"instruction": "a", "output": "b"},
    {"messages": [ASK, REPLY]},
    {"chosen": [ASK, REPLY], "rejected": [ASK, REPLY | {"content": "c"}]},
    {"prompt": "a", "completion": "b", "label": True},
    {"turns": ["a"]},
]
FILES = [
    b'Title\nprompt,completion\n"a\nb",c\nd,"e ""f"""\n',
    "prompt\tcompletion\r\na\tb\r\n".encode("utf-16"),
    json.dumps([ROWS[1]] * 2, indent=1).encode(),
    (json.dumps(ROWS[2]) + "\n").encode() * 2,
    gzip.compress(b"prompt,completion\na,b\n", mtime=0),
]
splices = st.binary(max_size=4) | st.sampled_from([b'"', b",", b"\n", b"\r", b"[", b"]", b"{", b"}", b"\xef\xbb\xbf"])


@seeded
@given(exchanges, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), encodings)
def test_tables_round_trip(add, rows, delimiter, line_end, encoding):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter, lineterminator=line_end).writerows([["prompt", "completion"], *rows])
    assert add(table.getvalue().encode(encoding), "t.csv").texts == rows


@seeded
@given(exchanges, st.booleans(), st.sampled_from([None, 0, 2]), st.booleans(), encodings)
def test_json_round_trips(add, rows, as_list, indent, ensure_ascii, encoding):
    objects = [{"prompt": prompt, "completion": completion} for prompt, completion in rows]
    dump = json.JSONEncoder(indent=indent, ensure_ascii=ensure_ascii).encode
    content = dump(objects) if as_list else "\n".join(map(dump, objects))
    assert add(content.encode(encoding), "t.json").texts == rows


@settings(seeded, max_examples=150)
@given(
    st.sampled_from(FILES),
    st.lists(st.tuples(st.integers(0, 250), st.integers(0, 30), splices), max_size=4),
    st.sampled_from(["t.csv", "t.json", "t"]),
)
@example(b"\xef\xbb\xbf" * 3, [], "t.json")
def test_damaged_files_import_or_are_refused(add, content, edits, filename):
    for position, removed, inserted in edits:
        position %= len(content) + 1
        content = content[:position] + inserted + content[position + removed :]
    check_outcome(add, content, filename)


@seeded
@given(st.sampled_from(ROWS), st.dictionaries(keys, values, max_size=2), st.dictionaries(keys, values, max_size=2))
def test_every_row_is_imported_or_listed(add, row, row_changes, turn_changes):
    rows = [row, row | row_changes, row | {"history": [ASK, REPLY | turn_changes]}]
    if result := check_outcome(add, rows, "t.jsonl"):
        assert result.records + result.skipped == len(rows)


def check_outcome(add, content, filename):
    try:
        result = add(content, filename, skip_invalid=True)
    except InvalidInput as error:
        assert error.field in ("file", "mapping", "sheet")
        assert error.message.encode()
        return None
    assert (result.records, result.skipped) == (len(result.rows), len(result.skips))
    assert add(result.canonical).canonical == result.canonical
    return result
