"""Turns tokens into text as they come, and ends the text at the first of its stop strings."""

from collections.abc import Callable, Sequence

_HALF_A_CHARACTER = "\ufffd"


class TextStream:
    """Gives out only text that is final: never half a character, nor what may yet become a stop string."""

    def __init__(self, decode: Callable[[list[int]], str], stops: Sequence[str]) -> None:
        self._decode, self._stops = decode, stops
        # A token's text depends on the one before it, so those last given out are decoded again with the new ones.
        self._given: list[int] = []
        self._waiting: list[int] = []
        self._held = ""
        self.has_stopped = False

    def add(self, token: int) -> str:
        self._waiting.append(token)
        text = self._new_text()
        if not text or text.endswith(_HALF_A_CHARACTER):
            return ""
        self._given, self._waiting = self._waiting, []
        text = self._until_stop(self._held + text)
        starts = range(0 if self.has_stopped else len(text))
        cut = next((at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[cut:]
        return text[:cut]

    def end(self) -> str:
        """What was held back."""
        return "" if self.has_stopped else self._until_stop(self._held + self._new_text())

    def _new_text(self) -> str:
        return self._decode(self._given + self._waiting)[len(self._decode(self._given)) :]

    def _until_stop(self, text: str) -> str:
        found = [at for stop in self._stops if (at := text.find(stop)) >= 0]
        self.has_stopped = bool(found)
        return text[: min(found, default=None)]
