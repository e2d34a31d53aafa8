"""Controls for `Form.add` that NiceGUI lacks. The browser draws them: see controls.js."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from nicegui.elements.mixins.value_element import ValueElement

from trainshed.console.kit.values import put


class Choice(ValueElement[str]):
    """A few options side by side, by value with their labels."""

    def __init__(self, options: Mapping[str, str], value: str = "") -> None:
        super().__init__(tag="shed-choice", value=value)
        self.props.update(options=[*map(list, options.items())], reasons={})

    def forbid(self, reasons: Mapping[str, str]) -> None:
        """Disables each option that has a reason, which is shown on hovering."""
        put(self, reasons=dict(reasons))


@dataclass(frozen=True)
class Cell:
    """A column of `Rows`: text, unless it has `options` or `is_flag`."""

    key: str
    label: str
    #: As in grid-template-columns.
    width: str = "1fr"
    placeholder: str = ""
    options: dict[str, str] | None = None
    is_flag: bool = False


class Rows(ValueElement[list[dict[str, Any]]]):
    """A table to type in. `noun` is what one row is called."""

    LOOPBACK = None

    def __init__(self, noun: str, cells: Sequence[Cell]) -> None:
        super().__init__(tag="shed-rows", value=[])
        self.props.update(noun=noun, cells=[*map(asdict, cells)])


class Yaml(ValueElement[str]):
    """CodeMirror. NiceGUI's own element traps the Tab key, and sends only changes, so one lost garbles the text."""

    LOOPBACK = None

    def __init__(self, placeholder: str = "") -> None:
        super().__init__(tag="shed-yaml", value="")
        self.props["placeholder"] = placeholder

    def _value_to_model_value(self, value: Any) -> dict[str, str]:
        """Wrapped, so that the browser also notices a return to the text that it was sent before the user typed."""
        return {"text": value}
