"""A download writes only whole, regular files inside its folder."""

import io
import tarfile

import pytest

from trainshed.client.outputs import unpack
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.outputs import Download


def archive(*names, link=None):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        if link is not None:
            member = tarfile.TarInfo("link")
            member.type, member.linkname = tarfile.SYMTYPE, str(link)
            tar.addfile(member)
        for member in map(tarfile.TarInfo, names):
            member.size = 2000
            tar.addfile(member, io.BytesIO(bytes(2000)))
    return buffer.getvalue()


def unpacked(content, root):
    unpack(iter([content]), root, download := Download(folder=str(root), items=[], left_out=[]))
    return download


def test_nothing_lands_outside(tmp_path):
    root = tmp_path / "root"
    download = unpacked(archive("../up", f"{tmp_path}/absolute", "link/through", link=tmp_path), root)
    assert download.left_out == ["link", "../up", f"{tmp_path}/absolute"]
    (root / "mine").symlink_to(tmp_path)
    with pytest.raises(InvalidInput, match="A link leads"):
        unpacked(archive("mine/file"), root)
    assert list(tmp_path.iterdir()) == [root]


def test_a_download_that_breaks_off_leaves_no_half_file(tmp_path):
    with pytest.raises(Unavailable, match="broke off"):
        unpacked(archive("whole", "cut")[:4000], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["whole"]
