"""Puts the console together."""

import importlib
import logging
import pkgutil
from functools import partial

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from nicegui import app as nicegui_app
from nicegui import run, ui
from starlette.types import ASGIApp

from trainshed.console import assets, pages, sign_in
from trainshed.console.guard import Guard, bind_messages_to_their_sockets
from trainshed.console.kit import transfers
from trainshed.console.kit.page import declare_missing_page
from trainshed.console.sessions import Sessions
from trainshed.spec.console import ConsoleSetup
from trainshed.spec.errors import TrainshedError


def create_app(setup: ConsoleSetup) -> ASGIApp:
    # NiceGUI loads these on first use, but a page can only load the scripts that were known when it was opened.
    _ = ui.echart, ui.xterm, ui.codemirror
    ui.menu.default_props("role=menu")
    for module in pkgutil.walk_packages(pages.__path__, f"{pages.__name__}."):
        importlib.import_module(module.name)
    declare_missing_page()

    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )
    for router in (assets.router, sign_in.router, transfers.router):
        app.include_router(router)
    assets.add_to_pages(setup.prefix)
    bind_messages_to_their_sockets()
    run.setup = lambda: None  # its pool of processes is of no use here, and costs a further process to watch over it
    nicegui_app.config.socket_io_js_transports = ["websocket"]
    # The user is shown a refusal. It is no fault of the console's.
    logging.getLogger("nicegui").addFilter(lambda record: not isinstance(record.msg, TrainshedError))
    ui.run_with(
        app,
        title="Trainshed",
        favicon=assets.ICON,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=15,
        gzip_middleware_factory=partial(GZipMiddleware, compresslevel=1),
        show_welcome_message=False,
    )
    return Guard(app, Sessions(setup))
