"""One row as a canonical record."""

from typing import Any

from trainshed.datasets.layout import Column, Layout, Source
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import Fields, InvalidRow, is_blank
from trainshed.datasets.turns import Message, check_turns, is_turn, message, read_tools, read_transcript, read_turns
from trainshed.datasets.values import as_boolean, as_list, as_text

_MEDIA_KEYS = ("images", "videos", "audios")


def build_record(fields: Fields, layout: Layout, notes: Notes) -> dict[str, Any]:
    """Raises `InvalidRow` if the row cannot be trained on as it stands."""
    if layout.form != "mapped":
        _refuse_media(fields)
    record = _pair_record(fields, layout, *layout.pair) if layout.pair else _plain_record(fields, layout, notes)
    if layout.instruction:
        first = next(turn for turn in record["messages"] if turn["role"] == "user")
        first["content"] = f"{layout.instruction}\n{first['content']}"
    if layout.label:
        record["label"] = as_boolean(layout.label.read(fields), layout.label.name)
    if layout.tools and (tools := read_tools(layout.tools.read(fields))):
        record["tools"] = tools
    return record


def _refuse_media(fields: Fields) -> None:
    for key in _MEDIA_KEYS:
        if key in fields and not is_blank(fields.get(key)):
            raise InvalidRow(f"the record has {key}, and only text can be trained on")


def _plain_record(fields: Fields, layout: Layout, notes: Notes) -> dict[str, Any]:
    turns = _first_question(fields, layout.questions, notes) if layout.questions else _prompt(fields, layout)
    if layout.response:
        turns += _spoken(fields, layout.response, "assistant")
    messages = _in_setting(turns, fields, layout)
    check_turns(messages, last_role="user" if layout.kind == "prompts" else "assistant")
    return {"messages": messages}


def _pair_record(fields: Fields, layout: Layout, better: Source, worse: Source) -> dict[str, Any]:
    *shared, chosen = _side(fields, layout, better)
    *shared_too, rejected = _side(fields, layout, worse)
    if shared != shared_too:
        raise InvalidRow(f"{better.name} and {worse.name} differ before their last turn")
    if chosen == rejected:
        raise InvalidRow(f"{better.name} and {worse.name} are the same")
    # Where both sides are whole conversations, a prompt column only repeats their start.
    turns = shared if shared and shared[0]["role"] in ("system", "user") else _prompt(fields, layout) + shared
    if not turns:
        raise InvalidRow("the pair has no prompt; name its column with --map prompt=COLUMN")
    messages = _in_setting(turns, fields, layout)
    for reply in (chosen, rejected):
        check_turns([*messages, reply], last_role="assistant")
    return {"messages": messages, "chosen": chosen, "rejected": rejected}


def _side(fields: Fields, layout: Layout, source: Source) -> list[Message]:
    value = source.read(fields)
    if isinstance(value, str) and not (layout.prompt or layout.messages) and (turns := read_transcript(value)):
        return turns
    return _spoken(fields, source, "assistant")


def _prompt(fields: Fields, layout: Layout) -> list[Message]:
    if layout.messages:
        if turns := read_turns(layout.messages.read(fields), layout.messages.name, fields):
            return turns
        raise layout.messages.absence(fields)
    if layout.prompt is None:
        return []
    if _holds_turns(layout.prompt.read(fields)):
        return _spoken(fields, layout.prompt, "user")
    texts = [as_text(source.read(fields), source.name) for source in (layout.prompt, *layout.details)]
    if text := "\n".join(text for text in texts if text.strip()):
        return [message("user", text)]
    raise layout.prompt.absence(fields)


def _first_question(fields: Fields, column: Column, notes: Notes) -> list[Message]:
    questions = as_list(column.read(fields), column.name)
    if not questions:
        raise column.absence(fields)
    if len(questions) > 1:
        notes.add("Only the first question is used, as the others follow replies that are not given", repr(column.name))
    return [message("user", as_text(questions[0], f"the first of {column.name}"))]


def _spoken(fields: Fields, source: Source, role: str) -> list[Message]:
    """The turns that a source holds, of which there is at least one. Plain text is a turn of `role`."""
    value = source.read(fields)
    if _holds_turns(value):
        return read_turns(value, source.name, fields)
    text = as_text(value, source.name)
    if not text.strip():
        raise source.absence(fields)
    return [message(role, text)]


def _holds_turns(value: object) -> bool:
    return is_turn(value[0] if isinstance(value, list) and value else value)


def _in_setting(turns: list[Message], fields: Fields, layout: Layout) -> list[Message]:
    """Puts the system prompt and the history before the turns."""
    system = as_text(layout.system.read(fields), layout.system.name) if layout.system else ""
    history = read_turns(layout.history.read(fields), layout.history.name, fields) if layout.history else []
    messages = history + turns
    if messages[0]["role"] != "system":
        return [message("system", system), *messages] if system.strip() else messages
    if system.strip() and system != messages[0]["content"]:
        raise InvalidRow("the record has two different system prompts; remove one")
    return messages
