"""The copy itself, with a small cache."""

import shutil

import pytest

from trainshed.spec.catalog import StorageSpec
from trainshed.storage.cache import InputCache
from trainshed.storage.copy_in import CopyIn
from trainshed.storage.folder import FolderStore
from trainshed.storage.listing import survey
from trainshed.storage.s3 import BucketStore
from trainshed.storage.store import Place, StorageError

MIB = 2**20


def test_the_cache_keeps_what_was_used_last_within_its_bound(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("trainshed.storage.cache._SPARE_BYTES", 0)
    bucket.put({name: name * MIB for name in "abc"} | {"large": "l" * 3 * MIB})
    store, cache = BucketStore(StorageSpec(name="s", **bucket.settings)), InputCache(tmp_path / "cache", 2 * MIB)
    hits = []
    for number, name in enumerate(["a", "b", "a", "c", "large", "large", "a", "b"]):
        copy = CopyIn({tmp_path / str(number): survey(Place(store, name, name))}, cache)
        copy.run(lambda: False)
        assert (tmp_path / str(number) / name).read_bytes() == bucket.contents(name)[""]
        assert cache.size_bytes() <= 2 * MIB
        hits.append(copy.cached_bytes > 0)
    assert hits == [False, False, True, False, False, False, True, False]

    copy = CopyIn({tmp_path / "evicted": survey(Place(store, "b", "b"))}, cache)
    cache.free_up(2 * MIB)
    copy.run(lambda: False)
    assert ((tmp_path / "evicted" / "b").read_bytes(), copy.cached_bytes) == (b"b" * MIB, 0)


def test_more_than_the_free_disk_is_refused_before_a_byte_is_copied(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(2 * shutil.disk_usage(tmp_path).total)
    listing = survey(Place(FolderStore(tmp_path.resolve()), "sparse", ""))
    copy = CopyIn({tmp_path / "copy": listing}, InputCache(tmp_path / "cache", MIB))
    with pytest.raises(StorageError, match=r"need .* and the server's disk has .* free"):
        copy.run(lambda: copy.done_bytes > 0)
    assert not list((tmp_path / "copy").iterdir())
