"""`simulate survey`: the survey predictors against known totals."""

from enum import StrEnum
from typing import Annotated, Any

import typer
lazy import pandas as pd

lazy from adjustedwalk.estimation.simulation.survey import study

from ..options import JobsOption, JsonOption, SeedOption
from ..terminal import show_json, show_line, show_next, show_progress_bar, show_table

_TITLES = {
    "bias": "Bias",
    "mse": "MSE relative to the BLUP's (first row: the BLUP's MSE)",
    "length": "Length of the plug-in 95% interval relative to the BLUP's (first row: the BLUP's length)",
    "coverage": "Coverage of the plug-in 95% interval, %",
    "full_coverage": "Coverage of the 95% interval that `survey` reports, %",
}


class Network(StrEnum):
    ERGM = "ergm"
    GANG = "gang"


def simulate_survey(
    runs: Annotated[int, typer.Option(help="Populations to simulate on each network.")] = 600,
    size: Annotated[int, typer.Option(help="People in a population.")] = 1000,
    sample: Annotated[int, typer.Option(help="People in a sample.")] = 100,
    network: Annotated[Network | None, typer.Option(help="Only this network, not both.")] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Repeat the study of Suesse and Chambers (2013): bias, MSE and intervals of the survey predictors.

    adjustedwalk simulate survey --runs 100
    """

    networks = [network.value] if network else study.NETWORKS
    with show_progress_bar("Simulating", runs * len(networks)) as advance:
        result = study.simulate_survey(
            runs=runs,
            size=size,
            sampled=sample,
            networks=networks,
            seed=seed,
            jobs=jobs,
            progress=advance,
        )
    if as_json:
        show_json(result.to_dict())
    else:
        show_line(f"{runs:,} populations of {size:,} on each network, with samples of {sample:,}.")
        show_line("Rows are predictors and columns are true models. ± gives one Monte Carlo standard error.")
        show_line("A plug-in interval treats the imputed network and the strength of dependence as known.")
        if "published" in result.cells:
            show_line(
                "The figures of Suesse and Chambers (2013) are in brackets, with * where ours differs by "
                "over two standard errors."
            )
        for measure, title in _TITLES.items():
            show_line()
            show_line(title)
            _show_cells(result.cells[result.cells["measure"] == measure])
    show_next("survey", "--help")


def _show_cells(cells: pd.DataFrame) -> None:
    texts = {
        (cell["predictor"], cell["network"], cell["truth"]): _format_cell(cell)
        for cell in cells.to_dict("records")
    }
    predictors = dict.fromkeys(key[0] for key in texts)
    # One table for each network keeps a row within the width of a terminal.
    for network in dict.fromkeys(key[1] for key in texts):
        truths = dict.fromkeys(key[2] for key in texts)
        rows = [
            [predictor, *(texts[predictor, network, truth] for truth in truths)]
            for predictor in predictors
            if (predictor, network, "cn") in texts
        ]
        show_line()
        show_table([f"{'ERGM' if network == 'ergm' else 'Gang'} network", *map(str.upper, truths)], rows)


def _format_cell(cell: dict[Any, Any]) -> str:
    scale, decimals = (
        (100, 1) if "coverage" in cell["measure"] else (1, 1 if cell["measure"] == "bias" else 2)
    )
    if cell["predictor"] == "BLUP" and cell["measure"] in ("mse", "length"):
        decimals = 0
    value, se, published = (
        f"{scale * cell.get(key, float('nan')):,.{decimals}f}" for key in ("value", "se", "published")
    )
    return f"{value} ±{se}" + (
        "" if published == "nan" else f" [{published}]{'*' if cell['differs'] else ' '}"
    )
