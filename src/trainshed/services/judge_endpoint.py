"""One call to a registered judge. Its key leaves the server only from here, and only for the judge's own address."""

import json
import math
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from trainshed.engine.rubric import Messages
from trainshed.spec.errors import Unavailable
from trainshed.spec.judge import JudgeSpec
from trainshed.spec.network import is_loopback

_DEFAULTS = {"temperature": 0, "max_tokens": 1024}
_CONNECT_SECONDS = 10
_MAX_BODY_BYTES = 2**22
_MAX_REPLY_CHARACTERS = 20_000
_PASSING = (408, 409, 429)


class CallFailed(Exception):
    def __init__(self, reason: str, detail: str = "", *, may_pass: bool, wait_seconds: float | None = None) -> None:
        """`reason` is short, so that failures can be counted by it. `wait_seconds` is what the judge asked for."""
        super().__init__(f"{reason}: {detail.rstrip('.')}" if detail else reason)
        self.reason, self.may_pass, self.wait_seconds = reason, may_pass, wait_seconds


class Endpoint:
    """Threads may share one."""

    def __init__(self, spec: JudgeSpec, key: str | None) -> None:
        """Raises Unavailable."""
        self.spec, self._key = spec, key
        try:
            url, seconds = httpx.URL(spec.url), spec.timeout.total_seconds()
            # It follows no redirect.
            self._http = httpx.Client(
                headers={"Authorization": f"Bearer {key}"} if key else {},
                trust_env=not is_loopback(url.host),
                verify=ssl.create_default_context() if url.scheme == "https" else False,
                timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
            )
        except (httpx.InvalidURL, ValueError, ImportError):  # not quoted, since a proxy's address may hold a login
            raise Unavailable(
                f"The judge {spec.name!r} cannot be called: {spec.url} is no valid address, or the server's "
                "environment names a proxy that is not an HTTP one. An administrator checks it with "
                f"`trainshed judge test {spec.name}`, after correcting the URL, or ALL_PROXY and HTTPS_PROXY.",
                code="judge_unreachable",
            ) from None

    def close(self) -> None:
        self._http.close()

    def request(self, messages: Messages) -> dict[str, Any]:
        settings = {key: value for key, value in (_DEFAULTS | self.spec.parameters).items() if value is not None}
        return settings | {"model": self.spec.model, "messages": messages}

    def ask(self, messages: Messages) -> str:
        """Raises CallFailed."""
        response, body = self._post(json.dumps(self.request(messages)).encode())
        if not response.is_success:
            status = response.status_code
            # Some services quote a part of the key that they refuse.
            detail = "it refused the key" if status in (401, 403) else self._cleaned(_complaint(body))[:300]
            may_pass = (status in _PASSING or status >= 500) and response.headers.get("x-should-retry") != "false"
            raise CallFailed(f"HTTP {status}", detail, may_pass=may_pass, wait_seconds=retry_after(response.headers))
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if isinstance(text := json.loads(body)["choices"][0]["message"]["content"] or "", str):
                return self._cleaned(text)[-_MAX_REPLY_CHARACTERS:]
        raise CallFailed("not a chat completion", "check that the URL is the API's base", may_pass=True)

    def _post(self, content: bytes) -> tuple[httpx.Response, bytes]:
        url, body = f"{self.spec.url}/chat/completions", bytearray()
        give_up_at = time.monotonic() + self.spec.timeout.total_seconds()
        try:
            with self._http.stream("POST", url, content=content, headers={"Content-Type": "application/json"}) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_BODY_BYTES:
                        raise CallFailed("a reply too large", may_pass=False)
                    if time.monotonic() > give_up_at:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise CallFailed("no answer in time", may_pass=True) from None
        except httpx.HTTPError as error:
            raise CallFailed("no connection", self._cleaned(str(error))[:300], may_pass=True) from None
        return reply, bytes(body)

    def _cleaned(self, text: str) -> str:
        """Members read it."""
        text = text.encode(errors="replace").decode()
        # Services that check no key are given one such as "x" or "EMPTY", which is no secret and may well be a word.
        return text.replace(self._key, "***") if self._key and len(self._key) >= 8 else text


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds from now. The header holds a number of them, or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(seconds, 0) if math.isfinite(seconds := float(value)) else None
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None


def _complaint(body: bytes) -> str:
    """Only what an API means its users to read: a proxy's page may show the request's headers."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        data = json.loads(body)
        error = data.get("error") or data.get("detail") or data
        return " ".join((error if isinstance(error, str) else error["message"]).split())
    return ""
