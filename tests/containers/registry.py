"""A real registry on loopback, over plain HTTP and with a password. It needs no container engine."""

import gzip
import hashlib
import json
import os
import re
import secrets
import subprocess
import tarfile

import httpx

from tests.harness import eventually

_TYPE = "application/vnd.docker"


class Registry:
    def __init__(self, folder, **changes):
        self.credentials = ("ada", secrets.token_hex(12))
        passwords, config, log = folder / "passwords", folder / "config.yml", folder / "log"
        subprocess.run(["htpasswd", "-cbB", passwords, *self.credentials], check=True, capture_output=True)
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "auth": {"htpasswd": {"realm": "tests", "path": str(passwords)}},
            "http": {"addr": "127.0.0.1:0"},
        }
        config.write_text(json.dumps(settings | changes))
        with log.open("w") as file:  # it takes every REGISTRY_* variable for a setting, so it gets none
            self._process = subprocess.Popen(
                ["docker-registry", "serve", config], env={"PATH": os.environ["PATH"]}, stdout=file, stderr=file
            )
        #: As in an image's address: 127.0.0.1:PORT.
        self.host = eventually(lambda: re.search(r"listening on ([0-9.:]+)", log.read_text()))[1]
        self._http = httpx.Client(base_url=f"http://{self.host}/v2", auth=self.credentials, trust_env=False, timeout=60)

    def push(self, archive, name, tag="1"):
        """Returns the image's whole address."""
        with tarfile.open(archive.path) as tar:
            (listed,) = json.load(tar.extractfile("manifest.json"))
            config = tar.extractfile(listed["Config"]).read()
            layers = [gzip.compress(tar.extractfile(each).read(), 0, mtime=0) for each in listed["Layers"]]
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_TYPE}.distribution.manifest.v2+json",
            "config": self._upload(name, config, f"{_TYPE}.container.image.v1+json"),
            "layers": [self._upload(name, each, f"{_TYPE}.image.rootfs.diff.tar.gzip") for each in layers],
        }
        headers = {"Content-Type": manifest["mediaType"]}
        self._http.put(f"/{name}/manifests/{tag}", content=json.dumps(manifest), headers=headers).raise_for_status()
        return f"{self.host}/{name}:{tag}"

    def close(self):
        self._http.close()
        self._process.kill()
        self._process.wait()

    def _upload(self, name, content, media_type):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        place = self._http.post(f"/{name}/blobs/uploads/").raise_for_status().headers["Location"]
        self._http.put(f"{place}&digest={digest}", content=content).raise_for_status()
        return {"mediaType": media_type, "size": len(content), "digest": digest}
