"""Wheels that the tests make, and an index on loopback that demands a password."""

import base64
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "index-password-0123"


class PackageIndex(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder, self.downloads = folder, []
        #: Downloads wait while it is clear.
        self.open = threading.Event()
        self.open.set()
        self.address = f"http://ada:{PASSWORD}@127.0.0.1:{self.server_port}/simple"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_wheel(self, name, requires=(), files=None):
        info = f"{name}-1.0.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        contents = {
            f"{name}.py": f"NAME = {name!r}\n",
            f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in requires),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        return self._add(name, f"{name}-1.0-py3-none-any.whl", contents | (files or {}))

    def add_source(self, name, code):
        """`code` runs while the package is built, and leaves in `result` what the module will hold as RESULT."""
        wheel = self.add_wheel(name)
        backend = (
            f"def build_wheel(folder, *args, **kwargs):\n    import shutil, zipfile\n    exec({code!r}, seen := {{}})\n"
            f"    with zipfile.ZipFile(shutil.copy({wheel.name!r}, folder), 'a') as wheel:\n"
            f"        wheel.writestr('{name}_result.py', 'RESULT = %r' % (seen['result'],))\n"
            f"    return {wheel.name!r}\n"
        )
        settings = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        files = {"backend.py": backend, "pyproject.toml": settings, wheel.name: wheel.read_bytes()}
        self._add(name, f"{name}-1.0.zip", {f"{name}-1.0/{path}": content for path, content in files.items()})

    def _add(self, name, file, contents):
        for folder in ("packages", f"simple/{name}"):
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        link = f"http://127.0.0.1:{self.server_port}/packages/{file}"
        (self.folder / "simple" / name / "index.html").write_text(f'<!DOCTYPE html><a href="{link}">{file}</a>')
        with zipfile.ZipFile(path := self.folder / "packages" / file, "w") as archive:
            for member, content in contents.items():
                archive.writestr(member, content)
        return path

    def close(self):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A build that is killed leaves its download."""


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(f'ada:{PASSWORD}'.encode()).decode()}":
            return self.send_error(401)
        if self.path.startswith("/packages/"):
            self.server.downloads.append(self.path.split("/")[-1].partition("-")[0])
            self.server.open.wait()
        return super().do_GET()

    def log_message(self, *_):
        pass
