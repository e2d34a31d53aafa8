"""An OpenAI-compatible endpoint on loopback that behaves, or misbehaves, as a test says."""

import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trainshed.services.judges import TRIAL_QUESTION


@dataclass
class Call:
    body: dict
    authorization: str | None
    time: float

    @property
    def texts(self):
        """What the prompt fences off, by placeholder."""
        fences = re.findall(r"BEGIN ([A-Z ]+) (\w{16}) ===\n(.*?)\n=== END \1 \2", self.prompt, re.DOTALL)
        return {label.lower().replace(" ", "_"): text for label, _, text in fences}

    @property
    def prompt(self):
        return self.body["messages"][0]["content"]


class StandInJudge(ThreadingHTTPServer):
    """`respond` takes a Call, and gives the reply's text, or a status with headers and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = self.respond_to_trial = lambda call: "[[5]]"
        #: But for trials.
        self.calls = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A killed server hangs up on it."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = Call(body, self.headers["Authorization"], time.monotonic())
        if self.path != "/v1/chat/completions":
            reply = 404, {}, {"detail": "Not Found"}
        elif body["messages"] == TRIAL_QUESTION:
            reply = self.server.respond_to_trial(call)
        else:
            self.server.calls.append(call)
            reply = self.server.respond(call)
        status, headers, data = (
            (200, {}, {"choices": [{"message": {"content": reply}}]}) if isinstance(reply, str) else reply
        )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *arguments):
        pass
