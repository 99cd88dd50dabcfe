"""The simulations of Berry et al. (2018), "Estimating group properties in online social networks"."""

from collections.abc import Callable

import pandas as pd

from ..graphs.synthetic import generate_network
from .samplers import SAMPLERS
from .scenario import WALK, Scenario
from .walks import WalkSimulation, run_scenarios

_GRAPH_COUNT = 20
_ERRORS, _ERROR = (0.0, 0.1, 0.2, 0.3), 0.2
_SIZES, _SIZE = (1000, 1500, 2000, 2500, 3000), 3000


def reproduce_paper(
    *,
    runs: int = 1000,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> dict[str, WalkSimulation]:
    """Run the three experiments of Berry et al. (2018), as `samplers`, `errors` and `sizes`.

    The runs alternate among 20 graphs. The walk is simple and starts in its stationary distribution, and the
    matrix method knows the classifier's confusion matrix.
    """
    samplers = (WALK, *SAMPLERS)
    cells = [(name, _SIZE, error) for name in samplers for error in (0.0, _ERROR)]
    cells += [(WALK, _SIZE, error) for error in _ERRORS] + [(WALK, size, _ERROR) for size in _SIZES]
    methods = ("uncorrected", "matrix")
    scenarios = [
        Scenario(
            sampler=name,
            steps=size,
            error=error,
            methods=methods,
            backtrack=True,
            burn_in=0,
            resample=name == WALK,
        )
        for name, size, error in sorted(cells, key=lambda cell: (samplers.index(cell[0]), cell[1:]))
    ]
    networks = [
        generate_network(seed=seed * _GRAPH_COUNT + graph) for graph in range(min(_GRAPH_COUNT, runs))
    ]
    simulation = run_scenarios(
        scenarios, networks, group="group", runs=runs, seed=seed, jobs=jobs, progress=progress
    )
    simulation = simulation.select(quantity=["share", "visibility", "ingroup_share", "homophily"])
    return {
        "samplers": simulation.select(steps=_SIZE, error=[0.0, _ERROR]),
        "errors": simulation.select(sampler=WALK, steps=_SIZE),
        "sizes": simulation.select(sampler=WALK, error=_ERROR),
    }


def compute_variance_factors(errors: WalkSimulation) -> pd.DataFrame:
    """Return a share's measured variance inflation from correction, and 1 / det(C)^2, by error rate."""
    shares = errors.of_group().select(quantity="share").summary
    deviations = shares.pivot_table(index="error", columns="method", values="sd")
    measured = (deviations["matrix"] / deviations["uncorrected"]) ** 2
    return pd.DataFrame({"measured": measured, "predicted": 1 / (1 - 2 * deviations.index.to_numpy()) ** 2})
