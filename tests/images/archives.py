"""Tiny archives in the form of `docker save`. They load, and hold nothing that runs."""

import gzip
import hashlib
import io
import json
import tarfile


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


def write_archive(path, content=b"text"):
    path.write_bytes(tar_of(image_files(content)))
    return path
