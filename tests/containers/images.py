"""Builds small images from this machine's own files, as `docker save` archives. It needs no container engine."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = "bash sh cat chmod cp env grep head id ln ls mkdir rm setsid sha256sum sleep stat stty tee touch true tty"
_UNWANTED = re.compile(r"/(test|tests|site-packages|config-3[^/]*|idlelib|ensurepip|tkinter|lib2to3)/|\.opt-\d\.pyc$")
_USERS = "root:x:0:0::/root:/bin/bash\nma-user:x:1000:100::/home/ma-user:/bin/bash\n"


@dataclass(frozen=True)
class Archive:
    path: Path
    #: sha256: and the hash of its configuration.
    id: str


def system_layer(python=sys.executable):
    """bash, a few tools, and a Python with its standard library, which is on the PATH as `python3` and `python`."""
    ask = "import os, sys; print(os.path.realpath(sys.executable)); print(os.path.dirname(os.__file__))"
    interpreter, library = subprocess.check_output([python, "-I", "-c", ask], text=True).splitlines()
    modules = [str(path) for path in Path(library).rglob("*") if not _UNWANTED.search(str(path)[len(library) :])]
    files = {f"/bin/{name}": shutil.which(name, path=os.defpath) for name in PROGRAMS.split()}
    files |= {path: path for path in (interpreter, *modules) if os.path.isfile(path)}
    binaries = [source for target, source in files.items() if not target.startswith(library) or target.endswith(".so")]
    needed = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    files |= {os.path.normpath(path): path for path in re.findall(r"(/\S+) \(0x", needed)}
    return layer(
        {target: Path(source) for target, source in files.items()}
        | {"/etc/passwd": _USERS.encode(), "/etc/group": b"root:x:0:\nusers:x:100:\n", "/tmp": 0o1777, "/root": 0o755}
        | {"/bin/python3": interpreter, "/bin/python": interpreter, "/usr/bin/env": "/bin/env"}
    )


def layer(entries, owner=(0, 0)):
    """By path in the image: a Path to copy, bytes for a program, text for a link, or a mode for a folder.

    An empty file called .wh.NAME removes NAME from the layers below.
    """
    parents = {str(parent): 0o755 for path in entries for parent in Path(path).parents[:-1]}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for path, entry in sorted((parents | entries).items()):
            member, content = tarfile.TarInfo(path.lstrip("/")), b""
            member.mode, (member.uid, member.gid) = 0o755, owner if path in entries else (0, 0)
            if isinstance(entry, int):
                member.type, member.mode = tarfile.DIRTYPE, entry
            elif isinstance(entry, str):
                member.type, member.linkname = tarfile.SYMTYPE, entry
            elif isinstance(entry, Path):  # with its time, or Python would find its compiled modules stale
                content, member.mtime = entry.read_bytes(), int(entry.stat().st_mtime)
            else:
                content = entry
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def write_archive(path, layers, tags=(), **config):
    """`config` is in the image's own terms, as in `Entrypoint=["false"]` or `User="ma-user"`."""
    hashes = [hashlib.sha256(each).hexdigest() for each in layers]
    description = json.dumps(
        {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": ["PATH=/bin"]} | config,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{each}" for each in hashes]},
        }
    ).encode()
    own_hash, names = hashlib.sha256(description).hexdigest(), [f"{each}/layer.tar" for each in hashes]
    manifest = json.dumps([{"Config": f"{own_hash}.json", "RepoTags": list(tags), "Layers": names}]).encode()
    members = {**dict(zip(names, layers, strict=True)), f"{own_hash}.json": description, "manifest.json": manifest}
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return Archive(Path(path), f"sha256:{own_hash}")
