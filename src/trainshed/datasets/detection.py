"""Recognises the form of a file from its first rows, or says which `--map` it needs."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from trainshed.datasets.layout import LIST_ROW_KEY, Column, Layout, fields_of
from trainshed.datasets.mapping import list_columns, map_flag
from trainshed.datasets.rows import Fields, InvalidRow, Row, column_key, is_blank, shown
from trainshed.datasets.turns import read_turns
from trainshed.datasets.values import as_boolean
from trainshed.spec.errors import InvalidInput

_FORM_BY_CONVERSATION_KEY = {
    "messages": "messages",
    "conversations": "sharegpt",
    "conversation": "sharegpt",
    LIST_ROW_KEY: "dialogue",
}
_FORM_BY_USUAL_PAIR = {
    ("instruction", "output"): "alpaca",
    ("prompt", "completion"): "prompt_completion",
    ("question", "answer"): "question_answer",
}
_PROMPT_KEYS = ("instruction", "prompt", "question", "query")
_DETAIL_KEYS = ("input", "context")
_RESPONSE_KEYS = ("output", "completion", "answer", "response")
_PAIR_KEYS = (("chosen", "rejected"), ("chosen_response", "rejected_response"))
_SYSTEM_KEYS = ("system", "system_prompt")
_SETTING_KEYS = (*_SYSTEM_KEYS, "history", "tools")

KNOWN_KEYS = frozenset(
    (*_FORM_BY_CONVERSATION_KEY, *_PROMPT_KEYS, *_DETAIL_KEYS, *_RESPONSE_KEYS, *_SETTING_KEYS, "label", "kto_tag")
).union(*_PAIR_KEYS)

_SAMPLE_ROWS = 1000
_SAMPLE_COLUMNS = 1000
_NAME_CHARS = 1000


@dataclass
class Sample:
    """What the first rows show. The rows themselves are not kept: each may be large."""

    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)  # the name as written, by its key
    filled: set[str] = field(default_factory=set)  # keys that hold something in at least one row
    lists_of_objects: set[str] = field(default_factory=set)
    boolean_labels: int = 0
    other_labels: int = 0
    answered: int = 0  # conversations that end on the assistant's turn
    unanswered: int = 0

    def first(self, *keys: str) -> Column | None:
        return next((Column(key, key) for key in keys if key in self.columns), None)

    def present(self, *keys: str) -> list[str]:
        return [key for key in keys if key in self.columns]


def take_sample(rows: Iterable[Row]) -> Sample:
    sample = Sample()
    for row in islice((row for row in rows if isinstance(row.value, dict | list)), _SAMPLE_ROWS):
        sample.rows += 1
        _note_columns(sample, row.value if isinstance(row.value, dict) else {LIST_ROW_KEY: row.value})
        # The import proper reports invalid rows.
        with suppress(InvalidRow):
            _note_label(sample, fields_of(row.value))
        with suppress(InvalidRow):
            _note_ending(sample, fields_of(row.value))
    return sample


def detect_layout(sample: Sample, filename: str) -> Layout:
    layout = _pairs(sample) or _conversations(sample) or _exchanges(sample) or _prompts(sample)
    if layout is None:
        raise _unsure(sample, filename)
    has_labels = "kto_tag" in sample.filled or (
        sample.boolean_labels > 0 and sample.boolean_labels >= sample.other_labels
    )
    if layout.kind == "examples" and has_labels:
        layout = replace(layout, form="kto", kind="labelled", label=sample.first("kto_tag", "label"))
    # These are optional, so they may first occur long after the sample.
    return replace(
        layout,
        system=sample.first(*_SYSTEM_KEYS) or Column("system", "system"),
        history=Column("history", "history"),
        tools=Column("tools", "tools"),
    )


def guess_mapping(sample: Sample) -> dict[str, str]:
    """One to start from, where the form is unclear."""
    others = [key for key in sample.columns if key in sample.filled and key != "id" and not key.endswith("_id")]
    prompt = next(iter(_prompt_keys(sample) or others), None)
    response = next((key for key in sample.present(*_RESPONSE_KEYS) + others if key != prompt), None)
    return {part: sample.columns[key] for part, key in (("prompt", prompt), ("response", response)) if key}


def _note_columns(sample: Sample, values: dict[str, object]) -> None:
    for name, value in values.items():
        key = column_key(name)
        if key not in sample.columns and (len(sample.columns) >= _SAMPLE_COLUMNS or len(name) > _NAME_CHARS):
            continue
        sample.columns.setdefault(key, name)
        if not is_blank(value):
            sample.filled.add(key)
        if isinstance(value, list) and value and isinstance(value[0], dict):
            sample.lists_of_objects.add(key)


def _note_label(sample: Sample, fields: Fields) -> None:
    """A column called label may just as well hold topics, so its values decide whether it is KTO's."""
    try:
        if not is_blank(label := fields.get("label")):
            as_boolean(label, "label")
            sample.boolean_labels += 1
    except InvalidRow:
        sample.other_labels += 1


def _note_ending(sample: Sample, fields: Fields) -> None:
    if column := sample.first(*_FORM_BY_CONVERSATION_KEY):
        turns = read_turns(column.read(fields), column.name, fields)
        if turns and turns[-1]["role"] == "assistant":
            sample.answered += 1
        elif turns:
            sample.unanswered += 1


def _pairs(sample: Sample) -> Layout | None:
    for chosen, rejected in _PAIR_KEYS:
        if chosen in sample.columns and rejected in sample.columns and {chosen, rejected} & sample.filled:
            layout = Layout("preference", "pairs", pair=(Column(chosen, chosen), Column(rejected, rejected)))
            if sample.unanswered > sample.answered:
                return replace(layout, messages=sample.first(*_FORM_BY_CONVERSATION_KEY))
            prompts = _prompt_keys(sample)
            return _with_prompt(layout, prompts[0]) if len(prompts) == 1 else layout
    return None


def _conversations(sample: Sample) -> Layout | None:
    messages = sample.first(*_FORM_BY_CONVERSATION_KEY)
    # A column of this name that holds no turns is just a column, if the file makes sense without it.
    if messages is None or (not sample.answered and not sample.unanswered and _exchanges(sample)):
        return None
    layout = Layout(_FORM_BY_CONVERSATION_KEY[messages.key], "examples", messages=messages)
    if sample.answered or not sample.unanswered:
        return layout
    if response := sample.first(*_RESPONSE_KEYS):
        return replace(layout, response=response)
    return replace(layout, form="prompts", kind="prompts")


def _exchanges(sample: Sample) -> Layout | None:
    pairs = [(prompt, response) for prompt in _prompt_keys(sample) for response in sample.present(*_RESPONSE_KEYS)]
    pairs = [pair for pair in pairs if pair in _FORM_BY_USUAL_PAIR] or pairs
    if len(pairs) != 1:
        return None
    prompt, response = pairs[0]
    form = _FORM_BY_USUAL_PAIR.get(pairs[0], "prompt_completion")
    return _with_prompt(Layout(form, "examples", response=Column(response, response)), prompt)


def _prompts(sample: Sample) -> Layout | None:
    layout = Layout("prompts", "prompts")
    if "turns" in sample.columns and "turns" not in sample.lists_of_objects and not _prompt_keys(sample):
        return replace(layout, questions=sample.first("turns"))
    prompts = _prompt_keys(sample)
    # Any column but an id might hold the replies.
    others = {key for key in sample.filled if key != "id" and not key.endswith("_id")}
    if len(prompts) != 1 or others - {*prompts, *_DETAIL_KEYS, *_SETTING_KEYS}:
        return None
    return _with_prompt(layout, prompts[0])


def _prompt_keys(sample: Sample) -> list[str]:
    return sample.present(*_PROMPT_KEYS) or sample.present("input")


def _with_prompt(layout: Layout, key: str) -> Layout:
    details = tuple(Column(detail, detail) for detail in _DETAIL_KEYS if detail != key)
    return replace(layout, prompt=Column(key, key), details=details)


def _unsure(sample: Sample, filename: str) -> InvalidInput:
    if sample.rows == 1 and sample.lists_of_objects:
        inner = shown(sample.columns[min(sample.lists_of_objects)])
        return InvalidInput(
            f"{filename} is one object, with a list under {inner}. Save that list alone, or one record a line.",
            code="unknown_form",
            field="file",
        )
    flags = [map_flag(part, column) for part, column in ({"prompt": "COLUMN"} | guess_mapping(sample)).items()]
    return InvalidInput(
        f"Cannot tell which columns of {filename} hold the prompt and the response. Its columns are "
        f"{list_columns(sample.columns)}. Name them, for example: {' '.join(flags)}",
        code="unknown_form",
        field="mapping",
    )
