"""A whole study of a generated network, whose truth is known."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import triu

from adjustedwalk.crawler.io.writers import check_output_path, write_table
from adjustedwalk.crawler.mock import serving
from adjustedwalk.crawler.study import Study
from adjustedwalk.estimation.graphs.network import Network
from adjustedwalk.estimation.graphs.synthetic import MAJORITY, MINORITY, generate_network
from adjustedwalk.estimation.results import MAIN_QUANTITIES, Estimates
from adjustedwalk.estimation.simulation.ground_truth import true_values

from ..plots.intervals import create_quantity_panel, plot_intervals
from ..plots.plot import Plot

ACCOUNT_BUDGET = 2000
LABEL_COUNT = 400
_FILE_NAMES = (
    *(f"{name}.db{suffix}" for name in ("study", "uniform") for suffix in ("", "-wal", "-shm")),
    "edges.csv",
    "nodes.csv",
    "sheet.csv",
    "report.html",
    "result.png",
)


class DesignResults(NamedTuple):
    corrected: Estimates
    uncorrected: Estimates


@dataclass(frozen=True, kw_only=True)
class Demo:
    study: Path
    size: int
    truth: Estimates
    walk: DesignResults
    uniform: DesignResults
    """From a uniform sample of as many accounts and labels."""

    def plot_designs(self) -> Plot:
        """Return the minority's estimates under both designs, beside the truth."""
        series = {
            "Corrected": (self.walk.corrected, self.uniform.corrected),
            "Uncorrected": (self.walk.uncorrected, self.uniform.uncorrected),
            "Truth": (self.truth, self.truth),
        }
        panels = [
            create_quantity_panel(
                ["Random walk", "Uniform sample"],
                {
                    kind: [each.get(quantity, MINORITY) for each in results]
                    for kind, results in series.items()
                },
            )
            for quantity in MAIN_QUANTITIES
        ]
        return plot_intervals(panels)


def prepare_directory(directory: Path, *, overwrite: bool) -> None:
    """Create `directory`. If it has files with the demo's names, delete them or raise InputError."""
    paths = [directory / name for name in _FILE_NAMES]
    for path in paths:
        check_output_path(path, parameter="out", overwrite=overwrite)
    directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.unlink(missing_ok=True)


def run_demo(directory: Path, *, seed: int = 0) -> Demo:
    """Sample a network uniformly and by a walk over HTTP, and label it from its hidden truth."""
    network = generate_network(seed=seed)
    write_network(network, directory)
    true_groups = network.hidden["group"].set_axis(network.ids)

    def label_accounts(study: Study) -> pd.DataFrame:
        sheet = study.draw_labels(LABEL_COUNT, groups=[MINORITY, MAJORITY], seed=seed).sheet
        return sheet.assign(group=sheet["id"].map(true_groups))

    with Study(directory / "uniform.db") as study:
        study.crawl(
            directory / "edges.csv",
            design="uniform",
            accounts=ACCOUNT_BUDGET,
            seed=seed,
            nodes=directory / "nodes.csv",
            hide=["group"],
        )
        study.import_labels(label_accounts(study))
        uniform = _estimate_both_ways(study)
    with Study(directory / "study.db") as study:
        with serving(network) as url:
            study.crawl(url, accounts=ACCOUNT_BUDGET, seed=seed)
        write_table(label_accounts(study), directory / "sheet.csv")
        study.import_labels(directory / "sheet.csv")
        return Demo(
            study=directory / "study.db",
            size=len(network.ids),
            truth=true_values(network),
            walk=_estimate_both_ways(study),
            uniform=uniform,
        )


def _estimate_both_ways(study: Study) -> DesignResults:
    return DesignResults(study.estimate(), study.estimate(method="uncorrected"))


def write_network(network: Network, directory: Path) -> None:
    ids = np.asarray(network.ids)
    source, target = triu(network.follows).nonzero()
    write_table(pd.DataFrame({"source": ids[source], "target": ids[target]}), directory / "edges.csv")
    nodes = pd.concat([pd.DataFrame({"id": ids}), network.profiles, network.hidden], axis="columns")
    write_table(nodes, directory / "nodes.csv")
