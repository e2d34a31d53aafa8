"""What is kept of a release: a home that it wrote, a backup of that home, and what it answered about them."""

import hashlib
import io
import json
import lzma
import subprocess
import tarfile
from pathlib import Path

from trainshed.db.upgrade import MIGRATIONS

RELEASES = Path(__file__).with_name("releases")
FLAGS = ("--cpus=4", "--gpus=0", "--memory=16Gi")
PASSWORD = "a password that opens only this sample"
SECRET = "a secret that only this sample has"

#: Not compared, since opening the home may rightly change them: wording, offers, and facts about the present server.
_PASSING = {"summary", "advice", "evidence", "actions", "about", "last_used_at", "used", "free"}


class Release:
    """GNU tar keeps the empty folders, modes and exact times of a home, as neither git nor tarfile would."""

    def __init__(self, folder):
        self.folder = folder
        self.home_archive, self.packed_backup = folder / "home.tar.xz", folder / "backup.tar.xz"
        self.record_file = folder / "record.json"

    @property
    def record(self):
        return json.loads(self.record_file.read_bytes())

    def unpack(self, home):
        home.mkdir(exist_ok=True)
        packed = lzma.decompress(self.home_archive.read_bytes())
        subprocess.run(["tar", "-xp", "--warning=no-timestamp", "-C", home], input=packed, check=True)

    def unpack_backup(self, folder):
        (file := folder / "backup.tar").write_bytes(lzma.decompress(self.packed_backup.read_bytes()))
        return file


def migration_hashes():
    return {file.name: _digest(file.read_bytes()) for file in sorted((MIGRATIONS / "versions").glob("*.py"))}


def ask(http, question, home):
    """The answer to a GET, in a form that neither the home's place nor the packing of an archive changes."""
    reply = http.get(question)
    if reply.status_code != 200:
        return {"refused": reply.text}
    if "/archive" in question:
        with tarfile.open(fileobj=io.BytesIO(reply.content)) as archive:
            return {each.name: _digest(archive.extractfile(each).read()) for each in archive if each.isfile()}
    if reply.headers["content-type"] != "application/json" or "/files/" in question:
        return _digest(reply.content)
    return json.loads(reply.text, object_hook=lambda fields: _lasting(fields, str(home)))


def _lasting(fields, home):
    """A field that is a path into the home must follow the home."""
    return {
        key: f"HOME{value.removeprefix(home)}" if isinstance(value, str) and value.startswith(home) else value
        for key, value in fields.items()
    }


def losses(recorded, today, where):
    """A line for each recorded value that is missing or different today. Further fields may have come."""
    if isinstance(recorded, dict) and isinstance(today, dict):
        keys = [key for key in recorded if key not in _PASSING]
        gone = [f"{where}.{key} is gone{today.get('refused', '')}" for key in keys if key not in today]
        kept = (key for key in keys if key in today)
        return gone + [line for key in kept for line in losses(recorded[key], today[key], f"{where}.{key}")]
    if isinstance(recorded, list) and isinstance(today, list) and len(recorded) == len(today):
        return [
            line
            for at, pair in enumerate(zip(recorded, today, strict=True))
            for line in losses(*pair, f"{where}[{at}]")
        ]
    return [] if recorded == today else [f"{where} was {recorded!r:.200}, and is {today!r:.200}"]


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
