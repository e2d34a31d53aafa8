"""One run of `model compare`: waiting for the inference job, and a conversation with each of its models."""

import os
import time
from collections import deque
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, Self

from trainshed.cli import describe
from trainshed.cli.follow import detaching
from trainshed.cli.output import plain, print_fields, print_json, say
from trainshed.cli.side_by_side import show_answers
from trainshed.client.client import Client
from trainshed.client.connection import Disconnected
from trainshed.spec.errors import InvalidInput, NotFound, TrainshedError
from trainshed.spec.inference import SERVICE_GONE, Answers, InferenceService
from trainshed.spec.model_reference import is_hub_reference

#: A job that is still queued after this long is really waiting.
_START_SECONDS = 0.5
_EXPLAIN_SECONDS = 5


def subject(client: Client, model: str | None, job: str | None, project: str | None) -> dict[str, Any]:
    """The settings that name what is served. A fine-tune comes before a model of the same name."""
    try:
        found = client.jobs.find(job or model or "", project=project)
    except NotFound:
        if job is not None:
            raise
        _require_in_hub(client, model or "")
        return {"model": model}
    if found.kind != "finetune" and job is None and found.id != model:
        return {"model": model}
    return client.inference.settings_for(found)


def _require_in_hub(client: Client, name: str) -> None:
    """For a word that could as well be a misspelt job. A folder here is a model too."""
    try:
        if is_hub_reference(name) and not os.path.isdir(name):
            client.models.get(name)
    except NotFound as error:
        raise NotFound(f"No job is called {name!r}. {error.message}", code=error.code, field="model") from None


class Comparison:
    def __init__(self, client: Client, spec: dict[str, Any], system: str | None, options: Mapping[str, Any]) -> None:
        self._client, self._spec, self._options = client, spec, options
        self._opening = [{"role": "system", "content": system}] if system else []
        self._histories: dict[str, list[dict[str, str]]] = {}

    def __enter__(self) -> Self:
        self._service = self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        job = self._service.job
        say(f"Job {job.id} ends when idle for {job.spec['idle_timeout']}. Or now: trainshed job stop {job.id}")

    def print_address(self, *, as_json: bool) -> None:
        url = self._client.inference.base_url(self._service.job.id)
        if as_json:
            print_json(self._service.model_dump(mode="json") | {"base_url": url})
        else:
            models = {f"Model {model.id}": model.description for model in self._service.models}
            print_fields({"Base URL": url, "API key": "a token of yours, from `trainshed token create NAME`", **models})

    def converse(self) -> None:
        with suppress(ImportError):
            import readline  # noqa: F401  (it gives `input` editing and history)

        say("Type a message. /new starts over, Ctrl-C cuts an answer short, and Ctrl-D leaves.")
        while True:
            try:
                line = input("\n> ").strip()
            except EOFError:
                print()
                return
            try:
                if line == "/new":
                    self._histories.clear()
                elif line:
                    self.ask(line)
            except KeyboardInterrupt:
                say("Cut short. That message is left out of the conversation.")
            except InvalidInput as error:
                say(f"Error: {plain(error.message)} /new starts over.")

    def ask(self, prompt: str, *, quietly: bool = False) -> Answers:
        try:
            return self._ask(prompt, quietly)
        except TrainshedError as error:
            if error.code not in SERVICE_GONE:
                error.message = plain(error.message)  # it may quote the job
                raise
        say(f"Job {self._service.job.id} is no longer answering.")
        self._client.jobs.wait(self._service.job.id, timeout_seconds=3)  # or a job that is just ending would be reused
        self._service = self._start()
        return self._ask(prompt, quietly)

    def _ask(self, prompt: str, quietly: bool) -> Answers:
        titles = {model.id: model.description for model in self._service.models}
        asked = {
            model: [*self._histories.get(model, self._opening), {"role": "user", "content": prompt}] for model in titles
        }
        with closing(self._client.inference.compare(self._service.job.id, asked, **self._options)) as updates:
            answers = deque(updates, maxlen=1)[0] if quietly else show_answers(updates, titles)
        for answer in answers:
            content = answer.text.replace("\0", "")  # a request may hold none
            self._histories[answer.model] = [*asked[answer.model], {"role": "assistant", "content": content}]
        return Answers(job=self._service.job.id, answers=answers)

    def _start(self) -> InferenceService:
        service = self._client.inference.start(**self._spec)
        if service.state != "ready":
            say(f"Job {describe.label(service.job)} will serve the models. Ctrl-C detaches.")
            with detaching(service.job):
                service = self._client.inference.wait(service.job.id, on_waiting=_Narrator(self._client).tell)
        if len(service.models) == 1:
            say("There is nothing to compare this model with. Name a second one as its baseline.")
        return service


class _Narrator:
    """Says why a job is not ready yet, each thing once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._explain_at = time.monotonic() + _START_SECONDS
        self._told: set[object] = set()

    def tell(self, service: InferenceService) -> None:
        job = service.job
        with suppress(Disconnected):
            if job.status == "queued" and time.monotonic() >= self._explain_at:
                self._explain_at = time.monotonic() + _EXPLAIN_SECONDS
                why = self._client.jobs.explain(job.id)
                self._once((job.attempt, why.cause), f"Waiting. {why.summary}", *why.advice)
            elif service.state == "loading":
                for event in self._client.jobs.events(job.id).items:
                    if event.type in ("starting", "progress"):
                        self._once(event.id, event.message)
                if job.status == "running":
                    self._once((job.attempt, None), f"Loading the models. More: trainshed job logs -f {job.id}")

    def _once(self, key: object, *lines: str) -> None:
        if key not in self._told:
            self._told.add(key)
            say("\n".join(map(plain, lines)))
