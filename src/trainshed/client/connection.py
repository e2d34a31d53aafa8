"""HTTP to one server: finding it, trying again, and turning its errors back into exceptions."""

import json
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from trainshed.client.local_server import start_server
from trainshed.client.target import Target, server_url
from trainshed.home import MACHINE_HEADER, machine_id
from trainshed.spec.errors import (
    DATABASE_UNAVAILABLE,
    InvalidInput,
    RateLimited,
    TrainshedError,
    Unavailable,
    error_class,
)
from trainshed.spec.network import is_loopback
from trainshed.spec.replies import ErrorReply
from trainshed.spec.tenant import TENANT_HEADER, TenantChoice

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

ReplyT = TypeVar("ReplyT", bound=BaseModel)

_RETRY_PAUSES_SECONDS = (0.1, 0.4, 1.0)
_CONNECT_SECONDS = 5.0
_OUTAGE_SECONDS = 30.0
_GATEWAY_ERRORS = (502, 503, 504)


class Disconnected(Unavailable):
    """No answer came, or it broke off. The server may be restarting."""

    default_code = "unreachable"


class Outage:
    """Lets a loop that waits on a job sit out a restart of the server, but not its absence for good."""

    def __init__(self, on_start: Callable[[], None] | None = None) -> None:
        self._on_start = on_start
        self._since: float | None = None

    def over(self) -> None:
        self._since = None

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        try:
            yield
            self.over()
        except Disconnected:
            if self._since is None and self._on_start is not None:
                self._on_start()
            self._since = self._since or time.monotonic()
            if time.monotonic() > self._since + _OUTAGE_SECONDS:
                raise
            time.sleep(0.25)


class Connection:
    """Connects on first use."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._url = target.url
        self._home = target.home
        self._http: httpx.Client | None = None
        self._was_closed = False

    def close(self) -> None:
        self._was_closed = True
        if self._http is not None:
            self._http.close()
            self._http = None

    def call(self, reply: type[ReplyT], method: str, path: str, **options: Any) -> ReplyT:
        """For a request that may be sent twice without harm: it is tried again. `options` are those of `open`."""
        for pause in _RETRY_PAUSES_SECONDS:
            try:
                return self.call_once(reply, method, path, **options)
            except Disconnected:
                time.sleep(pause)
        return self.call_once(reply, method, path, **options)

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        upload: IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        patience_seconds: float | None = 90.0,
    ) -> Iterator[httpx.Response]:
        """A successful response, still to be read. Tries once."""
        http = self._connect()
        if upload is not None:
            upload.seek(0)
        try:
            with http.stream(
                method,
                path,
                params={name: _clean(value) for name, value in (query or {}).items() if value is not None},
                content=upload if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace"),
                headers={**({} if body is None else {"Content-Type": "application/json"}), **(headers or {})},
                timeout=httpx.Timeout(patience_seconds, connect=_CONNECT_SECONDS),
            ) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.InvalidURL as error:
            raise InvalidInput(f"A name or a filter cannot be sent ({error}). Shorten or retype it.") from None
        except httpx.TransportError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise self._untrusted(str(error)) from None
            raise self._lost(str(error) or type(error).__name__) from None

    def call_once(self, reply: type[ReplyT], method: str, path: str, **options: Any) -> ReplyT:
        """For a request whose repetition would be refused, or would make a second thing."""
        with self.open(method, path, **options) as response:
            try:
                return reply.model_validate_json(response.read())
            except ValidationError:
                raise self._not_ours(response) from None

    def url_of(self, path: str) -> str:
        """For another client, which will bring its own token."""
        return str(self._connect().build_request("GET", path).url)

    def open_socket(self, path: str, query: Mapping[str, str | None]) -> "ClientConnection":
        """A WebSocket, for the caller to close. Tries once."""
        # Imported late, since only a shell needs it.
        from websockets.exceptions import InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        http = self._connect()
        url = http.build_request("GET", path, params={name: _clean(v) for name, v in query.items() if v}).url
        own_headers = ("Authorization", MACHINE_HEADER, TENANT_HEADER)
        authorities = _authorities() if url.scheme == "https" else None
        try:
            return connect(
                f"ws{str(url).removeprefix('http')}",
                additional_headers={name: http.headers[name] for name in own_headers if name in http.headers},
                ssl=authorities if isinstance(authorities, ssl.SSLContext) else None,
                proxy=http.trust_env or None,
                ping_interval=None,  # an answer would wait behind output that the caller has not read yet
                open_timeout=_OUTAGE_SECONDS,
                close_timeout=1,
                legacy=True,
            )
        except InvalidStatus as error:
            raise self._refusal(
                httpx.Response(error.response.status_code, content=bytes(error.response.body))
            ) from None
        except ssl.SSLCertVerificationError as error:
            raise self._untrusted(str(error)) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise self._lost(str(error) or type(error).__name__) from None

    def _connect(self) -> httpx.Client:
        if self._was_closed and self.target.visitor is not None:  # or a thread would follow a log for nobody
            raise TrainshedError("The page has been closed.", code="closed")
        url, token = self._url, self.target.token
        if self._home is not None:
            # Looked up each time, since a restarted server may have another port. One is started only at first:
            # a server that goes away later may have been stopped on purpose.
            address = self._home.find_server() or (None if self._http else start_server(self._home))
            if address is None:
                raise self._lost("it is not running")
            url, token = address.local_url or address.url, token or address.token
        if self._http is None or url != self._url:
            self._url, self._http = url, _http_client(url or "", token, self.target)
        return self._http

    def _lost(self, cause: str) -> Disconnected:
        if self._home is not None:
            advice = f"Its jobs carry on. Start it with `trainshed server start`, and see {self._home.server_log}."
        elif self.target.is_stored:
            advice = "Check that it is running. It is the server of `trainshed login`; `trainshed logout` forgets it."
        else:
            advice = "Check that it is running and that its address (TRAINSHED_URL) is right."
        return Disconnected(f"Cannot reach the server at {self._url}: {cause}. {advice}")

    def _untrusted(self, cause: str) -> Unavailable:
        return Unavailable(
            f"The certificate of {self._url} is not trusted: {cause}. Use the host name that it was issued for, "
            "and if a private authority issued it, set SSL_CERT_FILE to that authority's certificate.",
            code="untrusted_certificate",
        )

    def _refusal(self, response: httpx.Response) -> TrainshedError:
        try:
            error = ErrorReply.model_validate_json(response.read()).error
        except ValidationError:
            if response.status_code in _GATEWAY_ERRORS:
                return self._lost(f"a proxy answered {response.status_code}")
            return self._not_ours(response)
        if error.code == DATABASE_UNAVAILABLE:  # is sat out like a restart
            return Disconnected(error.message, code=error.code)
        refusal = error_class(response.status_code)(error.message, code=error.code, field=error.field)
        if isinstance(refusal, RateLimited) and response.headers.get("Retry-After", "").isdecimal():
            refusal.retry_after_seconds = int(response.headers["Retry-After"])
        return refusal

    def _not_ours(self, response: httpx.Response) -> Unavailable:
        return Unavailable(
            f"{self._url} answered {response.status_code}, but not as a Trainshed server does. Check TRAINSHED_URL."
        )


def _http_client(url: str, token: str | None, target: Target) -> httpx.Client:
    base = httpx.URL(f"{server_url(url)}/api/v1")
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput("TRAINSHED_TOKEN holds characters that no token has. Copy it again.")
    headers = (
        {MACHINE_HEADER: machine_id()} if target.visitor is None else {**target.visitor, MACHINE_HEADER: "console"}
    )
    if token:
        headers["Authorization"] = f"Bearer {token}"
    if target.tenant:
        from trainshed.spec.parse import parse_input  # late, since it loads every kind of job

        headers[TENANT_HEADER] = parse_input(TenantChoice, {"tenant": target.tenant}).tenant
    return httpx.Client(
        base_url=base,
        headers=headers,
        # A proxy named in the environment must not be given a token meant for this machine.
        trust_env=not is_loopback(base.host),
        # Loading the certificates is slow, and plain HTTP has none to check.
        verify=_authorities() if base.scheme == "https" else False,
        limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
    )


def _authorities() -> ssl.SSLContext | bool:
    # httpx reads this variable only where it also takes proxies from the environment, which is not on loopback.
    file = os.environ.get("SSL_CERT_FILE")
    try:
        return ssl.create_default_context(cafile=file) if file else True
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInput(f"SSL_CERT_FILE: cannot use {file}: {cause}. Name the authority's certificate.") from None


def _clean(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_clean, value)]
    # A command's argument that is not UTF-8 reaches Python with surrogates in it.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
