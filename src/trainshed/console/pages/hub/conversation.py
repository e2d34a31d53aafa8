"""One conversation with each of an inference job's models. Their answers stay text."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from nicegui import ui

from trainshed.console.kit.basics import button, cluster, columns, element, empty, text
from trainshed.console.kit.forms import Form
from trainshed.console.kit.live import Task
from trainshed.console.kit.visit import Visit
from trainshed.spec.chat import ChatRequest
from trainshed.spec.errors import TrainshedError
from trainshed.spec.inference import AFTER, SERVICE_GONE, Answer, InferenceService
from trainshed.spec.parse import parse_input
from trainshed.spec.units import count

_OPTIONS = ("max_tokens", "temperature", "top_p", "seed")


class _Bubble:
    def __init__(self, model: str) -> None:
        with element("div", "answer", role="article", aria_label=f"Answer {model}", aria_busy="true") as self._frame:
            self._text, self._note = text("", "lines"), text("", "muted small")
        self.answer = Answer(model=model)

    def show(self, answer: Answer) -> None:
        self.answer, self._text.text = answer, answer.text
        if answer.usage is not None:
            is_cut = answer.finish_reason == "length"
            self.finish(count(answer.usage.completion_tokens, "token") + ", cut off at the limit" * is_cut)

    def finish(self, note: str) -> None:
        if not self._frame.is_deleted and not self._note.text:
            self._note.text, self._frame.props["aria-busy"] = note, "false"


class Conversation:
    def __init__(self, visit: Visit, on_gone: Callable[[], Awaitable[object]]) -> None:
        self._visit, self._on_gone = visit, on_gone
        self._service: InferenceService | None = None
        self._histories: dict[str, list[dict[str, str]]] = {}
        self._asking: Task | None = None
        self._form = Form(visit, keep="chat")
        with element("section", "card chat", aria_label="Conversation"):
            self._titles = element("div", "chat-pair chat-titles")
            with element("div", "chat-scroll", tabindex="0"):
                self._turns = element("div", "chat-turns", role="log", aria_label="Answers")
            self._tasks = element("div", "contents")
            with element("div", "chat-composer stack"):
                self._draw_composer()
        self._start_over()

    def serve(self, service: InferenceService | None) -> None:
        self._service = service if service is not None and service.state == "ready" else None
        if self._service is not None:
            with self._titles.clear():
                for model in self._service.models:
                    with element("div", "cluster"):
                        element("i", f"swatch of-{'model' if model.id == AFTER else 'baseline'}")
                        text(model.id.capitalize() if len(self._service.models) > 1 else "Alone", "strong")
                        text(model.description, "muted clip").props["title"] = model.description
        self._show_buttons()

    def _draw_composer(self) -> None:
        form = self._form
        message = form.lines("message", "", placeholder="Enter sends it; Shift and Enter starts a new line.")
        message.classes(remove="mono").props("autofocus aria-label=Message")
        message.on("keydown.enter", js_handler="(event) => shed.sendOnEnter(event)")
        form.problems()
        with element("div", "chat-tools"):
            with element("details", "disclosure"):
                element("summary", "", "Settings")
                with columns("3fr 1fr 1fr 1fr 1fr"):
                    form.text("system", "System message")
                    form.text("max_tokens", "Most tokens", "256")
                    form.text("temperature", "Temperature", "0")
                    form.text("top_p", "Top p")
                    form.text("seed", "Seed")
            with cluster():
                button("Start over", self._start_over, kind="quiet")
                self._cut = button("Stop", self._cut_short, symbol="stop")
                self._send = form.submit_button("Send", self._submit)

    def _show_buttons(self) -> None:
        self._cut.set_visibility(self._asking is not None)
        self._send.set_enabled(self._asking is None and self._service is not None)

    def _cut_short(self) -> None:
        self._tasks.clear()
        self._asking = None
        self._show_buttons()

    def _start_over(self) -> None:
        self._cut_short()
        self._histories = {}
        with self._turns.clear():
            self._blank = empty("Ask something", "Both answers appear here as they are written.", symbol="forum")

    async def _submit(self) -> None:
        values = self._form.values()
        if self._service is None or self._asking is not None or not (prompt := values.get("message")):
            return
        given = {name: values[name] for name in _OPTIONS if name in values}
        turn = {"role": "user", "content": prompt}
        request = parse_input(ChatRequest, {"model": AFTER, "messages": [turn], **given})
        options = {name: getattr(request, name) for name in given}
        asked = {model.id: [*self._histories.get(model.id, []), turn] for model in self._service.models}
        self._form.fill({"message": ""})
        self._blank.set_visibility(False)
        with self._turns, element("div", "stack tight") as place:
            text(prompt, "lines chat-prompt")
            with element("div", "chat-pair"):
                bubbles = {model: _Bubble(model) for model in asked}
        self._visit.tab.run_javascript(f"shed.scrollToEnd({json.dumps(self._turns.id)})")
        opening = [{"role": "system", "content": values["system"]}] if "system" in values else []
        job_id, messages = self._service.job.id, {model: opening + turns for model, turns in asked.items()}

        async def ask() -> None:
            if await self._ask(job_id, messages, options, bubbles):
                for model, bubble in bubbles.items():
                    content = bubble.answer.text.replace("\0", "")  # a request may hold none
                    self._histories[model] = [*asked[model], {"role": "assistant", "content": content}]
            else:
                self._take_back(place, prompt)
            self._asking = None
            self._show_buttons()

        with self._tasks.clear():
            self._asking = Task(ask)
        self._show_buttons()

    async def _ask(
        self, job_id: str, messages: Mapping[str, Any], options: Mapping[str, Any], bubbles: Mapping[str, _Bubble]
    ) -> bool:
        try:
            async for answers in self._visit.stream(lambda c: c.inference.compare(job_id, messages, **options)):
                for answer in answers:
                    bubbles[answer.model].show(answer)
        except TrainshedError as error:
            if error.code in SERVICE_GONE:
                error.message = "The job no longer answers. Your message is kept."
                await self._on_gone()
            self._form.show_error(error)
            return False
        finally:
            for bubble in bubbles.values():
                bubble.finish("Stopped, and left out of the conversation")
        return True

    def _take_back(self, place: ui.element, prompt: str) -> None:
        place.delete()
        self._blank.set_visibility(len(self._turns.default_slot.children) == 1)
        self._form.fill({"message": self._form["message"] or prompt})
