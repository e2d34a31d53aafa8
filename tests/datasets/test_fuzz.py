"""Whatever is written is read back, and whatever the bytes, an import succeeds or is refused in words."""

import csv
import gzip
import io
import json
import random
import re

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.datasets.writers import members, parquet, xls, xlsx, zipped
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
CELLS = [["prompt", "completion"], ["a", (7, "000")], [True, (47911.5, "yyyy-mm-dd")]]
BINARY_FILES = {
    "xlsx": zipped(members(xlsx(CELLS)) | {"docProps/core.xml": ""}),  # without the time at which it was written
    "xls": xls(CELLS),
    "parquet": parquet([ROWS[1] | {"id": 0.5}, ROWS[1] | {"id": None}], compression="none"),
}
XML_PARTS = [f"xl/{name}" for name in ("worksheets/sheet1.xml", "workbook.xml", "styles.xml", "sharedStrings.xml")]
XML_VALUES = [b"", b"0", b"-1", b"99999999999999999999", b"1e999", b"nan", b"s", b"e", b"d", b"ZZZ9", b"_xD83D_", b"<"]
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
    check_outcome(add, spliced(content, edits), filename)


@seeded
@given(exchanges, st.sampled_from([xlsx, xls]))
def test_sheets_round_trip(add, rows, write):
    assert add(write([["prompt", "completion"], *rows])).texts == rows


@seeded
@given(exchanges, st.integers(1, 5), st.booleans())
def test_parquet_round_trips(add, rows, row_group_size, use_dictionary):
    objects = [{"prompt": prompt, "completion": completion} for prompt, completion in rows]
    assert add(parquet(objects, row_group_size=row_group_size, use_dictionary=use_dictionary)).texts == rows


@settings(seeded, max_examples=300)
@given(st.sampled_from(list(BINARY_FILES)), st.randoms(use_true_random=False), st.integers(1, 4))
def test_damaged_binary_files_import_or_are_refused(add, kind, chance, count):
    content = bytearray(BINARY_FILES[kind])
    for _ in range(count):
        content[random.Random(chance.random()).randrange(len(content))] = chance.randrange(256)
    check_outcome(add, bytes(content), "t")


@settings(seeded, max_examples=300)
@given(st.sampled_from(XML_PARTS), st.integers(0, 10**6), st.sampled_from(XML_VALUES))
def test_a_workbook_with_a_wrong_value_imports_or_is_refused(add, name, position, value):
    parts = members(BINARY_FILES["xlsx"])
    places = list(re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+(?=</)', parts[name]))
    start, end = places[position % len(places)].span()
    check_outcome(add, zipped(parts | {name: spliced(parts[name], [(start, end - start, value)])}), "t")


@settings(seeded, max_examples=100)
@given(
    st.floats(allow_nan=False, allow_infinity=False, width=32),
    st.lists(st.sampled_from([*'0#?.,%/;@_*\\"[] ymdhsE+', "AM/PM", "[h]", "[>5]", "[$€-407]"]), min_size=1),
)
def test_any_number_format_gives_text_or_an_invalid_row(add, number, code):
    result = check_outcome(add, xlsx([["prompt", "completion"], "ab", ["c", (number, "".join(code))]]), "t")
    assert result.records + result.skipped == 2


@seeded
@given(st.sampled_from(ROWS), st.dictionaries(keys, values, max_size=2), st.dictionaries(keys, values, max_size=2))
def test_every_row_is_imported_or_listed(add, row, row_changes, turn_changes):
    rows = [row, row | row_changes, row | {"history": [ASK, REPLY | turn_changes]}]
    if result := check_outcome(add, rows, "t.jsonl"):
        assert result.records + result.skipped == len(rows)


def spliced(content, edits):
    for position, removed, inserted in edits:
        position %= len(content) + 1
        content = content[:position] + inserted + content[position + removed :]
    return content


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
