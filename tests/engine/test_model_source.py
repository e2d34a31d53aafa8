"""Getting a model from a hub, against a stand-in on loopback."""

import json
import socket

import pytest

from tests.engine.hub import TOKEN, downloads, running_hub
from tests.engine.jobs import Job, chat, refusal

pytestmark = [pytest.mark.engine, pytest.mark.slow]

FETCH = """
import os, sys
from trainshed_engine import entry, model_source

def job(config):
    folder, source = model_source.Source(config["model"]["base"]).fetch(weights=True)
    print(source.revision, *sorted(name for name in os.listdir(folder) if not name.startswith(".")))

sys.exit(entry.run(job))
"""


@pytest.fixture
def hub(tiny_model):
    with running_hub(tiny_model) as hub:
        yield hub


@pytest.fixture
def job(engine_python, tmp_path, hub):
    job = Job(engine_python, tmp_path)
    job.env |= hub.env | {"MODELSCOPE_API_MAX_RETRIES": "0"}
    return job


def fetch(job, model):
    return job.run([job.python, "-c", FETCH, job.finetune_command(model, [])[-1]])


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("someone/unknown", "'someone/unknown' was not found on Hugging Face"),
        ("someone/gated", "'someone/gated' is gated"),
        ("modelscope://someone/private", "was not found on ModelScope, or is not open to you"),
        ("not a/model/name", "is not a model's name"),
        ("/no/such/folder", "/no/such/folder does not exist"),
    ],
)
def test_the_last_line_says_why(job, model, complaint):
    assert complaint in refusal(job.finetune(model, [chat("a", "b")]))


def test_offline_and_not_cached(job):
    job.env["HF_HUB_OFFLINE"] = "1"
    assert "not in the cache, and HF_HUB_OFFLINE is set" in refusal(job.finetune("someone/model", [chat("a", "b")]))


@pytest.mark.parametrize(
    ("model", "variable", "revision"),
    [("someone/private", "HF_TOKEN", "a" * 40), ("modelscope://someone/private", "MODELSCOPE_API_TOKEN", "master")],
)
def test_a_model_is_downloaded_once_with_the_token_and_then_needs_no_hub(
    job, hub, tiny_model, model, variable, revision
):
    job.env[variable] = TOKEN
    expected = " ".join([revision, *sorted(path.name for path in tiny_model.iterdir())])

    first, second = fetch(job, model), fetch(job, model)

    assert first.stdout.splitlines()[-2:] == ["Downloading model.safetensors: 100% of 12 MiB.", expected]
    assert second.stdout == f"{expected}\n"
    assert downloads(hub, "model.safetensors") == 1
    # Nothing else is asked, such as where a cloud's metadata service is.
    assert [path for _, path in hub.requests if "someone/private" not in path] == []
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        job.env |= dict.fromkeys(hub.env, f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        assert fetch(job, model).stdout.endswith(f"cannot be reached; using the model in the cache.\n{expected}\n")


def test_the_revision_is_recorded_and_holds_when_the_repository_moves_on(job, hub):
    rows = [chat(f"{number}", "b") for number in range(4)]
    result = job.finetune("someone/tiny", rows)
    assert result.returncode == 0, result.stdout
    adapter = json.loads((job.output / "adapter/adapter_config.json").read_text())
    assert (adapter["base_model_name_or_path"], adapter["revision"]) == ("someone/tiny", "a" * 40)

    hub.commit, hub.files["config.json"] = "b" * 40, b"damaged"
    tuned = {"base": "someone/tiny", "adapter": str(job.output / "adapter"), "record": str(job.output / "run.json")}
    result = job.evaluate(tuned, rows)
    assert result.returncode == 0, result.stdout
