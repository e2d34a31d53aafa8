"""Apprise's JSON service, signed as the Standard Webhooks convention has it."""

import base64
import hmac
import time
from typing import Any

from apprise.plugins.custom_json import NotifyJSON
from requests import PreparedRequest
from requests.auth import HTTPBasicAuth

from trainshed.spec.topic import SECRET_PREFIX


class SignedWebhook(NotifyJSON):
    service_name = "Signed webhook"

    def __init__(self, signing_secret: str, message_id: str, query: str, **settings: Any) -> None:
        super().__init__(**settings)  # type: ignore[no-untyped-call]
        self._key = base64.b64decode(signing_secret.removeprefix(SECRET_PREFIX))
        self._message_id = message_id
        self.params = query  # type: ignore[assignment]

    @property
    def request_auth(self) -> Any:
        """`requests` calls this with the finished request, so the very bytes that are sent are signed."""
        return self._sign

    def _sign(self, request: PreparedRequest) -> PreparedRequest:
        now = str(int(time.time()))
        body = request.body if isinstance(request.body, bytes) else str(request.body).encode()
        digest = hmac.digest(self._key, f"{self._message_id}.{now}.".encode() + body, "sha256")
        request.headers["webhook-id"] = self._message_id
        request.headers["webhook-timestamp"] = now
        request.headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
        if (login := super().request_auth) is not None:
            HTTPBasicAuth(*login)(request)
        return request
