"""Bringing inputs in."""

import hashlib
import os
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, python
from tests.storage.relay import BUSY, DENIED
from trainshed.spec.errors import Conflict, InvalidInput, Unavailable

HASHES = """
import hashlib, os, pathlib
root = pathlib.Path(os.environ["data"])
for path in sorted(root.rglob("*")):
    print(path.relative_to(root), hashlib.md5(path.read_bytes()).hexdigest() if path.is_file() else "folder")
"""


def md5(content):
    return hashlib.md5(content).hexdigest()


def given(site, address):
    job = site.run(python(HASHES), inputs={"data": address})
    assert job.status == "succeeded", job.message
    return dict(line.rsplit(" ", 1) for line in site.lines(job))


def variable(address):
    return {"path": address, "pass_as": "variable"}


@pytest.mark.slow
def test_a_prefix_of_2500_objects_copies_whole(site, bucket):
    bucket.register(site)
    objects = {f"{number:04}.txt": str(number).encode() for number in range(2500)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: bucket.store.put(f"many/{name}", objects[name]), objects))
    assert given(site, f"s3://{bucket.name}/many") == {name: md5(content) for name, content in objects.items()}


def test_only_a_changed_object_is_fetched_again_and_a_busy_store_is_asked_again(site, bucket, s3, relay):
    large = random.Random(0).randbytes(17 * 2**20)
    bucket.put({"d/large": large, "d/small": "one", "d/empty": ""})
    refusals = [BUSY]
    relay.meddle = lambda method, path: refusals.pop() if path.endswith("/small") and refusals else None
    assert given(site, f"{s3}/d") == {"large": md5(large), "small": md5(b"one"), "empty": md5(b"")}
    assert not refusals
    fetched = relay.count("GET", "/d/large")
    bucket.put({"d/small": "two"})
    assert given(site, f"{s3}/d") == {"large": md5(large), "small": md5(b"two"), "empty": md5(b"")}
    assert relay.count("GET", "/d/large") == fetched > 1


def test_an_object_that_changes_during_the_copy_is_not_mixed(site, bucket, s3, relay):
    bucket.put({"d/large": b"a" * (9 * 2**20)})
    changes = [{"d/large": b"b" * (9 * 2**20)}]
    relay.meddle = lambda method, path: bucket.put(changes.pop()) if path.endswith("/large") and changes else None
    assert given(site, f"{s3}/d") == {"large": md5(b"b" * (9 * 2**20))}


def test_a_key_whose_policy_covers_only_the_inside_of_a_folder_is_enough(site, bucket, s3, relay):
    bucket.put({"d/file": "x"})
    relay.meddle = lambda method, path: DENIED if path.endswith(("/d", "/out")) else None
    job = site.run("cp $data/file $out", inputs={"data": variable(f"{s3}/d")}, outputs={"out": variable(f"{s3}/out")})
    assert (job.status, bucket.contents("out/")) == ("succeeded", {"file": b"x"})


def with_key(key, size=0):
    """MinIO refuses to hold some keys that AWS accepts, so they are added to its listings."""
    entry = f"<Contents><Key>{key}</Key><LastModified>2026-01-01T00:00:00Z</LastModified><Size>{size}</Size></Contents>"
    return lambda listing: listing.replace(b"<Contents>", entry.encode() + b"<Contents>", 1)


def test_odd_keys_are_copied_or_named(site, bucket, s3, relay):
    bucket.put({"d/sub/file": "x"})
    for key, added in [("d/", {}), ("d/sub/", {}), ("d/sub", {}), ("d/bare/", {"bare": "folder"})]:
        relay.rewrite = with_key(key)
        assert given(site, f"{s3}/d") == {"sub": "folder", "sub/file": md5(b"x"), **added}
    for key, words in [("d/../x", "d/../x"), ("d//x", "d//x"), ("d/sub", "both a file and"), ("d/" + "n" * 256, "255")]:
        relay.rewrite = with_key(key, size=1)
        with pytest.raises(InvalidInput, match=f"inputs.data: .*{re.escape(words)}"):
            site.submit("true", inputs={"data": f"{s3}/d"})


def test_what_goes_wrong_after_submission_ends_the_job_with_its_cause(site, bucket, s3, relay, tmp_path):
    bucket.put({"d/file": "x", "gone/file": "x"})
    blocker = site.submit("sleep 1000", resources={"cpu": 64})
    jobs = [site.submit(["touch", str(tmp_path / "ran")], inputs={"x": variable(f"{s3}/{p}")}) for p in ("d", "gone")]
    with pytest.raises(Conflict, match="uses it"):
        site.client.storages.delete(bucket.name)
    bucket.store.delete("gone/file")
    relay.rewrite = with_key("d/../../../x", size=1)
    site.client.jobs.stop(blocker.id)
    escaping, missing = map(site.finish, jobs)
    assert (escaping.end_reason, missing.end_reason) == ("start_failed", "start_failed")
    assert "d/../../../x" in escaping.message
    assert f"There is no file or folder {s3}/gone" in missing.message
    assert "there are no logs" in site.client.jobs.explain(missing.id).advice[0]
    assert not (tmp_path / "ran").exists()
    assert not any("x" in names + folders for _, folders, names in os.walk(site.home.path))


@pytest.mark.slow
def test_copies_that_stall_delay_no_other_job_and_can_be_stopped(site, bucket, s3, relay, tmp_path):
    bucket.put({"d/file": "x"})
    relay.hold("GET", "/d/file")
    channels = {"inputs": {"data": variable(f"{s3}/d")}, "outputs": {"out": variable(f"{s3}/out")}}
    jobs = [site.submit(["touch", str(tmp_path / "ran")], **channels) for _ in range(20)]
    eventually(lambda: len(relay.held) == len(jobs))
    assert site.run("true").status == "succeeded"
    eventually(lambda: any("Copied 0 B of 1 B (0%)" in event.message for event in site.events(jobs[0])))
    for job in jobs:
        site.client.jobs.stop(job.id)
    # The store still has not answered, and would be waited for much longer than this.
    eventually(lambda: {site.status(job) for job in jobs} == {"stopped"}, seconds=30)
    relay.behave()
    eventually(lambda: not any("file" in names for job in jobs for _, _, names in os.walk(site.home.jobs / job.id)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("role", ["admin", "member"])
def test_what_lies_in_a_folder_is_mounted_read_only_and_a_dataset_is_copied(site, host, role, program):
    program("bwrap")
    address, folder = host
    (folder / "set").mkdir()
    (folder / "set" / "a").write_text("a\n")
    (folder / "one").write_text("one\n")
    (folder / "rows.csv").write_text("prompt,completion\nhello,world\n")
    user = site.colleague(role=role, tenant="default")
    user.client.datasets.add(f"rows-{role}", folder / "rows.csv")
    inputs = {"a": variable(f"{address}/set"), "b": variable(f"{address}/one")}
    inputs["c"] = {"dataset": f"rows-{role}", "pass_as": "variable"}
    job = user.run(f"cat $a/a $b/one $c/rows-{role}.jsonl; touch $a/new || echo x > $b/one", inputs=inputs)
    first, second, record, *complaints = user.lines(job)
    assert (first, second, "hello" in record) == ("a", "one", True)
    assert ["Read-only file system" in line for line in complaints] == [True, True]
    assert job.spec["inputs"]["c"]["dataset"] == f"rows-{role}@1"
    assert (folder / "set" / "a").exists()


def test_submission_names_what_is_wrong(site, bucket, s3, relay, host, tmp_path):
    address, folder = host
    bucket.put({"data/file": "x"})
    os.symlink(tmp_path, folder / "link")
    (folder / "huge").mkdir()
    with open(folder / "huge" / "sparse", "wb") as file:
        file.truncate(2 * shutil.disk_usage(folder).total)
    site.client.storages.create(f"{bucket.name}-open", prefix="open", **bucket.minio.bucket().settings)
    for fields, words in [
        ({"inputs": {"x": f"{s3}/dat"}}, f"inputs.x: there is no file or folder {s3}/dat"),
        ({"inputs": {"x": f"{s3}/data/file/"}}, "inputs.x: there is no folder"),
        ({"inputs": {"x": "s3://elsewhere/data"}}, "lies in none of the S3 storages"),
        ({"inputs": {"x": "storage://elsewhere/data"}}, "has no storage 'elsewhere'"),
        ({"inputs": {"x": f"{address}/../project"}}, r"'\.\.'"),
        ({"inputs": {"x": f"{address}/link"}}, "is a link"),
        ({"inputs": {"x": f"{address}/link/project"}}, "links are not followed"),
        ({"inputs": {"x": {"dataset": "absent"}}}, "inputs.x: There is no dataset"),
        ({"outputs": {"x": f"{address}/link/out"}}, "links are not followed"),
        ({"outputs": {"x": f"{s3}/data/file"}}, "outputs.x: name a folder"),
        ({"log_path": f"storage://{bucket.name}-open/logs"}, "log_path: .* read-only"),
        ({"code": f"{s3}/data/file"}, "code: name the folder"),
        ({"code": "https://example.test/code"}, "code: .* is not a storage path"),
        ({"code": f"{address}/huge"}, "code: the files to copy in need"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            site.submit("true", **fields)
    with pytest.raises(InvalidInput, match=r"code: the boot file train\.py is not in"):
        site.submit(None, code=f"{s3}/data", boot_file="train.py")
    (bucket.minio.data / bucket.name).rename(tmp_path / "removed")
    with pytest.raises(InvalidInput, match=r"outputs.x: there is no bucket"):
        site.submit("true", outputs={"x": f"{s3}/out"})
    relay.meddle = lambda method, path: (403, b"<Error><Code>InvalidAccessKeyId</Code></Error>")
    with pytest.raises(InvalidInput, match="refuses the access key"):
        site.submit("true", outputs={"x": f"{s3}/out"})
    relay.meddle = lambda method, path: BUSY
    with pytest.raises(Unavailable, match="503"):
        site.submit("true", outputs={"x": f"{s3}/out"})


def test_a_member_stays_inside_their_tenants_prefix(site, bucket, program):
    program("bwrap")
    member, stranger = site.colleague(), site.colleague()
    bucket.register(site, tenants=[member.tenant], prefix="team")
    bucket.put({"team/a/file": "x", "team2/a/file": "x"})
    for user, path in [(member, "team2/a"), (member, ""), (stranger, "team/a")]:
        with pytest.raises(InvalidInput, match="lies in none"):
            user.submit("true", inputs={"data": f"s3://{bucket.name}/{path}"})
    job = member.run("ls $data", inputs={"data": variable(f"storage://{bucket.name}/a")})
    assert member.lines(job) == ["file"]


def test_job_check_sizes_the_inputs_and_tries_writing(site, bucket, s3, relay, host):
    address, folder = host
    bucket.put({"data/a": "x" * 2048, "out/old": "x"})
    (site.cwd / "job.yaml").write_text(
        f"kind: training\ncommand: [echo]\ninputs: {{data: {s3}/data}}\noutputs: {{out: {s3}/out}}\n"
        f"log_path: {address}/new/logs\n"
    )
    checked = site.cli("job", "check", "-f", "job.yaml")
    assert "inputs.data: 1 file, 2 KiB" in checked.stdout
    assert "of scratch space" in checked.stdout
    assert re.findall(r"Warning: (\S+): \S+ is not empty", checked.stderr) == ["outputs.out"]
    assert (bucket.contents().keys(), list(folder.iterdir())) == ({"data/a", "out/old"}, [])
    relay.refuse_writes()
    assert re.search(
        r"outputs.out: .* may not write.*line 4", site.cli("job", "check", "-f", "job.yaml", code=2).stderr
    )
