"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from adjustedwalk.estimation.errors import InputError

StudyArgument = Annotated[
    str, typer.Argument(metavar="STUDY", help="A file path, or neo4j://HOST:PORT/NAME.", show_default=False)
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace existing files, whichever program wrote them.")
]
SizeOption = Annotated[
    int | None, typer.Option(metavar="N", help="The population's known size, to check the coverage.")
]
MeanOption = Annotated[
    list[str] | None, typer.Option(metavar="TERM=VALUE", help="A known population mean. May be repeated.")
]
TotalOption = Annotated[
    list[str] | None, typer.Option(metavar="TERM=VALUE", help="A known total, with --size. May be repeated.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The random seed.")]
JobsOption = Annotated[
    int, typer.Option(min=-1, max=1024, metavar="N", help="Processes; -1 uses every core.")
]
VariableOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The label variable, where a study has several.")
]
WhereOption = Annotated[
    str | None,
    typer.Option(metavar="CONDITION", help="Restrict to a subpopulation, such as 'followers >= 10'."),
]
ReadOption = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="[FILE:]OPTION=VALUE",
        help="Set how a file is read: separator, encoding, decimal, dates, missing, header, skip, footer, "
        "comments, quotes, sheet, format, text, unlisted, or the column for id, source, target, weight, key "
        "or group. May be repeated.",
    ),
]
"""`parse_read_options` converts its values to the library's `reading` argument."""
LevelOption = Annotated[float, typer.Option(help="The intervals' confidence level.")]
RankOption = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="The column that visibility ranks by. The default is followers, or else degree.",
    ),
]
PlainOption = Annotated[
    bool, typer.Option("--plain", help="Weight each step by 1 / degree alone, as Berry et al. (2018) do.")
]
LabelErrorOption = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="Assume this fraction of wrong labels, instead of estimating it."),
]
CompareOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="Also estimate the differences between these two groups.")
]
AllRowsOption = Annotated[
    bool, typer.Option("--all-rows", help="With two groups, also print rows that are complements.")
]
ByOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Cross-tabulate the groups with a column or a label variable."),
]
BinsOption = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="For a numeric --by: the edges of its ranges.")
]
WeightByOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Estimate shares of this count, such as posts.")
]
CutoffOption = Annotated[
    list[float] | None,
    typer.Option(metavar="FRACTION", help="The top fraction for visibility (default 0.2). May be repeated."),
]


def parse_term_values(option: str, settings: list[str] | None) -> dict[str, float]:
    """Return the TERM=VALUE `settings` of `option` as a mapping."""
    try:
        return {
            term.strip(): float(value) for term, value in (each.rsplit("=", 1) for each in settings or ())
        }
    except ValueError:
        message = f"{option} takes a term and a number, such as {option} age=41.5."
        raise InputError(message, code="invalid_option", value=settings) from None


def parse_bins(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(each) for each in text.split(",")]
    except ValueError:
        message = f"expected numbers such as 30,365, not {text!r}."
        raise typer.BadParameter(message, param_hint="--bins") from None


def format_options(**options: object) -> list[str]:
    """Return the command-line arguments for `options`. None is omitted, and a list repeats its option."""
    return [
        argument
        for name, value in options.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
        for argument in (f"--{name.replace('_', '-')}", str(item))
    ]
