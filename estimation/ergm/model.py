"""The public ERGM interface: `Ergm` and `ErgmFit`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, ndtri
lazy import networkx as nx

from ..arrays import Floats, Ints
from ..errors import InputError
from ..results import Caveat, check_level
from .chain import ErgmChain, is_dependent
from .dyads import Dyads, contains_dyads, count_dyads, make_complete_dyad_set, split_dyads, validate_pairs
from .graph import NO_TIES, build_adjacency, build_graph, compute_change_statistics, get_ties
from .likelihood import check_mcmc_cost, fit_likelihood
from .pseudolikelihood import fit_pseudolikelihood, fit_without_dependence
from .terms import Coefficients, parse_terms, resolve_coefficients

type AnyNetwork = sparse.sparray | sparse.spmatrix | ArrayLike | nx.Graph[Any]
type FloatSeries = pd.Series[float]
type Seed = int | np.random.Generator

_PSEUDOLIKELIHOOD_WARNING = Caveat(
    "pseudolikelihood",
    "Pseudo-likelihood treats dependent ties as independent, so its standard errors are usually too small. "
    "Pass `method='mle'` for inference.",
)


@dataclass(frozen=True, eq=False)
class ErgmFit:
    """Fitted coefficients, by the name of their statistic."""

    coefficients: FloatSeries
    covariance: pd.DataFrame
    """Includes the Monte Carlo error."""
    monte_carlo_errors: FloatSeries
    method: str
    warnings: tuple[Caveat, ...] = ()

    @property
    def standard_errors(self) -> FloatSeries:
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.coefficients.index)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return one row for each term, with a Wald interval at `level`."""
        check_level(level)
        value, se = self.coefficients, self.standard_errors
        margin = float(ndtri((1 + level) / 2)) * se
        columns = {"value": value, "se": se, "low": value - margin, "high": value + margin}
        return pd.DataFrame({**columns, "monte_carlo_error": self.monte_carlo_errors})

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format="{:.4g}".format)
        notes = [f"Warning: {warning.message}" for warning in self.warnings]
        return "\n".join([f"ERGM fitted by {self.method.upper()}", table, *notes])


class Ergm:
    """An exponential random graph model: a network's log-probability is coefficients times statistics.

    A network is undirected, without weights or loops: a symmetric 0/1 matrix, sparse or dense, in the order
    of the rows of `nodes`, or a networkx graph whose nodes are that table's index.

    | Term, as in R's ergm | Statistic |
    |---|---|
    | `edges`, `kstar(2)`, `triangle` | Ties, two-stars, triangles |
    | `gwesp(DECAY)` | The sum over ties of e^d (1 - (1 - e^-d)^k), for k shared partners and decay d |
    | `nodematch(COLUMN)` | Ties whose endpoints have the same value. Quote a name with spaces |
    | `nodecov(COLUMN)` | The sum over ties of both endpoints' values |
    | `nodefactor(COLUMN)` | Endpoints in each category but the first |

    Directed networks, curved terms and log-likelihood values are not supported.

    Args:
        formula: Up to 100 terms, joined with +, such as "edges + gwesp(0.5)".
        nodes: A table with a row for each node or, without node terms, their number.

    Attributes:
        names: The name of each statistic.
        size: The number of nodes.
    """

    def __init__(self, formula: str, nodes: pd.DataFrame | int) -> None:
        table = nodes if isinstance(nodes, pd.DataFrame) else pd.DataFrame(index=range(nodes))
        if len(table) < 2:
            raise InputError(
                f"`nodes` has {len(table)} nodes; expected at least 2.",
                code="invalid_nodes",
                parameter="nodes",
            )
        self.size = len(table)
        self.names, self._terms = parse_terms(formula, table)
        self._labels = table.index if table is nodes else None

    def __repr__(self) -> str:
        return f"Ergm({' + '.join(self.names)!r}, {self.size} nodes)"

    def statistics(self, network: AnyNetwork) -> FloatSeries:
        """Return the statistics of `network`, by term."""
        return pd.Series(build_graph(self._terms, self._extract_ties(network)).statistics, self.names)

    def change_statistics(self, network: AnyNetwork, pairs: ArrayLike) -> pd.DataFrame:
        """For each row (i, j) of node indices, return the statistics with that tie minus those without."""
        graph = build_graph(self._terms, self._extract_ties(network))
        return pd.DataFrame(
            compute_change_statistics(graph, self._terms, validate_pairs(pairs, self.size)),
            columns=self.names,
        )

    def tie_probabilities(self, coefficients: Coefficients, network: AnyNetwork, pairs: ArrayLike) -> Floats:
        """Return each pair's probability of a tie, conditional on the rest of `network`."""
        probabilities: Floats = expit(
            self.change_statistics(network, pairs).to_numpy() @ resolve_coefficients(self.names, coefficients)
        )
        return probabilities

    def simulate(
        self,
        coefficients: Coefficients,
        draws: int = 1,
        *,
        network: AnyNetwork | None = None,
        unknown: Dyads | None = None,
        seed: Seed = 0,
        most_ties: int | None = None,
    ) -> Iterator[sparse.csr_array]:
        """Return an iterator of `draws` nearly independent adjacency matrices, after an adaptive burn-in.

        The Metropolis-Hastings sampler proposes uniform pairs, triangle closures and pairs within a
        `nodematch` group. Burn-in doubles until every statistic has an effective sample size of 16, and
        draws are two autocorrelation times apart. numba compiles the sampler on first use.

        A degenerate chain can stay sparse for a long time, so in doubt compare an empty and a dense initial
        `network`.

        Args:
            coefficients: In the order of `names`, or by name.
            draws: The number of networks.
            network: The initial state. None starts without ties.
            unknown: The dyads to sample. The others keep their state in `network`.
            seed: The random seed, or a generator.
            most_ties: The number of sampled ties above which the model is degenerate. The default is 20
                times the expected number, and at most 20,000,000.

        Raises:
            DegeneracyError: The chain exceeds `most_ties`, fills 90% of the pairs or is not stationary.
        """
        if unknown is not None and network is None:
            raise InputError(
                "`unknown` requires the observed ties as `network`.",
                code="missing_argument",
                parameter="network",
            )
        free = make_complete_dyad_set(self.size) if unknown is None else split_dyads(unknown, self.size)[1]
        ties = NO_TIES if network is None else self._extract_ties(network)
        chain = ErgmChain(self._terms, ties, free, np.random.default_rng(seed))
        chain.set_coefficients(resolve_coefficients(self.names, coefficients), most_ties)
        chain.run_burn_in()
        fixed_ties = ties[~contains_dyads(free, ties)]
        return (
            build_adjacency(np.concatenate([fixed_ties, chain.draw_edges()]), self.size) for _ in range(draws)
        )

    def fit(
        self,
        network: AnyNetwork,
        *,
        method: Literal["mle", "mple"] = "mle",
        unknown: Dyads | None = None,
        seed: Seed = 0,
    ) -> ErgmFit:
        """Fit by MCMC maximum likelihood, or by maximum pseudo-likelihood.

        Args:
            network: The observed network.
            method: "mle" takes Newton steps from the MPLE with a simulated score and information. It accepts
                200,000 ties; with `unknown`, ties / (fraction of pairs observed)^4 may be 2,000,000. "mple"
                is logistic regression on change statistics, with importance sampling above 1,000,000 pairs
                and stochastic EM for `unknown`. Its standard errors are too small with `kstar`, `triangle`
                or `gwesp`, by several times with `unknown`.
            unknown: Dyads that are missing at random. Their values in `network` are ignored.
            seed: The random seed, or a generator.

        Raises:
            InputError: The network is invalid or too large, or a term is collinear.
            NotEnoughDataError: A coefficient is infinite, or too few dyads are observed.
            DegeneracyError: The fit does not converge, or the model is bimodal near the estimate.
        """
        if method not in ("mle", "mple"):
            raise InputError(
                f"`method` is {method!r}; expected 'mle' or 'mple'.",
                code="invalid_choice",
                parameter="method",
                value=method,
            )
        rng, dependent = np.random.default_rng(seed), is_dependent(self._terms)
        observed, missing = split_dyads(unknown, self.size)
        ties = self._extract_ties(network)
        ties = ties[contains_dyads(observed, ties)]
        uses_mcmc = dependent and method == "mle"
        if uses_mcmc and len(ties):
            share = count_dyads(observed) / (count_dyads(observed) + count_dyads(missing))
            check_mcmc_cost(len(ties) / share, share)
        chain = ErgmChain(self._terms, ties, missing, rng)
        solution = fit_pseudolikelihood(self.names, chain, observed)
        if uses_mcmc:
            fallback = fit_without_dependence(self.names, chain, observed)
            solution = fit_likelihood(
                self._terms, get_ties(chain.graph), missing, solution.coefficients, fallback, rng
            )
        return ErgmFit(
            coefficients=pd.Series(solution.coefficients, self.names),
            covariance=pd.DataFrame(solution.covariance, self.names, self.names),
            monte_carlo_errors=pd.Series(np.sqrt(solution.monte_carlo_variances), self.names),
            method=method,
            warnings=(_PSEUDOLIKELIHOOD_WARNING,) if dependent and not uses_mcmc else (),
        )

    def _extract_ties(self, network: Any) -> Ints:
        if hasattr(network, "is_directed"):
            network = self._convert_graph(network)
        try:
            matrix = sparse.csr_array(network, dtype=float, copy=True)
        except TypeError, ValueError:
            raise _make_network_error(
                f"Got a {type(network).__name__}; pass the network as a matrix or a networkx graph."
            ) from None
        if matrix.shape != (self.size, self.size):
            raise _make_network_error(
                f"The network's matrix has shape {matrix.shape}, for {self.size} nodes."
            )
        matrix.sum_duplicates()
        for violations, problem in [
            (matrix.multiply(matrix) - matrix, "is neither 0 nor 1, and an ERGM takes no weights"),
            (matrix - matrix.T, "differs from its reverse, and an ERGM takes an undirected network"),
            (sparse.diags_array(matrix.diagonal()).tocsr(), "is a loop, and an ERGM takes none"),
        ]:
            rows, columns = violations.nonzero()
            if len(rows):
                raise _make_network_error(
                    f"The tie from position {rows[0]} to position {columns[0]} {problem}."
                )
        return np.column_stack(sparse.triu(matrix).nonzero()).astype(np.int64)

    def _convert_graph(self, graph: Any) -> sparse.sparray:
        labels = list(graph if self._labels is None else self._labels)
        if unmatched := set(graph).symmetric_difference(labels):
            raise _make_network_error(
                f"Node {min(unmatched, key=str)!r} is in only one of the graph and the index of the table."
            )
        if len(labels) != len(graph):
            raise _make_network_error("The index of the table of nodes repeats a node.")
        matrix: sparse.sparray = nx.to_scipy_sparse_array(graph, labels, weight=None)
        return matrix


def _make_network_error(message: str) -> InputError:
    return InputError(message, code="invalid_network", parameter="network")
