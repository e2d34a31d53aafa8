"""Workbooks and Parquet files, written by the libraries that people write them with."""

import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
import xlwt


def xlsx(rows=(), *, then=None, options=None, **other_sheets):
    """A cell is a value or (value, number format). `then` is given the first sheet."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False, **(options or {})}) as book:
        for name, content in {"Rows": rows, **other_sheets}.items():
            sheet = book.add_worksheet(name)
            for row, column, value, code in _cells(content):
                sheet.write(row, column, value, code and book.add_format({"num_format": code}))
        if then:
            then(book.worksheets()[0])
    return file.getvalue()


def xls(rows, then=None):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Rows")
    for row, column, value, code in _cells(rows):
        sheet.write(row, column, value, xlwt.easyxf(num_format_str=code))
    if then:
        then(sheet)
    book.save(file)
    return file.getvalue()


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(table) if isinstance(table, list) else pa.table(table), file, **options)
    return file.getvalue()


def members(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def edited(archive, name, old, new):
    contents = members(archive)
    assert old in contents[name]
    return zipped(contents | {name: contents[name].replace(old, new)})


def _cells(rows):
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if cell is not None:
                yield row, column, *(cell if isinstance(cell, tuple) else (cell, None))
