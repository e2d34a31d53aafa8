"""What a dialog asks for, declared by the names that the API knows it by, and the dialog itself."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, TypeVar

from nicegui.elements.mixins.value_element import ValueElement

from trainshed.client.client import Client
from trainshed.console.kit.basics import element, text
from trainshed.console.kit.dialogs import form_dialog, show_once
from trainshed.console.kit.forms import Form
from trainshed.console.kit.transfers import Upload
from trainshed.console.kit.visit import Visit
from trainshed.spec.errors import InvalidInput

T = TypeVar("T")
Values = dict[str, Any]
Options = Mapping[Any, str] | Iterable[str]


@dataclass(frozen=True)
class Setting:
    """One line of text. The server reads numbers, sizes and durations from it, and says what is wrong."""

    name: str
    label: str
    hint: str = ""
    _: KW_ONLY
    #: What it means to leave it empty.
    blank: str = ""
    half: bool = False
    #: While it is hidden, it counts as empty.
    when: Callable[[Form], bool] = lambda _: True
    #: Is sent even if it has not been changed.
    always: bool = False
    #: The advice with which its value is shown, once, after saving.
    shown_once: str = ""

    def prepared(self, client: Client) -> Self:
        return self

    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        written = "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
        form.text(self.name, self.label, written, hint=self.hint, placeholder=self.blank)

    def read(self, value: Any) -> Any:
        """None stands for the default."""
        return value.strip() or None


class Words(Setting):
    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        super().draw(visit, form, ", ".join(value or ()))

    def read(self, value: Any) -> Any:
        return value.replace(",", " ").split() or None


class Flag(Setting):
    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        form.checkbox(self.name, self.label, bool(value), hint=self.hint)

    def read(self, value: Any) -> Any:
        return value


class Json(Setting):
    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        written = json.dumps(value, indent=2, ensure_ascii=False) if value else ""
        form.lines(self.name, self.label, written, hint=self.hint, placeholder=self.blank)

    def read(self, value: Any) -> Any:
        try:
            return json.loads(value) if value.strip() else None
        except ValueError as error:
            raise InvalidInput(f"This is not JSON: {error}.", field=self.name) from None


@dataclass(frozen=True, kw_only=True)
class Confidential(Setting):
    """It always starts empty, and is taken as it was typed."""

    lines: bool = False

    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        if self.lines:
            form.lines(self.name, self.label, hint=self.hint).classes("masked").props("autocomplete=off")
        else:
            form.text(self.name, self.label, hint=self.hint, placeholder=self.blank, secret=True)

    def read(self, value: Any) -> Any:
        return value.removesuffix("\n") or None


@dataclass(frozen=True, kw_only=True)
class Pick(Setting):
    """Its options may come from the server. It can be left empty if it has a `blank`."""

    options: Options | Callable[[Client], Options]
    many: bool = False

    def prepared(self, client: Client) -> Self:
        return replace(self, options=self.options(client)) if callable(self.options) else self

    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        assert not callable(self.options)
        options = dict(self.options) if isinstance(self.options, Mapping) else {each: each for each in self.options}
        if self.many:
            select = form.select(self.name, self.label, options, list(value or ()), hint=self.hint, multiple=True)
            select.style(f"--blank: {json.dumps(self.blank)}").classes("pick-many")
        else:
            options = {"": self.blank} | options if self.blank else options
            chosen = next(iter(options), None) if value is None else value
            form.select(self.name, self.label, options, chosen, hint=self.hint)

    def read(self, value: Any) -> Any:
        return None if value in ("", []) else value


class _Chosen(ValueElement[Upload]):
    """Gives an upload a field of its own, and so a place for its refusal."""

    def _value_to_model_value(self, value: Any) -> None:
        return None


class File(Setting):
    """`blank` is written on the place to drop it."""

    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        def make() -> _Chosen:
            return _Chosen(tag="template", value=Upload(visit, self.blank, lambda _: form.clear_errors()))

        form.add(self.name, self.label, make, hint=self.hint)

    def read(self, value: Any) -> Any:
        return value.path


def names(catalog: Callable[[Client], Any]) -> Callable[[Client], list[str]]:
    """The options of a `Pick`, as in `names(lambda client: client.pools)`."""
    return lambda client: [each.name for each in catalog(client).list().items]


async def ask(
    visit: Visit,
    title: str,
    verb: str,
    settings: Sequence[Setting],
    send: Callable[[Client, Values], T],
    *,
    start: Mapping[str, Any] | None = None,
    is_edit: bool = False,
    about: str = "",
) -> T | None:
    """`send` gets the values that are not empty. In an edit it gets those that differ from `start`, with None for the
    emptied ones, so that what someone else has changed meanwhile stays.
    """
    settings = await visit.call(lambda client: [setting.prepared(client) for setting in settings])
    before: Values = {}
    sent: Values = {}

    def read(form: Form) -> Values:
        return {each.name: each.read(form[each.name]) if each.when(form) else None for each in settings}

    def draw(form: Form) -> None:
        def show_what_applies() -> None:
            for setting in settings:
                form.fields[setting.name].set_visibility(setting.when(form))

        if about:
            text(about, "muted")
        with element("div", "settings"):
            for setting in settings:
                setting.draw(visit, form, (start or {}).get(setting.name))
                form.fields[setting.name].classes("half" * setting.half)
        form.on_change(show_what_applies)
        show_what_applies()
        before.update(read(form) if is_edit else {})

    def save(client: Client, form: Form) -> T:
        values = read(form)
        sent.clear()
        sent.update({s.name: values[s.name] for s in settings if s.always or values[s.name] != before.get(s.name)})
        return send(client, dict(sent))

    result = await form_dialog(visit, title, verb, draw, save)
    for setting in settings:
        if result is not None and setting.shown_once and sent.get(setting.name):
            show_once(visit, "Copy it now", setting.shown_once, sent[setting.name])
    return result
