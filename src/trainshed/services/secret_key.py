"""Encrypts secrets with AES-256-GCM, under a key that lies in the home and never in the database."""

import os
import threading
from pathlib import Path

from trainshed.files import write_private
from trainshed.spec.errors import Unavailable

_KEY_BYTES = 32
_NONCE_BYTES = 12
_CREATING = threading.Lock()


class SecretKey:
    """A `label` says whose secret a value is. It must match on the way back, so a value cannot be moved to another."""

    def __init__(self, file: Path) -> None:
        # Imported late: it takes 7 MiB, and many servers hold no secret.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            key = bytes.fromhex(file.read_text())
        except OSError as error:
            raise _lost(file, f"cannot be read ({error.strerror})") from None
        except ValueError:
            key = b""
        if len(key) != _KEY_BYTES:
            raise _lost(file, "holds no key")
        self._cipher = AESGCM(key)

    def encrypt(self, value: str, label: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value.encode(), label.encode())

    def decrypt(self, encrypted: bytes, label: str) -> str | None:
        """None if it was encrypted under another key or label."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], label.encode()).decode()
        except InvalidTag:
            return None


def create_key(file: Path, *, has_secrets: bool) -> None:
    """Makes a key unless there is one. A lost key is replaced only if an empty file asks for it: a backup may exist."""
    with _CREATING:
        if file.stat().st_size == 0 if file.exists() else not has_secrets:
            write_private(file, os.urandom(_KEY_BYTES).hex())


def _lost(file: Path, problem: str) -> Unavailable:
    return Unavailable(
        f"Secrets cannot be used: {file.name} in the server's data folder {problem}. An administrator must restore it "
        "from a backup, or else put an empty file in its place, after which every secret has to be set again.",
        code="secret_key_lost",
    )
