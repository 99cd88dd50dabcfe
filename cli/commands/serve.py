"""The `serve` command."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

lazy from adjustedwalk.crawler.io.networks import read_network
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.crawler.mock import MockApi, MockConfig

from ..options import ReadOption, SeedOption
from ..terminal import show_line, show_next, show_note


def serve(
    edges: Annotated[Path, typer.Argument(metavar="EDGES", help="An edge list.", show_default=False)],
    nodes: Annotated[Path | None, typer.Option(help="A table of profiles.")] = None,
    hide: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column of --nodes that is never served. May be repeated."),
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="The rows are follows, not ties.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    dialect: Annotated[
        Literal["plain", "bluesky", "mastodon", "github"], typer.Option(help="The API to imitate.")
    ] = "plain",
    latency: Annotated[
        float, typer.Option(min=0, max=600, metavar="SECONDS", help="Delay each response.")
    ] = 0,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Allow N requests a window, and say so in headers.")
    ] = None,
    window: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="The window of --limit.")] = 1,
    page_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Maximum entries on a page.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="May be repeated. `passing` is bad-gateway, reset, broken-body, retry-after-zero, "
            "limit-in-200, hidden-limit, forbidden, stall, outage, empty-pages, clamped-pages and "
            "self-follows. `lasting` is deleted, hidden-lists, opt-outs, remote-accounts, stuck-cursor, "
            "bare-entries, inflated-counts and blocks. `all` is both. expired-token and huge-reply "
            "stop a crawl. empty-lists, truncated-lists, no-next-page, not-found and denied-pairs give "
            "wrong data for --stall seconds. failing-accounts always return 500.",
        ),
    ] = None,
    every: Annotated[int, typer.Option(metavar="N", help="A passing fault occurs once in N requests.")] = 200,
    stall: Annotated[
        float, typer.Option(metavar="SECONDS", help="Duration of a stall, an outage or wrong data.")
    ] = 1,
    seed: SeedOption = 0,
    read: ReadOption = None,
) -> None:
    """Serve a network as a mock API, on loopback only, until Ctrl-C."""

    config = MockConfig(
        latency=latency,
        limit=limit,
        window=window,
        page_size=page_size,
        faults=fault or (),
        every=every,
        stall=stall,
        seed=seed,
    )
    network = read_network(edges, nodes, hide=hide or (), directed=directed, reading=parse_read_options(read))
    api = MockApi(network, dialect, config)
    with api.serve(port) as url, wait_for_stop_signal():
        show_line(f"Serving {len(network.ids):,} accounts in the {dialect} dialect at {url}")
        source = {
            "plain": [url],
            "bluesky": [dialect, "--api-url", url, "--frame-url", url],
            "github": [dialect, "--api-url", url],
        }.get(dialect) or [dialect, "--api-url", url, "--start", api.get_start_handle()]
        show_next("crawl", "study.db", "--source", *source)
    show_note("Stopped. " + ", ".join(f"{name}: {count:,}" for name, count in api.counts.items()))


@contextmanager
def wait_for_stop_signal() -> Iterator[None]:
    """Run the block, then wait for SIGINT or SIGTERM. Either signal ends both without an error."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
        # On Windows, Ctrl-C interrupts a sleep but not a wait for an event.
        while True:
            time.sleep(3600)
