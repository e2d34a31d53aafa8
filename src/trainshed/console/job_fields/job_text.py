"""Settings as YAML, written so that the reader of job files gets them back."""

import io
import json
import re
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from trainshed.console.job_fields.settings import Settings
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import any_case
from trainshed.spec.jobfile import read_job_file, read_setting


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Representer.add_representer(str, _Representer.represent_text)


def job_as_text(job: Settings) -> str:
    yaml, written = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, False, 2**20
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(job, written)
    # The YAML writer loses a few odd characters, such as U+0085.
    return written.getvalue() if reads_as(written.getvalue(), job) else json.dumps(job, indent=2) + "\n"


def reads_as(text: str, job: Settings) -> bool:
    with suppress(InvalidInput, UnicodeError):
        return bool(read_job_file(text.encode(), "job.yaml").data == job)
    return False


def job_of_file(content: bytes, name: str, kind: str) -> Settings:
    """It need not be a valid job: the form shows what is wrong with it."""
    job = read_job_file(content, name).data
    if not isinstance(job, dict):
        raise InvalidInput(f"{name} is not a mapping of keys to values, such as `kind: {kind}`.")
    if half := re.search("[\ud800-\udfff]", json.dumps(job, ensure_ascii=False)):  # no page could be sent it
        raise InvalidInput(f"{name} holds {half[0]!a}, which is half a character. Write it whole, or remove it.")
    if any_case(job.get("kind") or kind) != kind:
        raise InvalidInput(f"{name} is of the kind {str(job['kind'])[:40]!r}. Load it into the form for that kind.")
    return job if job.get("kind") or job.get("algorithm") else {"kind": kind, **job} | {"kind": kind}


def value_as_text(value: Any) -> str:
    """On one line. Text is quoted only where it would be read as something else."""
    if isinstance(value, str) and value.isprintable() and value_of_text(value) == value:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def value_of_text(text: str) -> Any:
    """A number, true, false, null, [a list], {a: mapping} or "quoted text". Anything else is the text itself."""
    with suppress(InvalidInput):
        value = read_setting(f"value={text}")[1]
        is_marked = text.lstrip().startswith(("[", "{", '"')) or text.strip() == "null"
        if is_marked or (isinstance(value, int | float) and len(text.split()) == 1):
            return value
    return text
