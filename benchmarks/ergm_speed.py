"""The ERGM sampler beside ergmx: CPU time for each proposal, and for each independent draw.

Both start from the same stationary network and make the same number of proposals. The second figure is the
one that matters, since a sampler could make fast proposals and still mix slowly.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import ergmx
import networkx as nx
import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.ergm.chain import ErgmChain, estimate_autocorrelation_time
from adjustedwalk.estimation.ergm.dyads import Dyads, list_dyads, make_complete_dyad_set, split_dyads
from adjustedwalk.estimation.ergm.graph import NO_TIES, get_ties
from adjustedwalk.estimation.ergm.terms import parse_terms
from benchmarks.tables import print_header, print_row


class Case(NamedTuple):
    name: str
    size: int
    formula: str
    coefficients: list[float]
    draws: int
    """About how many independent draws to make."""
    sampled: int = 0
    """If not 0, the ties of this many nodes are observed, and only the others are drawn."""


GWESP = "edges + gwesp(1, fixed=TRUE)"
CASES = [
    Case(
        "Clustered groups", 200, "edges + nodematch('group') + gwesp(0.5, fixed=TRUE)", [-6.2, 2.3, 1.25], 400
    ),
    Case("Stars and triangles", 500, "edges + kstar(2) + triangle", [-3, -0.05, 0.5], 400),
    Case("The survey study's network", 1000, GWESP, [-4.18, 0.2], 200),
    Case("The same, given 100 rows", 1000, GWESP, [-4.18, 0.2], 200, sampled=100),
    Case("Large and sparse", 10_000, GWESP, [-7.8, 0.5], 100),
]


def measure_cpu_time(function: Callable[[], Floats]) -> tuple[float, Floats]:
    start = time.process_time()
    trace = function()
    return time.process_time() - start, trace


def compare_samplers(case: Case, scale: float) -> tuple[str, ...]:
    groups = np.arange(case.size) % 6
    _, terms = parse_terms(case.formula, pd.DataFrame({"group": groups}))
    rng = np.random.default_rng(0)
    chain = ErgmChain(terms, NO_TIES, make_complete_dyad_set(case.size), rng)
    chain.set_coefficients(np.array(case.coefficients))
    chain.run_burn_in()
    graph = nx.Graph()
    graph.add_nodes_from((node, {"group": int(group)}) for node, group in enumerate(groups))
    graph.add_edges_from(get_ties(chain.graph).tolist())
    rows, stride = int(4 * case.draws * scale), chain.spacing // 4
    if case.sampled:
        _, unknown = split_dyads(Dyads.among(range(case.sampled, case.size)), case.size)
        graph.add_edges_from(list_dyads(unknown).tolist(), na=True)
        chain = ErgmChain(terms, get_ties(chain.graph), unknown, rng)
        chain.set_coefficients(np.array(case.coefficients))

    def run_ergmx(rows: int, burn_in: int = 0) -> Floats:
        options = {"burnin": burn_in, "interval": stride, "output": "stats", "seed": 0}
        constraints = "observed" if case.sampled else None
        trace = ergmx.simulate(
            graph, case.formula, case.coefficients, rows, constraints=constraints, **options
        )
        return np.asarray(trace)

    # ergmx starts unknown dyads untied. Neither that burn-in nor its reading of the graph is charged to it.
    burn_in = 40 * stride if case.sampled else 0
    setup_time, _ = measure_cpu_time(lambda: run_ergmx(1, burn_in))
    ergmx_time, ergmx_trace = measure_cpu_time(lambda: run_ergmx(rows + 1, burn_in)[1:])
    ergmx_time -= setup_time
    own_time, trace = measure_cpu_time(lambda: chain.record_trace(rows, stride))
    per_proposal = [1e9 * seconds / (rows * stride) for seconds in (own_time, ergmx_time)]
    per_draw = [
        1e3 * own_time * estimate_autocorrelation_time(trace) / rows,
        1e3 * ergmx_time * estimate_autocorrelation_time(ergmx_trace) / rows,
    ]
    return (
        case.name,
        f"{case.size:,}",
        f"{trace[:, 0].mean():,.0f} / {ergmx_trace[:, 0].mean():,.0f}",
        f"{per_proposal[0]:,.0f} / {per_proposal[1]:,.0f}",
        f"{per_proposal[1] / per_proposal[0]:.1f}",
        f"{per_draw[0]:.1f} / {per_draw[1]:.1f}",
        f"{per_draw[1] / per_draw[0]:.1f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a quarter of the draws")
    scale = 0.25 if parser.parse_args().quick else 1
    print(f"Each pair is adjustedwalk / ergmx {ergmx.__version__}.\n")
    print_header(
        "Model",
        "Nodes",
        "Mean ties",
        "ns a proposal",
        "Times faster",
        "ms an independent draw",
        "Times faster",
    )
    for case in CASES:
        print_row(*compare_samplers(case, scale))


if __name__ == "__main__":
    main()
