"""Sending outputs and logs, and fetching them."""

import os
import random
from contextlib import closing

import pytest

from tests.harness import eventually, until_exists
from trainshed.db.database import Database
from trainshed.services.entries import entry_row
from trainshed.spec.errors import Conflict, InvalidInput, NotFound


def out(address, **more):
    return {"out": {"path": address, "pass_as": "variable", **more}}


@pytest.mark.slow
def test_outputs_arrive_while_the_job_runs_and_when_it_is_stopped(site, bucket, s3, relay, tmp_path):
    script = f"""
        trap 'echo saved > $out/last; exit 0' TERM
        echo same > $out/same; echo one > $out/changing; echo gone > $out/removed; echo said
        {until_exists(tmp_path / "go")}
        echo two > $out/changing; rm $out/removed; touch {tmp_path}/changed
        while sleep 0.02; do :; done"""
    job = site.submit(script, outputs=out(f"{s3}/out"), log_path=f"{s3}/logs")
    eventually(lambda: bucket.contents("out/") == {"same": b"same\n", "changing": b"one\n", "removed": b"gone\n"})
    eventually(lambda: bucket.contents(f"logs/{job.id}/attempt-1/worker-0/").get("model.log") == b"said\n")
    (tmp_path / "go").touch()
    eventually((tmp_path / "changed").exists)
    relay.hold("PUT", "/last")
    site.client.jobs.stop(job.id)
    eventually(lambda: relay.held)
    assert site.status(job) == "stopping"
    assert site.client.queues.get("default").used.cpu == 1
    relay.behave()
    assert site.finish(job).status == "stopped"
    assert bucket.contents("out/") == {
        "same": b"same\n",
        "changing": b"two\n",
        "removed": b"gone\n",
        "last": b"saved\n",
    }


def test_a_file_that_changes_during_its_upload_is_sent_again(site, bucket, s3, relay, tmp_path):
    (tmp_path / "new").write_bytes(new := random.Random(0).randbytes(17 * 2**20))
    relay.hold("POST", "uploads")
    script = f"head -c 17M /dev/zero > $out/weights; {until_exists(tmp_path / 'go')}; cp {tmp_path}/new $out/weights"
    job = site.submit(script, outputs=out(f"{s3}/out"))
    eventually(lambda: relay.held)
    (tmp_path / "go").touch()
    eventually(lambda: site.status(job) == "stopping")
    relay.behave()
    assert site.finish(job).status == "succeeded"
    assert bucket.contents("out/") == {"weights": new}
    assert relay.count("DELETE", "uploadId") == 1  # the first upload was withdrawn, and never became an object


def test_a_refused_upload_is_no_success_and_can_be_retried(site, bucket, s3, relay, tmp_path):
    relay.refuse_writes()
    script = f"echo ran >> {tmp_path}/runs; echo weights > $out/model; exit "
    done = site.run(script + "0", outputs=out(f"{s3}/done"), retries=2)
    broken = site.run(script + "3", outputs=out(f"{s3}/broken"))
    assert (done.status, done.end_reason, done.exit_code, done.attempt) == ("failed", "upload_failed", 0, 1)
    assert (broken.end_reason, broken.exit_code, broken.upload_status) == ("error", 3, "failed")
    assert all("may not write" in job.message and "retry-upload" in job.message for job in (done, broken))
    assert all("retry-upload" in site.client.jobs.explain(job.id).advice[-1] for job in (done, broken))
    assert site.json("job", "retry-upload", done.id, code=1)["end_reason"] == "upload_failed"

    relay.behave()
    done, broken = site.json("job", "retry-upload", done.id), site.client.outputs.retry_upload(broken.id)
    assert (done["status"], done["end_reason"], done["upload_error"]) == ("succeeded", "completed", None)
    assert (broken.status, broken.end_reason, broken.upload_status) == ("failed", "error", "done")
    assert bucket.contents() == {"done/model": b"weights\n", "broken/model": b"weights\n"}
    assert (tmp_path / "runs").read_text() == "ran\nran\n"
    with pytest.raises(Conflict, match="nothing to upload"):
        site.client.outputs.retry_upload(site.run("true").id)


@pytest.mark.slow
def test_a_forced_stop_frees_the_resources_and_the_upload_goes_on(site, bucket, s3, relay):
    relay.hold("PUT")
    job = site.submit("echo x > $out/file; sleep 1000", outputs=out(f"{s3}/out"))
    eventually(lambda: relay.held)
    site.client.jobs.stop(job.id, force=True)
    assert site.finish(job).upload_status == "uploading"
    relay.behave()
    eventually(lambda: site.client.jobs.get(job.id).upload_status == "done")
    assert (site.status(job), bucket.contents()) == ("stopped", {"out/file": b"x\n"})


@pytest.mark.slow
def test_a_server_that_is_killed_during_a_copy_or_an_upload_carries_on(own_site, bucket, relay, tmp_path):
    site, s3 = own_site.start(), f"s3://{bucket.name}"
    bucket.register(site, endpoint=relay.endpoint)
    bucket.put({"in/file": "x"})

    def restart_during(method, part):
        eventually(lambda: any(part in path for path in relay.held))
        site.kill()
        relay.hold(*method)
        site.start()

    relay.hold("GET", "/in/file")
    script = f"echo ran >> {tmp_path}/runs; cp $data/file $out/first; cp $data/file $out/second"
    job = site.submit(script, inputs={"data": {"path": f"{s3}/in", "pass_as": "variable"}}, outputs=out(f"{s3}/out"))
    restart_during(("PUT", "/second"), "/in/file")
    eventually(lambda: any("first" in path.read_text() for path in site.home.jobs.glob("*/transfers/sent-*")))
    restart_during(("none",), "/second")
    assert site.finish(job).status == "succeeded"
    assert bucket.contents("out/") == {"first": b"x", "second": b"x"}
    assert ((tmp_path / "runs").read_text(), relay.count("PUT", "/first")) == ("ran\n", 1)


def test_predownload_and_a_retry_keep_what_was_written_before(site, bucket, s3, relay):
    bucket.put({"out/step": "0\n", "out/untouched": "u"})
    script = "echo $TRAINSHED_ATTEMPT >> $out/step; echo checkpoints: $(cat $checkpoint_url/step); cat $out/untouched"
    resume = {"checkpoint_url": {"path": f"{s3}/out", "pass_as": "variable"}}
    job = site.run(f"{script}; exit 1", inputs=resume, outputs=out(f"{s3}/out", predownload=True), retries=1)
    assert site.lines(job) == ["checkpoints: 0", "u", "checkpoints: 0 1", "u"]
    assert bucket.contents("out/")["step"] == b"0\n1\n2\n"
    assert relay.count("PUT", "/untouched") == 0

    resume = {"checkpoint_url": {"path": f"{s3}/new", "pass_as": "variable"}}
    first = site.run("ls -A $checkpoint_url $out | wc -w", inputs=resume, outputs=out(f"{s3}/new", predownload=True))
    assert (first.status, site.lines(first)) == ("succeeded", ["2"])


def test_a_mounted_bucket_is_a_copy_whose_changes_are_sent_back(site, bucket, relay, program):
    program("bwrap")
    member, public = site.colleague(), bucket.minio.bucket()
    bucket.register(site, tenants=[member.tenant], prefix="team", endpoint=relay.endpoint)
    public.register(site, tenants=[])
    bucket.put({"team/old": "old\n", "other/secret": "x"})
    public.put({"corpus": "corpus\n"})
    mounts = [{"storage": bucket.name, "path": "/volcano-data"}, {"storage": public.name, "path": "/public"}]
    job = member.run(
        "cat /volcano-data/* /public/* | tee /tmp/new; mv /tmp/new /volcano-data; ! touch /public/x", mounts=mounts
    )
    assert (job.status, member.lines(job)[:2]) == ("succeeded", ["old", "corpus"])
    assert bucket.contents("team/") == {"old": b"old\n", "new": b"old\ncorpus\n"}
    assert relay.count("PUT", "/old") == 0
    assert not list((site.home.jobs / job.id).glob("*/mounts/*"))
    site.client.storages.delete(public.name)


def test_links_and_fifos_are_named_and_never_followed(site, host, tmp_path, program):
    program("bwrap")
    (address, folder), private = host, tmp_path / "private"
    private.mkdir()
    (private / "file").write_text("private")
    (folder / "out").mkdir()
    os.symlink(private / "file", folder / "out" / "replaced")
    member = site.colleague(tenant="default")
    script = f"""
        for folder in $out $TRAINSHED_OUTPUT_DIR .; do
            ln -s {private}/file $folder/link; ln -s {private} $folder/folder
            mkfifo $folder/fifo; touch $folder/$'a\\nb'
            echo mine > $folder/replaced
        done"""
    job = member.run(script, outputs=out(f"{address}/out"))
    assert job.status == "succeeded"
    assert {path.name: path.read_text() for path in (folder / "out").iterdir()} == {"replaced": "mine\n"}
    assert any("'a\\nb', 'fifo', 'folder', 'link'" in event.message for event in member.events(job))
    saved = member.client.outputs.download(job.id, tmp_path / "saved")
    assert [file.name for file in saved.items] == ["output/replaced", "outputs/out/replaced", "work/replaced"]
    assert len(saved.left_out) == 12

    os.symlink(private, folder / "out" / "sub")
    job = member.run("mkdir $out/sub; echo mine | tee $out/sub/file $out/other", outputs=out(f"{address}/out"))
    assert (job.end_reason, "links are not followed" in job.message) == ("upload_failed", True)
    assert (folder / "out" / "other").exists()
    assert {path.name: path.read_text() for path in private.iterdir()} == {"file": "private"}


def test_download_brings_what_the_job_wrote_and_not_its_code(site, tmp_path):
    for name in ("kept.py", "changed.py"):
        (site.cwd / name).write_text("code")
    script = "echo more >> changed.py; mkdir runs; echo 1 > runs/a; echo 2 > runs2\n"
    script += "head -c 3M /dev/zero > $TRAINSHED_OUTPUT_DIR/w"
    job = site.run(script, code=str(site.cwd))
    listed = site.json("job", "download", job.id, "--list")["items"]
    assert [file["name"] for file in listed] == ["output/w", "work/changed.py", "work/runs/a", "work/runs2"]
    site.cli("job", "download", job.id, "--dest", tmp_path / "part", "--path", "work/runs/")
    assert [path.name for path in (tmp_path / "part").rglob("*") if path.is_file()] == ["a"]
    site.client.outputs.download(job.id, tmp_path / "all")
    assert (tmp_path / "all" / "output" / "w").read_bytes() == bytes(3 * 2**20)
    with pytest.raises(NotFound, match="has written no"):
        site.client.outputs.list(job.id, "../attempts")


def test_a_storage_around_the_servers_home_does_not_open_it(site, program):
    program("bwrap")
    member = site.colleague()
    site.client.storages.create("around", path=str(site.home.path.parent), tenants=[member.tenant])
    home = f"storage://around/{site.home.path.name}"
    for fields in ({"code": home}, {"inputs": out(f"{home}/owner.token")}, {"outputs": out(f"{home}/jobs")}):
        with pytest.raises(InvalidInput, match="lies in the server's home"):
            member.submit("true", **fields)
    script = f"find $out -name owner.token; mkdir $out/{site.home.path.name}; echo x > $_/config.yaml"
    job = member.run(script, outputs=out("storage://around", predownload=True))
    assert (job.end_reason, member.lines(job)) == ("upload_failed", [])
    assert "lies in the server's home" in job.message
    assert not site.home.config_file.exists() or site.home.config_file.read_text() != "x\n"
    site.client.storages.delete("around")


def test_nothing_is_written_under_an_export_that_is_no_longer_mounted(site, host, tmp_path):
    # No NFS server can run here, so a change of the stored export stands in for the unmount.
    (address, folder), name = host, host[0].removeprefix("storage://")
    job = site.submit(f"{until_exists(tmp_path / 'go')}; echo x > $out/file", outputs=out(f"{address}/out"))
    eventually(lambda: site.status(job) == "running")
    database = Database(site.database_url or site.home.database_file)
    with closing(database), database.write() as session:
        row = entry_row(session, "storage", name)
        row.settings = row.settings | {"export": "files.test:/lab"}
    (tmp_path / "go").touch()
    job = site.finish(job)
    assert (job.end_reason, "files.test:/lab is not mounted" in job.message) == ("upload_failed", True)
    assert not list(folder.iterdir())
    with pytest.raises(InvalidInput, match="is not mounted"):
        site.submit("true", mounts=[{"storage": name, "path": "/data"}])
