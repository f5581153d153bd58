"""Serves the console on loopback, to the one browser that opened its link."""

import asyncio
import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from importlib.resources import files
from urllib.parse import quote

import click
from aiohttp import web
from aiohttp.typedefs import Handler

from threadcrew.config.settings import Settings
from threadcrew.store.database import DATABASE_FILE, StoreError, is_home_locked
from threadcrew.store.inspection import open_inspector

from ..output import CommandError
from ..terminal_chat import run_until_signal
from . import automation, overview, quality, requests, spend
from .page import Download, Page, PageContext, PlaceNames
from .rendering import make_environment

HOST = "127.0.0.1"
_OWN_HOSTS = (HOST, "localhost", "[::1]")  # with any port, since a tunnel may have another
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",  # or what is erased would stay in the browser's cache
}
_STATIC = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_COOKIE = "threadcrew"
_NOT_LET_IN = (
    "Open the link that `threadcrew console` printed. It lets in only the first browser that opens it: "
    "restart the console for another.\n"
)
_ID = r"{id:[0-9]{1,18}}"

View = Callable[[PageContext], Awaitable[Page | Download]]
_VIEWS: dict[str, View] = {
    "/": overview.show_overview,
    "/requests": requests.show_list,
    f"/requests/{_ID}": requests.show_request,
    f"/files/{_ID}": requests.download_file,
    "/spend": spend.show_spend,
    "/spend.csv": spend.download_csv,
    "/quality": quality.show_quality,
    "/automation": automation.show_automation,
}


def run_console(port: int, settings: Settings | None) -> None:
    """Serve a home until a signal comes. Without `settings`, serve the demo's."""
    if settings and not settings.home.is_dir():
        raise CommandError(f"There is no home at {settings.home}. Start the bot once, or set THREADCREW_HOME.")
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise CommandError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    with listener:
        run_until_signal(_serve(listener, settings))


async def _serve(listener: socket.socket, settings: Settings | None) -> None:
    async with AsyncExitStack() as stack:
        is_demo = settings is None
        if settings is None:
            from .demo import open_demo

            click.echo("Making up a week…", err=True)
            settings = await stack.enter_async_context(open_demo())
        link = await stack.enter_async_context(Console(settings, listener, is_demo=is_demo))
        click.echo(f"The console is at this link, which works once. Ctrl-C stops it.\n{link}")
        await asyncio.Future()


class Console:
    """The server, as a context that gives its link. Its secrets live in memory alone.

    A browser sends a cookie to every port of its host, but only under the cookie's path. So all pages are under a path
    that no other local server can guess.
    """

    def __init__(self, settings: Settings, listener: socket.socket, *, is_demo: bool = False) -> None:
        self._settings, self._listener, self._is_demo = settings, listener, is_demo
        self._port = listener.getsockname()[1]
        self._link_secret: str | None = secrets.token_urlsafe(32)
        self._root, self._cookie = f"/{secrets.token_hex(10)}", secrets.token_urlsafe(32)
        self._templates, self._names = make_environment(settings.secrets), PlaceNames()
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        handlers = {path: self._make_handler(view) for path, view in _VIEWS.items()}
        handlers |= {"/static/{name}": _send_static, "/version": self._send_version}
        app.add_routes(web.get(self._root + path, handler) for path, handler in handlers.items())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def __aenter__(self) -> str:
        async with open_inspector(self._settings.home) as database:  # a newer home is refused here
            if database:
                await self._names.refresh(database)
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()
        return f"http://{HOST}:{self._port}{self._root}/open/{self._link_secret}"

    async def __aexit__(self, *error: object) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Refuse every request that has a foreign `Host` or lacks the cookie, and trade the link for that cookie."""
        host = request.headers.get("Host", "").lower()
        name, _, port = host.rpartition(":")
        if host not in _OWN_HOSTS and not (name in _OWN_HOSTS and port.isdigit()):
            return web.Response(status=403, text=f"The console answers only at {HOST} or localhost.\n")
        has_cookie = _is_secret(request.cookies.get(_COOKIE, ""), self._cookie)
        if request.method == "GET" and request.path.startswith(opening := f"{self._root}/open/"):
            response = web.Response(status=303, headers={"Location": f"{self._root}/"})
            if _is_secret(request.path.removeprefix(opening), self._link_secret):
                self._link_secret, has_cookie = None, True
                response.set_cookie(_COOKIE, self._cookie, path=f"{self._root}/", httponly=True, samesite="Lax")
            if has_cookie:
                return response
        if not has_cookie:
            return web.Response(status=403, text=_NOT_LET_IN)
        if not request.path.startswith(f"{self._root}/"):  # a client that sends its cookies everywhere
            return web.Response(status=303, headers={"Location": self._root + request.raw_path})
        try:
            return await handler(request)
        except (web.HTTPBadRequest, web.HTTPNotFound) as error:
            return await self._send_page(request, Page("error", error.reason, {"why": error.text}), error.status)
        except StoreError as error:
            return await self._send_page(request, Page("error", "The home cannot be read", {"why": str(error)}), 503)

    def _make_handler(self, view: View) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            version, is_stopped = self._read_version(), not is_home_locked(self._settings.home)
            # The read ends before anything is rendered or sent, so no browser can hold it open.
            async with open_inspector(self._settings.home, or_empty=True) as database:
                assert database
                await self._names.refresh(database)
                shown = await view(
                    PageContext(request, self._settings, database, self._names, self._is_demo, is_stopped)
                )
            if isinstance(shown, Page):
                return await self._send_page(request, shown, version=version, is_stopped=is_stopped)
            saved_as = f"attachment; filename*=UTF-8''{quote(shown.name, safe='')}"
            return web.Response(
                body=shown.data, content_type=shown.media_type, headers={"Content-Disposition": saved_as}
            )

        return handle

    async def _send_page(
        self, request: web.Request, page: Page, status: int = 200, version: str = "", is_stopped: bool = False
    ) -> web.Response:
        section, *below = request.rel_url.raw_path.split("/")[2:]
        shared = {"title": page.title, "section": section, "root": "../" * len(below) or "./", "version": version}
        template = self._templates.get_template(f"{page.template}.html")
        html = await asyncio.to_thread(
            template.render, **shared, **page.values, names=self._names, is_demo=self._is_demo, is_stopped=is_stopped
        )
        return web.Response(
            status=status, body=html.encode(errors="replace"), content_type="text/html", charset="utf-8"
        )

    async def _send_version(self, request: web.Request) -> web.Response:
        return web.Response(text=self._read_version())

    def _read_version(self) -> str:
        """Return a text that changes whenever the database does, without opening it."""
        stamps = []
        for name in (DATABASE_FILE, f"{DATABASE_FILE}-wal"):
            try:
                stat = (self._settings.home / name).stat()
            except FileNotFoundError:
                continue
            if stat.st_size:
                stamps.append(f"{stat.st_mtime_ns}.{stat.st_size}")
        return "-".join(stamps) or "none"


def _is_secret(given: str, secret: str | None) -> bool:
    return secret is not None and given.isascii() and secrets.compare_digest(given, secret)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _send_static(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _STATIC:
        raise web.HTTPNotFound
    body = (files(__package__) / "static" / name).read_bytes()
    return web.Response(body=body, content_type=_STATIC[name], charset="utf-8")
