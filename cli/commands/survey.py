"""The `survey` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from adjustedwalk.crawler.io.paths import expand_user_path
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.survey.options import Extent, Family, Imputation, Model, VarianceMethod
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.crawler.io.writers import check_output_path, write_table
lazy from adjustedwalk.crawler.services.survey_table import survey_table
lazy from adjustedwalk.crawler.storage.registry import is_study

from ..options import (
    JsonOption,
    LevelOption,
    MeanOption,
    OverwriteOption,
    ReadOption,
    SeedOption,
    TotalOption,
    WhereOption,
    parse_term_values,
)
from ..survey import show_survey
from ..terminal import show_next
lazy from ..report.files import check_page_path
lazy from ..report.survey import survey_report


def survey(
    source: Annotated[
        str,
        typer.Argument(
            metavar="PEOPLE|STUDY",
            help="A table of the sample, or of everyone with empty responses, or a study.",
        ),
    ],
    formula: Annotated[str, typer.Option(help="Such as 'income ~ age + region + log(`floor area`)'.")],
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="The sampling weights.")] = None,
    strata: Annotated[str | None, typer.Option(metavar="COLUMN", help="The sampling strata.")] = None,
    clusters: Annotated[
        str | None, typer.Option(metavar="A,B", help="The sampled clusters, one column per stage.")
    ] = None,
    fpc: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="By stage, the population's number of units in the stratum."),
    ] = None,
    domain_totals: Annotated[
        Path | None, typer.Option(help="For small areas: each --domain's size and covariate means.")
    ] = None,
    family: Annotated[
        Family | None, typer.Option(help="Default: binomial (logistic) for a 0/1 or Yes/No response.")
    ] = None,
    variance_method: Annotated[
        VarianceMethod, typer.Option(help="The estimator of the variance between small areas.")
    ] = "reml",
    edges: Annotated[Path | None, typer.Option(help="An edge list, with optional weights.")] = None,
    model: Annotated[Model, typer.Option(help="auto averages the models that the data support.")] = "auto",
    network: Annotated[
        Extent | None,
        typer.Option(help="The ties cover everyone, pairs of respondents, or all ties of respondents."),
    ] = None,
    impute: Annotated[
        Imputation, typer.Option(help="How to impute unobserved ties. auto assumes nothing about them.")
    ] = "auto",
    degrees: Annotated[str | None, typer.Option(metavar="COLUMN", help="Everyone's number of ties.")] = None,
    context: Annotated[
        str | None, typer.Option(metavar="TERMS", help="What cn averages over ties. Default: the formula's.")
    ] = None,
    levels: Annotated[
        str | None, typer.Option(metavar="A,B", help="Nested units for the multilevel model, largest first.")
    ] = None,
    ergm_terms: Annotated[
        str | None, typer.Option(metavar="TERMS", help="The ERGM behind --impute ergm or mcmc.")
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="A tie runs from source to target.")] = False,
    unweighted: Annotated[bool, typer.Option("--unweighted", help="Ignore the ties' weights.")] = False,
    census: Annotated[
        bool, typer.Option("--census", help="The table is the whole population, and all answered.")
    ] = False,
    responses: Annotated[Path | None, typer.Option(help="For a study: answers, by account id.")] = None,
    size: Annotated[int | None, typer.Option(min=1, help="The population's size.")] = None,
    mean: MeanOption = None,
    total: TotalOption = None,
    where: WhereOption = None,
    domain: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also estimate by this column.")
    ] = None,
    predictions: Annotated[Path | None, typer.Option(help="Write each person's prediction here.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    overwrite: OverwriteOption = False,
    level: LevelOption = 0.95,
    seed: SeedOption = 0,
    read: ReadOption = None,
    json: JsonOption = False,
) -> None:
    """Estimate a population's total and mean from a sample's responses, covariates and ties.

    \b
    adjustedwalk survey people.csv --edges ties.csv --formula "y ~ x"
    adjustedwalk survey sample.csv --formula "y ~ 1" --weights w --strata region --clusters psu
    adjustedwalk survey study.db --responses answers.csv --formula "y ~ x"
    """
    _check_outputs_differ([predictions, report], [source, edges, responses, domain_totals])
    if predictions is not None:
        check_output_path(
            predictions, parameter="predictions", overwrite=overwrite, is_replaceable=_is_predictions_file
        )
    if report is not None:
        check_page_path(report, overwrite=overwrite, parameter="report")
    common_options: dict[str, Any] = {
        "model": model,
        "domain": domain,
        "level": level,
        "size": size,
        "means": parse_term_values("--mean", mean),
        "totals": parse_term_values("--total", total),
        "reading": parse_read_options(read),
    }
    if is_study(source):
        table_only = {"edges": edges, "network": network, "impute": impute != "auto", "degrees": degrees}
        table_only |= {"context": context, "levels": levels, "ergm-terms": ergm_terms}
        table_only |= {
            "weights": weights,
            "strata": strata,
            "clusters": clusters,
            "fpc": fpc,
            "family": family,
        }
        table_only |= {"domain-totals": domain_totals, "variance-method": variance_method != "reml"}
        _reject_options(
            {**table_only, "directed": directed, "unweighted": unweighted, "census": census},
            f"a table, but {source} is a study",
        )
        with Study(source) as study:
            result = study.survey(formula, responses, where=where, **common_options)
    else:
        _reject_options({"responses": responses}, f"a study, but {source} is not one")
        _reject_options({"where": where}, "a study. For subpopulations of a table, pass --domain")
        result = survey_table(
            source,
            formula,
            edges,
            weighted=not unweighted,
            network=network,
            impute=impute,
            directed=directed,
            degrees=degrees,
            context=context,
            levels=_split_names(levels),
            weights=weights,
            strata=strata,
            clusters=_split_names(clusters),
            fpc=_split_names(fpc),
            domain_totals=domain_totals,
            family=family,
            variance_method=variance_method,
            ergm_terms=ergm_terms,
            census=census,
            seed=seed,
            **common_options,
        )
    if predictions is not None:
        write_table(result.predictions.reset_index(), predictions)
    if report is not None:
        survey_report(result).save(report, overwrite=overwrite)
    show_survey(result, json=json)
    if report is None:
        show_next(*sys.argv[1:], "--report", "report.html")


def _split_names(names: str | None) -> list[str]:
    return [name.strip() for name in names.split(",")] if names else []


def _check_outputs_differ(outputs: list[Path | None], inputs: list[str | Path | None]) -> None:
    paths = [expand_user_path(path).resolve() for path in inputs if path]
    for output in filter(None, outputs):
        if (path := expand_user_path(output).resolve()) in paths:
            message = f"{output} is one of the inputs, or the other output. Write to another file."
            raise InputError(message, code="output_is_input", value=str(output))
        paths.append(path)


def _is_predictions_file(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(100).replace("\t", ",") == "id,sampled,prediction\n"


def _reject_options(options: dict[str, Any], expected_source: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise InputError(f"--{given[0]} is for {expected_source}.", code="conflicting_options")
