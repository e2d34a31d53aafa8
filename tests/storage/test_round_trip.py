"""A script written for ModelArts runs unchanged, with a real MinIO on both sides."""

import json
from pathlib import Path

import pytest

from tests.harness import stored_files

SCRIPT = """
import argparse, json, os, pathlib

parser = argparse.ArgumentParser()
for name in ("--data_url", "--labels", "--vocabulary", "--train_url"):
    parser.add_argument(name, type=pathlib.Path, required=True)
given = vars(parser.parse_args())
assert all(os.environ[name] == str(path) for name, path in given.items())
out = given.pop("train_url")
found = {
    "/".join(path.parts[-2:]): {str(file.relative_to(path)): file.read_text() for file in path.rglob("*.txt")}
    for path in given.values()
}
(given["data_url"] / "unpacked").mkdir()
(given["data_url"] / "a.txt").write_text("changed by the job")
(out / "model").mkdir()
(out / "model" / "found.json").write_text(json.dumps(found))
pathlib.Path("notes.txt").write_text(str(out))
"""


@pytest.mark.slow
@pytest.mark.parametrize("who", ["administrator", "member", pytest.param("container", marks=pytest.mark.containers)])
def test_a_script_reads_three_inputs_and_writes_an_output(who, site, bucket, program, request):
    env, tenant, extra = {}, "default", ""
    if who != "administrator":
        program("bwrap")
        member = site.colleague()
        env, tenant = member.env, member.tenant
    if who == "container":
        request.getfixturevalue("podman")
        member.client.images.add("python", version="1", archive=request.getfixturevalue("image_archive").path)
        extra = "image: python"
    bucket.register(site, tenants=[tenant])
    bucket.put({"data/a.txt": "a", "data/深/b %20#.txt": "b", "data2/no.txt": "no", "labels/l.txt": "l", "v.txt": "v"})
    bucket.put({"src/demo-code/train.py": SCRIPT, "out/earlier.txt": "kept"})
    (site.cwd / "job.yaml").write_text(f"""
kind: training
code: obs://{bucket.name}/src/demo-code/
boot_file: obs://{bucket.name}/src/demo-code/train.py
inputs:
  data_url: s3://{bucket.name}/data
  labels: obs://{bucket.name}/labels/
  vocabulary: storage://{bucket.name}/v.txt
outputs: {{train_url: "s3://{bucket.name}/out"}}
log_path: s3://{bucket.name}/logs
{extra}
""")
    for _ in range(2):  # the second is served from the cache, which the first must not have changed
        job = site.json("job", "create", "-f", "job.yaml", env=env)
        job = site.finish(site.client.jobs.get(job["id"]))
        assert (job.status, job.upload_status) == ("succeeded", "done"), [job.message, *site.lines(job)]
        uploaded = bucket.contents("out/")
        assert uploaded.keys() == {"model/found.json", "earlier.txt"}
        assert json.loads(uploaded["model/found.json"]) == {
            "inputs/data_url_0": {"a.txt": "a", "深/b %20#.txt": "b"},
            "inputs/labels_1": {"l.txt": "l"},
            "inputs/vocabulary_2": {"v.txt": "v"},
        }
    assert any("of it from the cache" in event.message for event in site.events(job))
    assert Path(job.work_dir).name == "demo-code"
    assert not (site.home.jobs / job.id / "inputs").exists()
    assert bucket.contents(f"logs/{job.id}/attempt-1/worker-0/").keys() == {"model.log", "runner.log"}

    saved = site.json("job", "download", job.id, env=env)
    assert [file["name"] for file in saved["items"]] == ["outputs/train_url/model/found.json", "work/notes.txt"]
    seen_at = "/home/ma-user/modelarts" if who == "container" else site.home.jobs / job.id
    assert (site.cwd / job.id / "work" / "notes.txt").read_text() == f"{seen_at}/outputs/train_url_0"
    kept = b"".join(stored_files(site.home.jobs / job.id).values())
    assert not [key for key in bucket.minio.keys.values() if key.encode() in kept]


@pytest.mark.containers
def test_a_containers_own_user_has_mounts_copies_and_outputs(site, bucket, s3, host, podman, image_archive):
    address, folder = host
    for name in ("set/a", "one"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{name}\n")
    bucket.put({"old": "old\n"})
    member = site.colleague(tenant="default")
    member.client.images.add("for-mounts", version="1", archive=image_archive.path)
    script = """python3 -c '
import os, sys
folder, file, out = (os.environ[name] for name in ("folder", "file", "out"))
text = "".join(open(path).read() for path in (folder + "/a", file + "/one", "/volcano-data/old"))
for path in ("/volcano-data/new", out + "/all"):
    open(path, "w").write(text)
print(os.getuid(), os.access(folder, os.W_OK), os.access(file + "/one", os.W_OK))' """
    job = member.run(
        script,
        image="for-mounts",
        user="1000:100",
        inputs={"folder": f"{address}/set", "file": f"{address}/one"},
        outputs={"out": f"{address}/out"},
        mounts=[{"storage": bucket.name, "path": "/volcano-data"}],
    )
    assert (job.status, member.lines(job)) == ("succeeded", ["1000 False False"]), job.message
    assert (folder / "out" / "all").read_bytes() == bucket.contents()["new"] == b"set/a\none\nold\n"
