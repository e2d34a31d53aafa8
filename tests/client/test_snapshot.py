import io
import os
import subprocess
import tarfile

import pytest

from trainshed.client.snapshot import write_snapshot
from trainshed.spec.errors import TooLarge


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def snapshot(folder, max_bytes=2**30):
    archive = io.BytesIO()
    write_snapshot(folder, archive, max_bytes)
    return archive.getvalue()


def members(folder):
    with tarfile.open(fileobj=io.BytesIO(snapshot(folder))) as tar:
        return {member.name: member for member in tar if not member.isdir()}


FILES = (
    "a.py a.log keep.log top.txt data/x data/keep.log src/top.txt src/b.py src/b.log src/data src/w/m.pt src/w/n.bin"
)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("*.log\r\n!keep.log\r\n/top.txt\r\ndata/\r\n", "!b.log\n"),
        ("\ufeff**/*.pt\n# comment\n!\n", "/w/n.bin\n"),
        ("[a-b].*  \nsrc/**/n.bin\n\\keep.log\n", "[^t]*.lo?\n"),
        ("*\n!*/\n!*.py\n", ""),
        ("data/*\n!data/keep.log\nsrc/w/**\n!src/w/m.pt\n", "*.log\n"),
    ],
)
@pytest.mark.parametrize("subfolder", [".", "src"])
def test_a_snapshot_holds_what_git_would(tmp_path, program, outer, inner, subfolder):
    git = [program("git"), "-c", "core.excludesFile="]
    make(tmp_path, dict.fromkeys(FILES.split(), "x") | {".gitignore": outer, "src/.gitignore": inner})
    subprocess.run([*git, "init", "-q"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(
        [*git, "ls-files", "-o", "--exclude-standard"], cwd=tmp_path / subfolder, text=True
    )
    assert sorted(members(tmp_path / subfolder)) == sorted(listed.split())


def test_an_ignored_folder_that_is_named_as_the_code_is_sent(tmp_path):
    make(tmp_path, {".git/HEAD": "", ".gitignore": "build/\n", "build/a.py": ""})
    assert list(members(tmp_path / "build")) == ["a.py"]


def test_environments_homes_and_special_files_stay_behind(tmp_path):
    make(tmp_path, {"a.py": "", "env/pyvenv.cfg": "", "home/server.lock": "", "home/owner.token": ""})
    os.mkfifo(tmp_path / "pipe")
    assert list(members(tmp_path)) == ["a.py"]


def test_links_lead_where_they_did(tmp_path):
    make(tmp_path, {"code/a.py": "", "data/rows": ""})
    (tmp_path / "code" / "data").symlink_to("../data")
    (tmp_path / "code" / "b.py").symlink_to(tmp_path / "code" / "a.py")
    found = members(tmp_path / "code")
    assert (found["data"].linkname, found["b.py"].linkname) == (str(tmp_path / "data"), "a.py")


def test_the_archive_depends_only_on_content(tmp_path):
    make(tmp_path, {"a.py": "x"})
    before = snapshot(tmp_path)
    os.utime(tmp_path / "a.py", (0, 0))
    assert snapshot(tmp_path) == before


def test_a_folder_that_is_too_large_is_refused_with_its_largest_files(tmp_path):
    make(tmp_path, {"a.py": "x", "weights/big.pt": "", "ignored.bin": "", ".gitignore": "*.bin"})
    os.truncate(tmp_path / "weights" / "big.pt", 2**31)
    os.truncate(tmp_path / "ignored.bin", 2**32)
    with pytest.raises(TooLarge, match=r"holds 2 GiB and the limit is 1 GiB.*are weights/big.pt \(2 GiB\)"):
        snapshot(tmp_path)
