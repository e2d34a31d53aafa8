"""The server's end of one answer from an inference job. engine/listener.py describes the lines.

The job is untrusted, so nothing that it sends is passed on but text and numbers.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ValidationError

from trainshed.spec.chat import ChatRequest, TokenUsage
from trainshed.spec.errors import InvalidInput, TrainshedError, Unavailable

_CONNECT_SECONDS = 10
_MAX_ANSWER_CHARACTERS = 2**23
_REFUSALS = ("context_length_exceeded", "invalid_messages")


@dataclass(frozen=True)
class ServiceAddress:
    job_id: str
    host: str
    port: int
    secret: str = field(repr=False)


class _Line(BaseModel):
    prompt_tokens: int = 0
    text: str = ""
    finish_reason: Literal["stop", "length"] | None = None
    completion_tokens: int = 0
    error: str | None = None
    message: str = ""


class Answering:
    """Closing it stops the generation."""

    def __init__(self, address: ServiceAddress) -> None:
        self._address = address
        self._writer: asyncio.StreamWriter | None = None
        #: These two are final once `pieces` has ended.
        self.finish_reason = "stop"
        self.usage = TokenUsage(prompt_tokens=0, completion_tokens=0, total_tokens=0)

    async def begin(self, request: ChatRequest) -> None:
        """Returns once the job has accepted the prompt."""
        address = self._address
        asked = request.model_dump(include={"model", "temperature", "top_p", "seed", "stop"})
        asked |= {"messages": request.turns(), "max_tokens": request.max_completion_tokens or request.max_tokens}
        try:
            connecting = asyncio.open_connection(address.host, address.port)
            self._reader, self._writer = await asyncio.wait_for(connecting, _CONNECT_SECONDS)
        except OSError:
            raise self._gone() from None
        self._writer.write(json.dumps(asked | {"secret": address.secret}).encode() + b"\n")
        self.usage.prompt_tokens = (await self._read()).prompt_tokens

    async def pieces(self) -> AsyncIterator[str]:
        characters = 0
        while (line := await self._read()).finish_reason is None:
            if (characters := characters + len(line.text) + 1) > _MAX_ANSWER_CHARACTERS:
                raise self._gone()
            yield line.text
        self.finish_reason, self.usage.completion_tokens = line.finish_reason, line.completion_tokens
        self.usage.total_tokens = self.usage.prompt_tokens + line.completion_tokens

    def close(self) -> None:
        if self._writer is not None:
            self._writer.transport.abort()

    async def _read(self) -> _Line:
        try:
            line = _Line.model_validate_json(await self._reader.readline())
        except (OSError, ValidationError, ValueError):
            raise self._gone() from None
        if line.error in _REFUSALS:
            raise InvalidInput(f"messages: {line.message[:1000]}", code=line.error, field="messages")
        if line.error is not None:
            raise TrainshedError(line.message[:1000], code="generation_failed")
        return line

    def _gone(self) -> Unavailable:
        job_id = self._address.job_id
        message = f"The inference job {job_id} stopped answering, and may be ending. See `trainshed job info {job_id}`."
        return Unavailable(message, code="service_lost")
