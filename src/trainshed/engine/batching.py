"""Groups prompts of similar length. Standard library only."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """One prompt, and how many tokens may follow it. `index` is its place among the others."""

    index: int
    prompt_ids: list[int]
    max_new_tokens: int


def batches_by_length(
    requests: Iterable[Request], *, most_rows: int, most_tokens: int, widest: int
) -> list[list[Request]]:
    """The longest come first, so that a lack of memory shows at once. A request that exceeds the limits goes alone."""
    batches: list[list[Request]] = []
    most_new = 0
    for request in sorted(requests, key=lambda request: -len(request.prompt_ids)):
        most_new = max(most_new, request.max_new_tokens)
        # Every row is padded to the longest prompt, and may run for as long as the longest answer.
        rows, width = (len(batches[-1]) + 1, len(batches[-1][0].prompt_ids) + most_new) if batches else (0, 0)
        if 0 < rows <= most_rows and width <= widest and width * rows <= most_tokens:
            batches[-1].append(request)
        else:
            batches.append([request])
            most_new = request.max_new_tokens
    return batches
