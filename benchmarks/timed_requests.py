"""Times requests with the standard library's client, which adds little to the server's own time."""

import http.client
import json
import time
import uuid
from urllib.parse import urlsplit


class Requests:
    def __init__(self, url, token):
        self._connection, self._token, self._used_at = http.client.HTTPConnection(urlsplit(url).netloc), token, 0

    def time(self, path, body=None):
        """The seconds until the whole answer has been read, and the answer. With a body, it is a POST."""
        if time.monotonic() > self._used_at + 2:  # the server closes a connection that has been idle
            self._connection.close()
            self._connection.connect()
        headers = {"Authorization": f"Bearer {self._token}", "Idempotency-Key": uuid.uuid4().hex}
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        began = time.perf_counter()
        self._connection.request(method, path, content, headers)
        response = self._connection.getresponse()
        answer = response.read()
        seconds, self._used_at = time.perf_counter() - began, time.monotonic()
        assert response.status < 300, answer
        return seconds, json.loads(answer) if "json" in response.headers["Content-Type"] else answer
