"""docs/limits.md against the code: by the edge at which a value is refused, or else by its constant."""

import re
from datetime import timedelta

import pytest

from tests.limits.page import FIGURES, SETTINGS
from trainshed.agent.metrics import output, points
from trainshed.api import protocol, requests
from trainshed.datasets import limits as datasets
from trainshed.jobfolder import lines, log_search
from trainshed.services import dataset_records, evaluation_check, throttle, topics
from trainshed.settings import Settings
from trainshed.spec.changes import Resubmission
from trainshed.spec.comparison import MAX_COMPARED
from trainshed.spec.dataset import DatasetFile
from trainshed.spec.errors import InvalidInput
from trainshed.spec.jobfile import read_job_file
from trainshed.spec.model import ModelImport
from trainshed.spec.parse import parse_input, parse_spec
from trainshed.spec.project import ProjectChoice
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.secret import SecretValue
from trainshed.spec.tensorboard import TensorBoardRequest
from trainshed.spec.training import MAX_CODE_FILES
from trainshed.spec.user import PasswordChange

DIGEST = f"sha256:{'0' * 64}"


def job(**fields):
    return parse_spec({"kind": "training", "command": "true", **fields})


def names(number):
    return [f"n{index}" for index in range(number)]


def nested(levels):
    return [nested(levels - 1)] if levels else 0


#: For each figure of a row, what makes an input of that size.
EDGES = {
    "JSON body, or job file": [lambda n: read_job_file(b"#" + b" " * (n - 1), "job.yaml")],
    "Nesting in either": [lambda n: job(hyperparameters={"a": nested(n - 2)})],
    "Values in a job file, with its aliases expanded": [
        lambda n: read_job_file(f"[&a [{'0,' * 99}], {'*a,' * (n // 100 - 2)} {'0,' * (99 + n % 100)}]".encode(), "a")
    ],
    "Command, argument or variable": [
        lambda n: job(command="é" * (n // 2) + "x" * (n % 2)),
    ],
    "Replicas": [lambda n: job(replicas=n)],
    "Retries": [lambda n: job(retries=n)],
    "Mounts": [lambda n: job(mounts=[{"storage": name, "path": f"/{name}"} for name in names(n)])],
    "Inputs; outputs": [
        lambda n: job(inputs=dict.fromkeys(names(n), "s3://a/b")),
        lambda n: job(outputs=dict.fromkeys(names(n), "s3://a/b")),
    ],
    "Lines of `requirements`": [lambda n: job(requirements=names(n))],
    "Annotations, together": [lambda n: job(annotations={"a": "x" * (n - 1)})],
    "Tolerations; node selectors": [
        lambda n: job(tolerations=[{"key": name} for name in names(n)]),
        lambda n: job(node_selector=dict.fromkeys(names(n), "a")),
    ],
    "Metric patterns; characters of each": [
        lambda n: job(metric_patterns=["(?P<a>1)"] * n),
        lambda n: job(metric_patterns="(?P<a>1)".ljust(n, "x")),
    ],
    "Path in a storage; on the server": [
        lambda n: job(log_path=f"s3://a/{'x' * n}"),
        lambda n: job(in_place="/".ljust(n, "x")),
    ],
    "Duration": [lambda n: job(timeout=n)],
    "Changes in a resubmission": [lambda n: parse_input(Resubmission, {"changes": dict.fromkeys(names(n), 1)})],
    "Instruction for a dataset": [lambda n: parse_input(DatasetFile, {"content": DIGEST, "instruction": "x" * n})],
    "Labels of an evaluation; characters of each": [
        lambda n: parse_input(EvaluationSettings, {"labels": names(n)}),
        lambda n: parse_input(EvaluationSettings, {"labels": ["a", "x" * n]}),
    ],
    "Files of an uploaded model": [
        lambda n: parse_input(ModelImport, {"name": "a", "files": dict.fromkeys(names(n), DIGEST)})
    ],
    "Name of a job or token; of a user, project, dataset, model and the like": [
        lambda n: job(name="x" * n),
        lambda n: parse_input(ProjectChoice, {"name": "x" * n}),
    ],
    "Secret": [lambda n: parse_input(SecretValue, {"value": "x" * n})],
    "Password": [lambda n: parse_input(PasswordChange, {"password": "x" * n})],
}
CONSTANTS = {
    "Address and headers": [protocol.MAX_HEAD_BYTES],
    "Unread rest of a refused body": [protocol.MAX_DISCARDED_BYTES],
    "WebSocket message": [protocol.MAX_MESSAGE_BYTES],
    "Page size (`limit`, `lines`)": [requests.MAX_PAGE_SIZE],
    "Searched by one call": list({log_search._MAX_READ_BYTES, dataset_records._SEARCH_BYTES}),
    "Failed logins in 10 minutes, for a user; from an address": [
        throttle.MAX_FAILURES_PER_USER,
        throttle.MAX_FAILURES_PER_ADDRESS,
    ],
    "Files and folders in a snapshot": [MAX_CODE_FILES],
    "Jobs in a comparison; in a TensorBoard": [
        MAX_COMPARED,
        TensorBoardRequest.model_json_schema()["properties"]["others"]["maxItems"] + 1,
    ],
    "Log line": [lines.MAX_LINE_BYTES],
    "Log line in a page or a search": [lines.MAX_SHOWN_CHARACTERS],
    "Metric series of one replica": [points.MAX_SERIES],
    "Name of a series": [points.MAX_NAME_CHARACTERS],
    "Printed line that is searched for metrics": [output._MAX_LINE_BYTES],
    "Dataset file, after decompression": [datasets.MAX_FILE_BYTES],
    "Stored records of one version": [datasets.MAX_STORED_BYTES],
    "Rows": [datasets.MAX_ROWS],
    "One record": [datasets.MAX_RECORD_CHARS],
    "Nesting in a record": [datasets.MAX_NESTING],
    "Memory of one import": [datasets.MAX_MEMORY_BYTES],
    "File of predictions": [evaluation_check._MOST_PREDICTION_BYTES],
    "Subscriptions of a topic": [topics.MAX_SUBSCRIPTIONS],
}
#: test_server.py takes these from the page.
ON_A_SERVER = {"Search text, in jobs; in a log or a dataset", "`Idempotency-Key`"}


def test_every_row_is_held_to_the_code():
    assert FIGURES.keys() == {*EDGES, *CONSTANTS, *SETTINGS, *ON_A_SERVER}
    assert {row: FIGURES[row] for row in CONSTANTS} == CONSTANTS
    for row, setting in SETTINGS.items():
        default = Settings.model_fields[setting].default
        assert FIGURES[row] == [default.total_seconds() if isinstance(default, timedelta) else default], row


def test_every_setting_that_refuses_has_a_row():
    settings = {name for name in Settings.model_fields if name.startswith("max_")}
    assert settings - set(SETTINGS.values()) == {"max_retry_backoff"}


@pytest.mark.parametrize("row", EDGES)
def test_a_value_is_taken_at_its_limit_and_refused_beyond(row):
    for make, figure in zip(EDGES[row], FIGURES[row], strict=True):
        make(figure)
        with pytest.raises(InvalidInput) as refusal:
            make(figure + 1)
        limit = (figure, figure / 2**10, figure / 2**20, figure / 86400)
        assert {*map(int, re.findall(r"\d+", refusal.value.message.replace(",", "")))} & {*limit}


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"command": ["echo", "x" * 2**17]}, "command"),
        ({"args": ["x" * 2**17]}, "args"),
        ({"args": ["x" * 2**16] * 2}, "args"),
        ({"env": {"LONG": "x" * 2**17}}, "env.LONG"),
        ({"command": ["true"], "hyperparameters": {"a": [0] * 2**16}}, "hyperparameters"),
        ({"hyperparameters": dict.fromkeys("ab", "x" * 2**16)}, "hyperparameters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whatever_reaches_a_program_in_one_piece_counts(fields, field):
    with pytest.raises(InvalidInput, match="120 KiB") as refusal:
        job(**fields)
    assert refusal.value.field == field


def test_a_text_that_is_too_long_is_told_its_length():
    for given, length in (("x" * 501, "501"), (10**1000, "1,001")):
        with pytest.raises(InvalidInput, match=f"image: has {length} characters. The most is 500"):
            job(image=given)
