"""The `classify` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import JSON_FORMAT
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.options import parse_read_options

from ..formatting import format_number
from ..options import JsonOption, ReadOption, SeedOption, StudyArgument, VariableOption, format_options
from ..terminal import show_json, show_line, show_next, show_table, show_warnings
from .label import CodebookOption, GroupsOption
lazy from ..progress import ScoringProgress


def classify(
    study: StudyArgument,
    scores: Annotated[
        Path | None, typer.Option(help="Import external scores: an id, then a column for each group.")
    ] = None,
    earlier: Annotated[
        str | None, typer.Option(metavar="STUDY", help="Start from this study's codebook and classifier.")
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="Declare that the scores never used this study's labels.")
    ] = False,
    embedding_model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Add sentence embeddings from a sentence-transformers model or directory, such as "
            "ibm-granite/granite-embedding-107m-multilingual. The choice is stored; 'none' removes it.",
        ),
    ] = None,
    embedding_count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most profiles to embed (default 20,000).")
    ] = None,
    llm_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Send profiles to this OpenAI-compatible server.")
    ] = None,
    llm_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The server's model; 'none' stops using its answers.")
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The total accounts to send to the server (default 2,000)."),
    ] = None,
    groups: GroupsOption = None,
    codebook: CodebookOption = None,
    variable: VariableOption = None,
    seed: SeedOption = 0,
    jobs: Annotated[
        int, typer.Option(min=-1, max=1024, metavar="N", help="Embedding processes. One uses every core.")
    ] = 1,
    read: ReadOption = None,
    json: JsonOption = False,
) -> None:
    """Score every account from its profile, and show the classifier's accuracy."""
    with Study(study) as opened, ScoringProgress() as listener:
        result = opened.classify(
            scores=scores,
            earlier=earlier,
            variable=variable,
            groups=groups,
            codebook=codebook,
            embedding_model=embedding_model,
            embedding_count=embedding_count,
            llm_url=llm_url,
            llm_model=llm_model,
            count=count,
            independent=independent,
            jobs=jobs,
            seed=seed,
            reading=parse_read_options(read),
            listener=listener,
        )
        next_command = opened.status().next_command
    if json:
        show_json({"format": JSON_FORMAT, **asdict(result)})
        return
    show_line(
        f"Scored {format_count(result.scored, 'account')}."
        + f" Left without a score: {result.unscored:,}." * bool(result.unscored)
    )
    show_warnings(result.warnings)
    quality = result.quality
    if quality is None:
        show_next(*next_command)
        return
    show_line(f"Accuracy on held-out labels, weighted to the population: {quality.accuracy:.1%}.")
    show_line()
    rows = zip(
        quality.groups, quality.counts, quality.confusion, quality.recall, quality.precision, strict=True
    )
    show_table(
        ["true group", "labels", *(f"as {group}" for group in quality.groups), "recall", "precision"],
        [
            [group, str(sum(counts)), *map(format_number, [*rates, *metrics])]
            for group, counts, rates, *metrics in rows
        ],
    )
    show_next("estimate", study, *format_options(variable=variable))
