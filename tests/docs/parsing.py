"""Checks an example against the real CLI, spec, settings or chart, without running it."""

import ast
import json
import re
import shlex
from functools import cache

from typer.main import get_command

from tests.docs.pages import exchanges
from tests.harness import ROOT
from trainshed.cli.tree import command_tree
from trainshed.settings import Settings
from trainshed.spec.jobfile import read_job_file
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.parse import parse_input, parse_spec

PROGRAMS = ("trainshed", "shed")
_REST_OF = {"training": {"command": "python train.py"}, "evaluation": {"finetune_job": "ticket-sorter"}}


@cache
def cli():
    return get_command(command_tree())


def find_command(words):
    """The command that the first words name, and the words that are left."""
    command, words = cli(), list(words)
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        assert words[0] in command.commands, f"there is no command {words[0]!r} under {command.name or 'trainshed'!r}"
        command = command.commands[words.pop(0)]
    return command, words


def command_lines(script):
    """The arguments of each `trainshed` in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for command in re.split(r"\0[|&;<>()]+\0", "\0".join(["", *lexer, ""])):
            words = [word for word in command.split("\0") if word]
            while words and re.match(r"\w+=", words[0]):
                del words[0]
            if words and words[0] in PROGRAMS:
                yield words[1:]


def parse_command(words):
    command, rest = find_command(words)
    if not {"--help", "--version"} & set(rest):
        assert not hasattr(command, "commands"), f"{' '.join(words)!r} needs a further word"
        command.make_context(command.name, rest)


def check_mention(words):
    """A command in a sentence may leave its arguments out, and may be a synopsis."""
    words = [word.strip("[],") for word in words]
    command, _ = find_command(words[: next((n for n, w in enumerate(words) if not w.islower()), len(words))])
    known = {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
    for word in words[: words.index("--")] if "--" in words else words:
        assert not re.match(r"--?[a-z]", word) or word.partition("=")[0] in known, f"there is no option {word}"


def job_of(block):
    """A part of a job file is made whole."""
    data = read_job_file(block.text.encode(), block.place).data
    kind = block.marks.get("of", "training")
    return data if data.keys() & {"kind", "algorithm"} else {"kind": kind} | _REST_OF[kind] | data


def is_job_file(block):
    if block.language != "yaml" or block.marks.get("of") in ("settings", "chart"):
        return False
    return "skip" not in block.marks or block.text.startswith("kind:")


def _check_chart_keys(values, schema):
    for key, value in values.items():
        assert key in schema["properties"], f"the chart has no value {key!r}"
        if model := {"settings": Settings, "kubernetes": KubernetesSettings}.get(key):
            assert value.keys() <= model.model_fields.keys()
        elif "properties" in schema["properties"][key]:
            _check_chart_keys(value, schema["properties"][key])


def parse(block):
    """Returns whether there was anything of Trainshed's to check."""
    if is_job_file(block):
        return "algorithm" not in (job := job_of(block)) and bool(parse_spec(job))
    if block.language == "yaml":
        data = read_job_file(block.text.encode(), block.place).data
        if block.marks.get("of") == "settings":
            parse_input(Settings, data)
        elif block.marks.get("of") == "chart":
            _check_chart_keys(data, json.loads((ROOT / "deploy/helm/trainshed/values.schema.json").read_text()))
        return "of" in block.marks
    if block.language == "python":
        return bool(ast.parse(block.text))
    script = "\n".join(command for command, _ in exchanges(block)) if block.language == "console" else block.text
    commands = list(command_lines(script)) if block.language in ("sh", "console") else []
    for words in commands:
        parse_command(words)
    return bool(commands)
