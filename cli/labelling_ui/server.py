"""The HTTP server of the labelling page. It accepts only same-origin requests on the loopback interface."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files

import msgspec
from aiohttp import web

from adjustedwalk.crawler.errors import StoreError
from adjustedwalk.crawler.http.local_server import HOST, serve_on_loopback
from adjustedwalk.crawler.labelling.desk import Desk
from adjustedwalk.crawler.labelling.groups import validate_name
from adjustedwalk.crawler.services.label_rounds import resolve_round_plan
from adjustedwalk.estimation.errors import AdjustedWalkError, InputError

from .actions import Action, ActionHandler
from .background import BackgroundWorker

_CONTENT_TYPES = {
    "page.html": "text/html",
    "page.css": "text/css",
    **dict.fromkeys(["api.js", "dialogs.js", "page.js", "view.js"], "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MAX_BODY_BYTES = 32_768
_SHUTDOWN_TIMEOUT_SECONDS = 5


@contextmanager
def labelling_page(
    desk: Desk, port: int = 0, *, by: str | None = None, count: int | None = None, margin: float | None = None
) -> Iterator[str]:
    """Serve the labelling page for the duration of a `with` block.

    Args:
        desk: The desk whose variable is labelled.
        port: The loopback port. 0 selects a free one.
        by: A name to offer. Every visitor is then asked who they are, including the first.
        count: Draw further rounds in the background, until this many accounts are drawn in all.
        margin: Draw further rounds until the margin of every share is at most this fraction.

    Yields:
        The page's URL. It contains a secret, so that other users of the machine cannot read the profiles.
    """
    if not isinstance(desk, Desk):
        message = f"`desk` must be a Desk, not {type(desk).__name__}."
        raise InputError(message, code="invalid_type", parameter="desk", value=desk)
    suggested_name = None if by is None else validate_name(by, "by")
    plan = resolve_round_plan(desk.variable(), count, margin)
    with closing(BackgroundWorker()) as worker:
        server = _PageServer(ActionHandler(desk, worker, suggested_name, plan))
        with serve_on_loopback(server.handle_request, port, grace=_SHUTDOWN_TIMEOUT_SECONDS) as origin:
            yield f"{origin}/{server.secret}/"


class _PageServer:
    def __init__(self, handler: ActionHandler) -> None:
        self.secret = secrets.token_hex(12)
        self._handler = handler
        # The lock is FIFO, so an undo cannot overtake the answer that it reverts.
        self._action_lock = asyncio.Lock()

    async def handle_request(self, request: web.BaseRequest) -> web.Response:
        secret, slash, name = request.raw_path.partition("?")[0].removeprefix("/").partition("/")
        if not _is_same_origin(request):
            return _create_response(
                403, "This server accepts only requests from its own page, on this machine."
            )
        if not secrets.compare_digest(secret.encode(errors="replace"), self.secret.encode()):
            return _create_response(
                403, "Open the URL that adjustedwalk label serve printed. It changes each time."
            )
        if not slash:
            return web.Response(status=308, headers={**_HEADERS, "Location": f"/{self.secret}/"})
        if request.method == "GET" and (name := name or "page.html") in _CONTENT_TYPES:
            return _create_response(200, files(__package__).joinpath(name).read_text(), _CONTENT_TYPES[name])
        if request.method == "POST" and name == "action":
            return await self._handle_action(request)
        return _create_response(404, "Not found.")

    async def _handle_action(self, request: web.BaseRequest) -> web.Response:
        if (
            request.content_type != "application/json"
            or not 0 < (request.content_length or 0) <= _MAX_BODY_BYTES
        ):
            return _create_response(400, f"Expected a JSON body of at most {_MAX_BODY_BYTES} bytes.")
        status = 200
        try:
            action: Action = msgspec.json.decode(await request.read(), type=Action)
            async with self._action_lock:
                body = await asyncio.to_thread(self._handler.handle_action, action)
        except (msgspec.DecodeError, UnicodeError) as error:
            return _create_response(400, str(error))
        except AdjustedWalkError as error:
            status, body = (
                503 if isinstance(error, StoreError) else 400,
                {"code": error.code, "message": str(error)},
            )
        return _create_response(status, msgspec.json.encode(body).decode(), "application/json")


def _is_same_origin(request: web.BaseRequest) -> bool:
    """Check the origin, and the host against DNS rebinding. A tunnel may change the port."""
    host = request.headers.get("Host", "")
    return (
        host.partition(":")[0] in (HOST, "localhost")
        and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        and (
            request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
            # A link to the secret URL, for example in a notebook, may open the page.
            or (request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document")
        )
    )


def _create_response(status: int, text: str, content_type: str = "text/plain") -> web.Response:
    return web.Response(status=status, text=text, content_type=content_type, headers=_HEADERS)
