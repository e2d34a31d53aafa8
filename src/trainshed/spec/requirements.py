"""`requirements:`, as lines of a pip requirements file."""

import re
from typing import Annotated, Any

from pydantic import PlainValidator

MAX_REQUIREMENTS = 5000

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(-[erc]|--editable|--requirement|--constraint|-f|--find-links)[\s=]*")
_NAME_AT = re.compile(r"[\w.\[\], -]+@\s*(?=file:|[./~])")
_LOCAL_PATH = re.compile(r"[./~]|file:|[\w.-]+/|[\w.+-]+\.(whl|zip|tar\.gz)(\s|$)")


def logical_lines(text: str) -> list[str]:
    """Without comments and empty lines, and with continued lines joined."""
    joined = "\n".join(_COMMENT.sub("", line) for line in text.splitlines()).replace("\\\n", " ")
    return [" ".join(line.split()) for line in joined.split("\n") if line.strip()]


def _names_local_path(line: str) -> bool:
    if option := _OPTION.match(line):
        return not re.search(r"(https?|ssh|git)://", line[option.end() :])
    named = _NAME_AT.match(line)
    return bool(_LOCAL_PATH.match(line[named.end() if named else 0 :]))


def _read_requirements(value: Any) -> list[str] | str:
    if isinstance(value, str) and value.strip() and "\n" not in value:
        return value
    if not isinstance(value, list | str) or not all(isinstance(line, str) for line in value):
        raise ValueError("must be a list of packages, such as [numpy, tqdm==4.67.1], or the name of a file")
    lines = logical_lines(value if isinstance(value, str) else "\n".join(value))
    if len(lines) > MAX_REQUIREMENTS:
        raise ValueError(f"there are {len(lines):,} lines, and the most is {MAX_REQUIREMENTS:,}")
    for line in filter(_names_local_path, lines):
        raise ValueError(
            f"{line[:100]!r} names a local path, and the environment is built apart from the job's files. "
            "Name a package or an address, or install it in the command: pip install --target DIR PATH"
        )
    return lines


#: Text of one line is a file's name. The client replaces it with the file's lines.
Requirements = Annotated[list[str] | str, PlainValidator(_read_requirements, json_schema_input_type=list[str] | str)]
