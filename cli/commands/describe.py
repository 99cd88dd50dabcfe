"""The `describe` command."""

from typing import Annotated

import typer

lazy from adjustedwalk.crawler import Study

from ..estimates import show_estimates
from ..options import (
    CompareOption,
    JsonOption,
    LevelOption,
    RankOption,
    StudyArgument,
    VariableOption,
    WhereOption,
)
from ..terminal import show_json, show_next, show_warnings


def describe(
    study: StudyArgument,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A profile column or label variable. May be repeated."),
    ] = None,
    quantile: Annotated[
        list[float] | None,
        typer.Option(
            metavar="FRACTION", help="A quantile to estimate, instead of the quartiles. May be repeated."
        ),
    ] = None,
    variable: VariableOption = None,
    where: WhereOption = None,
    rank: RankOption = None,
    compare: CompareOption = None,
    level: LevelOption = 0.95,
    json: JsonOption = False,
) -> None:
    """Estimate the population's size and degrees, or its columns' means, quantiles and shares.

    It needs no labels. Once there are some, each estimate is also given for each group.
    """
    with Study(study) as opened:
        result = opened.describe(
            column or (),
            variable=variable,
            where=where,
            rank=rank,
            compare=compare,
            quantiles=quantile,
            level=level,
        )
        if json:
            show_json(result.to_dict())
        else:
            show_estimates(result)
        show_warnings(result.warnings)
        if not json:
            show_next(*opened.status().next_command)
