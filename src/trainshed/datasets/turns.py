"""Turns of a conversation, however they are written, as messages in OpenAI's chat form."""

import re
from typing import Any

from trainshed.datasets.rows import Fields, InvalidRow, column_key, is_blank, shown
from trainshed.datasets.values import Number, as_boolean, as_list, as_text, describe

Message = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function"), "tool"),
}
_MAY_FOLLOW = {
    None: ("system", "user"),
    "system": ("user",),
    "user": ("assistant",),
    "assistant": ("user", "tool"),
    "tool": ("assistant", "tool"),
}
_TRANSCRIPT_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")


def message(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def is_turn(value: object) -> bool:
    return isinstance(value, dict) and any(column_key(name) in ("role", "from") for name in value)


def read_turns(value: object, name: str, row: Fields) -> list[Message]:
    """Reads a list whose items are turns, or whole exchanges: [prompt, reply] or {prompt, completion}."""
    messages: list[Message] = []
    for number, item in enumerate(as_list(value, name), 1):
        try:
            messages += _read_item(item, row)
        except InvalidRow as error:
            raise InvalidRow(f"{name}, turn {number}: {error}") from None
    return messages


def read_transcript(text: str) -> list[Message]:
    """Reads 'Human: ... Assistant: ...' with blank lines between the turns. Any other text gives no turns."""
    before, *rest = _TRANSCRIPT_SPEAKER.split(text)
    if before:
        return []
    return [message(_ROLES[speaker.lower()], said) for speaker, said in zip(rest[::2], rest[1::2], strict=True)]


def read_tools(value: object) -> list[Message]:
    return [_function(tool, "a tool") for tool in as_list(value, "tools")]


def check_turns(messages: list[Message], *, last_role: str) -> None:
    """Trainers drop a conversation whose speakers do not alternate, with no more than a line in a log."""
    previous = None
    for number, turn in enumerate(messages, 1):
        role = turn["role"]
        if role not in _MAY_FOLLOW[previous]:
            raise InvalidRow(f"{_misplaced(role, previous)} (turn {number})")
        if role in ("user", "assistant") and is_blank(turn["content"]) and "tool_calls" not in turn:
            raise InvalidRow(f"the {role}'s text is empty (turn {number})")
        previous = role
    if last_role == "assistant" and previous != "assistant":
        raise InvalidRow(f"last turn is not an assistant reply (turn {len(messages)})")
    if last_role == "user" and previous not in ("user", "tool"):
        raise InvalidRow(f"a prompt must end on the user's turn, and turn {len(messages)} is the {previous}'s")


def _misplaced(role: str, previous: str | None) -> str:
    if role == previous:
        return f"two {role} turns in a row"
    if previous is None:
        return f"the conversation starts with the {role}, not the user"
    return f"the {role}'s turn cannot follow the {previous}'s"


def _read_item(item: object, row: Fields) -> list[Message]:
    if isinstance(item, list) and len(item) == 2:
        return _exchange(*item)
    if not isinstance(item, dict):
        raise InvalidRow(f"it is {describe(item)}, not an object with role and content")
    fields = row.nested(item)
    if "role" in fields or "from" in fields:
        return [_read_turn(fields)]
    if "prompt" in fields:
        return _exchange(fields.get("prompt"), fields.get("completion" if "completion" in fields else "response"))
    raise InvalidRow("role is missing")


def _exchange(prompt: object, reply: object) -> list[Message]:
    return [message("user", as_text(prompt, "the prompt")), message("assistant", as_text(reply, "the reply"))]


def _read_turn(fields: Fields) -> Message:
    speaker = as_text(fields.get("role" if "role" in fields else "from"), "role")
    role = _ROLES.get(column_key(speaker))
    if role is None:
        raise InvalidRow(f"role {shown(speaker)} is not one of system, user, assistant and tool")
    content = fields.get("content" if "content" in fields else "value")
    if column_key(speaker) == "function_call":
        content, calls = None, content
    else:
        calls = (fields.get("tool_calls") or fields.get("function_call")) if role == "assistant" else None
    turn = message(role, _content(content))
    for key in ("name", "tool_call_id", "reasoning_content"):
        if text := as_text(fields.get(key), key):
            turn[key] = text
    if tool_calls := [_function(call, "a tool call") for call in as_list(calls, "tool_calls")]:
        turn["tool_calls"] = tool_calls
    if role == "assistant" and not _is_trained(fields):
        turn["weight"] = 0
    return turn


def _content(value: object) -> str:
    if not isinstance(value, list):
        return as_text(value, "content")
    return "".join(map(_part_text, value))


def _part_text(part: object) -> str:
    if not isinstance(part, dict):
        return as_text(part, "a part of content")
    kind = as_text(part.get("type", "text"), "the type of a part")
    if kind != "text" or "text" not in part:
        raise InvalidRow(f"content has a part that is not text ({shown(kind)}), and only text can be trained on")
    return as_text(part["text"], "a part of content")


def _is_trained(fields: Fields) -> bool:
    marks = {key: fields.get(key) for key in ("weight", "loss")}
    return all(as_boolean(mark, key) for key, mark in marks.items() if mark not in (None, Number("NaN")))


def _function(value: object, what: str) -> Message:
    """A tool or a call, unchanged but for OpenAI's wrapper, which ShareGPT leaves out."""
    if not isinstance(value, dict):
        raise InvalidRow(f"{what} is {describe(value)}, not an object")
    wrapped: Message = value if "function" in value else {"type": "function", "function": value}
    function = wrapped["function"]
    if not isinstance(function, dict) or not as_text(function.get("name"), f"the name of {what}"):
        raise InvalidRow(f"{what} names no function")
    return wrapped
