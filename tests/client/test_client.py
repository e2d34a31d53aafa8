import socket
import threading
from contextlib import contextmanager, suppress

import pytest

import trainshed
from trainshed import Client, Draft, InvalidInput, Job, TrainingSpec, TrainshedError


def test_every_public_name_can_be_imported():
    assert [name for name in trainshed.__all__ if getattr(trainshed, name, None) is None] == []


def test_a_typed_spec(site):
    job = site.client.jobs.create(TrainingSpec(command=["echo", "hi"], timeout="5m", resources={"memory": "1Gi"}))
    assert list(site.client.logs.lines(job.id, follow=True)) == ["hi"]
    assert site.finish(job).replicas[0].memory_bytes == 2**30


def test_replies_of_a_later_server_are_tolerated(site):
    reply = site.run("true").model_dump(mode="json") | {"status": "hibernating", "end_reason": "moved", "new": 1}
    job = Job.model_validate(reply)
    assert (job.status, job.ended, job.model_dump()["new"]) == ("hibernating", False, 1)


@contextmanager
def proxy_that_loses_one_reply(port):
    """Passes requests on, but hangs up instead of delivering the first "201 Created"."""
    lost = []

    def pump(source, target):
        with suppress(OSError), source:
            while data := source.recv(65536):
                if data.startswith(b"HTTP/1.1 201") and not lost:
                    lost.append(data)
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", lost
        listener.shutdown(socket.SHUT_RDWR)


def test_a_submission_whose_reply_is_lost_makes_one_job(site):
    port = int(site.address.url.rpartition(":")[2])
    with proxy_that_loses_one_reply(port) as (url, lost), Client(url, site.address.token) as client:
        job = client.jobs.create({"kind": "training", "name": "sent twice", "command": "true"})
    assert lost
    assert site.client.jobs.find("sent twice").id == job.id


def test_a_remote_submission_runs_in_a_snapshot_with_the_servers_python(site, monkeypatch):
    monkeypatch.setattr("trainshed.client.connection.machine_id", lambda: "a laptop")
    (site.cwd / "a.py").write_text("open('made', 'w'); print('from the snapshot')")
    with Client(site.address.url, site.address.token) as remote:
        job = remote.jobs.create(Draft({"kind": "training", "command": "python a.py"}, folder=site.cwd))
        assert list(remote.logs.lines(job.id, follow=True)) == ["from the snapshot"]
    assert (job.output_dir, job.spec["submitter_env"], job.spec["code"][:7]) == (None, {}, "sha256:")
    assert not (site.cwd / "made").exists()


def test_a_name_serves_only_while_it_is_unambiguous(site):
    first = site.submit("true", name="模型 a/b?")
    assert site.client.jobs.find("模型 a/b?", project="default").id == first.id
    second = site.client.jobs.resubmit(first.id)
    with pytest.raises(InvalidInput, match=f"{second.id}.*{first.id}"):
        site.client.jobs.find("模型 a/b?")


def test_a_wrong_token_is_explained(site):
    with Client(site.address.url, "wrong") as client, pytest.raises(TrainshedError, match="does not know that token"):
        client.jobs.list()
