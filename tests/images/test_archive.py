import gzip
import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from trainshed.images.archive import rewrite_archive
from trainshed.spec.errors import InvalidInput


def tar_of(files):
    """A value that is text makes a link to that name."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def image_files(content=b"text", *, zipped=False):
    layer = tar_of({"file": content})
    config = {"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [digest_of(layer)]}}
    manifest = [{"Config": "c.json", "RepoTags": ["localhost/someone-elses:latest"], "Layers": ["a/layer.tar"]}]
    return {
        "a/layer.tar": gzip.compress(layer) if zipped else layer,
        "c.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }


FILES = image_files()
MANIFEST = json.loads(FILES["manifest.json"])


def rewrite(tmp_path, content, max_bytes=2**20):
    (tmp_path / "in").write_bytes(content)
    return rewrite_archive(tmp_path / "in", tmp_path / "out", max_bytes)


@pytest.mark.parametrize(
    "content",
    [
        tar_of(FILES),
        gzip.compress(tar_of(FILES)),
        tar_of(image_files(zipped=True)),
        tar_of(FILES | {"a/layer.tar": "../real.tar", "real.tar": FILES["a/layer.tar"], "repositories": b"{}"}),
    ],
    ids=["plain", "gzipped", "gzipped layers", "linked layer"],
)
def test_an_archive_keeps_its_image_and_loses_its_tags(tmp_path, program, content):
    assert rewrite(tmp_path, content) == digest_of(FILES["c.json"])
    with tarfile.open(tmp_path / "out") as archive:
        assert len(archive.getnames()) == 3
        assert json.load(archive.extractfile("manifest.json"))[0]["RepoTags"] == []
    read = [program("skopeo"), "inspect", f"docker-archive:{tmp_path / 'out'}"]
    assert json.loads(subprocess.check_output(read))["Layers"] == [digest_of(FILES["a/layer.tar"])]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no tar archive"),
        (b"hello" * 1000, "no tar archive"),
        (tar_of(FILES)[:2000], "cut short"),
        (gzip.compress(tar_of(FILES))[:-30], "cut short"),
        (tar_of({"etc/passwd": b"what `docker export` writes"}), "manifest.json"),
        (tar_of(FILES | {"manifest.json": b"[1]"}), "malformed"),
        (tar_of(FILES | {"manifest.json": json.dumps(MANIFEST * 2).encode()}), "2 images"),
        (tar_of(FILES | {"a/layer.tar": tar_of({"file": b"other"})}), "layer 1 does not match"),
        (tar_of(FILES | {"a/layer.tar": "/etc/passwd"}), "missing"),
        (tar_of(FILES | {"a/layer.tar": "layer.tar"}), "missing"),
        (tar_of(FILES | {"a/layer.tar": b"\x28\xb5\x2f\xfd"}), "zstd"),
        (tar_of(image_files(bytes(2**21), zipped=True)), "unpacks to more than"),
        (gzip.compress(tar_of(image_files(bytes(2**21)))), "unpacks to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_with_the_cause(tmp_path, content, words):
    with pytest.raises(InvalidInput, match=words) as caught:
        rewrite(tmp_path, content)
    assert caught.value.field == "archive"
