"""The part of a fine-tune's check that needs the tokenizer."""

from collections.abc import Mapping, Sequence
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from .chat_format import ChatFormat
from .errors import JobError
from .findings import Findings
from .memory import RowSize
from .model_source import Source
from .output import count, sentence
from .records import Row
from .training_data import as_trained

_ROWS_COMPARED_WITH_TOKENIZER = 50


def load_chat_format(source: Source, folder: Path, arguments: Mapping[str, Any]) -> ChatFormat:
    """Refuses a template whose special tokens the model has never seen."""
    from llamafactory.hparams import ModelArguments
    from llamafactory.model import load_tokenizer

    names = ("use_fast_tokenizer", "split_special_tokens", "add_tokens", "add_special_tokens")
    settings = {name: arguments[name] for name in names if name in arguments}
    try:
        model_arguments = ModelArguments(str(folder), trust_remote_code=source.trust_remote_code, **settings)
        tokenizer = load_tokenizer(model_arguments)["tokenizer"]
    except (OSError, ValueError) as error:
        raise JobError(
            f"The tokenizer of '{source.base}' cannot be loaded: {sentence(error.__cause__ or error)[:300]}. "
            "Choose a model that transformers supports.",
            "model",
        ) from error
    known = len(tokenizer)
    chat = ChatFormat(source.base, tokenizer, arguments)
    if len(tokenizer) > known and not arguments.get("resize_vocab"):
        strange = ", ".join(tokenizer.convert_ids_to_tokens(list(range(known, len(tokenizer)))))
        raise JobError(
            f"The template '{chat.name}' does not match the tokenizer of '{source.base}', which has no {strange}. "
            "Leave `template` out to use the tokenizer's own, or name the one made for this model.",
            "overrides.template",
        )
    return chat


def check_lengths(
    findings: Findings, rows: Sequence[Row], chat: ChatFormat, arguments: Mapping[str, Any], context_tokens: int | None
) -> list[RowSize]:
    """Count the rows that are cut, which LLaMA-Factory does without a word."""
    stage, cutoff_len = arguments["stage"], arguments["cutoff_len"]
    sizes, cut_lines, longest = [], [], 0
    shared: Any = None
    for row in rows:
        dialogues = [chat.exchanges(dialogue) for dialogue in row.dialogues(stage)]
        width = max(sum(len(given) + len(answer) for given, answer in each) for each in dialogues)
        answers = [sum(len(answer) for _, answer in (each if stage == "sft" else each[-1:])) for each in dialogues]
        longest = max(longest, width)
        if width > cutoff_len:
            cut_lines.append(row.line)
        written = arguments["max_new_tokens"] if stage == "ppo" else 0
        width = min(width, cutoff_len) + written
        trained = width if arguments.get("train_on_prompt") else min(max(answers), width)
        sizes.append(RowSize(width, width + (min(*answers, width) if len(answers) > 1 else 0), trained))
        opening = dialogues[0][0][0]
        shared = opening if shared is None else _common_start(shared, opening)
    findings.cut_share, findings.longest_row = len(cut_lines) / len(rows), longest
    if cut_lines:
        findings.warnings.append(
            f"cutoff_len {cutoff_len} cuts {len(cut_lines):,} of {count(len(rows), 'row')}, such as "
            f"row {min(cut_lines)}. Raise it to {longest} to keep them whole."
        )
    if context_tokens and min(longest, cutoff_len) > context_tokens and not arguments.get("rope_scaling"):
        findings.warnings.append(f"rows are longer than the model's context. Lower cutoff_len to {context_tokens}.")
    # Dropout keeps rows from sharing their beginning.
    saved = 0 if arguments.get("lora_dropout") else len(shared)
    return [RowSize(each.width, max(each.own - saved, 1), each.trained) for each in sizes]


def check_format(findings: Findings, rows: Sequence[Row], chat: ChatFormat, arguments: Mapping[str, Any]) -> None:
    findings.template = chat.name
    findings.example = [
        {"text": chat.tokenizer.decode([t for t, _ in run], clean_up_tokenization_spaces=False), "trained": trained}
        for trained, run in groupby(as_trained(rows[0], chat, arguments), key=lambda token: token[1])
    ]
    compared = (row.dialogues(arguments["stage"])[0] for row in rows[:_ROWS_COMPARED_WITH_TOKENIZER])
    if row := next(filter(chat.departs_from_tokenizer, compared), None):
        fix = (
            "leave `template` out" if "template" in arguments else "overrides: {template: NAME} picks another template"
        )
        findings.warnings.append(
            f"LLaMA-Factory formats row {row.line} differently from the tokenizer's own chat template. "
            f"The evaluation follows LLaMA-Factory, but other programs will not; {fix}."
        )


def check_fields(findings: Findings, rows: Sequence[Row]) -> None:
    """Canonical turns can say two things for which LLaMA-Factory's have no place, and labels can be one-sided."""
    if marked := sum(any(turn.get("weight") == 0 for turn in row.record["messages"]) for row in rows):
        findings.warnings.append(
            f"turns with weight 0, in {count(marked, 'row')}, are trained on like any other. "
            "overrides: {mask_history: true} trains on each row's last turn alone."
        )
    if reasoned := sum(any(turn.get("reasoning_content") for turn in row.record["messages"]) for row in rows):
        findings.warnings.append(
            f"reasoning_content, in {count(reasoned, 'row')}, is not trained on. "
            "To train on it, put it in the turn's content."
        )
    if len(labels := {row.record.get("label") for row in rows}) == 1 and None not in labels:
        findings.warnings.append("every row has the same label. KTO learns best from both good and bad answers.")


def _common_start(one: Sequence[int], other: Sequence[int]) -> list[int]:
    return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
