"""A model that cannot be had, against a stand-in for Hugging Face on loopback."""

import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.engine.jobs import Job, chat, refusal

pytestmark = [pytest.mark.engine, pytest.mark.slow]


class RefusingHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo" if "gated" in self.path else "RepoNotFound")
        self.end_headers()


@pytest.fixture
def job(engine_python, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingHub) as hub:
        threading.Thread(target=hub.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        job = Job(engine_python, tmp_path)
        job.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        yield job
        hub.shutdown()


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("someone/unknown", "'someone/unknown' was not found on Hugging Face"),
        ("someone/gated", "'someone/gated' is gated"),
        ("not a/model/name", "is not a model's name"),
        ("/no/such/folder", "/no/such/folder does not exist"),
    ],
)
def test_the_last_line_says_why(job, model, complaint):
    assert complaint in refusal(job.finetune(model, [chat("a", "b")]))


def test_offline_and_not_cached(job):
    job.env["HF_HUB_OFFLINE"] = "1"
    assert "not in the cache, and HF_HUB_OFFLINE is set" in refusal(job.finetune("someone/model", [chat("a", "b")]))


def test_a_cached_model_is_used_at_once_when_the_hub_is_unreachable(job, tiny_model):
    cached, commit = job.folder / ".cache/huggingface/hub/models--someone--tiny", "a" * 40
    shutil.copytree(tiny_model, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        job.env["HF_ENDPOINT"] = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        result = job.finetune("someone/tiny", [chat("a", "b")], overrides={"lora_target": "absent"})
    assert "cannot be reached; using the model in the cache" in result.stdout
    # Only the loaded weights can tell that this target is wrong.
    assert "could not start: Target modules {'absent'} not found" in refusal(result)
