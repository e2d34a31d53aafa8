import io
import itertools
import re
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed.agent import capped_log
from trainshed.agent.capped_log import CappedLog
from trainshed.jobfolder.download import archive_chunks, raw_chunks
from trainshed.jobfolder.lines import LineReader
from trainshed.jobfolder.log_parts import log_end, remove_log
from trainshed.jobfolder.pages import read_page, tail_offset

GAP = re.compile(r"\[Trainshed left out (\d+) B here\. .*\]")


def read(reader, final=False):
    return [line for lines in reader.read(final=final) for line in lines]


def disk_use(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@given(st.lists(st.text("ab\n", max_size=40), max_size=20), st.integers(1, 7))
def test_every_way_of_reading_agrees_on_what_is_kept(tmp_path_factory, pieces, page_lines):
    path = tmp_path_factory.mktemp("log") / "model.log"
    log, whole = CappedLog(path, 64), "".join(pieces)
    for piece in pieces:
        log.write(piece.encode())
        assert disk_use(path.parent) <= 64

    kept = b"".join(raw_chunks(path)).decode()
    if gap := GAP.search(kept):
        beginning, end = kept[: gap.start()], kept[gap.end() + 1 :]
        assert whole.endswith(end)
        assert beginning in (cut := whole[: -len(end) - int(gap[1])], f"{cut}\n")
        assert log_end(path, 1000).decode() == end
    else:
        assert kept == whole
    with tarfile.open(fileobj=io.BytesIO(b"".join(archive_chunks([("log", path)])))) as archive:
        assert archive.extractfile("log").read().decode() == kept

    lines = kept.splitlines()
    assert read(LineReader(path), final=True) == lines
    assert read(LineReader(path, tail_offset(path, page_lines)), final=True) == lines[-page_lines:]
    forward = [read_page(path, page_lines, start=1, final=True)]
    while forward[-1].next_line:
        forward.append(read_page(path, page_lines, start=forward[-1].next_line, final=True))
    backward = [read_page(path, page_lines, final=True)]
    while backward[0].first_line > 1:
        backward.insert(0, read_page(path, page_lines, before=backward[0].first_line, final=True))
    for pages in (forward, backward):
        assert [line for page in pages for line in page.lines] == lines
    assert {len(page.lines) for page in forward[:-1] + backward[1:]} <= {page_lines}

    remove_log(path)
    assert list(path.parent.iterdir()) == []


def test_a_follower_that_keeps_up_misses_nothing_and_a_slow_one_is_told_how_much(tmp_path):
    path = tmp_path / "log"
    log, offset, followed, slow = CappedLog(path, 800), 0, [], LineReader(path)
    for number in range(200):
        log.write(b"%04d\n" % number)
        followed += read(reader := LineReader(path, offset))
        offset = reader.offset
        if number == 99:
            assert read(slow) == followed
    assert followed == [f"{number:04d}" for number in range(200)]
    gap, *rest = read(slow)
    assert (int(GAP.fullmatch(gap)[1]), rest) == (5 * (100 - len(rest)), followed[-len(rest) :])


def test_a_download_is_whole_although_the_job_pushes_its_parts_out(tmp_path):
    log = CappedLog(tmp_path / "log", 800)
    log.write(b"early\n" * 120)
    chunks = raw_chunks(tmp_path / "log")
    first = next(chunks)
    log.write(b"late\n" * 1000)
    assert first + b"".join(chunks) == b"early\n" * 120


@pytest.mark.parametrize("line", [1, 2, 4321, 9999, 95_000, 100_000])
def test_a_line_keeps_its_number(tmp_path, monkeypatch, line):
    monkeypatch.setattr(capped_log, "_STRIDE_BYTES", 5000)
    log, numbers = CappedLog(tmp_path / "log", 2**17), iter(range(1, 100_001))
    while batch := list(itertools.islice(numbers, 77)):
        log.write(b"".join(b"%d\n" % number for number in batch))
    page = read_page(tmp_path / "log", 1, start=line, final=True)
    assert (page.lines, page.first_line, page.total_lines) == ([str(line)], line, 100_000)


def test_a_page_shows_the_last_state_of_a_huge_progress_bar(tmp_path, monkeypatch):
    monkeypatch.setattr(capped_log, "_STRIDE_BYTES", 2**18)
    log = CappedLog(tmp_path / "log", 2**30)
    for number in range(3000):
        log.write(b"\r%1000d" % number)
    log.write(b"\ndone\n")
    assert [line.strip() for line in read_page(tmp_path / "log", 5, final=True).lines] == ["2999", "done"]


def test_a_full_disk_costs_output_but_raises_nothing(tmp_path):
    (tmp_path / "log.parts").touch()  # so that no part can be made
    log = CappedLog(tmp_path / "log", 80)
    log.write(b"x" * 100)
    assert log.lost_bytes == 60
    (tmp_path / "log.parts").unlink()
    log.write(b"end")
    assert b"".join(raw_chunks(tmp_path / "log")) == b"x" * 40 + b"end"
