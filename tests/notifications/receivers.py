"""A web server and a mail server on loopback, which keep what they are sent."""

import asyncio
import base64
import email
import email.policy
import hashlib
import hmac
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.smtp import SMTP, AuthResult

MAIL_PASSWORD = "mail-pass-7f3a"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def is_signed_with(self, secret):
        """As docs/notifications.md tells a receiver to check."""
        key = base64.b64decode(secret.removeprefix("whsec_"))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + self.body
        expected = "v1," + base64.b64encode(hmac.new(key, signed, hashlib.sha256).digest()).decode()
        is_fresh = abs(time.time() - int(self.headers["webhook-timestamp"])) < 300
        return is_fresh and hmac.compare_digest(expected, self.headers["webhook-signature"])


class WebReceiver:
    """Answers `status`, once `open` is set."""

    def __init__(self):
        self.requests, self.status, self.open = [], 200, threading.Event()
        self.open.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), receiver.status
                receiver.requests.append(Request(self.path, dict(self.headers), body))
                receiver.open.wait()
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(self.path.encode())  # as error pages do, credentials and all

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # a server that was killed takes no answer
        self.place = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def events(self, job):
        return [request.json for request in self.requests if (request.json["job"] or {}).get("id") == job.id]

    def close(self):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()


class MailReceiver:
    """Demands a login."""

    def __init__(self):
        self.mails = []
        self._loop = asyncio.new_event_loop()
        options = {"auth_required": False, "auth_require_tls": False, "authenticator": self._check}
        listening = self._loop.create_server(lambda: SMTP(self, hostname="localhost", **options), "127.0.0.1", 0)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def url(self, password=MAIL_PASSWORD):
        return f"mailto://shed:{password}@127.0.0.1:{self.port}?from=trainshed@example.com"

    def _check(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == MAIL_PASSWORD.encode(), handled=False)

    async def handle_DATA(self, server, session, envelope):
        if not session.authenticated:
            return "530 Log in first"
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
