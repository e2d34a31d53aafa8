"""Against a real registry that signs people in through a token service, as the large ones do."""

import base64
import json
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.containers import registry as real
from tests.containers.images import layer, write_archive
from trainshed.images.registry import Registry
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.image_address import Address

KEY = rsa.generate_private_key(65537, 2048)
NAME = x509.Name.from_rfc4514_string("CN=tests")
VALID = (datetime.now(UTC) - timedelta(days=1), datetime.now(UTC) + timedelta(days=1))
CERTIFICATE = x509.CertificateBuilder(NAME, NAME, KEY.public_key(), 1, *VALID).sign(KEY, hashes.SHA256())


def token_for(scope):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    kind, name, actions = scope.split(":")
    chain = [base64.b64encode(CERTIFICATE.public_bytes(serialization.Encoding.DER)).decode()]
    claims = {"iss": "tests", "aud": "tests", "exp": int(time.time()) + 600}
    claims["access"] = [{"type": kind, "name": name, "actions": actions.split(",")}]
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "x5c": chain}, claims))
    return (signed + b"." + encoded(KEY.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


class TokenService(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'ada:right').decode()}"
        self.send_response(200 if is_known else 401)
        self.end_headers()
        if is_known:
            self.wfile.write(json.dumps({"token": token_for(parse_qs(urlsplit(self.path).query)["scope"][0])}).encode())


@pytest.fixture(scope="module")
def host(program, tmp_path_factory):
    program("docker-registry"), program("htpasswd")
    folder = tmp_path_factory.mktemp("tokens")
    archive = write_archive(folder / "image.tar", [layer({"/a": b""})])
    with closing(real.Registry(folder)) as filler:
        for name in ("a", "b", "c"):
            filler.push(archive, f"team/{name}")
    (folder / "root.pem").write_bytes(CERTIFICATE.public_bytes(serialization.Encoding.PEM))
    with HTTPServer(("127.0.0.1", 0), TokenService) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        token = {"realm": f"http://127.0.0.1:{service.server_port}/token", "rootcertbundle": str(folder / "root.pem")}
        with closing(real.Registry(folder, auth={"token": token | {"service": "tests", "issuer": "tests"}})) as guarded:
            yield guarded.host
        service.shutdown()


def test_every_page_and_every_repository_is_read_with_a_token_of_its_own(host, monkeypatch):
    monkeypatch.setattr("trainshed.images.registry._PAGE_SIZE", 2)
    with closing(Registry(host, ("ada", "right"), insecure=True)) as registry:
        assert registry.repositories() == ["team/a", "team/b", "team/c"]
        assert registry.tags("team/a") == registry.tags("team/c") == ["1"]
        assert registry.digest(Address(host, "team/a", "1")) == registry.digest(Address(host, "team/b", "1"))


@pytest.mark.parametrize(
    ("credentials", "tag", "insecure", "error", "words"),
    [
        (("ada", "wrong"), "1", True, InvalidInput, "refused the credentials"),
        (None, "1", True, InvalidInput, "wants credentials"),
        (("ada", "right"), "2", True, InvalidInput, "has no image"),
        (("ada", "right"), "1", False, Unavailable, "sets `insecure`"),
    ],
)
def test_a_refusal_names_its_cause(host, credentials, tag, insecure, error, words):
    with closing(Registry(host, credentials, insecure=insecure)) as registry, pytest.raises(error, match=words):
        registry.digest(Address(host, "team/a", tag))
