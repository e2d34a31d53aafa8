"""`trainshed server`: the server of TRAINSHED_HOME, on this machine."""

import json
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli import server_backup
from trainshed.cli.options import AsJson, given
from trainshed.cli.output import print_json, say
from trainshed.files import write_private
from trainshed.home import Home, ServerAddress
from trainshed.spec.errors import Conflict

if TYPE_CHECKING:
    from trainshed.settings import Settings

app = typer.Typer(help="Run the server on this machine. Any other command starts it when needed.")
app.add_typer(server_backup.app)

Host = Annotated[str | None, typer.Option(help="The address to listen on. [default: 127.0.0.1]")]
Port = Annotated[int | None, typer.Option(help="0 picks one. [default: 8470, or another if that is taken]")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings. [default: config.yaml in the home]")]
Cpus = Annotated[float | None, typer.Option(help="CPUs to hand out, in place of those detected.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="Memory to hand out, in place of that detected.")]
Gpus = Annotated[int | None, typer.Option(help="GPUs to hand out, in place of those detected.")]
TlsCert = Annotated[Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate chain.")]
TlsKey = Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's PEM private key.")]


@app.command()
def run(
    host: Host = None,
    port: Port = None,
    config: Config = None,
    cpus: Cpus = None,
    memory: Memory = None,
    gpus: Gpus = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    as_json: AsJson = False,
) -> None:
    """Run the server in the foreground. Ending it leaves the jobs running."""
    home = Home.from_environment()
    flags: dict[str, Any] = {"host": host, "port": port, "cpus": cpus, "memory": memory, "gpus": gpus}
    flags |= {"tls_cert": tls_cert, "tls_key": tls_key}
    settings = _settings(home, flags, config)
    while home.is_paused():
        time.sleep(0.02)
    home.claim()
    arguments = json.dumps(_as_arguments(flags | {"config": config}))
    if not home.flags_file.exists() or home.flags_file.read_text() != arguments:  # the disk may be full
        write_private(home.flags_file, arguments)
    from trainshed.server import serve

    serve(home, settings, on_ready=lambda address: _print_status(home, address, as_json))
    if home.is_paused():
        # The process stays, since systemd or a container would take its end for the service's.
        say("Pausing for a restore.")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


@app.command()
def start(
    host: Host = None,
    port: Port = None,
    config: Config = None,
    cpus: Cpus = None,
    memory: Memory = None,
    gpus: Gpus = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    as_json: AsJson = False,
) -> None:
    """Start the server in the background."""
    from trainshed.client.local_server import start_server

    home = Home.from_environment()
    flags: dict[str, Any] = {"host": host, "port": port, "cpus": cpus, "memory": memory, "gpus": gpus}
    flags |= {"tls_cert": tls_cert, "tls_key": tls_key}
    _settings(home, flags, config)
    arguments = _as_arguments(flags | {"config": config})
    if arguments and home.is_claimed():
        message = "A server is already running, with its own settings. Run `trainshed server stop` first."
        raise Conflict(message, code="already_running")
    _print_status(home, start_server(home, arguments), as_json)


@app.command()
def stop(as_json: AsJson = False) -> None:
    """Stop the server. Running jobs carry on, and the next server takes them over."""
    from trainshed.client.local_server import stop_server

    home = Home.from_environment()
    if stop_server(home) is not None:
        say("Running jobs carry on; queued ones wait for the next server.")
    _print_status(home, None, as_json)


@app.command()
def status(as_json: AsJson = False) -> None:
    """Say whether the server is running, and what is wrong with it. The exit code is 1 if it is not running."""
    home = Home.from_environment()
    address = home.find_server()
    _print_status(home, address, as_json)
    if address is None:
        raise typer.Exit(1)
    for problem in _problems(address):
        say(f"Warning: {problem}")


def _problems(address: ServerAddress) -> list[str]:
    import httpx

    try:
        reply = httpx.get(f"{address.local_url or address.url}/healthz", trust_env=False, verify=False, timeout=10)
        return [verdict for verdict in reply.json()["checks"].values() if verdict != "ok"]
    except (httpx.HTTPError, ValueError, KeyError):
        return ["It does not answer."]


def _as_arguments(flags: dict[str, Any]) -> list[str]:
    """Paths are made absolute, since a background server works in another folder."""
    values = {name: value.absolute() if isinstance(value, Path) else value for name, value in given(flags).items()}
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def _settings(home: Home, flags: dict[str, Any], config: Path | None) -> "Settings":
    from trainshed.settings import load_settings

    settings = load_settings(flags, config or (home.config_file if home.config_file.is_file() else None))
    warn_if_exposed(settings)
    return settings


def warn_if_exposed(settings: "Settings") -> None:
    from trainshed.spec.network import is_loopback

    if settings.tls_cert is None and not is_loopback(settings.host):
        say(
            f"Warning: listening on {settings.host} without TLS, so passwords and tokens cross the network in the "
            "clear. Give --tls-cert and --tls-key, or listen on 127.0.0.1 behind a proxy or an SSH tunnel."
        )


def _print_status(home: Home, address: ServerAddress | None, as_json: bool) -> None:
    if as_json:
        url, pid = (address.url, address.pid) if address else (None, None)
        print_json({"running": address is not None, "url": url, "pid": pid, "home": str(home.path)})
    elif address is None:
        print(f"No server is running on {home.path}.")
    else:
        print(f"The server is running at {address.url} (process {address.pid}), on {home.path}.", flush=True)
