"""The style sheets and scripts in `static/`, each kind as one file, and their way into every page."""

import hashlib
from importlib import resources

from fastapi import APIRouter, Response
from jinja2 import DictLoader
from nicegui import app
from nicegui.client import templates

router = APIRouter()

ICON = resources.files("trainshed.console").joinpath("static/icon.svg").read_text().strip()


def _bundle(suffix: str) -> bytes:
    """`base` comes first, and the others by name."""
    files = [
        file for file in resources.files("trainshed.console").joinpath("static").iterdir() if file.name.endswith(suffix)
    ]
    return b"\n".join(file.read_bytes() for file in sorted(files, key=lambda f: (f.name != f"base{suffix}", f.name)))


_STYLES, _SCRIPTS = _bundle(".css"), _bundle(".js")
_FOLDER = f"/static/{hashlib.sha256(_STYLES + _SCRIPTS).hexdigest()[:12]}"
_FOR_GOOD = {"Cache-Control": "public, max-age=31536000, immutable"}


@router.get("/static/{version}/console.css")
async def styles() -> Response:
    return Response(_STYLES, media_type="text/css", headers=_FOR_GOOD)


@router.get("/static/{version}/console.js")
async def scripts() -> Response:
    return Response(_SCRIPTS, media_type="text/javascript", headers=_FOR_GOOD)


def head(prefix: str) -> str:
    return (
        f'<link rel="stylesheet" href="{prefix}{_FOLDER}/console.css">'
        f'<script src="{prefix}{_FOLDER}/console.js" data-prefix="{prefix}"></script>'
    )


def add_to_pages(prefix: str) -> None:
    """NiceGUI's template has inline scripts. With a nonce on each, the policy can forbid all others."""
    source = resources.files("nicegui").joinpath("templates/index.html").read_text()
    source = source.replace("<script", '<script nonce="{{ request.state.browser.nonce }}"')
    templates.env.loader = DictLoader({"index.html": source.replace("</head>", f"{head(prefix)}</head>")})
    app.config.vue_config_script += "shed.start(app);"
