"""The tokenizer, chat template and stop tokens of an export: those that the model was trained with."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from .chat_format import SETTINGS_FILE, ChatFormat, read_format_settings
from .errors import JobError
from .modelfile import modelfile
from .output import say, sentence
from .output_folder import write_json
from .portable import portable_tokenizer_config, rewrite
from .records import Row

_CONVERSATIONS = (
    ("user", "My card was charged twice for one order. What should I do?", "assistant", "Ask the shop for a refund."),
    ("user", "用一句话介绍长江。", "assistant", "长江是中国最长的河流。"),
    ("system", "Answer in one word.", "user", "What is 17 + 25?", "assistant", "42"),
    ("user", "Name a colour.", "assistant", "Green.", "user", "Now in Python:", "assistant", "print('green')"),
)
_ROWS = [
    Row(line, {"messages": [{"role": role, "content": text} for role, text in zip(c[::2], c[1::2], strict=True)]})
    for line, c in enumerate(_CONVERSATIONS, 1)
]
#: A key in the file of settings: the tokenizer's template may have been replaced, and need not be the base's any more.
_EXPORTED = "exported_by_trainshed"
_NO_THINKING = "{%- set enable_thinking = enable_thinking | default(false) -%}"


def trained_format(base: Path, weights: Path, template: str | None, *, trust_remote_code: bool) -> ChatFormat:
    """`weights` is the adapter, or else the base again. `template` is for weights that do not record theirs."""
    tokenizer = _load(weights if (weights / "tokenizer_config.json").exists() else base, trust_remote_code)
    is_recorded = (weights / SETTINGS_FILE).exists()
    is_as_trained = is_recorded and weights != base and _EXPORTED not in (weights / SETTINGS_FILE).read_text()
    settings = read_format_settings(weights) if is_recorded or template is None else {"template": template}
    if "template" not in settings:
        if not isinstance(tokenizer.chat_template, str):
            raise JobError("The model has no chat template. Name one of LLaMA-Factory's with `template`.", "template")
        if is_as_trained and _load(base, trust_remote_code).chat_template != tokenizer.chat_template:
            raise JobError(
                "The base has another chat template than the adapter was trained with. Use the base as it was then.",
                "base",
            )
    known = len(tokenizer)
    chat = ChatFormat("the model", tokenizer, settings)
    if len(tokenizer) > known:
        raise JobError(f"The template '{chat.name}' has tokens that this model lacks. Name its own.", "template")
    if is_recorded or template is not None:
        _adopt_trained_template(chat)
    return chat


def save_format(chat: ChatFormat, base: Path, weights: Path, folder: Path) -> None:
    if (weights / SETTINGS_FILE).exists():
        write_json(folder / SETTINGS_FILE, read_format_settings(weights) | {_EXPORTED: True})
    chat.tokenizer.save_pretrained(folder)
    is_whole = (folder / "tokenizer.json").exists()
    rewrite(
        folder / "tokenizer_config.json",
        lambda config: portable_tokenizer_config(config, chat.tokenizer.chat_template, is_whole=is_whole),
    )
    # Ollama and llama.cpp read SentencePiece's own file, which transformers 5 no longer writes.
    if (base / "tokenizer.model").is_file() and not (folder / "tokenizer.model").exists():
        shutil.copyfile(base / "tokenizer.model", folder / "tokenizer.model")

    def with_stop_tokens(config: dict[str, Any]) -> dict[str, Any]:
        chat.add_stop_tokens(config.get("eos_token_id"))
        config = {name: value for name, value in config.items() if name != "_from_model_config"}
        return config | {"eos_token_id": sorted(chat.stop_token_ids), "pad_token_id": chat.tokenizer.pad_token_id}

    if (base / "generation_config.json").is_file():
        shutil.copyfile(base / "generation_config.json", folder / "generation_config.json")
    rewrite(folder / "generation_config.json", with_stop_tokens)


def ollama_modelfile(chat: ChatFormat) -> str:
    """After `save_format`, which adds the model's own stop tokens to the template's."""
    tokenizer = chat.tokenizer
    adds_start = tokenizer.encode("")[:1] == [tokenizer.bos_token_id]
    return modelfile(partial(_prompt, tokenizer), stop_tokens(chat), tokenizer.bos_token if adds_start else "")


def stop_tokens(chat: ChatFormat) -> list[str]:
    return list(chat.tokenizer.convert_ids_to_tokens(sorted(chat.stop_token_ids)))


def sample_tokens(tokenizer: Any) -> list[list[int]]:
    """Each sample's prompt as a server would make it, and then its answer."""
    prompts = ((_prompt(tokenizer, row.prompt), row.record["messages"][-1]["content"]) for row in _ROWS)
    if not (texts := [prompt + answer for prompt, answer in prompts if prompt is not None]):
        raise JobError("The model's chat template refuses every prompt. Name another with `template`.", "template")
    return [tokenizer.encode(text, add_special_tokens=False) for text in texts]


def check_saved_format(chat: ChatFormat, folder: Path, *, trust_remote_code: bool) -> None:
    if sample_tokens(_load(folder, trust_remote_code)) != sample_tokens(chat.tokenizer):
        raise JobError("The exported tokenizer makes other tokens of a prompt than the trained one. Nothing is kept.")


def _prompt(tokenizer: Any, messages: list[dict[str, str]]) -> str | None:
    try:
        return str(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))
    except TemplateError:  # some take no system message
        return None


def _adopt_trained_template(chat: ChatFormat) -> None:
    """Training follows LLaMA-Factory's template and servers the tokenizer's, so the two must say the same."""
    own = chat.tokenizer.chat_template
    try:
        written = chat.template._get_jinja_template(chat.tokenizer)
    except ValueError:
        written = None
    for template in filter(None, (own, own and _NO_THINKING + own, written)):
        chat.tokenizer.chat_template = template
        if not any(map(chat.departs_from_tokenizer, _ROWS)):
            if template is not own:
                say("The tokenizer's chat template is replaced by the one that the model was trained with.")
            return
    raise JobError(
        f"No chat template gives the prompts that the model was trained on with the template '{chat.name}', so a "
        "server would prompt it differently. Train with another: overrides: {template: NAME}.",
        "template",
    )


def _load(folder: Path, trust_remote_code: bool) -> Any:
    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except (OSError, ValueError) as error:
        raise JobError(f"The tokenizer cannot be loaded: {sentence(error)[:300]}. Check the model's files.") from error
