"""The `crawl` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from adjustedwalk.estimation.messages import format_count
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.options import parse_read_options

from ..options import ReadOption, StudyArgument
from ..terminal import show_line, show_next, show_note
lazy from ..progress import CrawlProgress

_INTERRUPTED_EXIT_CODE = 130


def _create_count_option(help: str, minimum: int = 1) -> Any:
    return typer.Option(min=minimum, metavar="N", help=help)


def crawl(
    study: StudyArgument,
    source: Annotated[
        str | None,
        typer.Option(
            "--source",
            metavar="SOURCE",
            help="bluesky, mastodon, github, a TOML description, the URL of `serve`, an edge file, "
            "or a study to replay.",
        ),
    ] = None,
    design: Annotated[
        Literal["walk", "uniform"] | None,
        typer.Option(help="Without --start, a platform that has a frame is sampled uniformly."),
    ] = None,
    target: Annotated[
        Literal["all", "share"] | None,
        typer.Option(help="With share, a uniform sample spends few requests on ties (default all)."),
    ] = None,
    frame: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file of the ids of all accounts, to sample from.")
    ] = None,
    frame_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Bluesky's PLC directory. Required with --api-url.")
    ] = None,
    start: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An account to start from. May be repeated.")
    ] = None,
    accounts: Annotated[
        int | None, _create_count_option("Stop at this many accounts fetched (default 2000).")
    ] = None,
    requests: Annotated[int | None, _create_count_option("Stop at this many requests.")] = None,
    steps: Annotated[
        int | None, _create_count_option("Stop at this many steps. The result then repeats exactly.")
    ] = None,
    chains: Annotated[
        int | None, _create_count_option("Concurrent walks or requests. The default suits the source.")
    ] = None,
    seed: Annotated[int | None, _create_count_option("The random seed (default 0).", minimum=0)] = None,
    burn_in: Annotated[
        int | None, _create_count_option("Moves that estimates drop from each chain.", minimum=0)
    ] = None,
    backtrack: Annotated[
        bool | None, typer.Option("--backtrack", help="Take the simple walk, which may step straight back.")
    ] = None,
    api_url: Annotated[str | None, typer.Option(metavar="URL", help="The platform's server.")] = None,
    rate: Annotated[float | None, typer.Option(help="At most this many requests a second.")] = None,
    ties: Annotated[
        Literal["mutual", "either"] | None,
        typer.Option(help="Which follows make a tie (default mutual)."),
    ] = None,
    exact_degrees: Annotated[
        bool | None, typer.Option("--exact-degrees", help="Spend more requests to count each account's ties.")
    ] = None,
    max_list: Annotated[
        int | None, _create_count_option("Refuse accounts with a longer list (default 50000).")
    ] = None,
    nodes: Annotated[Path | None, typer.Option(help="An edge file's table of profiles.")] = None,
    hide: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column of --nodes to keep from the crawl. May be repeated."),
    ] = None,
    directed: Annotated[
        bool | None, typer.Option("--directed", help="The edge file's rows are follows, not ties.")
    ] = None,
    read: ReadOption = None,
) -> None:
    """Sample a network into a study. Run again, it resumes.

    Budgets are totals for the study, and those given replace all the stored ones.
    """

    with Study(study) as opened_study:
        try:
            with CrawlProgress() as listener:
                result = opened_study.crawl(
                    source,
                    design=design,
                    target=target,
                    frame=frame,
                    frame_url=frame_url,
                    start=start or (),
                    accounts=accounts,
                    requests=requests,
                    steps=steps,
                    chains=chains,
                    seed=seed,
                    burn_in=burn_in,
                    backtrack=backtrack,
                    listener=listener,
                    api_url=api_url,
                    rate=rate,
                    ties=ties,
                    exact_degrees=exact_degrees,
                    max_list=max_list,
                    nodes=nodes,
                    hide=hide,
                    directed=directed,
                    reading=parse_read_options(read) or None,
                )
        except KeyboardInterrupt:
            if opened_study.store.exists():
                show_note("Interrupted. All that was read is stored.")
                show_next("crawl", study)
            raise typer.Exit(_INTERRUPTED_EXIT_CODE) from None
        totals = result.progress
        units = (
            format_count(totals.windows, "window") if totals.windows else format_count(totals.steps, "step")
        )
        show_line(
            f"Stopped because {result.stopped}: {format_count(totals.fetched, 'account')} fetched and "
            f"{totals.seen:,} seen, in {units} and "
            f"{format_count(totals.requests, 'request')}."
        )
        show_next(*opened_study.status().next_command)
