"""Divides a dataset into training, validation and test rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .errors import UnsuitableDataset
from .records import Row, seeded_rank, shuffled

TEST_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    train: list[Row]
    validation: list[Row]
    test: list[Row]


def split_for(rows: Sequence[Row], config: Mapping[str, Any]) -> Split:
    return split_rows(
        rows, val_size=validation_share(config), hold_out_test=config["hold_out_test"], seed=config["seed"]
    )


def validation_share(config: Mapping[str, Any]) -> float:
    """PPO has no answers to validate against."""
    return 0 if config["stage"] == "ppo" else float(config["parameters"]["val_size"])


def split_rows(rows: Sequence[Row], *, val_size: float, hold_out_test: bool, seed: int) -> Split:
    """Split at random, whatever the order of `rows`, keeping rows with equal prompts together.

    A prompt that a longer conversation answers on its way is never held out. Training always keeps a prompt.
    A dataset too small for validation gets none; one too small for a test is refused.
    """
    if hold_out_test and val_size + TEST_SHARE >= 1:
        raise UnsuitableDataset(
            f"val_size is {val_size} and {TEST_SHARE:.0%} of the rows are held out for the test, "
            "which leaves none to train on. Lower val_size."
        )
    earlier = {digest for row in rows for digest in row.prompt_digests[:-1]}
    by_prompt: defaultdict[str, list[Row]] = defaultdict(list)
    openings: list[Row] = []
    for row in shuffled(rows, seed):
        (openings if earlier and row.prompt_digests[-1] in earlier else by_prompt[row.prompt_key]).append(row)
    groups = [by_prompt[prompt] for prompt in sorted(by_prompt, key=lambda prompt: seeded_rank(prompt, seed))]
    if hold_out_test and len(groups) < 2:
        raise UnsuitableDataset(
            "The dataset has only one distinct prompt or conversation, so none can be held out for the evaluation. "
            "Add rows, or name another dataset to evaluate on."
        )
    # The test is drawn first so that runs which differ in val_size are judged on the same rows.
    test, groups = _draw(groups, TEST_SHARE * len(rows) if hold_out_test else 0)
    validation, groups = _draw(groups, val_size * len(rows))
    return Split([row for group in groups for row in group] + openings, validation, test)


def _draw(groups: list[list[Row]], wanted_rows: float) -> tuple[list[Row], list[list[Row]]]:
    """Take whole groups, about `wanted_rows` in all, and return their rows and the groups left: at least one."""
    if wanted_rows == 0 or len(groups) < 2:
        return [], groups
    limit = max(1, round(wanted_rows))
    drawn: list[Row] = []
    left = []
    for group in groups[:-1]:
        if len(drawn) + len(group) <= limit:
            drawn += group
        else:
            left.append(group)
    left.append(groups[-1])
    if not drawn:
        drawn = min(left, key=len)
        left.remove(drawn)
    return drawn, left
