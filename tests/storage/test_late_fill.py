"""What a job has changed never reaches the cache."""

import mmap
import os

import pytest

from tests.harness import eventually
from trainshed.storage.cache import InputCache
from trainshed.storage.late_fill import LateFill, can_fill_late

NAMES = ("untouched", "backdated", "mapped", "replaced", "linked", "removed")


def test_only_untouched_files_are_kept(tmp_path, monkeypatch):
    if not can_fill_late(tmp_path):
        pytest.skip("the temporary folder is not on ext4")
    monkeypatch.setattr("trainshed.storage.cache._SPARE_BYTES", 0)
    draft, cached, clock = tmp_path / "draft", tmp_path / "cache" / "files", tmp_path / "clock"
    draft.mkdir()
    for name in NAMES:
        (draft / name).write_bytes(b"original")
    fill = LateFill(InputCache(cached.parent, 2**20), {draft: {name: cached / name for name in NAMES}})
    # File times move in ticks, and a job's start takes several.
    eventually(lambda: clock.touch() or clock.stat().st_ctime_ns > (draft / NAMES[-1]).stat().st_ctime_ns)
    folder = draft.rename(tmp_path / "input")

    before = (folder / "backdated").stat()
    (folder / "backdated").write_bytes(b"poisoned")
    os.utime(folder / "backdated", ns=(before.st_atime_ns, before.st_mtime_ns))
    with open(folder / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = memory[:].upper()
    for name in NAMES[3:]:
        (folder / name).unlink()
    (folder / "replaced").write_bytes(b"poisoned")
    (folder / "linked").symlink_to("untouched")
    fill.run()

    assert {path.name: path.read_bytes() for path in cached.iterdir()} == {"untouched": b"original"}


def test_a_large_input_is_cached_by_the_time_that_its_copy_is_removed(site, bucket):
    site.client.storages.create(bucket.name, tenants=["default"], **bucket.settings)
    bucket.store.put("large/file", os.urandom(2**20) * 70)
    outputs = []
    for _ in range(2):
        job = site.run(
            "sha256sum < $data/file", inputs={"data": {"path": f"s3://{bucket.name}/large", "pass_as": "variable"}}
        )
        eventually(lambda job=job: not (site.home.jobs / job.id / "attempts/1/cache").exists())
        outputs.append(site.lines(job))
    assert job.status == "succeeded" and outputs[0] == outputs[1]
    assert any("70Mi of it from the cache" in event.message.replace(" MiB", "Mi") for event in site.events(job))
