"""Wires the database, the back end, the controller, the API and the console together."""

import errno
import os
import signal
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from types import FrameType

import uvicorn

from trainshed.agent.records import ring
from trainshed.api.app import create_app
from trainshed.api.protocol import MAX_MESSAGE_BYTES, BoundedProtocol
from trainshed.api.tensorboard_origin import TensorBoardOrigin
from trainshed.api.tls import add_listener, load_certificate
from trainshed.backends.local.backend import LocalBackend
from trainshed.backends.local.node import detect_node
from trainshed.backup.saving import back_up_before_upgrade
from trainshed.backup.swap import finish_swap
from trainshed.controller.loop import Controller
from trainshed.db.database import Database
from trainshed.db.upgrade import upgrade
from trainshed.engine import environment
from trainshed.gateway.front import Front
from trainshed.home import Home, ServerAddress
from trainshed.jobfolder.layout import remove_tree
from trainshed.launch.model import Engine, Host
from trainshed.memory import settle_in
from trainshed.server_log import set_up_log
from trainshed.services.accounts import set_up_owner
from trainshed.services.backups import settle_restored_jobs
from trainshed.services.context import Context
from trainshed.services.drafts import remove_drafts
from trainshed.services.model_versions import settle_folders
from trainshed.settings import USUAL_PORT, Settings
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.storage.cache import InputCache


def serve(home: Home, settings: Settings, on_ready: Callable[[ServerAddress], None]) -> None:
    """Serves a home that this process has claimed, until SIGTERM or SIGINT. Jobs carry on after that."""
    set_up_log()
    settle_in()
    tls = load_certificate(settings.tls_cert, settings.tls_key) if settings.tls_cert and settings.tls_key else None
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port, USUAL_PORT, "port"))
        url = _url(listener) if tls is None else _url(listener).replace("http:", "https:")
        settings = settings.model_copy(update={"public_url": settings.public_url or url})
        ctx, controller = stack.enter_context(open_platform(home, settings))
        address = ServerAddress(url, os.getpid(), set_up_owner(ctx), database_url=settings.database_url)
        encrypted = None
        if tls is not None:
            # The certificate is for the public name, so commands on this machine get a plain listener of their own.
            encrypted, listener = (listener, tls), _bind("127.0.0.1", 0)
            address = replace(address, local_url=_url(listener))

        async def open_tensorboard_port() -> int:
            second = _listen(settings.host, settings.tensorboard_port, USUAL_PORT + 1, "tensorboard_port")
            await add_listener(server, second, tls)
            return int(second.getsockname()[1])

        boards = TensorBoardOrigin(ctx, open_tensorboard_port)
        config = uvicorn.Config(
            stack.enter_context(closing(Front(ctx, create_app(ctx), boards, _url(listener), address.token))),
            http=BoundedProtocol,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=3,
            # A shell's pongs wait behind its input, for as long as the command does not read that.
            ws_ping_timeout=None,
            ws_max_size=MAX_MESSAGE_BYTES,
        )
        server = _Server(config, ctx, lambda: home.keep_announcing(address))
        server.encrypted = encrypted
        # uvicorn raises the signal again when it has shut down, which would skip the clean-up here.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        server.on_exit = controller.stand_down
        controller.start()
        try:
            home.announce(address)  # connections wait in the listener's queue until uvicorn takes them
            on_ready(address)
            server.run([listener])
        finally:
            home.withdraw()
        if ctx.db.taken_over is not None:
            raise ctx.db.taken_over


@contextmanager
def open_platform(
    home: Home, settings: Settings, clock: Callable[[], float] = time.time
) -> Iterator[tuple[Context, Controller]]:
    """Everything but the API. The controller is not started yet."""
    with ExitStack() as stack:
        wake = partial(ring, home.doorbell)
        cluster, host = None, _host()
        if settings.kubernetes:
            from trainshed.backends.kubernetes.opening import host_for_pods, open_cluster

            cluster, host = open_cluster(home, settings.kubernetes, wake), host_for_pods(host, home)
        backend = stack.enter_context(closing(cluster or _local_backend(home, settings)))
        place = settings.database_url or home.database_file
        finish_swap(home, place)
        db = stack.enter_context(closing(Database(place)))
        upgrade(db, partial(back_up_before_upgrade, home, place))
        db.reserve_room()
        ctx = Context(
            home,
            settings,
            db,
            backend.nodes,
            backend.confinement_problem,
            backend.container_problem,
            backend.open_terminal,
            wake=wake,
            input_cache=InputCache(home.input_cache, settings.input_cache_size),
            host=host,
            cluster=cluster,
            clock=clock,
        )
        stack.callback(ctx.index_relays.close)
        settle_restored_jobs(ctx)
        remove_drafts(home)
        settle_folders(ctx)
        remove_tree(home.tensorboards)  # what a crash of the machine left
        stack.callback(ctx.boards.close)
        yield ctx, stack.enter_context(closing(Controller(ctx, backend, ctx.host)))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, ctx: Context, has_home: Callable[[], bool]) -> None:
        super().__init__(config)
        self._has_home = has_home
        self._ctx = ctx
        self.encrypted: tuple[socket.socket, ssl.SSLContext] | None = None
        self.on_exit: Callable[[], None] = lambda: None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self.should_exit:
            self.on_exit()
        super().handle_exit(sig, frame)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.encrypted is not None:
            await add_listener(self, *self.encrypted)

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second. True ends the server."""
        with suppress(OSError):
            if counter % 20 == 0 and not self._has_home():
                return True
        return self._ctx.db.taken_over is not None or await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._ctx.changes.close()  # or uvicorn would wait for those who follow a job
        await super().shutdown(sockets)


def _local_backend(home: Home, settings: Settings) -> LocalBackend:
    node = detect_node(settings.cpus, settings.memory, settings.gpus, home.jobs)
    return LocalBackend(node, home.jobs, home.doorbell, settings.container_engine)


def _host() -> Host:
    """The engine's code is read now, so that an upgrade cannot mix two releases under a running server."""
    files = resources.files("trainshed.engine").iterdir()
    sources = {file.name: file.read_bytes() for file in files if file.name.endswith((".py", ".txt"))}
    root, accelerator = environment.default_root(), environment.detect_accelerator()
    engine = Engine(root, accelerator, environment.python_path(root, accelerator), sources)
    env = {name: value for name, value in os.environ.items() if not name.startswith("TRAINSHED_")}
    return Host(Path(sys.executable), env, engine)


def _listen(host: str, chosen: int | None, usual: int, field: str) -> socket.socket:
    port = usual if chosen is None else chosen
    try:
        try:
            return _bind(host, port)
        except OSError as error:
            if chosen is None and error.errno == errno.EADDRINUSE:
                return _bind(host, 0)
            raise
    except (OSError, UnicodeError) as error:
        number, cause = getattr(error, "errno", None), getattr(error, "strerror", None) or error
        if number == errno.EADDRINUSE:
            how = "--port; 0 picks a free one" if field == "port" else field
            message = f"Port {port} on {host} is taken. Choose another with {how}."
            raise Unavailable(message, code="port_taken", field=field) from None
        advice = "Choose a --port above 1023" if number == errno.EACCES else "Give --host an address of this machine"
        raise InvalidInput(f"Cannot listen on {host}, port {port}: {cause}. {advice}.", field="host") from None


def _bind(host: str, port: int) -> socket.socket:
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol, as these do.
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(2048)
    except OSError:
        listener.close()
        raise
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
