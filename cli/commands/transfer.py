"""The `copy`, `export`, `import` and `forget` commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.messages import format_count
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.columns import format_names
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.crawler.io.unused_paths import find_unused_path

from ..options import OverwriteOption, ReadOption, StudyArgument, VariableOption
from ..terminal import show_line, show_next, show_note, show_warnings


def _make_column_option(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def _omit_unset(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def copy(
    study: StudyArgument,
    other_study: Annotated[str, typer.Argument(metavar="OTHER_STUDY", help="The location of the copy.")],
) -> None:
    """Copy a whole study, between files and Neo4j in any direction. It never replaces one."""
    with Study(study) as opened_study, opened_study.copy(other_study) as copied_study:
        progress = copied_study.status().progress
    show_line(
        f"Copied {format_count(progress.seen, 'account')} and {format_count(progress.steps, 'step')} "
        f"to {other_study}."
    )
    show_next("status", other_study)


def export(
    study: StudyArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")],
    format: Annotated[Literal["csv", "parquet"], typer.Option(help="The tables' file format.")] = "csv",
    variable: VariableOption = None,
    pseudonyms: Annotated[
        bool, typer.Option("--pseudonyms", help="Replace ids and labellers' names, and omit profiles.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A profile field to keep with --pseudonyms. May be repeated."),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the accounts, ties, steps and weighted sample as tables, and network.graphml for Gephi."""
    with Study(study) as opened_study:
        paths = opened_study.export(
            out, format=format, variable=variable, pseudonyms=pseudonyms, keep=keep or (), overwrite=overwrite
        )
    for path in paths:
        show_line(str(path))
    show_note("The sampling probabilities may be unequal: weight every average by the 'weight' column.")
    show_note(
        f"For groups, use the 'corrected_' columns of analysis.{format}, with its replicate weights (Fay's "
        "method, 0.5), which are omitted if the sample missed much of the population. The labels alone, or "
        "the scores alone, give biased results."
    )
    if keep:
        show_note(f"These fields are unchanged, and may identify an account: {', '.join(keep)}.")
    if pseudonyms:
        show_note("The pattern of ties can still identify an account, so share these files with care.")
    show_next("status", study)


def import_(
    study: StudyArgument,
    steps: Annotated[
        Path, typer.Argument(metavar="STEPS", help="A table with one row for each step or respondent.")
    ],
    nodes: Annotated[
        Path | None, typer.Option(help="A table of profiles, with one row for each account.")
    ] = None,
    labels: Annotated[
        str | None, _make_column_option("The column of either table that holds each account's group.")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="A,B", help="The groups. Without them, --labels defines them.")
    ] = None,
    degree: Annotated[
        str | None, _make_column_option("How many neighbours the walk chose among, or the network size.")
    ] = None,
    chain: Annotated[
        str | None, _make_column_option("Which walk a row belongs to, if there are several.")
    ] = None,
    step: Annotated[
        str | None, _make_column_option("The steps' order, if it is not that of the rows.")
    ] = None,
    stays: Annotated[
        bool, typer.Option("--stays", help="A repeated row means a neighbour that could not be visited.")
    ] = False,
    burn_in: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Moves that estimates drop from each chain.")
    ] = None,
    recruiter: Annotated[
        str | None,
        _make_column_option("For a respondent-driven sample: the recruiter's id, or the coupon redeemed."),
    ] = None,
    coupons: Annotated[
        str | None, typer.Option(metavar="A,B", help="With --recruiter: the columns of issued coupons.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="N", help="With --recruiter: the population size, for successive sampling."),
    ] = None,
    population: Annotated[
        str | None, typer.Option(help="The population's name in results. By default accounts, or people.")
    ] = None,
    read: ReadOption = None,
) -> None:
    """Create a study from another program's random walk, or from a respondent-driven sample.

    STEPS needs an id and a degree for each step or, with --recruiter, for each respondent.
    """
    walk_options = _omit_unset(nodes=nodes, chain=chain, step=step, stays=stays or None, burn_in=burn_in)
    recruitment_options = _omit_unset(coupons=coupons, size=size)
    if unused_name := next(iter(recruitment_options if recruiter is None else walk_options), None):
        relation = "requires" if recruiter is None else "applies to a walk, and cannot be combined with"
        message = f"`{unused_name}` {relation} `recruiter`."
        raise InputError(message, code="conflicting_arguments", parameter=unused_name)
    options = _omit_unset(
        labels=labels, groups=groups, degree=degree, population=population, reading=parse_read_options(read)
    )
    with Study(study) as opened_study:
        if recruiter is None:
            result = opened_study.import_walk(steps, **options, **walk_options)
            extent = (
                f"{format_count(result.progress.steps, 'step')} in {format_count(result.chains, 'chain')}, "
                f"over {format_count(result.progress.seen, 'account')}"
            )
            omitted = "labels, scores, or not constant per account"
        else:
            result = opened_study.import_recruitment(
                steps, recruiter=recruiter, **options, **recruitment_options
            )
            extent = f"{result.progress.seen:,} respondents from {format_count(result.chains, 'seed')}"
            omitted = "the seeds' ids"
    show_line(f"Imported {extent}, with {format_count(result.labels, 'label')}.")
    if result.left_out:
        show_note(f"Omitted ({omitted}): {format_names(result.left_out)}.")
    show_warnings(result.warnings)
    if result.labels == result.progress.seen:
        show_next("estimate", study)
    elif recruiter is not None:
        show_next("describe", study)
    else:
        show_next("label", "draw", study, "--out", find_unused_path("sheet.csv"))


def forget(
    study: StudyArgument,
    accounts: Annotated[list[str], typer.Argument(metavar="ID...", help="Ids, or handles such as @name.")],
) -> None:
    """Erase accounts permanently. Placeholders keep their steps and ties, and are never fetched."""
    outcomes = {
        "erased": "Erased {!r}: its id, profile, labels and scores.",
        "already erased": "{!r} was already erased.",
        "barred": "The study has no account with the id or handle {!r}, so nothing was erased. "
        "A crawl will refuse any account with that id.",
    }
    with Study(study) as opened_study:
        for result in opened_study.forget(*accounts):
            show_line(outcomes[result.outcome].format(result.name))
    show_note("Sheets, exports, copies and backups made earlier are not changed.")
    if "://" in study:
        show_note("Neo4j's own logs and free space can hold old values for a time: see docs/neo4j.md.")
    show_next("status", study)
