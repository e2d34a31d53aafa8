"""The only places that a generated request may name: the test's folder, and a listener of the test's own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Everything(BaseHTTPRequestHandler):
    """A judge, a receiver of notifications, a registry with one image, and an object store with no bucket."""

    def handle(self):
        if self.rfile.peek(1)[:1] != b"\x16":  # how TLS begins, over which a registry is first tried
            super().handle()

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = {"choices": [{"message": {"content": "5"}}], "repositories": ["base"], "tags": ["1"]}
        body = json.dumps(reply).encode()
        self.send_response(200 if self.command == "POST" or self.path.startswith("/v2/") else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Outside:
    def __init__(self, folder):
        self.folder = folder
        listener = ThreadingHTTPServer(("127.0.0.1", 0), _Everything)
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        self.host = f"127.0.0.1:{listener.server_port}"

    def pin(self, route, body):
        """The body, with whatever would be called or opened replaced. The node stays cordoned, so no job of it runs."""
        places = {
            "url": f"json://{self.host}" if "/notifiers" in route else f"http://{self.host}/v1",
            "endpoint": f"http://{self.host}",
            "address": self.host if "/registries" in route else f"{self.host}/base:1",
            "addressing": "path",  # or the bucket would be part of a host's name
            "export": "127.0.0.1:/none",
        }
        if "/subscriptions" in route:  # that address is a recipient, whom only the notifier's own service is told of
            del places["address"]
        if isinstance(body, dict):
            body = body | {key: place for key, place in places.items() if isinstance(body.get(key), str)}
            body |= {"cordoned": True} if "cordoned" in body else {}
        return self._within_folder(body)

    def _within_folder(self, value):
        if isinstance(value, dict):
            return {key: self._within_folder(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._within_folder(each) for each in value]
        if isinstance(value, str) and value.startswith("/"):
            return f"{self.folder}/{value.removeprefix(str(self.folder)).replace('..', '__').lstrip('/')}"
        return value
