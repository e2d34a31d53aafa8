"""`client.inference`."""

import json
import queue
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import Any

from trainshed.client.algorithms import prepared_job
from trainshed.client.connection import Connection, Disconnected, Outage
from trainshed.client.draft import Draft
from trainshed.client.jobs import job_path
from trainshed.spec.chat import ChatChunk, ChatCompletion, ServedModels
from trainshed.spec.errors import Conflict, Unavailable
from trainshed.spec.inference import Answer, InferenceService
from trainshed.spec.replies import Job, Whoami

#: A prompt, or messages in OpenAI's form.
Messages = str | Sequence[Mapping[str, Any]]

_POLL_SECONDS = 0.25
#: What let a fine-tune load its base. A colleague's are not taken over, since they decide which code runs.
_FOR_OWN_BASE = ("image", "registry_secret", "user", "env", "secrets", "trust_remote_code")


class Inference:
    """`options` are OpenAI's: max_tokens, temperature, top_p, seed and stop."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def start(self, **settings: Any) -> InferenceService:
        """Takes the keys of `kind: inference`. A job of the caller's with the same settings is reused."""
        with prepared_job(self._connection, Draft({"kind": "inference", **settings})) as body:
            return self._connection.call(InferenceService, "POST", "/inference", body=body)

    def settings_for(self, finetune: Job) -> dict[str, Any]:
        """For `start`: the fine-tune, with what it needed to load its base."""
        is_own = finetune.owner == self._connection.call(Whoami, "GET", "/whoami").user
        needed = (*_FOR_OWN_BASE, "mounts") if is_own else ("mounts",)
        return {"finetune_job": finetune.id} | {key: finetune.spec[key] for key in needed if finetune.spec.get(key)}

    def get(self, job_id: str) -> InferenceService:
        return self._connection.call(InferenceService, "GET", f"{job_path(job_id)}/inference")

    def wait(self, job_id: str, *, on_waiting: Callable[[InferenceService], None] | None = None) -> InferenceService:
        """Returns the service once it is ready, and raises Conflict if its job ends first."""
        service, outage = self.get(job_id), Outage()
        while service.state != "ready":
            if service.state == "ended":
                job = service.job
                message = f"The inference job {job.id} is {job.status}. {job.message}"
                raise Conflict(f"{message}\nMore: trainshed job explain {job.id}", code="service_ended")
            if on_waiting is not None:
                on_waiting(service)
            time.sleep(_POLL_SECONDS)
            with outage.tolerated():
                service = self.get(job_id)
        return service

    def base_url(self, job_id: str) -> str:
        """For an OpenAI client, whose `api_key` is then a token of this server's."""
        return self._connection.url_of(f"{job_path(job_id)}/openai")

    def chat(self, job_id: str, model: str, messages: Messages, **options: Any) -> ChatCompletion:
        path, body = _request(job_id, model, messages, options)
        return self._connection.call_once(ChatCompletion, "POST", path, body=body, patience_seconds=None)

    def stream(self, job_id: str, model: str, messages: Messages, **options: Any) -> Generator[ChatChunk, None, None]:
        """The last chunk has the usage. Closing the iterator stops the generation."""
        path, body = _request(job_id, model, messages, options)
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        with self._connection.open("POST", path, body=body, patience_seconds=None) as response:
            for line in filter(None, response.iter_lines()):
                if line == "data: [DONE]":
                    return
                data = json.loads(line.removeprefix("data: "))
                if error := data.get("error"):
                    raise Unavailable(error["message"], code=error["code"])
                yield ChatChunk.model_validate(data)
        raise Disconnected("The server ended the answer early.")

    def compare(
        self, job_id: str, messages: Messages | Mapping[str, Messages], **options: Any
    ) -> Generator[list[Answer], None, None]:
        """Asks all of the job's models at once, and gives their answers anew whenever one has grown.

        In a conversation each model has its own earlier answers, so `messages` may also be given by model.
        """
        served = self._connection.call_once(ServedModels, "GET", f"{job_path(job_id)}/openai/models").data
        answers = {model.id: Answer(model=model.id) for model in served}
        news: queue.SimpleQueue[ChatChunk | Exception | None] = queue.SimpleQueue()
        abandoned = threading.Event()

        def listen(model: str) -> None:
            try:
                own = messages[model] if isinstance(messages, Mapping) else messages
                with closing(self.stream(job_id, model, own, **options)) as chunks:
                    for chunk in chunks:
                        if abandoned.is_set():
                            return
                        news.put(chunk)
                news.put(None)
            except Exception as error:
                news.put(error)

        for model in answers:
            threading.Thread(target=listen, args=[model], daemon=True).start()
        try:
            for _ in answers:
                while (item := news.get()) is not None:
                    if isinstance(item, Exception):
                        raise item
                    answers[item.model] = _grown(answers[item.model], item)
                    yield list(answers.values())
        finally:
            abandoned.set()


def _request(job_id: str, model: str, messages: Messages, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else [*messages]
    return f"{job_path(job_id)}/openai/chat/completions", {"model": model, "messages": turns, **options}


def _grown(answer: Answer, chunk: ChatChunk) -> Answer:
    if not chunk.choices:
        return answer.model_copy(update={"usage": chunk.usage})
    choice = chunk.choices[0]
    text = answer.text + (choice.delta.content or "")
    return answer.model_copy(update={"text": text, "finish_reason": choice.finish_reason})
