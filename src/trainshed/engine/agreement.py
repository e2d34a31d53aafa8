"""Whether an export answers as base plus adapter does. No torch."""

import math
from dataclasses import dataclass

#: What rounding the merged weights may cost, as a share of the logits' own spread.
_ROUNDING = {"float32": 0.005, "float16": 0.01, "bfloat16": 0.05}
#: A faint adapter changes less than that, and an export that had lost it would pass.
_SHARE_OF_EFFECT = 0.25
#: Adding in another order, in float32.
_FLOOR = 1e-4


@dataclass(frozen=True)
class Agreement:
    """Each distance is the root mean square over all logits, less their mean at each position, which means nothing."""

    dtype: str
    #: Between the export and base plus adapter.
    error: float
    #: Between the bare base and base plus adapter. None for a model without an adapter.
    adapter_effect: float | None
    #: Of base plus adapter's logits around their mean.
    spread: float
    #: The share of the positions at which both would pick the same token.
    same_token_share: float
    positions: int

    @property
    def tolerance(self) -> float:
        effect = math.inf if self.adapter_effect is None else self.adapter_effect
        return min(_ROUNDING[self.dtype] * self.spread, max(_SHARE_OF_EFFECT * effect, _FLOOR * self.spread))

    @property
    def holds(self) -> bool:
        """Never for NaN."""
        return self.error <= self.tolerance < math.inf

    def describe(self) -> str:
        effect = "" if self.adapter_effect is None else f", and the adapter moves them by {self.adapter_effect:.3g}"
        return (
            f"In {self.dtype}, the logits at {self.positions} positions are off by {self.error:.3g}, where "
            f"{self.tolerance:.3g} is allowed{effect}. The likeliest token is the same at {self.same_token_share:.1%}."
        )
