"""A form whose fields show and change one job file."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from nicegui import ui

from trainshed.console.job_fields.fields import Field, shown
from trainshed.console.job_fields.settings import Settings, differences, not_among
from trainshed.console.kit.basics import element
from trainshed.console.kit.controls import Cell, Choice, Rows, Yaml
from trainshed.console.kit.forms import Form
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.new_job.offers import Offers
from trainshed.spec.algorithms import fill_template
from trainshed.spec.changes import spelled_out
from trainshed.spec.errors import InvalidInput, TrainshedError

Options = Mapping[str, str]

#: Among the kept fields, the job file itself.
_WHOLE = "*"


class Editor(Form):
    def __init__(self, visit: Visit, kind: str, offers: Offers) -> None:
        super().__init__(visit, keep="job")
        self.visit, self.kind, self.offers = visit, kind, offers
        #: What is submitted. With an algorithm, it holds only what differs from the `template`.
        self.job: Settings = {"kind": kind}
        self.template: Settings | None = None
        #: The two together, which is what the fields show.
        self.whole: Settings = self.job
        #: By field: why what it holds is not in the job.
        self.unwritten: dict[str, InvalidInput] = {}
        self._bound: dict[str, Field] = {}
        self._options: dict[str, Callable[[], Options]] = {}
        self._followers: list[Callable[[], object]] = []
        self._reactions: dict[str, Callable[[], object]] = {}
        self._is_showing = False

    def line(self, field: Field, label: str, placeholder: str = "", hint: str = "") -> ui.input:
        return self.text(self._bind(field), label, hint=hint, placeholder=placeholder)

    def area(self, field: Field, label: str, placeholder: str = "", hint: str = "") -> ui.textarea:
        return self.lines(self._bind(field), label, hint=hint, placeholder=placeholder)

    def yaml(self, field: Field, label: str, placeholder: str = "", hint: str = "") -> Yaml:
        return self.add(self._bind(field), label, lambda: Yaml(placeholder), hint=hint)

    def tick(self, field: Field, label: str, hint: str = "") -> ui.checkbox:
        return self.checkbox(self._bind(field), label, hint=hint)

    def choice(self, field: Field, label: str, options: Options, hint: str = "") -> Choice:
        return self.add(self._bind(field), label, lambda: Choice(options), hint=hint)

    def rows(self, field: Field, label: str, noun: str, cells: Sequence[Cell], hint: str = "") -> Rows:
        return self.add(self._bind(field), label, lambda: Rows(noun, cells), hint=hint)

    def pick(
        self, field: Field, label: str, options: Options | Callable[[], Options], hint: str = "", **settings: Any
    ) -> ui.select:
        """Options that are a function follow the form. What the job names is always among them."""
        self._options[field.name] = options if callable(options) else lambda: options
        return self.select(self._bind(field), label, {}, hint=hint, **settings)

    def search(
        self, field: Field, label: str, options: Callable[[], Options], placeholder: str, hint: str = ""
    ) -> ui.select:
        """For a long list."""
        made = self.pick(field, label, options, hint, with_input=True, clearable=True)
        made.props["placeholder"] = placeholder
        with made.add_slot("no-option"):
            element("div", "menu-note", "There is none to choose.")
        return made

    def follow(self, follower: Callable[[], object]) -> None:
        """It is called after every change."""
        self._followers.append(follower)

    def react(self, name: str, reaction: Callable[[], object]) -> None:
        """Plain or async, after the user has changed that field."""
        self._reactions[name] = reaction

    def only_when(self, condition: Callable[[], object]) -> ui.element:
        """A place for fields that are not always needed."""
        place = element("div", "contents")
        self.follow(lambda: place.set_visibility(bool(condition())))
        return place

    def settings_without_fields(self) -> list[str]:
        return not_among(self.whole, self._bound)

    async def load(self, job: Settings) -> None:
        """Replaces all that the form holds. If that is refused, it stays as it was."""
        template, whole = None, job | {"kind": self.kind}
        if (reference := job.get("algorithm")) is not None:
            template = spelled_out((await self.visit.call(lambda c: c.algorithms.get(shown(reference)))).template)
            if template["kind"] != self.kind:
                message = f"The algorithm {reference} makes jobs of the kind {template['kind']}. Use that form."
                raise InvalidInput(message)
            whole = fill_template(template, job)
        self.job, self.template, self.whole, self.unwritten = job, template, whole, {}
        self.clear_errors()
        for name, field in self._bound.items():
            self._show(name, field.read(whole))
        self.refresh()

    def change(self, whole: Settings, *, typed_in: str = "") -> None:
        """Fields that this does not concern keep their text as it was typed."""
        before, self.whole = self.whole, whole
        if repr(whole) != repr(before):  # since 1 == 1.0 == True
            self.job = whole if self.template is None else differences(self.template, whole, self.job)
        for name, field in self._bound.items():
            if name != typed_in and not field.is_switch and field.read(whole) != field.read(before):
                self.unwritten.pop(name, None)
                self._show(name, field.read(whole))
        self.refresh()

    def refresh(self) -> None:
        for name in self._options:
            self._show(name, self[name])
        for follower in self._followers:
            follower()
        self.remember(_WHOLE, json.dumps(self.job))

    def mark(self, error: TrainshedError, *, insist: bool) -> None:
        """Each line goes to its field. Unless it is to `insist`, fields that are still empty are left in peace."""
        self.clear_errors()
        first, *others = error.message.split("\n")
        for place, (path, line) in enumerate([(error.field, first), *((o.partition(": ")[0], o) for o in others)]):
            name = self._field_for(path or "")
            if name is not None and (insist or self[name]) and not self._errors[name].text:
                self.show_error(InvalidInput(line, field=path), focus=insist and place == 0)

    def _bind(self, field: Field) -> str:
        self._bound[field.name] = field
        return field.name

    def _show(self, name: str, value: Any) -> None:
        control = self.controls[name]
        with self._showing():
            if not isinstance(control, ui.select):
                control.value = value
                return
            options = dict(self._options[name]())
            chosen = value if isinstance(value, list) else [value]
            options |= {each: each for each in chosen if each and each not in options}
            value = value if isinstance(value, list) or value in options else None
            if options != control.options or value != control.value:
                control.set_options(options, value=value)

    @contextmanager
    def _showing(self) -> Iterator[None]:
        self._is_showing = True
        try:
            yield
        finally:
            self._is_showing = False

    def _changed(self, name: str) -> None:
        super()._changed(name)
        if self._is_showing or name not in self._bound:
            return
        whole = self.whole
        try:
            whole = self._bound[name].write(whole, "" if self[name] is None else self[name])
            self.unwritten.pop(name, None)
        except InvalidInput as error:
            self.unwritten[name] = error
        self.change(whole, typed_in=name)
        if name in self._reactions:
            self.visit.tab.safe_invoke(self._reactions[name])

    async def _restore(self) -> None:
        kept = await self.remembered()
        if _WHOLE in kept:
            await self.load(json.loads(kept[_WHOLE]))
        # What the job lacks: filters, text that could not be read, and what was typed while the server was away.
        for name in self.controls.keys() & kept.keys():
            if name in self._bound and (self._bound[name].is_switch or name in self._options):
                self._show(name, kept[name])
            else:
                self.fill({name: kept[name]})
        self.refresh()


def across(number: int) -> ui.element:
    """Fields side by side."""
    return element("div", "fields").style(f"--across: {number}")


def folded(title: str) -> ui.element:
    with element("details", "card fold"):
        element("summary", "", title)
        return element("div", "card-body stack")
