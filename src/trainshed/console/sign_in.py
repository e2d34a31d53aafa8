"""Signing in and out. These are plain pages, so that nobody without a session has any state in the console."""

import re
from contextlib import suppress
from importlib import resources
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Template
from nicegui import __version__ as nicegui_version
from starlette.requests import HTTPConnection

from trainshed.client.client import Client
from trainshed.client.login import exchange
from trainshed.console import addresses, assets
from trainshed.console.sessions import Browser, browser_of
from trainshed.spec.console import ENTRANCE
from trainshed.spec.errors import TrainshedError, Unauthorized

router = APIRouter()

_PAGE = Template(resources.files("trainshed.console").joinpath("sign_in.html").read_text(), autoescape=True)
_MAX_FORM_BYTES = 2**14
_USED_LINK = "That link has been used or has expired. Sign in here, or get another with: trainshed ui"


def to_sign_in(request: HTTPConnection, prefix: str) -> Response:
    """And from there back to the page that was asked for."""
    page = quote(request.scope["path"], safe="/@:") + (f"?{request.url.query}" if request.url.query else "")
    return RedirectResponse(prefix + addresses.with_query(addresses.SIGN_IN, next=None if page == "/" else page), 303)


@router.get(addresses.SIGN_IN)
async def show_form(request: Request) -> Response:
    return _form(request)


@router.post(addresses.SIGN_IN)
async def sign_in(request: Request) -> Response:
    if not 0 < int(request.headers.get("content-length", 0)) <= _MAX_FORM_BYTES:
        return _form(request, "That is too long to be a password or a token.")
    given = dict(parse_qsl((await request.body()).decode(errors="replace")))
    user, token = given.get("user", "").strip(), given.get("token", "").strip()
    try:
        credentials: dict[str, str | None] = (
            {"token": token} if token else {"user": user, "password": given.get("password")}
        )
        await run_in_threadpool(_start_session, browser_of(request), credentials)
    except TrainshedError as error:
        return _form(request, error.message, user)
    return _onwards(request)


@router.get(ENTRANCE)
def enter(request: Request, ticket: str = "") -> Response:
    browser = browser_of(request)
    try:
        _start_session(browser, {"token": ticket or "none"})
    except Unauthorized:
        if browser.login is None:
            return _form(request, _USED_LINK)
    except TrainshedError as error:
        return _form(request, error.message)
    return _onwards(request)


@router.post(addresses.SIGN_OUT)
def sign_out(request: Request) -> Response:
    browser = browser_of(request)
    if browser.login is not None:
        try:
            with suppress(Unauthorized), Client(browser.target()) as client:
                client.tokens.revoke(browser.login.token_id)
        except TrainshedError as error:
            browser.sign_out()
            return _form(request, f"This browser is signed out, but its login was not revoked. {error.message}")
    browser.sign_out()
    return RedirectResponse(browser.setup.prefix + addresses.SIGN_IN, 303)


def _start_session(browser: Browser, credentials: dict[str, str | None]) -> None:
    browser.sign_in(exchange(browser.target(), credentials))


def _next_page(request: Request) -> str:
    """Only one of the console's own. Browsers read a backslash as a slash, and skip tabs and line ends."""
    page = request.query_params.get("next", "")
    return page if re.fullmatch(r"/(?!/)[^\\\x00-\x20]*", page) else ""


def _onwards(request: Request) -> Response:
    return RedirectResponse(browser_of(request).setup.prefix + (_next_page(request) or "/"), 303)


def _form(request: Request, problem: str = "", user: str = "") -> Response:
    prefix, page = browser_of(request).setup.prefix, _next_page(request)
    by_token = request.query_params.get("with") == "token"

    def address(*, token: bool) -> str:
        return prefix + addresses.with_query(addresses.SIGN_IN, next=page, **{"with": "token" if token else None})

    text = _PAGE.render(
        head=assets.head(prefix),
        fonts=f"{prefix}/_nicegui/{nicegui_version}/static/fonts.css",
        icon=assets.ICON,
        action=address(token=by_token),
        other_way=address(token=not by_token),
        by_token=by_token,
        problem=problem,
        user=user,
    )
    return HTMLResponse(text)
