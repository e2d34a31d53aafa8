"""The public surfaces, and their snapshots. Running this records them anew."""

import ast
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import trainshed
from tests.promises.compatibility import breaks
from tests.promises.python_facts import cli_facts, sdk_facts
from tests.promises.schema_facts import input_facts, openapi_facts, without_prose
from trainshed.api.app import create_app
from trainshed.api.schemas import AsWritten, describe_api
from trainshed.cli.tree import command_tree
from trainshed.diagnosis.causes import CAUSES
from trainshed.settings import Settings

SNAPSHOTS = Path(__file__).with_name("snapshots")


@dataclass(frozen=True)
class Surface:
    name: str
    #: Gives today's snapshot.
    describe: Callable[[], dict]
    facts_in: Callable[[dict], dict] = dict

    def file(self, folder):
        return folder / f"{self.name}.json"

    def breaks(self, folder=SNAPSHOTS):
        old, new = self.file(folder).read_text(), json.dumps(self.describe())
        return breaks(self.facts_in(json.loads(old)), self.facts_in(json.loads(new)))


def _openapi():
    """The job file's keys are those of the body of POST /jobs."""
    return without_prose(describe_api(create_app(MagicMock()))) | {"info": {"title": "Trainshed", "version": "1"}}


def _codes():
    """Those that programs are told to go by: an error's `code`, and the `cause` of a failure."""
    errors = set()
    for file in Path(trainshed.__file__).parent.rglob("*.py"):
        if "code=" in (source := file.read_text()) or "default_code" in source:
            errors.update(*map(_error_codes_in, ast.walk(ast.parse(source))))
    return {f"error {code}": {} for code in errors} | {f"cause {code}": {} for code in CAUSES}


def _error_codes_in(node):
    is_default = isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == "default_code"
    is_code = is_default or (isinstance(node, ast.keyword) and node.arg == "code")
    return [node.value.value] if is_code and isinstance(getattr(node.value, "value", None), str) else []


SURFACES = (
    Surface("openapi", _openapi, openapi_facts),
    Surface("cli", lambda: cli_facts(command_tree())),
    Surface("sdk", sdk_facts),
    Surface(
        "settings",
        lambda: without_prose(Settings.model_json_schema(schema_generator=AsWritten)),
        partial(input_facts, "settings"),
    ),
    Surface("codes", _codes),
)


def record(surfaces=SURFACES, folder=SNAPSHOTS):
    """Promises whatever has been added, unless anything broke."""
    folder.mkdir(exist_ok=True)
    if broken := [line for each in surfaces if each.file(folder).exists() for line in each.breaks(folder)]:
        sys.exit("\n  ".join(["Nothing was recorded, since this would break programs:", *broken]))
    for surface in surfaces:
        surface.file(folder).write_text(_laid_out(surface.describe()) + "\n")


def _laid_out(node, indent=""):
    """JSON with sorted keys, where whatever is short stays on one line."""
    if len(line := json.dumps(node, sort_keys=True)) <= 150 or not isinstance(node, dict | list):
        return line
    inner = indent + " "
    if isinstance(node, list):
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in node) + f"\n{indent}]"
    entries = (f"{inner}{json.dumps(key)}: {_laid_out(node[key], inner)}" for key in sorted(node))
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


if __name__ == "__main__":
    record()
