"""A loopback server that returns scripted responses."""

import inspect
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import RawTestServer


@asynccontextmanager
async def run_scripted_server(*responders):
    """Each item maps a request to a response. The last one handles all remaining requests."""
    requests = []

    async def handle_request(request):
        respond = responders[min(len(requests), len(responders) - 1)]
        requests.append(SimpleNamespace(target=request.raw_path, headers=request.headers, time=time.time()))
        response = respond(request)
        return await response if inspect.iscoroutine(response) else response

    async with RawTestServer(handle_request, host="127.0.0.1") as server:
        yield SimpleNamespace(url=server.make_url(""), requests=requests)


def create_json_responder(body=None, status=200, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return lambda request: web.json_response({} if body is None else body, status=status, headers=headers)


def create_html_responder(status):
    return lambda request: web.Response(text="<html>No</html>", status=status, content_type="text/html")
