"""Stands in for Hugging Face and ModelScope on loopback, so that a model can be private, gated or moved on.

Every repository of `someone` but `unknown` holds the same folder; `private` and `gated` need the token.
"""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "the-right-token"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append((self.command, self.path))
        repository = (re.search(r"someone/(\w+)", url.path) or "  ")[1]
        is_allowed = self.headers["Authorization"] == f"Bearer {TOKEN}" or repository not in ("private", "gated")
        if repository in (" ", "unknown") or not is_allowed:
            return self._send(401, b"{}", {"X-Error-Code": "GatedRepo" if repository == "gated" else "RepoNotFound"})
        if "/tree/" in url.path:
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in hub.files.items()
            ]
            return self._send(200, json.dumps(listing).encode())
        if url.path.endswith("/repo/files"):
            listing = [
                {"Type": "blob", "Path": name, "Size": len(data), "Sha256": hashlib.sha256(data).hexdigest()}
                for name, data in hub.files.items()
            ]
            return self._send(200, json.dumps({"Code": 200, "Success": True, "Data": {"Files": listing}}).encode())
        *_, revision, name = url.path.split("/")
        data = hub.files[parse_qs(url.query).get("FilePath", [name])[0]]
        commit = revision if len(revision) == 40 else hub.commit
        return self._send(200, data, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(data).hexdigest()})

    do_HEAD = do_GET

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_hub(model):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.files = {path.name: path.read_bytes() for path in model.iterdir()}
        hub.files |= {"pytorch_model.bin": b"the same weights again", "own.py": b"raise SystemExit"}
        hub.requests, hub.commit = [], "a" * 40
        hub.env = dict.fromkeys(("HF_ENDPOINT", "MODELSCOPE_ENDPOINT"), f"http://127.0.0.1:{hub.server_port}")
        threading.Thread(target=hub.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield hub
        hub.shutdown()


def downloads(hub, name):
    return sum(method == "GET" and path.endswith(name) for method, path in hub.requests)
