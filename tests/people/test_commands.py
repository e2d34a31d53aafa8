"""The commands, run in this process against the real API."""

import io
import sys

import pytest

from tests.harness import strict_json
from tests.people.test_secrets import reveal
from trainshed.cli.main import main


@pytest.fixture
def cli(shed, monkeypatch, capsys):
    """Runs a command line, logged in as the owner at first. Gives standard output, or standard error on a failure."""

    def run(line, stdin=b"", code=0):
        monkeypatch.setattr(sys, "argv", ["trainshed", *line.split()])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsys.readouterr()
        assert (end.value.code or 0) == code, err
        assert "TRAINSHED_DEBUG" not in err
        return err if code else strict_json(out) if "--json" in line else out

    run(f"login {shed.url}", f"{shed.owner_token}\n".encode())
    return run


def test_from_a_new_tenant_to_a_login_by_password(shed, cli):
    assert cli("tenant create green --json") == {"name": "green"}
    assert "green" in cli("tenant list")
    token = cli("user create lead --tenant green --role manager --json")["token"]
    assert cli(f"login {shed.url} --json", token.encode()).keys() & {"url", "token"} == {"url"}
    assert "green" in cli("whoami")
    cli("user password", b"first password\n")
    assert "No new password" in cli("user password", b"second password\n", code=2)
    cli("user password", b"first password\nsecond password\n")
    assert cli("logout --json") == {"url": shed.url}

    assert "is wrong" in cli(f"login {shed.url} --user lead", b"first password\n", code=1)
    assert "No password" in cli(f"login {shed.url} --user lead", code=2)
    assert "No token" in cli(f"login {shed.url}", code=2)
    assert "not an address" in cli("login box:8470", code=2)
    assert "as lead" in cli(f"login {shed.url} --user lead", b"second password\r\n")
    assert cli("whoami --json")["role"] == "manager"


def test_managing_users_projects_and_tokens(shed, cli):
    assert shed.works(cli("user create new").strip())
    assert cli("user role new viewer --json")["role"] == "viewer"
    cli("user disable new")
    assert cli("user list --tenant default").splitlines()[-1].split() == ["new", "default", "viewer", "-", "disabled"]
    assert cli("user enable new --json")["disabled"] is False

    token = cli("token create ci --user new --expires-in 1h").strip()
    (listed,) = cli("token list --user new --json")["items"]
    assert listed["id"] in cli("token list --user new")
    cli(f"token revoke {listed['id']}")
    assert not shed.works(token)
    assert token[5:] not in cli(f"token revoke {token}", code=2)

    cli("project create vision")
    assert "vision" in cli("project list")
    cli("project delete vision")
    assert "project.delete" in cli("audit --limit 1")
    assert len(cli("audit --action project --json")["items"]) == 2


def test_a_secret_comes_from_standard_input_only(shed, cli):
    cli("secret set key", b"line 1\nline 2\n\n")
    assert cli("secret set shared --project default --json", b"value")["project"] == "default"
    assert reveal(shed, "admin", "key", "shared") == {"key": "line 1\nline 2\n", "shared": "value"}
    for line, stdin in (
        ("secret set key s3cr3t", b"x"),
        ("secret set key=s3cr3t", b"x"),
        ("secret set key", b"s3cr3t\0"),
        ("secret set key", b"s3cr3t\xff"),
        ("secret set key", b"s3cr3t" * 50_000),
        ("secret set key", b"\n"),
    ):
        assert "s3cr3t" not in cli(line, stdin, code=2)
    cli("secret delete key")
    assert [row.split()[0] for row in cli("secret list").splitlines()] == ["NAME", "shared"]
