"""A sheet gives the text that a person sees in it."""

import gzip

import pytest

from tests.datasets.writers import edited, xls, xlsx, zipped
from trainshed.datasets import limits

HEADER = ["question", "answer"]
TEXTS = [["Bread, in French?", "pain"], ["Two\nlines", " déjà 🙂 "], ["_x000D_ <b>&amp;", "007"], ["null", "=1+1"]]
SHEET = "xl/worksheets/sheet1.xml"
SHOWN = [
    (7, "7"),
    (12.5, "12.5"),
    (0.1 + 0.2, "0.3"),
    (0.00001, "0.00001"),
    (-1e-12, "-1E-12"),
    (4006381333931, "4006381333931"),
    (True, "TRUE"),
    ((7, "000"), "007"),
    ((12.5, "0.00"), "12.50"),
    ((2.675, "0.00"), "2.68"),
    ((0.256, "0.0%"), "25.6%"),
    ((1234567.8, "#,##0"), "1,234,568"),
    ((-5, '#,##0.00" €";(#,##0.00" €")'), "(5.00 €)"),
    ((1234.5, '_("$"* #,##0.00_)'), "$1,234.50"),
    ((5551234567, "(000) 000-0000"), "(555) 123-4567"),
    ((47911, "yyyy-mm-dd"), "2031-03-04"),
    ((47911, "dd.mm.yyyy"), "04.03.2031"),
    ((47911, "mmmm d, yyyy"), "March 4, 2031"),
    ((47911.4375, "yyyy-mm-dd h:mm AM/PM"), "2031-03-04 10:30 AM"),
    ((1.5, "[h]:mm:ss"), "36:00:00"),
]


@pytest.mark.parametrize("write", [xlsx, xls])
def test_a_sheet_gives_the_same_records_as_a_clean_table(add, write):
    clean = add([dict(zip(HEADER, row, strict=True)) for row in TEXTS])
    rows = [["Quiz"], [], [None, " Question", "ANSWER "], *([None, *row] for row in TEXTS)]
    rows.insert(5, [None, " "])
    for content in (write([HEADER, *TEXTS]), write(rows), gzip.compress(write(rows))):
        result = add(content, "any name")
        assert (result.canonical, result.file_format, result.sheet) == (clean.canonical, write.__name__, "Rows")
    assert result.notes == ("Passed over above the header: row 1 ('Quiz').",)


def test_inline_strings_and_runs_are_text(add):
    assert add(xlsx([HEADER, *TEXTS], options={"constant_memory": True})).texts == TEXTS
    runs = "<r><t>東</t></r><r><rPr><b/></rPr><t>京_x000D_\n_xD83D__xDE42_</t></r><rPh><t>トウキョウ</t></rPh>"
    assert add(edited(xlsx([HEADER, "ab"]), "xl/sharedStrings.xml", b"<t>b</t>", runs.encode())).texts == [
        ["a", "東京\n🙂"]
    ]


@pytest.mark.parametrize("write", [xlsx, xls])
def test_numbers_and_dates_are_read_as_they_are_shown(add, write):
    result = add(write([HEADER, *(["q", cell] for cell, _ in SHOWN)]))
    assert [reply for _, reply in result.texts] == [text for _, text in SHOWN]


@pytest.mark.parametrize("code", ["[$-407]d. mmmm yyyy", "[$-411]ggge", "[$-107041E]d/m/yyyy", "00.00.00"])
def test_a_format_that_cannot_be_followed_is_not_guessed_at(refusal, code):
    assert "row 2: 'answer' has a number format" in refusal(xlsx([HEADER, ["q", (47911, code)]])).message


def test_a_date_that_follows_the_viewers_system_is_iso_in_either_epoch(add):
    assert add(xlsx([HEADER, ["q", (47911, 14)]])).texts == [["q", "2031-03-04"]]
    assert add(xlsx([HEADER, ["q", (46449, 14)]], options={"date_1904": True})).texts == [["q", "2031-03-04"]]


def test_a_formula_gives_its_result_and_one_without_is_invalid(add):
    def formulas(sheet):
        for row, result in enumerate([2, "two", "#N/A", ""], 1):
            sheet.write_formula(row, 1, "=1+1", None, result)
        sheet.write_formula(1, 2, "=1+1", None, "")

    result = add(xlsx([HEADER, *["q"] * 4, ["q", (-1, "yyyy")]], then=formulas), skip_invalid=True)
    assert [reply for _, reply in result.texts] == ["2", "two", "#N/A"]
    assert result.problems[0].startswith("row 5: 'answer' is a formula that was never calculated")
    assert result.problems[1].startswith("row 6: 'answer' is -1, which its format 'yyyy' cannot show")
    assert "A cell shows an error, such as #N/A, which is read as text: row 4." in result.notes


def test_a_merged_cell_counts_for_each_of_its_rows_and_hidden_rows_are_noted(add):
    def in_xlsx(sheet):
        sheet.merge_range(1, 1, 2, 1, "both")
        sheet.set_row(2, options={"hidden": True})

    def in_xls(sheet):
        sheet.write_merge(1, 2, 1, 1, "both")
        sheet.row(2).hidden = True

    for content in (xlsx([HEADER, *"abc"], then=in_xlsx), xls([HEADER, *"abc"], then=in_xls)):
        result = add(content, skip_invalid=True)
        assert (result.texts, result.problems) == ([["a", "both"], ["b", "both"]], ("row 4: answer is empty",))
        assert result.notes == ("Hidden in the sheet, and imported like the others: row 3.",)


def test_the_sheet_is_chosen_and_never_guessed(add, refusal):
    book = xlsx([HEADER, "ab"], Empty=[], Test=[HEADER, "cd"])
    assert "several sheets: 'Rows', 'Test'. Choose one with --sheet" in refusal(book).message
    assert [add(book, sheet=sheet).texts for sheet in ("Test", " test", "3")] == [[["c", "d"]]] * 3
    assert "Its sheets are 'Rows', 'Empty', 'Test'" in refusal(book, sheet="Train").message
    assert refusal(book, sheet="Empty").code == refusal(xlsx()).code == "no_records"
    result = add(xlsx([["Read me"]], Test=[HEADER, "cd"]))
    assert (result.sheet, result.notes) == ("Test", ("Sheets not read, as they have none of the columns: 'Rows'.",))
    assert refusal(xlsx([["text", "intent"], "ab"], Labels=[["label"], "b"])).field == "sheet"
    assert add(xlsx([], Test=[HEADER, "cd"])).sheet == "Test"
    assert add(edited(book, "xl/workbook.xml", b'name="Rows"', b'name="Rows" state="hidden"')).sheet == "Test"
    assert refusal("question,answer\na,b\n", "t.csv", sheet="Rows").field == "sheet"


def test_a_wrong_extent_and_far_cells_cost_nothing(add):
    book = xlsx([HEADER, "ab"], then=lambda sheet: sheet.write_row(1_048_575, 0, ["c", "d", *[None] * 16_381, "far"]))
    result = add(edited(book, SHEET, b'ref="A1:XFD1048576"', b'ref="A1"'))
    assert (result.texts, result.notes) == ([["a", "b"], ["c", "d"]], ("Columns not used: 'column 16384'.",))


def test_bombs_and_other_archives_are_refused(refusal, monkeypatch):
    book, strings = xlsx([HEADER, "ab"]), "xl/sharedStrings.xml"
    assert "ZIP archive" in refusal(zipped({"rows.csv": "question,answer\na,b\n"})).message
    long = edited(book, strings, b"<t>b<", b"<t>" + b"b" * limits.MAX_RECORD_CHARS + b"<")
    assert refusal(long).message.startswith("Row 2 is longer than")

    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    laughs = edited(book, strings, b"<sst", f'<!DOCTYPE sst [<!ENTITY e0 "ha">{entities}]><sst'.encode())
    assert refusal(edited(laughs, strings, b"<t>b<", b"<t>&e10;<")).code == "damaged_file"

    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    assert refusal(edited(book, SHEET, b"<sheetData>", b"<sheetData>" + b" " * 100_000)).code == "file_too_large"
    assert refusal(xlsx([HEADER, *[["a", "b" * 10_000]] * 11])).code == "file_too_large"
