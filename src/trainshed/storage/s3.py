"""An S3-compatible bucket, through obstore."""

import html
import os
import re
import secrets
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError, PreconditionError
from obstore.store import S3Store

from trainshed.spec.catalog import StorageSpec
from trainshed.storage.store import PART_BYTES, Changed, Item, Kind, StorageError, Unreachable

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig, S3Config

#: The protocol allows 10,000.
_MAX_PARTS = 9_000
_RETRIES = 7
_READ_TIMEOUT = timedelta(seconds=60)
#: The wait for an answer includes sending a part, perhaps over a slow uplink.
_WRITE_TIMEOUT = timedelta(minutes=5)


class BucketStore:
    """The whole bucket: a storage's prefix is part of each path."""

    def __init__(self, spec: StorageSpec, *, patient: bool = True) -> None:
        """A `patient` store tries each request again for about ten seconds. Nothing is sent yet."""
        if not spec.anonymous and not spec.access_key:
            raise ValueError("without keys, obstore would ask a cloud's metadata service for some")
        self._spec, self._patient = spec, patient
        self.identity = f"{spec.name} {spec.endpoint}/{spec.bucket}"

    def find(self, path: str) -> Item | None:
        with self._explained("read", path), suppress(FileNotFoundError):
            return _item(self._reader.head(path))
        return None

    def walk(self, path: str) -> Generator[Item]:
        with self._explained("list", path):
            # obstore adds the slash that keeps `data2` out of `data`, and drops the one that ends a marker.
            for page in self._reader.list(path or None):
                yield from (Item(path, Kind.FOLDER) if meta["path"] == path else _item(meta) for meta in page)

    def read(self, item: Item, start: int, end: int) -> memoryview:
        with self._explained("read", item.path):
            result = self._reader.get(item.path, options={"range": (start, end)})
            if _item(result.meta).version != item.version:
                raise self._changed(item.path)
            return memoryview(result.bytes())

    def write(self, item: Item, parts: Iterator[bytes | memoryview]) -> None:
        with self._explained("write", item.path):
            if item.size_bytes <= PART_BYTES:
                self._writer.put(item.path, b"".join(parts), use_multipart=False)
            else:
                part_bytes = max(PART_BYTES, item.size_bytes // _MAX_PARTS)
                self._writer.put(item.path, parts, chunk_size=part_bytes, max_concurrency=4)

    def remove(self, path: str) -> None:
        with self._explained("delete", path), suppress(FileNotFoundError):
            self._writer.delete(path)

    def try_writing(self, folder: str) -> None:
        path = f"{folder}/.trainshed-trial-{secrets.token_hex(4)}".removeprefix("/")
        with self._explained("write", folder):
            self._writer.put(path, b"")
        with suppress(BaseError, OSError):  # jobs need no right to delete
            self._writer.delete(path)

    @cached_property
    def _reader(self) -> S3Store:
        return self._connect(_READ_TIMEOUT)

    @cached_property
    def _writer(self) -> S3Store:
        return self._connect(_WRITE_TIMEOUT)

    def _connect(self, silence: timedelta) -> S3Store:
        # obstore cannot be told to ignore these, and some, such as AWS_ENDPOINT_URL_S3, would win over the settings.
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            os.environ.pop(name, None)
        options: ClientConfig = {"allow_http": True, "timeout": timedelta(hours=1), "read_timeout": silence}
        return S3Store(
            self._spec.bucket,
            config=client_config(self._spec),
            client_options=options,
            retry_config={
                "max_retries": _RETRIES if self._patient else 1,
                "backoff": {"init_backoff": timedelta(seconds=0.4), "max_backoff": timedelta(seconds=5), "base": 3},
            },
        )

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except (PreconditionError, FileNotFoundError) as error:
            raise (self._changed(path) if verb == "read" else self._explain(error, verb, path)) from None
        except (BaseError, ValueError) as error:
            raise self._explain(error, verb, path) from None

    def _changed(self, path: str) -> Changed:
        return Changed(f"s3://{self._spec.bucket}/{path} changed while it was being read.")

    def _explain(self, error: Exception, verb: str, path: str) -> StorageError:
        """obstore's own text is long, and may quote the store's answer, which may quote the access key."""
        spec, text = self._spec, str(error)
        for key in filter(None, (spec.secret_key, spec.access_key)):
            text = re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", "(key)", text)
        code, said = _between("<Code>", "</Code>", text), _between("<Message>", "</Message>", text)
        status = _between("status code: ", ":", text)
        storage, what = f"the storage {spec.name!r}", f"s3://{spec.bucket}/{path}"
        if code == "NoSuchBucket":
            message = f"There is no bucket {spec.bucket!r} at {spec.endpoint}. Create it, or correct {storage}."
            return Unreachable(message, code="unknown_bucket")
        if which := {"InvalidAccessKeyId": "access", "SignatureDoesNotMatch": "secret"}.get(code):
            fix = "An administrator must give it the right keys"
            return Unreachable(f"{spec.endpoint} refuses the {which} key of {storage}. {fix}.", code="wrong_key")
        if status.startswith("403") and code in ("", "AccessDenied"):
            who = "anonymous access" if spec.anonymous else "the key"
            message = f"Access denied: {who} of {storage} may not {verb} {what}. Allow that in the bucket's policy."
            return StorageError(message, code="access_denied")
        if status:
            message = f"Cannot {verb} {what}: {spec.endpoint} answered {status}. {code and f'{code}: '}{said[:300]}"
            return (Unreachable if status.startswith("5") else StorageError)(message.strip())
        if key := _between('Path "', '"', text):
            problem = "has a part that is empty, '.' or '..', or a control character, so it cannot be a file"
            return StorageError(f"The key {key[:200]!r} in {what} {problem}. Rename it.", code="bad_key")
        cause = _between('message: "', '"', text.rpartition("Os {")[2]) if "Os {" in text else ""
        cause = cause or _between("InvalidCertificate(", ")", text) or text.partition("\n")[0].rpartition(" - ")[2]
        advice = f"Check that it is running, and the scheme, host and port of {storage}"
        return Unreachable(f"Cannot {verb} {what} at {spec.endpoint}: {cause.rstrip('.')[:300]}. {advice}.")


def client_config(spec: StorageSpec) -> "S3Config":
    is_virtual, endpoint = spec.addressing == "virtual", str(spec.endpoint)
    config: S3Config = {
        "endpoint": endpoint.replace("://", f"://{spec.bucket}.") if is_virtual else endpoint,
        "virtual_hosted_style_request": is_virtual,
        "region": spec.region or "us-east-1",
        "skip_signature": spec.anonymous,
        "disable_bulk_delete": True,
    }
    if not spec.anonymous:
        config["access_key_id"], config["secret_access_key"] = spec.access_key, spec.secret_key
    return config


def _item(meta: "ObjectMeta") -> Item:
    # Stores differ in quoting the tag, and a listing gives the time more exactly than a header.
    seconds = int(meta["last_modified"].timestamp())
    tag = (meta["e_tag"] or "").strip('"') or seconds
    return Item(meta["path"], Kind.FILE, meta["size"], f"{meta['size']} {tag}", seconds)


def _between(before: str, after: str, text: str) -> str:
    return html.unescape(" ".join(text.partition(before)[2].partition(after)[0].split()))
