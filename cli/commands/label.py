"""The `label` commands."""

import sys
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlencode

import typer

from adjustedwalk.estimation.messages import format_count
lazy from adjustedwalk.crawler import Desk, Study
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.crawler.labelling.summary import DEFAULT_DRAW_COUNT, LabelSummary
lazy from adjustedwalk.crawler.labelling.variables import DEFAULT_VARIABLE
lazy from adjustedwalk.crawler.services.label_rounds import start_rounds
lazy from adjustedwalk.crawler.services.next_command import suggest_label_command

from ..options import (
    OverwriteOption,
    ReadOption,
    SeedOption,
    StudyArgument,
    VariableOption,
    WhereOption,
    format_options,
)
from ..terminal import show_line, show_next, show_note, show_table, show_warnings
from .serve import wait_for_stop_signal
from .status import show_outgrown_warning
lazy from ..labelling_ui.server import labelling_page

GroupsOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="The groups. Without them, the first sheet defines them.")
]
CodebookOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="How to choose: text, or a table of each group and its meaning."),
]


def draw(
    study: StudyArgument,
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Draw N accounts at once. By default, the next 100 of 400."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="SHEET", help="A .csv or .xlsx sheet to write. `label serve` needs none."),
    ] = None,
    groups: GroupsOption = None,
    codebook: CodebookOption = None,
    favour: Annotated[
        str | None,
        typer.Option(
            metavar="WORDS|score:GROUP",
            help="For a rare group: draw more profiles with one of these keywords, or with a high score.",
        ),
    ] = None,
    target: Annotated[
        Literal["all", "share", "ties"] | None,
        typer.Option(help="The quantities to spend labels on (default the crawl's). Share omits ties."),
    ] = None,
    where: WhereOption = None,
    variable: VariableOption = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Draw the accounts whose labels will narrow the estimates most.

    Label them in order, and stop anywhere. A repeated draw begins with the unanswered ones, and
    adapts to the answers so far: several short sheets are worth more than one long one.
    """
    with Study(study) as opened:
        result = opened.draw_labels(
            count,
            out=out,
            overwrite=overwrite,
            variable=variable,
            groups=groups,
            codebook=codebook,
            favour=favour,
            target=target,
            where=where,
            seed=seed,
        )
    show_line(f"Drew {format_count(len(result.sheet), 'account')}{f' into {out}' if out else ''}.")
    show_warnings(result.warnings)
    if count and count >= DEFAULT_DRAW_COUNT and len(result.variable.rounds) == 1:
        show_note("One draw cannot adapt to its answers. Omit --count for rounds, which are more precise.")
    group_names = result.variable.groups
    if out:
        choices = f"one of {', '.join(group_names)}" if group_names else "each account's group"
        show_note(f"Fill in the column 'group' from the top with {choices}, or `cannot tell`.")
        show_next("label", "import", study, out, *format_options(variable=variable))
    elif group_names:
        show_next("label", "serve", study, *format_options(variable=variable))
    else:
        show_note("The page needs the groups: replace A,B with yours.")
        show_next("label", "serve", study, *format_options(variable=variable), "--groups", "A,B")


def import_(
    study: StudyArgument,
    sheet: Annotated[
        Path,
        typer.Argument(metavar="SHEET", help="A table with `key` or `id`, and `group`.", show_default=False),
    ],
    groups: GroupsOption = None,
    codebook: CodebookOption = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose answers these are, to compare two people's.")
    ] = None,
    variable: VariableOption = None,
    read: ReadOption = None,
) -> None:
    """Store the answers on a sheet, all or none.

    A new answer corrects an old one, and an empty cell changes nothing.
    """
    with Study(study) as opened:
        result = opened.import_labels(
            sheet,
            variable=variable,
            groups=groups,
            codebook=codebook,
            by=by,
            reading=parse_read_options(read),
        )
    show_line(
        f"Stored {format_count(result.added, 'new answer')} and "
        f"{format_count(result.corrected, 'correction')}; {result.unchanged:,} unchanged."
    )
    show_table(
        ["Group", "Answers"], [(group, f"{count:,}") for group, count in result.summary.counts.items()]
    )
    _show_label_progress(result.summary)
    show_warnings(result.warnings)
    _show_next_step(study, result.summary, is_census=result.census)


def serve(
    study: StudyArgument,
    count: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Draw rounds up to N accounts in all. 400 if none is drawn yet."
        ),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(metavar="M", help="Draw rounds until every share is within M, such as 0.03."),
    ] = None,
    groups: GroupsOption = None,
    codebook: CodebookOption = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Your name. Others who open the page are asked for theirs."),
    ] = None,
    overlap: Annotated[
        float, typer.Option(min=0, max=1, help="The fraction of accounts that two people label.")
    ] = 0.2,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 selects a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    variable: VariableOption = None,
) -> None:
    """Label accounts on a local page, alone or with someone else, until Ctrl-C.

    The page retrains the classifier and draws each round in the background. You may stop anywhere.
    """
    with Study(study) as opened:
        start_rounds(opened.store, variable, groups=groups, codebook=codebook, count=count, margin=margin)
        desk = Desk(opened, variable, groups=groups, codebook=codebook, overlap=overlap)
        with labelling_page(desk, port, by=by, count=count, margin=margin) as url, wait_for_stop_signal():
            # The printed URL may be shared, so only this user's own browser is given the name.
            show_line(f"Label at {url}")
            show_note("Each answer is stored at once. Press Ctrl-C to stop.")
            if browser and sys.stdout.isatty():
                typer.launch(f"{url}?{urlencode({'by': by})}" if by else url)
        summary = desk.summary()
    _show_label_progress(summary)
    show_warnings(summary.warnings())
    _show_next_step(study, summary)


def rename(
    study: StudyArgument,
    old_name: Annotated[str, typer.Argument(metavar="OLD", help="The labeller's current name.")],
    new_name: Annotated[str, typer.Argument(metavar="NEW", help="The new name.")],
    merge: Annotated[
        bool,
        typer.Option(
            "--merge", help="NEW exists and is the same person. Where both answered, keep NEW's answer."
        ),
    ] = False,
) -> None:
    """Rename a labeller, or merge two names of one person, in every variable."""
    with Study(study) as opened:
        result = opened.rename_labeller(old_name, new_name, merge=merge)
    show_line(f"Moved {format_count(result.answer_count, 'answer')} to {result.name}.")
    if result.conflicts:
        show_table(
            ["Variable", "Account", "Kept", "Discarded"], map(astuple, result.conflicts), text_columns=4
        )


def _show_label_progress(summary: LabelSummary) -> None:
    if summary.drawn:
        show_line(f"{summary.done:,} of {summary.drawn:,} drawn accounts have an answer.")
    for pair in summary.agreements:
        kappa = "" if pair.kappa is None else f" (kappa {pair.kappa:.2f})"
        show_line(
            f"{' and '.join(pair.people)} agree on {pair.agreed:,} of "
            f"{format_count(pair.shared, 'shared account')}{kappa}."
        )


def _show_next_step(study: str, summary: LabelSummary, *, is_census: bool = False) -> None:
    show_outgrown_warning(summary)
    if summary.next_draw and not is_census:
        show_note(
            f"{summary.done:,} of {summary.planned:,} planned answers are stored, and the next sheet adapts "
            "to them. You may also stop here and estimate."
        )
    command = ("estimate", study) if is_census else suggest_label_command(study, summary, allow_waiting=True)
    show_next(*command, *format_options(variable=None if summary.name == DEFAULT_VARIABLE else summary.name))
