"""Groups prompts of similar length for generation. Standard library only."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_ROWS = 32
_MOST_TOKENS = 8192
# Room for white space, for another tokenization of the same text, and for the stop token.
_MARGIN_SHARE = 0.25
_MARGIN_TOKENS = 8


@dataclass(frozen=True)
class Request:
    """One row's prompt, and how many tokens its answer may take. `index` is its place among the rows."""

    index: int
    prompt_ids: list[int]
    max_new_tokens: int


def make_request(index: int, prompt_ids: list[int], reference_tokens: int, context_tokens: int) -> Request | None:
    """None if the prompt and the right answer do not fit the model's context together."""
    room = context_tokens - len(prompt_ids)
    if room < reference_tokens:
        return None
    return Request(index, prompt_ids, min(room, math.ceil(reference_tokens * (1 + _MARGIN_SHARE)) + _MARGIN_TOKENS))


def batches_by_length(requests: Iterable[Request], context_tokens: int) -> list[list[Request]]:
    """The longest come first, so that a lack of memory shows at once."""
    batches: list[list[Request]] = []
    for request in sorted(requests, key=lambda request: -len(request.prompt_ids)):
        if batches and _fits([*batches[-1], request], context_tokens):
            batches[-1].append(request)
        else:
            batches.append([request])
    return batches


def _fits(batch: list[Request], context_tokens: int) -> bool:
    # Every row is padded to the longest prompt, and runs for as long as the longest answer.
    width = len(batch[0].prompt_ids) + max(request.max_new_tokens for request in batch)
    return len(batch) <= _MOST_ROWS and width <= context_tokens and width * len(batch) <= _MOST_TOKENS
