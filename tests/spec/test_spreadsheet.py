import csv
import io

import pytest

from trainshed.spec.spreadsheet import csv_chunks


def cells(*row):
    return next(csv.reader(io.StringIO(b"".join(csv_chunks([row])).decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\n=1", "\tx", "\rx", "\uff1d1"])
def test_text_is_never_a_formula(text):
    assert cells(text) == [f"'{text}"]


def test_numbers_stay_numbers_and_other_text_is_unchanged():
    assert cells(-1.5, 3, None, True, 'a,"b"\n中', float("nan")) == ["-1.5", "3", "", "true", 'a,"b"\n中', "NaN"]


def test_only_the_first_row_has_the_byte_order_mark_and_a_semicolon_starts_no_cell():
    assert list(csv_chunks([["a;=1"], [1]])) == ['\ufeff"a;=1"\r\n'.encode(), b"1\r\n"]
