import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from trainshed import Client
from trainshed.api.tls import load_certificate
from trainshed.cli.hidden_input import warn_if_in_the_clear
from trainshed.cli.server import warn_if_exposed
from trainshed.settings import Settings, load_settings
from trainshed.spec.errors import InvalidInput, Unavailable

PEM = serialization.Encoding.PEM


def certify(name, key, issuer, issuer_key, *extensions):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
    )
    for extension in (*identifiers, *extensions):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(PEM)


def write_certificates(folder):
    """A private authority, and its certificate for `localhost`, which is not valid for 127.0.0.1."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signing = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    (folder / "ca.pem").write_bytes(certify("CA", ca_key, "CA", ca_key, x509.BasicConstraints(True, None), signing))
    (folder / "cert.pem").write_bytes(certify("localhost", key, "CA", ca_key, names))
    for name, private_key, encryption in (
        ("key.pem", key, serialization.NoEncryption()),
        ("ca-key.pem", ca_key, serialization.NoEncryption()),
        ("locked.pem", key, serialization.BestAvailableEncryption(b"passphrase")),
    ):
        (folder / name).write_bytes(private_key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption))


@pytest.mark.slow
def test_a_server_speaks_tls_and_its_own_machine_needs_no_certificate(own_site, monkeypatch):
    site = own_site
    write_certificates(site.cwd)
    assert "cannot read" in site.cli("server", "start", "--tls-cert=cert.pem", "--tls-key=absent", code=2).stderr
    site.start("--tls-cert=cert.pem", "--tls-key=key.pem")
    announced = json.loads((site.home.path / "server.json").read_text())
    assert announced["url"].startswith("https://127.0.0.1:")
    assert site.json("whoami")["local"]

    by_name = announced["url"].replace("127.0.0.1", "localhost")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with Client(by_name, announced["token"]) as client, pytest.raises(Unavailable, match="set SSL_CERT_FILE"):
        client.whoami()
    monkeypatch.setenv("SSL_CERT_FILE", str(site.cwd / "ca.pem"))
    with Client(announced["url"], announced["token"]) as client, pytest.raises(Unavailable, match="mismatch"):
        client.whoami()
    with Client(by_name, announced["token"]) as client:
        job = client.jobs.create({"kind": "training", "command": "echo encrypted"})
        assert list(client.logs.lines(job.id, follow=True)) == ["encrypted"]
        site.cli("server", "stop")
    assert site.home.server_log.read_text().count("\n") == 1  # the absent key


@pytest.mark.parametrize(
    ("cert", "key", "field", "words"),
    [
        ("absent.pem", "key.pem", "tls_cert", "cannot read"),
        ("cert.pem", ".", "tls_key", "cannot read"),
        ("key.pem", "cert.pem", "tls_cert", "holds no certificate"),
        ("cert.pem", "cert.pem", "tls_key", "not a usable key"),
        ("cert.pem", "ca-key.pem", "tls_key", "mismatch"),
        ("cert.pem", "locked.pem", "tls_key", "is encrypted"),
    ],
)
def test_a_bad_file_is_named(tmp_path, cert, key, field, words):
    write_certificates(tmp_path)
    with pytest.raises(InvalidInput, match=words) as refusal:
        load_certificate(tmp_path / cert, tmp_path / key)
    assert refusal.value.field == field


def test_a_bad_authority_file_is_named(shed, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with Client(shed.url.replace("http", "https"), "token") as client, pytest.raises(InvalidInput, match="absent"):
        client.whoami()


def test_the_settings(tmp_path, monkeypatch):
    config = tmp_path / "config.yaml"
    config.write_text("tls_cert: cert.pem\ntls_key: /keys/key.pem\ntrusted_proxies: [10.0.0.0/8]\n")
    settings = load_settings({}, config)
    assert (settings.tls_cert, str(settings.tls_key)) == (tmp_path / "cert.pem", "/keys/key.pem")
    assert settings.trusted_proxies == ("10.0.0.0/8",)
    monkeypatch.setenv("TRAINSHED_TRUSTED_PROXIES", "127.0.0.1, ::1")
    assert load_settings({}, config).trusted_proxies == ("127.0.0.1/32", "::1/128")
    with pytest.raises(InvalidInput, match="tls_key: is missing"):
        load_settings({"tls_cert": "cert.pem"}, None)
    with pytest.raises(InvalidInput, match="'proxy' is not an IP address"):
        load_settings({"trusted_proxies": "proxy"}, None)


def test_plain_http_beyond_loopback_draws_a_warning(capsys):
    for settings in (Settings(), Settings(host="::1"), Settings(host="0.0.0.0", tls_cert="a", tls_key="b")):
        warn_if_exposed(settings)
    for url in (None, "http://localhost:8470", "http://[::1]:8470", "https://box.example"):
        warn_if_in_the_clear(url, "password")
    assert capsys.readouterr().err == ""
    warn_if_exposed(Settings(host="0.0.0.0"))
    assert "0.0.0.0 without TLS" in capsys.readouterr().err
    warn_if_in_the_clear("http://box.example", "password")
    assert "the password can be read" in capsys.readouterr().err
