"""An HTTP server on the loopback interface, in a background thread."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from adjustedwalk.estimation.errors import InputError

from .event_loop import run_in_thread

HOST = "127.0.0.1"

type Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@contextmanager
def serve_on_loopback(handler: Handler, port: int = 0, *, grace: float = 0.05) -> Iterator[str]:
    """Serve `handler` during the block, and yield the server's URL.

    Args:
        handler: Receives every request.
        port: The TCP port, or 0 for any free one.
        grace: The seconds that requests in progress may take to finish at shutdown.

    Raises:
        InputError: The port cannot be bound.
    """
    try:
        server_socket = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Cannot serve on port {port}: {os.strerror(error.errno or 0)}. Choose another `port`.",
            code="port_unavailable",
            parameter="port",
            value=port,
        ) from None
    url = f"http://{HOST}:{server_socket.getsockname()[1]}"

    async def serve_forever() -> None:
        runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=grace)
        with suppress(asyncio.CancelledError):
            await runner.setup()
            await web.SockSite(runner, server_socket).start()
            await asyncio.Future()
        await runner.cleanup()

    with server_socket, run_in_thread(serve_forever()) as server:
        yield url
    server.result()
