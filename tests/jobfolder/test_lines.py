import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed.jobfolder.lines import MAX_LINE_BYTES, LineReader
from trainshed.jobfolder.pages import read_page


def read(reader, final=False):
    return [line for lines in reader.read(final=final) for line in lines]


@given(st.lists(st.text("a中\r\n", max_size=8)), st.data())
def test_lines_do_not_depend_on_how_the_bytes_arrive_or_on_a_new_reader(tmp_path_factory, pieces, data):
    text = "".join(pieces)
    content, log = text.encode(), tmp_path_factory.getbasetemp() / "growing.log"
    reader, lines = LineReader(log), []
    for end in sorted(data.draw(st.lists(st.integers(0, len(content))))):
        log.write_bytes(content[:end])
        lines += read(reader)
        assert "\ufffd" not in (reader.live or "")
        reader = LineReader(log, reader.offset)
    log.write_bytes(content)
    expected = text.removesuffix("\n").split("\n") if text else []
    assert lines + read(reader, final=True) == [line.rstrip("\r").split("\r")[-1] for line in expected]


def test_an_endless_line_comes_in_pieces_with_nothing_lost(tmp_path):
    text = "中" * MAX_LINE_BYTES
    (tmp_path / "log").write_text(text)
    pieces = read(LineReader(tmp_path / "log"), final=True)
    assert "".join(pieces) == text
    assert max(len(piece.encode()) for piece in pieces) <= MAX_LINE_BYTES


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize("count", [1, 50, 99_999, 200_000])
def test_last_lines(tmp_path, ending, count):
    lines = [str(number) for number in range(100_000)]
    (tmp_path / "log").write_text("\n".join(lines) + ending)
    assert read_page(tmp_path / "log", count, final=False).lines == lines[-count:]


def test_a_link_or_a_pipe_in_a_logs_place_is_not_read(tmp_path):
    (tmp_path / "secret").write_text("secret\n")
    (tmp_path / "link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "pipe")
    assert [read_page(tmp_path / name, 5, final=True).lines for name in ("link", "pipe", "missing")] == [[], [], []]
