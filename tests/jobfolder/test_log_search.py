from trainshed.agent.capped_log import CappedLog
from trainshed.jobfolder import log_search
from trainshed.jobfolder.log_search import search
from trainshed.jobfolder.pages import read_page


def test_a_search_goes_on_by_bounded_pieces_and_across_the_gap_of_a_capped_log(tmp_path, monkeypatch):
    monkeypatch.setattr(log_search, "_MAX_READ_BYTES", 20_000)
    log = CappedLog(path := tmp_path / "model.log", 2**17)
    for number in range(1, 30_001):
        log.write(b"Line %d%s\n" % (number, b" NEEDLE" * (number % 500 == 0)))
    page = read_page(path, 30_000, start=1, final=True)
    expected = {number: line for number, line in zip(page.numbers, page.lines, strict=True) if "NEEDLE" in line}
    assert 10 < len(expected) < 60
    found, start = {}, 1
    while start is not None:
        matches = search(path, "needle", start, 4)
        assert len(matches.lines) <= 4
        found, start = found | matches.lines, matches.next_line
    assert found == expected
    assert found[30_000] == "Line 30000 NEEDLE"


def test_lines_are_searched_as_they_are_shown(tmp_path):
    huge = "x" * 3_000_000 + "größe" + "x" * 3_000_000
    (path := tmp_path / "model.log").write_text(f"größe\rfine\n{huge}\n.*\nGRÖßE", newline="")
    found = search(path, "GrÖße", 1, 10).lines
    assert ([*found], "größe" in found[2], len(found[2]) < 5000) == ([2, 4], True, True)
    assert search(path, ".*", 1, 10).lines == {3: ".*"}
