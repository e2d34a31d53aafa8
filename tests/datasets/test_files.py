"""Files as people save them: encodings, separators, broken syntax and limits."""

import gzip
import hashlib
import json
import tracemalloc

import pytest

from trainshed.datasets import limits
from trainshed.datasets.importer import Options, import_file
from trainshed.spec.errors import TooLarge

CSV = 'question,answer\n"Bread, in French?",pain\n"Two\nlines",déjà\n"A ""spy""?",007\n'
TEXTS = [["Bread, in French?", "pain"], ["Two\nlines", "déjà"], ['A "spy"?', "007"]]
OBJECTS = [{"question": question, "answer": answer} for question, answer in TEXTS]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)


def separated(separator):
    return CSV.replace('",', f'"{separator}').replace("question,", f"question{separator}")


SAVED = {
    "clean.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": separated(";"),
    "excel-hint.csv": "sep=;\n" + separated(";"),
    "spaced.csv": separated(", "),
    "tabs.tsv": separated("\t"),
    "tabs.txt": separated("\t"),
    "header-spelling.csv": CSV.replace("question,answer", " QUESTION , Answer "),
    "blank-rows.csv": "\n" + CSV.replace("pain\n", "pain\n\n,\n") + " \n",
    "title.csv": "[Draft] Quiz, second round\nBy the quiz club,\n\n" + CSV,
    "trailing-separator.csv": CSV.replace("pain", "pain,").replace("déjà", "déjà,").replace("007", "007,"),
    "joined.csv": CSV.replace("pain\n", "pain\n\ufeffquestion,answer\n"),
    "table.csv.gz": gzip.compress(CSV.encode()),
    "table.json": CSV,
    "lines.jsonl": JSONL,
    "lines.json": JSONL,
    "lines.csv": JSONL,
    "no-extension": gzip.compress(JSONL.encode("utf-16")),
    "joined.jsonl": JSONL.replace("{", "\ufeff{").replace("\n", "\r\n\r\n"),
    "list.json": json.dumps(OBJECTS),
    "list.jsonl": json.dumps(OBJECTS, indent=2),
    "indented-objects.jsonl": "\n".join(json.dumps(row, indent=2) for row in OBJECTS),
}


@pytest.mark.parametrize("filename", SAVED)
def test_a_file_as_people_save_it_gives_the_same_records(add, filename):
    result = add(SAVED[filename], filename)
    assert result.texts == TEXTS
    assert result.sha256 == hashlib.sha256(result.canonical).hexdigest() == add(CSV, "clean.csv").sha256


@pytest.mark.parametrize(
    ("filename", "file_format"),
    [("semicolons.csv", "csv"), ("tabs.txt", "tsv"), ("lines.json", "jsonl"), ("list.jsonl", "json")],
)
def test_the_content_decides_the_format(add, filename, file_format):
    assert add(SAVED[filename], filename).file_format == file_format


def test_cells_stay_as_written(add):
    cells = ["null", "NA", "007", "12.50", "1e3", "2031-03-04", "TRUE", " padded ", "a\0b", "=1+1", "x" * 200_000]
    result = add("prompt,completion\n" + "".join(f"p,{cell}\n" for cell in cells), "t.csv")
    assert [reply for _, reply in result.texts] == cells


def test_json_numbers_keep_their_spelling(add):
    numbers = ["12.50", "1E3", "-0", "9" * 5000, "true"]
    result = add("".join(f'{{"instruction": "p", "input": NaN, "output": {number}}}\n' for number in numbers))
    assert result.texts == [["p", number] for number in numbers]


def test_what_is_passed_over_is_noted(add):
    result = add("Quiz\n,question,answer,Topic\n0,a,b,c\n,question,answer,Topic\n", "t.csv")
    assert result.notes == (
        "Passed over above the header: line 1 ('Quiz').",
        "Columns not used: 'column 1', 'Topic'.",
        "Passed over as a repeat of the header: line 4.",
    )


def test_a_familiar_word_in_a_row_does_not_make_it_the_header(refusal):
    assert "'text', 'intent'" in refusal("text,intent\nhello,greeting\nwhy,question\n", "t.csv").message


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"Hello, you,hi", "3 cells where the header names 2"),
        (b"Hello, you,", "3 cells where the header names 2"),
        (b"Hello", "1 cell where the header names 2"),
        (b'"Hello" you,hi', "a quote is out of place"),
        (b"caf\xe9,hi", "not valid UTF-8"),
    ],
)
def test_a_broken_table_row_is_named_and_can_be_skipped(add, refusal, row, cause):
    content = b'question,answer\n"a\nb",c\n' + row + b"\nd,e\n"
    assert f"line 4: {cause}" in refusal(content, "t.csv").message
    assert add(content, "t.csv", skip_invalid=True).texts == [["a\nb", "c"], ["d", "e"]]


@pytest.mark.parametrize("last_row", ["e,f", '"e",f'])
def test_an_unclosed_quote_cannot_be_skipped(refusal, last_row):
    error = refusal(f'question,answer\na,b\n"c,d\n{last_row}\n', "t.csv", skip_invalid=True)
    assert error.code == "invalid_csv"
    assert "line 3" in error.message
    assert "line 4" in error.message


def test_two_stray_quotes_that_join_rows_are_noted(add):
    result = add('question,answer\n"a,b\nc,d\nA nail of 5",e\n', "t.csv")
    assert result.notes == ("Read as one row, though a stray quote may have joined several: lines 2 to 4.",)


@pytest.mark.parametrize(
    ("content", "filename"),
    [
        ("question,answer,answer\na,b,c\n", "t.csv"),
        ("question,answer,Answer\na,b,c\n", "t.csv"),
        ('{"question": "a", "answer": "b", "answer": "c"}', "t.jsonl"),
        ('[{"question": "a", "answer": "b", "answer": "c"}]', "t.json"),
    ],
)
def test_a_repeated_column_is_refused(refusal, content, filename):
    assert "'answer' is given more than once" in refusal(content, filename).message


def test_a_repeated_column_that_is_not_used_does_no_harm(add):
    assert add("question,answer,note,note\na,b,c,d\n", "t.csv").texts == [["a", "b"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"question": "a", "answer": "b', "not valid JSON"),
        ('{"question": "a", "answer": "b"}{"question": "c", "answer": "d"}', "More text after the record"),
        ('{"question": "a", "answer": "\\ud83d"}', "\\ud83d is half of a character"),
        ('"a"', "the record is text"),
    ],
)
def test_a_broken_json_line_can_be_skipped_even_if_it_is_the_first(add, line, cause):
    result = add(f"{line}\n{JSONL}", skip_invalid=True)
    assert result.texts == TEXTS
    [skip] = result.skips
    assert (skip["line"], skip["record"]) == (1, 1)
    assert cause in skip["cause"]


def test_invalid_rows_are_counted_and_the_first_twenty_listed(add, refusal):
    content = "question,answer\n\na,b\n" + "c,\n" * 25
    error = refusal(content, "quiz.csv")
    assert (error.code, error.field) == ("invalid_rows", "file")
    assert error.message.startswith("25 of the 26 rows in quiz.csv")
    assert error.message.count("answer is empty") == 20
    assert "--skip-invalid" in error.message
    result = add(content, "quiz.csv", skip_invalid=True)
    assert (result.records, result.skipped, len(result.problems), len(result.skips)) == (1, 25, 20, 25)
    assert result.problems[0] == "line 4: answer is empty"
    assert result.skips[-1] == {"line": 28, "record": 26, "cause": "answer is empty"}


@pytest.mark.parametrize(
    ("content", "filename", "code", "words"),
    [
        (b"", "t.csv", "no_records", "is empty"),
        (b"[]", "t.json", "no_records", "no records"),
        (b"question,answer\n", "t.csv", "no_records", "no records"),
        (b"question,answer\na,\n", "t.csv", "no_records", "line 2: answer is empty"),
        (b"PAR1\x15\x04", "t.parquet", "damaged_file", "Parquet file is damaged"),
        (b"PK\x03\x04\x14\0", "t.xlsx", "damaged_file", "workbook is damaged"),
        (b"\xd0\xcf\x11\xe0\xa1", "t.xls", "damaged_file", "workbook is damaged"),
        (bytes(100), "t.csv", "unsupported_format", "not text"),
        (b"<!DOCTYPE html>\n<p>Sign in", "t.csv", "unsupported_format", "web page"),
        (gzip.compress(CSV.encode())[:-9], "t.csv.gz", "damaged_file", "cut short"),
        (CSV.encode("utf-16")[:-1], "t.csv", "invalid_encoding", "UTF-8"),
        (b"question,r\xe9ponse\na,b\n", "t.csv", "invalid_encoding", "line 1"),
        (json.dumps(OBJECTS, indent=1)[:-2], "t.json", "invalid_json", "cut short"),
        ('[\n{"question": "a"}\n{"question": "b"}]', "t.json", "invalid_json", "Line 3"),
        (json.dumps({"data": OBJECTS}), "t.json", "unknown_form", "a list under 'data'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_unusable_file_is_refused_even_when_skipping(refusal, content, filename, code, words):
    error = refusal(content, filename, skip_invalid=True)
    assert (error.code, error.field) == (code, "file")
    assert words in error.message


@pytest.mark.parametrize(
    ("frame", "filename"),
    [
        ("question,answer\na,%s\n", "t.csv"),
        ('{"question": "a", "answer": "b"}\n{"question": "%s"}\n', "t.jsonl"),
        ('[\n{"question": "%s"}]', "t.json"),
    ],
)
@pytest.mark.parametrize("times_the_limit", [1, 3])
def test_a_record_beyond_the_size_limit_is_refused(refusal, frame, filename, times_the_limit):
    error = refusal(frame % ("x" * (limits.MAX_RECORD_CHARS * times_the_limit - 1)), filename, skip_invalid=True)
    assert isinstance(error, TooLarge)
    assert error.code == "record_too_large"
    assert "line 2" in error.message


def test_an_open_quote_does_not_swallow_more_than_the_size_limit(refusal):
    error = refusal('question,answer\n"a,b\n' + f"c,{'x' * 1000}\n" * 3000, "t.csv")
    assert error.code == "record_too_large"
    assert "line 2" in error.message


@pytest.mark.parametrize("frame", ["%s", "[%s]", '{"prompt": "a"}\n%s'])
def test_nesting_is_limited(add, refusal, frame):
    def nested(depth):
        return frame % ('{"prompt": "a", "id": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}")

    assert add(nested(limits.MAX_NESTING)).texts[-1] == ["a"]
    assert refusal(nested(limits.MAX_NESTING + 1)).code == "nested_too_deeply"
    assert refusal(nested(100_000)).code == "nested_too_deeply"


def test_the_size_limit_counts_decompressed_bytes(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    assert refusal(gzip.compress(CSV.encode() * 1000), "t.csv.gz").code == "file_too_large"


@pytest.mark.parametrize(
    ("start", "row", "end"),
    [
        ("question,answer\n", "a,%s\n", ""),
        ("", '{"question": "a", "answer": "%s"}\n', ""),
        ("[", '{"question": "a", "answer": "%s"},', '{"question": "a", "answer": "b"}]'),
    ],
    ids=["csv", "jsonl", "json"],
)
def test_memory_is_well_below_the_size_of_the_file(tmp_path, start, row, end):
    source = tmp_path / "blob"
    source.write_text(start + row % ("x" * 100_000) * 300 + end)
    tracemalloc.start()
    try:
        imported = import_file(source, tmp_path, Options("big"))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert imported.records == 300 + bool(end)
    assert peak_bytes < source.stat().st_size / 2
