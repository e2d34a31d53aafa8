"""Stands between the server and the real MinIO, to make it misbehave and to see what it is asked."""

import http.client
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DENIED = (403, b"<Error><Code>AccessDenied</Code><Message>Access Denied.</Message></Error>")
BUSY = (503, b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>")


class Relay(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, minio):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.minio, self.endpoint = minio, f"http://127.0.0.1:{self.server_port}"
        #: Takes the method and the path. It may wait, and may return a status and a body in place of MinIO's.
        self.meddle = lambda method, path: None
        #: Takes the body of a listing.
        self.rewrite = lambda listing: listing
        self.requests = []
        self.held = []
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def hold(self, method, part=""):
        """Such requests get no answer until `release` is set."""

        def meddle(asked, path):
            if asked == method and part in path:
                self.held.append(path)
                self.release.wait()

        self.meddle = meddle

    def refuse_writes(self):
        self.meddle = lambda method, path: DENIED if method in ("PUT", "POST") else None

    def behave(self):
        self.meddle = lambda method, path: None
        self.release.set()

    def count(self, method, part):
        return sum(asked == method and part in path for asked, path in self.requests)

    def close(self):
        self.behave()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.requests.append((self.command, self.path))
        headers = {}
        if (answer := relay.meddle(self.command, self.path)) is None:
            with closing(http.client.HTTPConnection("127.0.0.1", relay.minio.port)) as minio:
                minio.request(self.command, self.path, body, dict(self.headers))
                reply = minio.getresponse()
                answer, headers = (reply.status, reply.read()), {k.lower(): v for k, v in reply.getheaders()}
        status, content = answer
        content = relay.rewrite(content) if "list-type" in self.path else content
        if self.command != "HEAD":
            headers["content-length"] = len(content)
        headers.pop("transfer-encoding", None)
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *arguments):
        pass
