"""A job file's bytes -> plain data, with the line of every field.

The values are built here from the parser's nodes, because a stock loader keeps no lines, expands aliases without
bound, and turns the text `007` into 7.
"""

import codecs
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.located import JobFile
from trainshed.spec.parse import MAX_DEPTH, MAX_SPEC_BYTES

Path = tuple[str, ...]

_TAG = "tag:yaml.org,2002:"
_MAX_VALUES = 50_000
#: Scalars in and under these keys stay as written: `PYTHON_VERSION: 3.10` is not 3.1.
_TEXT_KEYS = {
    "name",
    "project",
    "queue",
    "command",
    "args",
    "boot_file",
    "working_dir",
    "requirements",
    "annotations",
    "env",
    "code",
    "model",
    "baseline",
    "dataset",
    "finetune_job",
    "algorithm",
    "image",
    "code_name",
    "pool",
    "flavor",
    "environment",
    "secrets",
}
_TEXT_COLLECTIONS = ("command", "args", "requirements", "annotations", "env", "secrets")
_ODD_SPACE = re.compile(r"(?m)(^ *|^ *[\w.-]+:)[\u00a0\u3000]")
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})")


def read_job_file(content: bytes, name: str) -> JobFile:
    """Reads YAML 1.2, and so JSON."""
    root = _compose(decode_job_file(content, name), name)
    builder = _Builder(JobFile(name))
    builder.file.data = {} if root is None else builder.build(root, ())
    return builder.file


def read_setting(assignment: str) -> tuple[str, Any]:
    """`parameters.epochs=3` -> the path and the value, read as the same line in a job file would be."""
    path, equals, text = assignment.partition("=")
    if not equals or not all(path.split(".")):
        raise InvalidInput(f"--set {assignment!r} is not PATH=VALUE, such as --set parameters.epochs=2.", field="set")
    parts = tuple(path.split("."))
    if path in _TEXT_KEYS and text in ("", "null"):
        return path, None
    if parts[0] in _TEXT_KEYS and not (path in _TEXT_COLLECTIONS and text.startswith(("[", "{"))):
        return path, text
    node = _compose(text, f"--set {path}")
    return path, None if node is None else _Builder(JobFile(f"--set {path}")).build(node, parts)


def decode_job_file(content: bytes, name: str) -> str:
    if len(content) > MAX_SPEC_BYTES:
        raise TooLarge(f"{name} is larger than 1 MiB, the limit for a job file. Move data into files of their own.")
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return content.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"This is not UTF-8 text. Save the file as UTF-8 ({name}, line {line})") from None


def _compose(text: str, name: str) -> Node | None:
    try:
        root: Node | None = YAML(typ="safe", pure=True).compose(text)
        return root
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        if "\t" in text.split("\n")[mark.line] and "\\t" in problem:
            problem = "it does not allow a tab here. Use spaces"
        line = mark.line + 1
        # The parser takes such a space for a letter, and may stumble only on the next line.
        if (odd := _ODD_SPACE.search(text)) and line - 1 <= (odd_line := text.count("\n", 0, odd.end()) + 1) <= line:
            problem, line = "this line has a no-break or wide space, as pasted text often has. Retype it", odd_line
        language = "JSON" if name.lower().endswith(".json") else "YAML"
        raise InvalidInput(f"Not valid {language}: {problem} ({name}, line {line})") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InvalidInput(f"Remove the control character U+{error.character:04X} ({name}, line {line})") from None
    except RecursionError:
        raise InvalidInput(f"{name} is nested more than {MAX_DEPTH} levels deep.") from None
    except (YAMLError, ValueError, AssertionError) as error:  # the last two: a bad escape, an unknown %YAML version
        raise InvalidInput(f"Not valid YAML: {error} ({name})") from None


class _Builder:
    def __init__(self, file: JobFile) -> None:
        self.file = file
        self._values = 0
        self._characters = 0

    def build(self, node: Node, path: Path, depth: int = 0) -> Any:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, ScalarNode) else 0
        if self._values > _MAX_VALUES or self._characters > MAX_SPEC_BYTES:
            problem = f"the file expands to more than {_MAX_VALUES:,} values or 1 MiB. Use fewer aliases"
            raise self._refuse(node, path[:1], problem)
        if depth > MAX_DEPTH:
            raise self._refuse(node, path[:1], f"is nested more than {MAX_DEPTH} levels deep, or contains itself")
        if not str(node.tag).startswith(_TAG) or str(node.tag).startswith(_TAG + "python"):
            raise self._refuse(node, path, f"the tag {node.tag} is not supported. Quote a text that starts with '!'")
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth)
        if isinstance(node, SequenceNode):
            return [self.build(item, (*path, str(index)), depth + 1) for index, item in enumerate(node.value)]
        return _scalar(node, path)

    def _mapping(self, node: MappingNode, path: Path, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):
                raise self._refuse(key_node, path, "a key must be text. Quote a text that starts with '{' or '['")
            key = _join_surrogates(key_node.value)
            self._characters += len(key)
            if key in first_lines:
                problem = f"is given twice, first on line {first_lines[key]}. Remove one"
                raise self._refuse(key_node, (*path, key), problem)
            first_lines[key] = key_node.start_mark.line + 1
            if key_node.tag != _TAG + "merge":
                self.file.lines[".".join((*path, key))] = first_lines[key]
                own[key] = self.build(value_node, (*path, key), depth + 1)
                continue
            for source in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                if not isinstance(source, MappingNode):
                    raise self._refuse(source, path, "`<<` merges mappings only")
                merged = self.build(source, path, depth + 1) | merged
        return merged | own

    def _refuse(self, node: Node, path: Path, problem: str) -> InvalidInput:
        dotted = ".".join(path)
        where = f"({self.file.name}, line {node.start_mark.line + 1})"
        return InvalidInput(f"{dotted}: {problem} {where}" if dotted else f"{problem} {where}", field=dotted or None)


def _scalar(node: Node, path: Path) -> Any:
    kind, text = str(node.tag).removeprefix(_TAG), _join_surrogates(node.value)
    is_text = bool(path) and path[0] in _TEXT_KEYS
    if kind == "null" and not (is_text and len(path) > 1):
        return None
    if is_text:
        return text
    if kind == "bool":
        return text.lower() == "true"
    if kind == "int" and _DECIMAL.fullmatch(text):
        return int(text.replace("_", ""))
    if kind == "float":
        try:
            return float(text.replace("_", ""))
        except ValueError:  # .inf and .nan, which JSON cannot carry
            return text
    return text


def _join_surrogates(text: str) -> str:
    # JSON writes an emoji as two \u escapes, which the YAML reader leaves apart.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
