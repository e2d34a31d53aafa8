import io
import tarfile
import threading

import pytest

from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.storage.snapshots import Cancelled, check_snapshot
from trainshed.storage.staging import stage


def archive(path, *members):
    with tarfile.open(path, "w") as tar:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, "..", 4 * (kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"data"))
    return path


@pytest.mark.parametrize(
    "members",
    [
        [("../x", tarfile.REGTYPE)],
        [("/x", tarfile.REGTYPE)],
        [("link", tarfile.SYMTYPE), ("./link/x", tarfile.REGTYPE)],
        [("hard", tarfile.LNKTYPE)],
        [("pipe", tarfile.FIFOTYPE)],
    ],
)
def test_an_archive_that_could_reach_outside_is_refused(tmp_path, members):
    with pytest.raises(InvalidInput, match=r"outside|not a file"):
        check_snapshot(archive(tmp_path / "code.tar", *members), 100)


def test_size_and_format_are_checked(tmp_path):
    with pytest.raises(TooLarge, match="max_code_size"):
        check_snapshot(archive(tmp_path / "code.tar", ("a", tarfile.REGTYPE)), 3)
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(InvalidInput, match="tar archive"):
        check_snapshot(tmp_path / "junk", 100)


def test_a_cancelled_copy_leaves_nothing_and_can_be_done_again(tmp_path):
    folder, code = JobFolder(tmp_path, "job"), archive(tmp_path / "code.tar", ("src/a", tarfile.REGTYPE))
    cancelled = threading.Event()
    cancelled.set()
    with pytest.raises(Cancelled):
        stage(folder, 1, code, {}, cancelled)
    assert sorted(path.name for path in folder.path.iterdir()) == ["attempt", "output"]
    stage(folder, 1, code, {}, threading.Event())
    assert (folder.work / "code" / "src" / "a").read_text() == "data"
