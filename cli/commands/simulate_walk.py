"""The `simulate walk` command."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
lazy import numpy as np

from adjustedwalk.estimation.errors import InputError
lazy from adjustedwalk.crawler import simulate_walk as simulate
lazy from adjustedwalk.crawler.io.networks import read_network
lazy from adjustedwalk.crawler.io.options import parse_read_options
lazy from adjustedwalk.estimation.graphs.synthetic import generate_network
lazy from adjustedwalk.estimation.simulation.ground_truth import encode_groups
lazy from adjustedwalk.estimation.simulation.published_scenarios import (
    compute_variance_factors,
    reproduce_paper,
)
lazy from adjustedwalk.estimation.simulation.walks import WalkSimulation

from ..formatting import format_number
from ..options import JobsOption, JsonOption, OverwriteOption, ReadOption, SeedOption
from ..terminal import show_json, show_line, show_note, show_progress_bar, show_table
lazy from ..plots.simulation import simulation_figures
lazy from ..plots.style import check_plot_path, save_figure

_GENERATOR_OPTIONS = ("size", "minority", "preference", "graphs")
_PLOT_NAME = re.compile(r"((samplers|errors|sizes)-)?(errors|coverage|nrmse-by-\w+)")
_FILE_OPTIONS = ("nodes", "directed", "read")
_PAPER_OPTIONS = ("paper", "runs", "seed", "jobs", "plots", "plot_format", "overwrite", "as_json", "focus")


def _make_grid_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} Repeat it for a grid.")


def simulate_walk(
    context: typer.Context,
    edges: Annotated[
        Path | None,
        typer.Argument(metavar="[EDGES]", help="An edge file. Without one, a network is generated."),
    ] = None,
    nodes: Annotated[Path | None, typer.Option(help="The table of profiles and true groups.")] = None,
    group: Annotated[str, typer.Option(metavar="COLUMN", help="The column of true groups.")] = "group",
    accounts: Annotated[list[int] | None, _make_grid_option("N", "Accounts fetched (default 2000).")] = None,
    steps: Annotated[list[int] | None, _make_grid_option("N", "Steps, as the budget instead.")] = None,
    labels: Annotated[
        list[int] | None, _make_grid_option("N", "Labels (default 400). With 0, the error is known.")
    ] = None,
    error: Annotated[
        list[float] | None, _make_grid_option("RATE", "A set error rate instead of a trained classifier.")
    ] = None,
    sampler: Annotated[
        list[str] | None,
        _make_grid_option(
            "NAME", "walk, uniform, node, edge or snowball. Without --json, the default is the first two."
        ),
    ] = None,
    method: Annotated[
        list[str] | None, _make_grid_option("NAME", "design, matrix or uncorrected (default all).")
    ] = None,
    backtrack: Annotated[bool, typer.Option("--backtrack", help="Take the simple walk.")] = False,
    resample: Annotated[
        bool, typer.Option("--resample", help="Add estimates from an importance resample of the walk.")
    ] = False,
    size: Annotated[int, typer.Option(metavar="N", help="Accounts in a generated network.")] = 10_000,
    minority: Annotated[float, typer.Option(help="Its minority's fraction.")] = 0.2,
    preference: Annotated[float, typer.Option(help="Its in-group preference; 0.5 is none.")] = 0.8,
    graphs: Annotated[int, typer.Option(min=1, max=100, help="Generated networks that share the runs.")] = 1,
    paper: Annotated[bool, typer.Option("--paper", help="Reproduce Berry et al. (2018).")] = False,
    runs: Annotated[
        int | None, typer.Option(metavar="N", help="Runs of each setting (default 200; 1000 with --paper).")
    ] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = -1,
    focus: Annotated[
        str | None, typer.Option("--show", metavar="GROUP", help="The group to show (default the smallest).")
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Save plots in this directory.")] = None,
    plot_format: Annotated[Literal["svg", "png"], typer.Option(help="Their format.")] = "svg",
    directed: Annotated[
        bool, typer.Option("--directed", help="Rows are follows; mutual ones are ties.")
    ] = False,
    read: ReadOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Repeat a whole study on a known network, and report bias, error and coverage."""
    if paper:
        _reject_options(
            context, [name for name in context.params if name not in _PAPER_OPTIONS], "with --paper"
        )
    else:
        _reject_options(
            context,
            _GENERATOR_OPTIONS if edges else _FILE_OPTIONS,
            "with an edge file" if edges else "without an edge file",
        )
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        # The file names depend on the results, so every candidate is checked before the simulation.
        for path in plots.glob(f"*.{plot_format}"):
            if _PLOT_NAME.fullmatch(path.stem):
                check_plot_path(path, overwrite=overwrite, parameter="plots")

    optional_settings = {"runs": runs, "labels": labels, "sampler": sampler, "method": method, "error": error}
    settings: dict[str, Any] = {name: value for name, value in optional_settings.items() if value is not None}
    with show_progress_bar("Simulating") as progress:
        settings |= {"seed": seed, "jobs": jobs, "progress": progress}
        if paper:
            experiments = reproduce_paper(**settings)
        else:
            if edges:
                networks = [read_network(edges, nodes, directed=directed, reading=parse_read_options(read))]
            else:
                networks = [
                    generate_network(size, minority, preference, seed + offset) for offset in range(graphs)
                ]
            settings |= {"accounts": accounts, "steps": steps, "backtrack": backtrack, "resample": resample}
            # Scripts that read the JSON get the walk alone, as do options that only a walk has.
            if not (sampler or as_json or steps or backtrack or resample):
                with suppress(InputError):
                    encode_groups(networks[0], group, np.arange(len(networks[0].ids)))
                    settings["sampler"] = ["walk", "uniform"]
            experiments = {"": simulate(networks, group=group, **settings)}

    if as_json:
        documents = {name: part.to_dict() for name, part in experiments.items()}
        show_json({"format": documents["errors"]["format"], **documents} if paper else documents[""])
    else:
        for part in experiments.values():
            _show_summary(part.of_group(focus))
        if paper:
            factors = compute_variance_factors(experiments["errors"]).reset_index().to_numpy()
            header = ["Error rate", "Variance of a share, corrected over uncorrected", "1 / det(C)^2"]
            show_table(header, [[f"{rate:g}", *map(format_number, rest)] for rate, *rest in factors])
    if plots:
        _save_plots(experiments, focus, plots, plot_format, overwrite)


def _reject_options(context: typer.Context, names: list[str] | tuple[str, ...], context_name: str) -> None:
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name in names and source is not None and source.name == "COMMANDLINE":
            raise InputError(
                f"{parameter.opts[0]} has no effect {context_name}. Remove it.",
                code="unused_option",
                parameter=parameter.name,
            )


def _show_summary(simulation: WalkSimulation) -> None:
    rows, varied = simulation.to_dict()["results"], simulation.varied
    order = [row["quantity"] for row in rows]
    rows.sort(key=lambda row: order.index(row["quantity"]))

    def format_with_error(row: dict[str, Any], name: str, format_spec: str) -> str:
        value, error = row[name], row[f"{name}_se"]
        return (
            "-"
            if value is None
            else f"{value:{format_spec}}" + ("" if error is None else f" ±{error:{format_spec}}")
        )

    show_line(f"Group {rows[0]['group']}, {simulation.runs:,} runs. ± gives one Monte Carlo standard error.")
    header = [
        "Quantity",
        *map(str.capitalize, varied),
        "Method",
        "Truth",
        "Bias",
        "RMSE",
        "NRMSE",
        "Coverage",
    ]
    cells = [
        [
            row["quantity"].replace("_", " "),
            *(str(row[name]) for name in varied),
            row["method"],
            format_number(row["truth"]),
            *(format_with_error(row, name, ".3f") for name in ("bias", "rmse", "nrmse")),
            format_with_error(row, "coverage", ".1%"),
        ]
        for row in rows
    ]
    if any(row["answered"] < 1 or 0 < row["intervals"] < 1 for row in rows):
        header += ["With value", "With interval"]
        for row, line in zip(rows, cells, strict=True):
            line += [f"{row['answered']:.1%}", f"{row['intervals']:.1%}"]
    show_table(header, cells, text_columns=len(varied) + 2)
    show_line()


def _save_plots(
    experiments: dict[str, WalkSimulation],
    group: str | None,
    directory: Path,
    extension: str,
    overwrite: bool,
) -> None:
    for experiment, simulation in experiments.items():
        for name, figure in simulation_figures(simulation, group).items():
            path = directory / f"{experiment}-{name}.{extension}".lstrip("-")
            check_plot_path(path, overwrite=overwrite, parameter="plots")
            save_figure(figure, path)
            show_note(f"Saved {path}")
