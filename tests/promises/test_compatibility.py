"""Each kind of break is caught, and each kind of addition let through. Each case edits a small program."""

import sys
import types

import pytest

from tests.promises.compatibility import breaks
from tests.promises.python_facts import SdkReader, cli_facts
from tests.promises.schema_facts import input_facts, openapi_facts, without_prose

IMPORTS = """
from enum import StrEnum
from typing import Annotated, Literal
import fastapi, fastapi.security, typer
from pydantic import Field
from trainshed.spec.fields import Input
from trainshed.spec.replies import Reply
"""
TYPES = """
class Status(StrEnum):
    QUEUED = "queued"
    FAILED = "failed"

class Spec(Input):
    command: str
    timeout: int | str = 60
    retries: int = Field(0, le=10)
    name: str = Field("job", max_length=50)
    level: Literal["low", "high"] = "low"
    # more keys

class Job(Reply):
    description: str
    status: Status
    steps: list[int]
    ended: float | None
    # more fields
"""
API = """
app = fastapi.FastAPI(generate_unique_id_function=lambda route: route.name)

@app.post("/jobs", status_code=201)
def create(spec: Spec, force: bool = False) -> Job: "Submits."
# more routes
"""
CLI = """
class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"

app = typer.Typer(add_completion=False)

@app.command()
def stop(): ...

@app.command()
def run(
    shell: Shell,
    count: Annotated[int, typer.Argument()] = 1,
    file: Annotated[str, typer.Option("--file", "-f", help="A file.")] = "job.yaml",
    env: list[str] | None = None,
    gpu: Annotated[float, typer.Option(max=8)] = 0,
    # more flags
): ...

@app.command()
def info(): ...
"""
SDK = """
class Gone(LookupError):
    def __init__(self, message):
        self.code = "gone"

class Jobs:
    def create(self, spec: Spec, wait: bool = False, queue: str | None = None, *, key: str = "") -> Job: ...
    def stop(self) -> Gone: ...
    def _private(self) -> None: ...
    # more methods
"""


def sdk_facts(module):
    reader = SdkReader()
    reader.name_class(module.Jobs)
    return reader.facts


PROGRAMS = {
    "api": (TYPES + API, lambda module: openapi_facts(without_prose(module.app.openapi()))),
    "cli": (CLI, lambda module: cli_facts(module.app)),
    "sdk": (TYPES + SDK, sdk_facts),
}
#: Text, what replaces it, and the complaint. These are in both the API and the SDK.
OF_TYPES = [
    ("command: str", "", "Spec > command: is gone"),
    ("int | str = 60", "int = 60", "timeout: no longer accepts string"),
    ("= 60", "= 90", "timeout: its default has changed from 60 to 90"),
    (" = 60", "", "timeout: has become required"),
    ('"low", "high"', '"low", "top"', 'level: no longer accepts `"high"`'),
    ("# more keys", "image: str", "image: is new, and required"),
    ("description: str", "summary: str", "Job > description: is gone"),
    ("description: str", "description: str | None", "description: may now give null"),
    ("list[int]", "list[str]", "may now give"),
    ('"failed"', '"error"', "failed"),
    ("# more keys", 'image: str = ""', None),
    ("command: str", "command: str | list[str] = ''", None),
    ('"low", "high"', '"low", "medium", "high"', None),
    ("# more fields", "owner: str", None),
    ("float | None", "float", None),
    ('FAILED = "failed"', 'FAILED = "failed"; LOST = "lost"', None),
]
NEEDS_TOKEN = "201, dependencies=[fastapi.Depends(fastapi.security.HTTPBearer())]"
CASES = {
    "api": [
        *OF_TYPES,
        ('"/jobs"', '"/job"', "POST /jobs: is gone"),
        ("app.post", "app.put", "POST /jobs: is gone"),
        ("201", "200", "POST /jobs > 201: is gone"),
        ("201", NEEDS_TOKEN, "its needs a token has changed"),
        ("def create", "def submit", "its operation id has changed"),
        ("force", "hard", "query force: is gone"),
        ("force: bool", "project: str, force: bool", "query project: is new, and required"),
        ("le=10", "le=5", "retries: its maximum has narrowed"),
        ("le=10", "ge=0, le=10", "retries: its minimum has narrowed"),
        ("max_length=50", "max_length=20", "name: its maxLength has narrowed"),
        ("max_length=50", "max_length=50, pattern='^[a-z]+$'", "name: its pattern has narrowed"),
        ("le=10", "le=99", None),
        ("force: bool = False", "force: bool = False, project: str = ''", None),
        ("# more routes", "@app.put('/jobs')\ndef change(job: str, spec: Spec) -> Job: ...", None),
        ("Submits.", "Queues a job.", None),
    ],
    "cli": [
        ("def stop", "def halt", "trainshed stop: is gone"),
        ('"--file", ', '"--spec", ', "run > --file: is gone"),
        ('"-f", ', "", "run > -f: is gone"),
        ('ZSH = "zsh"', "", 'argument 1: no longer accepts `"zsh"`'),
        ("typer.Argument()", "typer.Option()", "argument 2: is gone"),
        ("] = 1,", "],", "argument 2: has become required"),
        ("job.yaml", "job.json", "its default has changed"),
        ("list[str] | None", "str | None", "--env: its repeatable has changed"),
        ("[float", "[int", "--gpu: no longer accepts number"),
        ("max=8", "max=4", "--gpu: its maximum has narrowed"),
        ("# more flags", "*, queue: Annotated[str, typer.Option()]", "--queue: is new, and required"),
        ("# more flags", "queue: str = 'default'", None),
        ('ZSH = "zsh"', 'ZSH = "zsh"; FISH = "fish"', None),
        ("[int", "[float", None),
        ("def info(): ...", "def info(): ...\n@app.command()\ndef wait(job: str): ...", None),
        ("A file.", "A job file.", None),
    ],
    "sdk": [
        *OF_TYPES,
        ("def create", "def submit", "create(): is gone"),
        ("wait: bool", "block: bool", "create() > wait: is gone"),
        ("wait: bool", "project: str = '', wait: bool", "wait: its position has changed from 2 to 3"),
        ("queue: str | None = None, *", "*, queue: str | None = None", "queue: its position has changed"),
        ("str | None = None", "str = None", "queue: no longer accepts null"),
        ("False", "True", "wait: its default has changed"),
        ('key: str = ""', "key: str", "key: has become required"),
        ('key: str = ""', 'key: str = "", tenant: str', "tenant: is new, and required"),
        ("-> Job:", "-> Job | None:", "create(): may now give null"),
        ("LookupError", "ValueError", "Gone > is LookupError: is gone"),
        ("self.code", "self.kind", "Gone > code: is gone"),
        ("None, *", "None, project: str = '', *", None),
        ("# more methods", "def wait(self, job: str) -> Job: ...", None),
        ("_private", "_hidden", None),
    ],
}


@pytest.mark.filterwarnings("ignore:The 'alias' attribute")  # FastAPI's own, on a body whose model is built late
@pytest.mark.parametrize(
    ("program", "old", "new", "complaint"), [(name, *case) for name, cases in CASES.items() for case in cases]
)
def test_a_break_is_named_and_an_addition_is_not(program, old, new, complaint, monkeypatch):
    source, read = PROGRAMS[program]
    assert source.count(old) == 1

    def facts_of(text):
        monkeypatch.setitem(sys.modules, "trainshed.sample", module := types.ModuleType("trainshed.sample"))
        exec(IMPORTS + text, vars(module))
        return read(module)

    found = breaks(facts_of(source), facts_of(source.replace(old, new)))
    assert any(complaint in line for line in found) if complaint else found == [], found


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, {"type": ["null", "string"], "default": None}),
        ({"const": "a", "type": "string"}, {"enum": ["a"]}),
        ({"$ref": "#/$defs/Level"}, {"allOf": [{"$ref": "#/$defs/Level"}]}),
        ({"$ref": "#/$defs/Level"}, {"oneOf": [{"const": "high"}, {"const": "low"}]}),
        ({"$ref": "#/$defs/Role"}, {"$ref": "#/$defs/Role-Input"}),
        ({"type": "object"}, {"type": "object", "additionalProperties": True, "default": {}}),
        ({"anyOf": [{"type": "number", "maximum": 9}]}, {"anyOf": [{"type": "number"}], "maximum": 9.0}),
    ],
)
def test_how_a_library_spells_a_schema_does_not_count(one, other):
    role = {"properties": {"replicas": {"type": "integer"}}}
    defined = {"Level": {"enum": ["low", "high"]}, "Role": role, "Role-Input": role}
    first, second = (input_facts("spec", {"properties": {"key": each}, "$defs": defined}) for each in (one, other))
    assert first == second
