"""Bounds what a connection can make the server read. uvicorn would take an endless header, or refused body."""

import json
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from trainshed.spec.errors import TooLarge
from trainshed.spec.units import describe_size

#: Of the address and the headers together. The parser takes no longer address.
MAX_HEAD_BYTES = 2**16
#: A client that sends all before it reads would lose its answer if the connection were closed under it.
MAX_DISCARDED_BYTES = 2**25
#: On a WebSocket.
MAX_MESSAGE_BYTES = 2**21

_LINGER_SECONDS = 5


class BoundedProtocol(HttpToolsProtocol):
    #: Since the parser last handed anything on. It keeps an unfinished header to itself.
    _held_bytes = 0
    _discarded_bytes = 0
    _is_refused = False

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return self._discard(data)
        self._held_bytes += len(data)
        super().data_received(data)
        if self._held_bytes > 2 * MAX_HEAD_BYTES:  # with room for the separators
            self._refuse_head()
        return None

    def on_headers_complete(self) -> None:
        self._held_bytes = self._discarded_bytes = 0
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > MAX_HEAD_BYTES:
            self._refuse_head()
            raise ValueError("stops the parser")
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        if self.cycle is not None and self.cycle.response_complete:
            self._discard(body)
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        message = "This is not valid HTTP/1.1. Check the address's scheme, and percent-encode its other parts."
        self._refuse(HTTPStatus.BAD_REQUEST, "invalid_request", message)

    def _refuse_head(self) -> None:
        message = (
            f"The request's address and headers are larger than {describe_size(MAX_HEAD_BYTES)}, the limit. "
            "Shorten the address, or in a browser delete this site's cookies."
        )
        self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, TooLarge.default_code, message)

    def _refuse(self, status: HTTPStatus, code: str, message: str) -> None:
        if self._is_refused:
            return
        self._is_refused = True
        body = json.dumps({"error": {"code": code, "message": message, "field": None}})
        head = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{head}\r\n\r\n{body}".encode())
        if self.cycle is not None and not self.cycle.response_complete:  # a route must not answer as well
            self.transport.close()
        else:
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def _discard(self, data: bytes) -> None:
        self._discarded_bytes += len(data)
        if self._discarded_bytes > MAX_DISCARDED_BYTES:
            self.transport.close()
