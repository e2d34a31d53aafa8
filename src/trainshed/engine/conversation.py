"""Turns a canonical record into the strictly alternating turns that LLaMA-Factory's templates take."""

import json
from dataclasses import dataclass
from typing import Any

from .errors import UnsuitableDataset
from .records import Row

_SIDES = (("user", "observation"), ("assistant", "function"))


@dataclass(frozen=True)
class Conversation:
    """`turns` use LLaMA-Factory's roles. `tools` is JSON text. An empty `system` or `tools` means none."""

    system: str
    turns: list[dict[str, str]]
    tools: str


def to_conversation(row: Row, tool_call_words: tuple[str, str]) -> Conversation:
    """Convert a row, refusing one that LLaMA-Factory would drop with no more than a warning.

    `tool_call_words` are the marks by which the template tells a turn's calls from its text.
    """
    system = ""
    turns: list[dict[str, str]] = []
    for number, message in enumerate(row.record["messages"], start=1):
        role, content = message["role"], message.get("content") or ""
        if role == "system" and number == 1:
            system = content
            continue
        if role == "tool":
            role = "observation"
            # Parallel calls are answered by several turns in a row.
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += "\n" + content
                continue
        elif role == "assistant" and message.get("tool_calls"):
            role = "function"
            calls = json.dumps([_call(call) for call in message["tool_calls"]], ensure_ascii=False)
            content += tool_call_words[0] + calls + tool_call_words[1]
        if role not in _SIDES[len(turns) % 2]:
            expected = "an assistant" if len(turns) % 2 else "a user or tool"
            raise UnsuitableDataset(
                f"Row {row.line} of the dataset cannot be used: turn {number} is by '{message['role']}' where "
                f"{expected} turn must come. Make the turns alternate, or remove the row."
            )
        turns.append({"role": role, "content": content})
    tools = [_tool(tool) for tool in row.record.get("tools") or []]
    return Conversation(system, turns, json.dumps(tools, ensure_ascii=False) if tools else "")


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function", call)
    arguments = function.get("arguments", {})
    # OpenAI's form holds the arguments as JSON text, which the template would quote a second time.
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except ValueError:
            arguments = function["arguments"]
    return {"name": function["name"], "arguments": arguments}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Spell out an empty list of parameters: OpenAI's form may leave it out, and LLaMA-Factory's may not."""
    function = tool.get("function", tool)
    parameters = function.get("parameters") or {"type": "object"}
    function = function | {"parameters": parameters | {"properties": parameters.get("properties", {})}}
    return tool | {"function": function} if "function" in tool else function
