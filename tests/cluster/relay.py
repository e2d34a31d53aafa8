"""Stands between a server and the real API server, as a proxy would, and misbehaves as a test says."""

import json
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Relay(ThreadingHTTPServer):
    """A list of pods comes in pages of one object."""

    def __init__(self, kubeconfig, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        config = json.loads(kubeconfig.read_text())
        real = config["clusters"][0]["cluster"]
        trust = ssl.create_default_context(cafile=real["certificate-authority"])
        self.upstream = httpx.Client(base_url=real["server"], verify=trust, trust_env=False, timeout=None)
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        self.kubeconfig = folder / "relay.conf"
        self.kubeconfig.write_text(json.dumps(config))
        #: Each as a verb, such as list or POST, and the last part of its path.
        self.requests = []
        #: By such a pair: the statuses and reasons with which the next requests are answered.
        self.refusals = {}
        #: The connections of those that are being served.
        self.watches = []
        #: While it is an Event, new watches wait for it, and are then told that they have expired.
        self.expiry = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def cut_watches(self):
        cut, self.watches = self.watches, []
        for connection in cut:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """Both ends hang up on it."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        url, relay = httpx.URL(self.path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        verb = "watch" if "watch" in url.params else "list" if "limit" in url.params else self.command
        relay.requests.append(request := (verb, url.path.rpartition("/")[2]))
        if relay.refusals.get(request):
            status, reason = relay.refusals[request].pop(0)
            return self.answer(status, [json.dumps({"message": "not now", "reason": reason}).encode()], [])
        if verb == "watch" and (expiry := relay.expiry) is not None:
            expiry.wait()
            error = {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}
            return self.answer(200, [json.dumps(error).encode() + b"\n"], [])
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        url = url.copy_set_param("limit", 1) if request == ("list", "pods") else url
        with relay.upstream.stream(self.command, url, content=body, headers=headers) as reply:
            return self.answer(reply.status_code, reply.iter_bytes(), relay.watches if verb == "watch" else [])

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def answer(self, status, chunks, serving):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Retry-After", "0")
        self.end_headers()
        serving.append(self.connection)
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        serving.remove(self.connection)
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass
