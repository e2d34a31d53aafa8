"""Writes answers token by token, several at a time. None depends on what else is being written."""

import math
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch
from transformers import LogitsProcessorList, TopPLogitsWarper

from .errors import JobError
from .listener import Asker, Refusal
from .served_models import Served
from .text_stream import TextStream
from .turns import Turns

#: Each holds its attention cache. Further requests wait.
_ANSWERS_AT_ONCE = 8
#: Where neither the request nor the model's context sets a limit.
_FALLBACK_TOKENS = 4096
_GREEDY_BELOW = 1e-5


class _Finished(Exception):
    """Leaves `generate` early."""


class Streamer:
    def __init__(self, models: Mapping[str, Served], on_token: Callable[[], None]) -> None:
        self._models, self._on_token = models, on_token
        self._turns = Turns()
        self._places = threading.Semaphore(_ANSWERS_AT_ONCE)

    def respond(self, request: Mapping[str, Any], asker: Asker) -> None:
        served = self._models[request["model"]]
        with self._turns.held():  # a tokenizer is not safe for threads
            prompt_ids = _prompt(served, request["messages"])
        room = served.context_tokens - len(prompt_ids) if served.context_tokens else None
        limit = min(filter(None, (request["max_tokens"], room)), default=_FALLBACK_TOKENS)
        asker.send(prompt_tokens=len(prompt_ids))

        def between_tokens() -> None:
            self._on_token()
            self._turns.share()
            asker.check()
            served.activate()

        writer = _Writer(served, request["stop"], asker, between_tokens)
        with self._place(asker), self._turns.held():
            asker.check()
            served.activate()
            inputs = torch.tensor([prompt_ids], device=served.model.device)
            with torch.no_grad(), suppress(_Finished):
                served.model.generate(
                    input_ids=inputs,
                    attention_mask=torch.ones_like(inputs),
                    max_new_tokens=limit,
                    logits_processor=_sampling(request),
                    streamer=writer,
                )
            writer.finish()

    @contextmanager
    def _place(self, asker: Asker) -> Iterator[None]:
        while not self._places.acquire(timeout=1):
            asker.check()
        try:
            yield
        finally:
            self._places.release()


def _prompt(served: Served, messages: list[dict[str, str]]) -> list[int]:
    try:
        prompt_ids = served.chat.prompt_ids(messages)
    except JobError as error:
        raise Refusal("invalid_messages", f"they do not fit the model's chat template ({error.__cause__}).") from error
    if served.context_tokens and len(prompt_ids) >= served.context_tokens:
        raise Refusal(
            "context_length_exceeded",
            f"the prompt has {len(prompt_ids):,} tokens, and the model's context holds {served.context_tokens:,}, "
            "the answer included. Shorten the conversation.",
        )
    return prompt_ids


def _sampling(request: Mapping[str, Any]) -> Any:
    """`generate` stays greedy, since it would draw from the one random generator that all answers share."""
    temperature, seed = request["temperature"], request["seed"]
    if temperature < _GREEDY_BELOW:
        return None
    generator = torch.Generator().manual_seed(secrets.randbits(63) if seed is None else seed)
    nucleus = TopPLogitsWarper(float(request["top_p"])) if request["top_p"] < 1 else None

    def draw(input_ids: Any, scores: Any) -> Any:
        scores = nucleus(input_ids, scores / temperature) if nucleus else scores / temperature
        token = torch.multinomial(scores.softmax(-1).cpu(), 1, generator=generator).to(scores.device)
        return torch.full_like(scores, -math.inf).scatter(-1, token, 0.0)

    return LogitsProcessorList([draw])


class _Writer:
    """`generate` calls `put` with the prompt and then with each token, and `end` at the limit of tokens."""

    def __init__(self, served: Served, stops: list[str], asker: Asker, between_tokens: Callable[[], None]) -> None:
        self._chat, self._asker, self._between_tokens = served.chat, asker, between_tokens
        self._text = TextStream(self._decode, stops)
        self._tokens = -1
        self._has_ended = False

    def put(self, token_ids: Any) -> None:
        self._tokens += 1
        if self._tokens == 0:
            return
        self._has_ended = (token := int(token_ids.item())) in self._chat.stop_token_ids
        if not self._has_ended:
            self._send(self._text.add(token))
        if self._has_ended or self._text.has_stopped:
            raise _Finished
        self._between_tokens()

    def end(self) -> None:
        """`finish` is called however `generate` was left."""

    def finish(self) -> None:
        self._send(self._text.end())
        reason = "stop" if self._has_ended or self._text.has_stopped else "length"
        self._asker.send(finish_reason=reason, completion_tokens=self._tokens)

    def _decode(self, token_ids: list[int]) -> str:
        return str(self._chat.tokenizer.decode(token_ids, clean_up_tokenization_spaces=False))

    def _send(self, text: str) -> None:
        if text:
            self._asker.send(text=text)
