"""Forms. A field has the dotted name that the API knows it by, so a refusal appears beside its field."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement
from nicegui.elements.mixins.value_element import ValueElement

from trainshed.console.kit.basics import ButtonKind, button, element, notice, text
from trainshed.console.kit.live import Task
from trainshed.console.kit.visit import Visit
from trainshed.spec.errors import TrainshedError

Control = TypeVar("Control", bound=ValueElement[Any])

_LOOK = "outlined dense hide-bottom-space no-error-icon"


class Form:
    """Fields go wherever they are made. With `keep`, a name, the input outlasts a reload, as after a restart."""

    def __init__(self, visit: Visit, *, keep: str | None = None) -> None:
        self._visit, self._keep = visit, keep
        self.controls: dict[str, ValueElement[Any]] = {}
        #: Each holds a label, a control and a hint. Hide one with `set_visibility`, and it is left out of `values`.
        self.fields: dict[str, ui.element] = {}
        self._errors: dict[str, TextElement] = {}
        self._secrets: set[str] = set()
        self._listeners: list[Callable[[], object]] = []
        self._problem: ui.element | None = None
        if keep is not None:
            Task(self._restore)

    def text(
        self, name: str, label: str, value: str = "", *, hint: str = "", placeholder: str = "", secret: bool = False
    ) -> ui.input:
        """Also for numbers, sizes and durations: the server reads them from text, and says what is wrong."""
        if secret:
            self._secrets.add(name)
        made = self.add(name, label, lambda: ui.input(value=value, placeholder=placeholder, password=secret), hint=hint)
        made.props(_LOOK).props.update(autocomplete="new-password" if secret else "off", spellcheck="false")
        return made.on("keydown.enter", js_handler="(event) => shed.submit(event.target)")

    def lines(self, name: str, label: str, value: str = "", *, hint: str = "", placeholder: str = "") -> ui.textarea:
        made = self.add(name, label, lambda: ui.textarea(value=value, placeholder=placeholder), hint=hint)
        return made.props(f"{_LOOK} autogrow spellcheck=false").classes("mono")

    def select(
        self,
        name: str,
        label: str,
        options: Sequence[str] | Mapping[Any, str],
        value: Any = None,
        *,
        hint: str = "",
        **settings: Any,
    ) -> ui.select:
        """`settings` are NiceGUI's: multiple, clearable, with_input, new_value_mode."""
        choices = dict(options) if isinstance(options, Mapping) else list(options)
        made = self.add(name, label, lambda: ui.select(choices, value=_among(choices, value), **settings), hint=hint)
        return made.props(f"{_LOOK} options-dense")

    def checkbox(self, name: str, label: str, value: bool = False, *, hint: str = "") -> ui.checkbox:
        return self.add(name, "", lambda: ui.checkbox(label, value=value).props("dense size=sm"), hint=hint)

    def add(self, name: str, label: str, make: Callable[[], Control], *, hint: str = "") -> Control:
        """Any control that has a value."""
        with element("div", "field", data_field=name) as self.fields[name]:
            caption = element("label", "field-label", label) if label else None
            control = self.controls[name] = make()
            self._errors[name] = element("div", "field-error", role="alert")
            if hint:
                text(hint, "field-hint")
        if caption is not None:
            caption.props["for"] = control.html_id
            control.props["aria-label"] = label
        if self._keep is not None and name not in self._secrets:
            self.fields[name].props["data-keep"] = self._keep
        control.on_value_change(lambda: self._changed(name))
        return control

    def __getitem__(self, name: str) -> Any:
        return self.controls[name].value

    def values(self) -> dict[str, Any]:
        """By dotted name, without the fields that are empty or hidden. Text is stripped, unless it is a secret."""
        found = {
            name: control.value.strip()
            if isinstance(control.value, str) and name not in self._secrets
            else control.value
            for name, control in self.controls.items()
            if self._is_shown(name)
        }
        return {name: value for name, value in found.items() if value not in (None, "", [])}

    def fill(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if (control := self.controls.get(name)) is not None and not control.is_deleted:
                control.value = _among(control.options, value) if isinstance(control, ui.select) else value

    def remember(self, name: str, value: Any) -> None:
        """If the form has `keep`. Its fields' values are remembered anyway."""
        if self._keep is not None:
            self._visit.tab.run_javascript(f"shed.keep(...{json.dumps([self._keep, name, value])})")

    async def remembered(self) -> dict[str, Any]:
        """From before the page was reloaded."""
        return (await asyncio.shield(self._visit.drafts)).get(self._keep or "", {})

    def on_change(self, listener: Callable[[], object]) -> None:
        """Plain or async, after any field has changed."""
        self._listeners.append(listener)

    def submit_button(
        self, label: str, action: Callable[[], Awaitable[object]], *, kind: ButtonKind = "primary"
    ) -> ui.button:
        """A refusal that `action` raises is shown. Enter in a one-line field presses the nearest such button."""
        return button(label, lambda: self.attempt(action), kind=kind).props("data-submit")

    def problems(self) -> None:
        """The place for a refusal that is about no field. Without it, that is a toast."""
        self._problem = element("div", "contents")

    async def attempt(self, action: Callable[[], Awaitable[object]]) -> bool:
        self.clear_errors()
        try:
            await action()
        except TrainshedError as error:
            self.show_error(error)
            return False
        return True

    def show_error(self, error: TrainshedError, *, focus: bool = True) -> None:
        """Beside the field of that name, or else the nearest one that it lies in, or that lies in it."""
        if (name := self._field_for(error.field or "")) is not None:
            message = error.message.removeprefix(f"{name}: ")
            starts_with_word = message.partition(" ")[0].isalpha()  # and not with an address or a path
            self._mark(name, message[:1].upper() + message[1:] if starts_with_word else message)
            if focus:
                self._visit.tab.run_javascript(f"shed.focusField({self.fields[name].id})")
        elif self._problem is not None and not self._problem.is_deleted:
            with self._problem.clear():
                notice(error.message, "bad")
        else:
            self._visit.show_error(error)

    def clear_errors(self) -> None:
        for name in self.fields:
            self._mark(name, "")
        if self._problem is not None and not self._problem.is_deleted:
            self._problem.clear()

    def _field_for(self, path: str) -> str | None:
        shown, dotted = [name for name in self.fields if self._is_shown(name)], f"{path.replace('[', '.')}."
        around = max((name for name in shown if dotted.startswith(f"{name}.")), key=len, default=None)
        return around or next((name for name in shown if name.startswith(dotted)), None)

    def _is_shown(self, name: str) -> bool:
        field = self.fields[name]
        return not field.is_deleted and all(each.visible for each in field.ancestors(include_self=True))

    def _mark(self, name: str, message: str) -> None:
        if not self.fields[name].is_deleted:
            self._errors[name].text = message

    def _changed(self, name: str) -> None:
        self._mark(name, "")
        if name not in self._secrets:
            self.remember(name, self[name])
        for listener in self._listeners:
            self._visit.tab.safe_invoke(listener)

    async def _restore(self) -> None:
        self.fill(await self.remembered())


def _among(options: Sequence[Any] | Mapping[Any, str], value: Any) -> Any:
    """NiceGUI refuses a value that is not an option, and one from an address or an old job may not be."""
    if isinstance(value, list):
        return [each for each in value if each in options]
    return value if value in options else None
