"""What the check of a fine-tune finds out without a tokenizer, and how all that it finds is told. No I/O.

The server runs this at submission, on guessed lengths; the job's first step runs it again on counted ones.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .choices import Choices, allows_padding_free, choose, memory_advice, needed_bytes, number_type_for
from .errors import JobError
from .hardware import Hardware
from .memory import RowSize, Workload
from .model_shape import ModelShape
from .output import count, size
from .records import Row, TrainedPrompts
from .training_arguments import learning_arguments, needs_own_reference, planned_steps, rows_per_step

#: How far the estimate may be off. Only a run that is over its limit by more than this is refused.
_ESTIMATE_MARGIN = 1.25
#: The estimate knows nothing of what these save.
_MEMORY_SAVERS = (
    *("deepspeed", "fsdp", "optim", "pure_bf16", "enable_liger_kernel", "use_unsloth", "use_unsloth_gc", "use_kt"),
    *("use_galore", "use_apollo", "use_badam", "use_adam_mini"),
)
_CHARACTERS_PER_TOKEN = 4
_MOST_EXAMPLE_CHARACTERS = 400


@dataclass
class Findings:
    """The fields are those of the API's `FinetuneCheck`. None stands for "not checked"."""

    model: str
    train_rows: int
    validation_rows: int
    test_rows: int
    revision: str | None = None
    parameters: int | None = None
    steps: int = 0
    rows_per_step: int = 0
    overlap_rows: int | None = None
    template: str | None = None
    cut_share: float | None = None
    longest_row: int | None = None
    example: list[dict[str, Any]] | None = None
    memory_bytes: int | None = None
    memory_limit_bytes: int | None = None
    device: str = ""
    computation: str = ""
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        about = [f"{self.parameters / 1e6:,.0f}M parameters"] if self.parameters else []
        about += [f"revision {self.revision[:12]}"] if self.revision else []
        held_out = f", {self.test_rows:,} held out for the test" if self.test_rows else ""
        lines = [
            f"Model: {self.model}{' (' + ', '.join(about) + ')' if about else ''}, on {self.device}.",
            f"Rows: {self.train_rows:,} for training, {self.validation_rows:,} for validation{held_out}.",
            f"Steps: {self.steps:,} of {count(self.rows_per_step, 'row')}; {self.computation}.",
        ]
        if self.overlap_rows == 0:
            lines.append("Overlap: no row of the evaluation set is trained on.")
        if self.memory_bytes:
            limit = f", of {size(self.memory_limit_bytes)}" if self.memory_limit_bytes else ""
            lines.append(f"Memory: about {size(self.memory_bytes)} at the peak{limit}.")
        if self.cut_share is not None:
            cut = f"{self.cut_share:.1%} of the rows" if self.cut_share else "no row"
            lines.append(f"Length: cutoff_len cuts {cut}; the longest has {count(self.longest_row or 0, 'token')}.")
        if self.example:
            lines.append(f"Template: {self.template}. One row as the model sees it, with what is trained on in ⟦ ⟧:")
            text = "".join(_shown(part["text"], part["trained"]) for part in self.example)
            lines += [f"  | {line}" for line in text.split("\n")]
        return lines + [f"Warning: {warning}" for warning in self.warnings]


def check_overlap(findings: Findings, train: Sequence[Row], evaluated: Collection[Row], *, included: bool) -> None:
    trained = TrainedPrompts(train)
    findings.overlap_rows = overlap = sum(row in trained for row in evaluated)
    if overlap == len(evaluated) and not included:
        raise JobError(
            "Every prompt of the evaluation set is trained on, so it cannot show what was learned. Use "
            "`evaluate: true` to hold rows out, or add `include_trained_rows: true` under `evaluate`.",
            "evaluate.dataset",
        )
    if overlap:
        effect = "which flatters the result" if included else "so the evaluation leaves them out"
        findings.warnings.append(
            f"{overlap:,} of the evaluation set's {len(evaluated):,} rows are trained on, {effect}."
        )


def plan_run(
    findings: Findings,
    config: Mapping[str, Any],
    hardware: Hardware,
    shape: ModelShape | None,
    sizes: Sequence[RowSize],
    fixed: Choices | None = None,
) -> Choices:
    """Count the steps, choose how to compute them unless that is `fixed`, and refuse a run that cannot fit."""
    arguments, processes = learning_arguments(config), config["resources"]["processes"]
    findings.steps = planned_steps(arguments, findings.train_rows, processes)
    findings.rows_per_step = rows_per_step(arguments, processes)
    if config["stage"] == "ppo" and findings.train_rows < findings.rows_per_step:
        problem = f"PPO takes {findings.rows_per_step} prompts at a step, and the dataset has {findings.train_rows}"
        raise JobError(f"{problem}. Lower batch_size, or add prompts.", "parameters.batch_size")
    if config["parameters"]["val_size"] and config["stage"] != "ppo" and not findings.validation_rows:
        findings.warnings.append("there are too few distinct prompts to spare any for validation.")
    work = _workload(config, hardware, shape, sizes, findings.steps * findings.rows_per_step) if shape else None
    choices = fixed or choose(config, arguments, hardware, work)
    findings.device, findings.computation = hardware.description, choices.describe()
    if work:
        findings.parameters = work.shape.parameters
        findings.memory_bytes, findings.memory_limit_bytes = needed_bytes(work, choices), hardware.memory_bytes
        if hardware.memory_bytes and findings.memory_bytes > hardware.memory_bytes:
            _report_shortage(findings, work, choices, config["overrides"], hardware.memory_bytes)
    return choices


def guess_sizes(rows: Sequence[Row], config: Mapping[str, Any]) -> list[RowSize]:
    """From the number of characters. This errs on the short side, so that no job is refused over a guess."""
    cutoff_len = learning_arguments(config)["cutoff_len"]

    def tokens(turns: Sequence[Mapping[str, Any]]) -> int:
        characters = sum(len(turn.get("content") or "") for turn in turns)
        return int(min(characters // _CHARACTERS_PER_TOKEN + 1, cutoff_len))

    dialogues = [row.dialogues(config["stage"])[0].record["messages"] for row in rows]
    return [RowSize(tokens(turns), tokens(turns[-2:]), tokens(turns[-1:])) for turns in dialogues]


def _workload(
    config: Mapping[str, Any], hardware: Hardware, shape: ModelShape, sizes: Sequence[RowSize], rows_seen: int
) -> Workload:
    reward = config["reward_model"]
    return Workload(
        shape=shape,
        sizes=sizes,
        rows_seen=rows_seen,
        stage=config["stage"],
        method=config["method"],
        lora_rank=learning_arguments(config).get("lora_rank", 0),
        device=hardware.device,
        number_bytes=4 if number_type_for(config["overrides"], hardware) == "float32" else 2,
        padding_free=allows_padding_free(config) and shape.can_go_unpadded(max(each.width for each in sizes)),
        other_models=needs_own_reference(config) + bool(reward and reward["base"] != config["model"]["base"]),
        processes=config["resources"]["processes"],
    )


def _report_shortage(
    findings: Findings, work: Workload, choices: Choices, overrides: Mapping[str, Any], limit_bytes: int
) -> None:
    needed = needed_bytes(work, choices)
    shortage = (
        f"needs about {size(needed)} of {'GPU ' if work.device == 'cuda' else ''}memory and has {size(limit_bytes)}. "
        + memory_advice(work, choices, limit_bytes)
    )
    is_sure = work.shape.is_familiar and not any(overrides.get(name) for name in _MEMORY_SAVERS)
    if is_sure and needed > _ESTIMATE_MARGIN * limit_bytes:
        raise JobError(f"This fine-tune will not fit: it {shortage}", "resources.memory", cause="will_not_fit")
    findings.warnings.append(f"this fine-tune may not fit: it {shortage}")


def _shown(text: str, trained: bool) -> str:
    if len(text) > _MOST_EXAMPLE_CHARACTERS:
        text = f"{text[: _MOST_EXAMPLE_CHARACTERS // 2]} … {text[-_MOST_EXAMPLE_CHARACTERS // 2 :]}"
    return f"⟦{text}⟧" if trained else text
