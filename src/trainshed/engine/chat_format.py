"""How rows become tokens. Training and evaluation both go through LLaMA-Factory's template, so they cannot differ."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from .conversation import Conversation, to_conversation
from .errors import JobError, UnsuitableDataset
from .records import Row
from .repairs import apply_repairs

SETTINGS_FILE = "chat_format.json"
_SETTINGS = ("template", "tool_format", "default_system", "enable_thinking", "preserve_thinking")
_NAME_A_TEMPLATE = "name one of LLaMA-Factory's templates in the fine-tune: overrides: {template: NAME}"

Exchange = tuple[list[int], list[int]]
"""The tokens that the model is given, and those that it should answer with."""


def read_format_settings(weights: Path) -> dict[str, Any]:
    """The settings that an adapter or a model was trained with. One made elsewhere has none, and gets the defaults."""
    path = weights / SETTINGS_FILE
    # Whoever published the model wrote this file, and other parameters, such as `trust_remote_code`, are not theirs.
    return _format_settings(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}


def save_format_settings(weights: Path, arguments: Mapping[str, Any]) -> None:
    (weights / SETTINGS_FILE).write_text(json.dumps(_format_settings(arguments)) + "\n", encoding="utf-8")


def _format_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments[name] for name in _SETTINGS if arguments.get(name) is not None}


class ChatFormat:
    """A tokenizer with its template. Of `arguments`, LLaMA-Factory's, only those that shape the text are read."""

    def __init__(self, model: str, tokenizer: Any, arguments: Mapping[str, Any]) -> None:
        apply_repairs()
        from llamafactory.data import get_template_and_fix_tokenizer
        from llamafactory.data.template import ReasoningTemplate
        from llamafactory.hparams import DataArguments

        self.tokenizer = tokenizer
        settings = _format_settings(arguments)
        self.name: str = settings.get("template", "the tokenizer's own")
        if "template" not in settings and not isinstance(tokenizer.chat_template, str):
            raise JobError(
                f"The model '{model}' has no chat template. Choose an instruction-tuned model, or {_NAME_A_TEMPLATE}."
            )
        try:
            self.template = get_template_and_fix_tokenizer(tokenizer, DataArguments(**settings))
        except (ValueError, TemplateError) as error:
            raise JobError(
                f"No chat template could be set up for '{model}' ({str(error).rstrip('.')}). "
                f"To go on, {_NAME_A_TEMPLATE}."
            ) from error
        self._thinks = isinstance(self.template, ReasoningTemplate)
        self.stop_token_ids: set[int] = set(self.template.get_stop_token_ids(tokenizer))

    def add_stop_tokens(self, declared: int | list[int] | None) -> None:
        """A model's own `eos_token_id`."""
        self.stop_token_ids.update([declared] if isinstance(declared, int) else declared or [])

    def conversation(self, row: Row) -> Conversation:
        return to_conversation(row, self.template.tool_call_words)

    def exchanges(self, row: Row) -> list[Exchange]:
        """The row as it is trained on, before any cut."""
        *earlier, (given, answer) = self._encode(self.template.encode_multiturn, row)
        return [*earlier, (given, answer + [self.tokenizer.eos_token_id] * self.template.efficient_eos)]

    def last_exchange(self, row: Row) -> Exchange:
        prompt, answer = self._encode(self.template.encode_oneturn, row)
        return prompt, answer

    def prompt_ids(self, messages: list[dict[str, str]]) -> list[int]:
        """For a conversation that is no row of a dataset."""
        return self.last_exchange(Row(0, {"messages": [*messages, {"role": "assistant", "content": ""}]}))[0]

    def reference(self, row: Row) -> str:
        """The text that the model should answer with. For tool calls, that is the template's way of writing them."""
        turn = self.conversation(row).turns[-1]
        if turn["role"] == "function":
            return self.answer_text(self.last_exchange(row)[1])
        return self._without_thought(turn["content"])

    def answer_text(self, token_ids: list[int]) -> str:
        """The text up to the first stop token."""
        end = next((at for at, token in enumerate(token_ids) if token in self.stop_token_ids), len(token_ids))
        return self._without_thought(self.tokenizer.decode(token_ids[:end], clean_up_tokenization_spaces=False))

    def departs_from_tokenizer(self, row: Row) -> bool:
        """Whether the prompt differs from what the tokenizer's own template, which servers use, makes of it.

        LLaMA-Factory infers its template from a few probes of that one, and misreads some.
        """
        if not isinstance(self.tokenizer.chat_template, str):
            return False
        try:
            own = self.tokenizer.apply_chat_template(
                row.prompt, tools=row.record.get("tools"), add_generation_prompt=True, tokenize=False
            )
        except (TemplateError, TypeError):
            return True
        decode = self.tokenizer.decode
        return bool(decode(self.last_exchange(row)[0]) != decode(self.tokenizer.encode(own, add_special_tokens=False)))

    def _without_thought(self, text: str) -> str:
        return str(self.template.remove_thought(text)) if self._thinks else text

    def _encode(self, encode: Any, row: Row) -> Any:
        try:
            conversation = self.conversation(row)
            return encode(self.tokenizer, conversation.turns, conversation.system, conversation.tools)
        except (RuntimeError, KeyError, TypeError, AttributeError) as error:
            raise UnsuitableDataset(
                f"Row {row.line} of the dataset does not fit the chat template ({type(error).__name__}: "
                f"{str(error)[:200]}). Check its tools and tool calls, or remove the row."
            ) from error
