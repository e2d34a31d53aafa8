"""Previewing a file before it is added, and paging through what was."""

import json

import pytest

from tests.datasets.writers import xlsx
from trainshed.datasets.importer import Options
from trainshed.datasets.preview import preview_file
from trainshed.spec.dataset import DatasetPreview
from trainshed.spec.errors import Forbidden, InvalidInput


@pytest.fixture
def preview(tmp_path):
    def preview(content, sheet=None, **mapping):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        found = preview_file(tmp_path / "file", tmp_path, Options("file", mapping, None, sheet))
        return DatasetPreview.model_validate_json(DatasetPreview.model_validate(found).model_dump_json())

    return preview


def test_unknown_columns_are_shown_with_a_mapping_that_works(preview):
    table = "id,Text,Queue\n1,lost card,cards\n2,no queue,\n"
    unmapped = preview(table)
    assert (unmapped.columns, unmapped.rows[1]) == (["id", "Text", "Queue"], ["2", "no queue", ""])
    assert (unmapped.refusal.code, unmapped.records) == ("unknown_form", [])
    mapped = preview(table, **unmapped.suggested_mapping)
    assert (mapped.valid, mapped.problems, mapped.is_whole) == (1, ["line 3: Queue is empty"], True)
    assert [turn["content"] for turn in mapped.records[0]["messages"]] == ["lost card", "cards"]
    assert "Did you mean 'Queue'" in preview(table, prompt="Text", response="Queu").refusal.message


def test_a_preview_reads_only_the_start_and_shows_any_value(preview):
    long = preview("prompt,completion\n" + "a,b\n" * 10_000 + "invalid,\n")
    assert (long.valid, long.invalid, long.is_whole, len(long.rows)) == (10_000, 0, False, 5)
    odd = preview('{"prompt": "\\ud83d", "completion": 12.50, "more": [true, {"a": null}]}\n7\n{"prompt": "b"}\n')
    assert odd.rows == [["?", "12.50", '[true, {"a": null}]'], ["b", "", ""]]
    assert (odd.valid, odd.invalid) == (0, 3)
    book = xlsx([["a", "b"], ["1", "2"]], Other=[["c", "d"], ["3", "4"]])
    with pytest.raises(InvalidInput, match="several sheets"):
        preview(book)
    assert preview(book, sheet="Other").columns == ["c", "d"]


@pytest.mark.slow
def test_records_versions_and_skipped_rows_come_in_pages(site, tmp_path):
    owner, stranger = site.colleague(), site.colleague().client.datasets
    datasets, file = owner.client.datasets, tmp_path / "rows.jsonl"
    prompts = ["one", 'Say "Été"', "", "role", "two\nlines", "", "été"]
    file.write_text("".join(json.dumps({"prompt": prompt, "completion": "yes"}) + "\n" for prompt in prompts))
    assert (datasets.preview(file).invalid, datasets.list().items) == (2, stranger.list().items)
    datasets.add("rows", file, skip_invalid=True, instruction="Answer.")
    assert datasets.add("rows", file, skip_invalid=True, share="all").may_change

    def numbers(search):
        pages = [datasets.records("rows", search=search, limit=2)]
        while pages[-1].next_cursor:
            pages.append(datasets.records("rows", search=search, limit=2, cursor=pages[-1].next_cursor))
        return [[each.number for each in page.items] for page in pages]

    found = [numbers(search) for search in ("", "ÉTÉ", '"été"', "role", "o\nl")]
    assert found == [[[1, 2], [3, 4], [5]], [[2, 5]], [[2]], [[3]], [[4]]]
    first = datasets.skipped("rows", limit=1)
    assert [first.items[0].line, *(row.line for row in datasets.skipped("rows", cursor=first.next_cursor).items)] == [
        3,
        6,
    ]
    for cursor in ("x", "3-2", "999999-2"):
        with pytest.raises(InvalidInput, match="cursor"):
            datasets.records("rows", cursor=cursor)
    shared = f"{owner.tenant}:rows"
    assert [(each.version, each.owner) for each in stranger.versions(shared).items] == [(2, None), (1, None)]
    assert stranger.get(shared).may_change is False
    with pytest.raises(Forbidden):
        stranger.skipped(shared)
    datasets.delete("rows")
