"""One plain HTTP client for both sides of a comparison: a new connection for each request, and JSON decoded."""

import http.client
import json
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit


def call(url: str, path: str, body: Any = None, token: str | None = None, *, status: int | None = None) -> Any:
    """Any success will do, unless a `status` is named."""
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read()
    if response.status >= 300 or status not in (None, response.status):
        raise RuntimeError(f"{url}{path} answered {response.status}: {text[:500]!r}")
    return json.loads(text)
