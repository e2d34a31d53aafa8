"""One row of the comparison with the peers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    peer: str
    """The peer's name and figure, or nothing where the target is not a ratio."""
    reached: float
    """What the target is about: mostly a ratio."""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.reached >= self.at_least) and (
            self.at_most is None or self.reached <= self.at_most
        )

    def row(self) -> str:
        target = f"at least {self.at_least:g}" if self.at_most is None else f"at most {self.at_most:g}"
        verdict = "met" if self.met else "MISSED"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.reached:.3g} | {target} | {verdict} |"
