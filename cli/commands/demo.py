"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

lazy from adjustedwalk.crawler.io.unused_paths import find_unused_path
lazy from adjustedwalk.estimation.graphs.synthetic import MINORITY

from ..formatting import format_interval, format_number, format_quantity, format_terminal_point
from ..options import OverwriteOption, SeedOption
from ..terminal import show_line, show_next, show_note, show_table, show_warnings
lazy from ..report.study import study_report
lazy from .demo_study import ACCOUNT_BUDGET, LABEL_COUNT, prepare_directory, run_demo

_DEFAULT_DIRECTORY = "adjustedwalk-demo"
_SHOWN_QUANTITIES = ("share", "tie_share", "ingroup_share", "homophily", "visibility")


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help=f"The output directory (default {_DEFAULT_DIRECTORY}).")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Run a whole study on a generated network, and compare its results with the truth."""
    out = out or find_unused_path(_DEFAULT_DIRECTORY)
    prepare_directory(out, overwrite=overwrite)
    show_note("Generating a network, serving it on this machine, crawling and labelling it...")
    result = run_demo(out, seed=seed)
    show_line(
        f"Crawled {ACCOUNT_BUDGET:,} of {result.size:,} accounts, and labelled {LABEL_COUNT} from the hidden "
        "truth: once by a random walk, and once uniformly, which needs a list of all accounts."
    )
    show_line()
    rows = []
    for estimate in result.walk.corrected:
        if estimate.group == MINORITY and estimate.quantity in _SHOWN_QUANTITIES:
            values = [
                other.get_counterpart(estimate).value for other in (result.truth, result.walk.uncorrected)
            ]
            rows.append(
                [
                    format_quantity(estimate) + (f" with {estimate.other}" if estimate.other else ""),
                    *map(format_number, values),
                    *(
                        format_cell(each)
                        for each in (estimate, result.uniform.corrected.get_counterpart(estimate))
                        for format_cell in (format_terminal_point, format_interval)
                    ),
                ]
            )
    show_table(
        [f"group {MINORITY}", "truth", "uncorrected", "walk", "95% interval", "uniform", "95% interval"],
        rows,
        text_columns=1,
    )
    show_warnings(result.walk.corrected.warnings + result.uniform.corrected.warnings)
    show_line()
    study_report(result.study, title="Journalists in a generated network").save(out / "report.html")
    result.plot_designs().save(out / "result.png")
    show_line(
        f"Open {out / 'report.html'} for the walk's report, and result.png for both designs. The network, "
        "the sheet and the studies are beside them."
    )
    show_next("estimate", result.study)
