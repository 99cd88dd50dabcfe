"""A Markov chain over graphs with adaptive burn-in and thinning, and degeneracy detection."""

import numpy as np
from scipy import fft
from scipy.special import expit

from ..arrays import Floats, Ints
from ..errors import AdjustedWalkError, InputError
from . import kernel
from .dyads import contains_dyads, count_dyads
from .graph import NO_TIES, build_graph, get_ties, sample_untied_changes
from .layout import FIXED, TIES, TWO_STARS, DyadSet, Terms

MAX_TIES = 20_000_000
# Burn-in ends when its second half has this effective sample size for every statistic.
_MIN_EFFECTIVE_SIZE = 16
# Burn-in fails after this many proposals for each free tie.
_MAX_SWEEPS = 20_000


class DegeneracyError(AdjustedWalkError):
    """The model concentrates on nearly empty or nearly complete networks, or alternates between them."""

    code = "ergm_degenerate"

    def __init__(self, symptom: str) -> None:
        super().__init__(
            f"The ERGM is degenerate: {symptom}. Use gwesp with a small decay in place of triangle or "
            "kstar(2), or add node terms that explain the clustering."
        )


def is_dependent(terms: Terms) -> bool:
    return bool((terms.kinds >= TWO_STARS).any())


def estimate_autocorrelation_time(trace: Floats) -> float:
    """Return the largest integrated autocorrelation time, in rows, among the columns of `trace`."""
    varying = trace[:, np.ptp(trace, axis=0) > 1e-9 * (1 + np.abs(trace).max(axis=0))]
    power = np.abs(fft.rfft(varying - varying.mean(axis=0), 2 * len(trace), axis=0)) ** 2
    covariances = fft.irfft(power, axis=0)[: len(trace) // 2 * 2]
    # Geyer's initial positive sequence: sum adjacent lags in pairs until a pair is negative.
    pairs = (covariances[::2] + covariances[1::2]) / covariances[0]
    return float(np.max(2 * (pairs * np.cumprod(pairs > 0, axis=0)).sum(axis=0) - 1, initial=1))


def compute_tie_limit(limit: float, expected_ties: float, dyad_count: int) -> int:
    """Return `limit`, capped at 90% of the dyads unless the network is small or expected to be dense."""
    return int(
        min(limit, 0.9 * dyad_count) if dyad_count >= 100 and expected_ties < dyad_count / 2 else limit
    )


class ErgmChain:
    """Samples the ties of the `free` dyads conditional on the others, starting from `ties`."""

    def __init__(self, terms: Terms, ties: Ints, free: DyadSet, rng: np.random.Generator) -> None:
        is_free = contains_dyads(free, ties)
        self.terms, self.free, self.rng = terms, free, rng
        self.graph = build_graph(terms, ties[np.argsort(is_free, kind="stable")], int((~is_free).sum()))
        self.coefficients: Floats = np.zeros(len(terms.kinds))
        self.most_ties = MAX_TIES
        self.spacing = 1
        """The autocorrelation time in proposals, as last estimated."""
        self._dyad_count = count_dyads(free)

    @property
    def free_tie_count(self) -> int:
        return int(self.graph.counts[TIES] - self.graph.counts[FIXED])

    def set_coefficients(self, coefficients: Floats, max_ties: int | None = None) -> None:
        """Set the coefficients, and the number of free ties past which the model counts as degenerate."""
        self.coefficients = np.array(coefficients, float)
        if max_ties is None:
            max_ties = self._estimate_tie_limit() if self._dyad_count else MAX_TIES
        self.most_ties = min(max_ties, MAX_TIES)

    def run_proposals(self, proposals: int) -> None:
        self.record_trace(1, proposals)

    def record_trace(self, rows: int, stride: int) -> Floats:
        """Return the statistics after each of `rows` runs of `stride` proposals."""
        trace, change = np.tile(self.graph.statistics, (rows, 1)), np.empty(len(self.coefficients))
        fixed, proposal_count = int(self.graph.counts[FIXED]), 0
        while proposal_count < rows * stride and self._dyad_count:
            tie_limit = min(fixed + self.most_ties + 1, len(self.graph.order))
            batch_end = min(proposal_count + kernel.BATCH_SIZE, rows * stride)
            model = self.terms, self.free, self.coefficients
            proposal_count = kernel.run_chain(
                self.graph, *model, self.rng, change, trace, stride, proposal_count, tie_limit
            )
            if self.free_tie_count > self.most_ties:
                raise DegeneracyError(f"its simulated networks diverge, past {fixed + self.most_ties:,} ties")
            if proposal_count < batch_end:
                self.graph = build_graph(self.terms, get_ties(self.graph), fixed)
        return trace

    def run_burn_in(self) -> None:
        """Run until the statistics are stationary, and estimate `spacing`."""
        rows = 16 * _MIN_EFFECTIVE_SIZE
        stride = max(self.free_tie_count // 4, 100)
        self.run_proposals(rows * stride // 2)
        trace = self.record_trace(rows, stride)
        while (
            time := estimate_autocorrelation_time(trace)
        ) > rows / _MIN_EFFECTIVE_SIZE or stride < self.free_tie_count // 5:
            if rows * stride > _MAX_SWEEPS * max(self.free_tie_count, 500):
                raise DegeneracyError("its statistics do not become stationary")
            # Doubling the stride doubles the window, and reuses the second half of the previous one.
            stride *= 2
            trace = np.concatenate([trace[rows // 2 + 1 :: 2], self.record_trace(3 * rows // 4, stride)])
        self.spacing = int(time * stride)

    def sample_statistics(self, effective_size: float) -> tuple[Floats, float]:
        """Return a trace of about `effective_size` independent draws, and its estimated effective size."""
        stride = max(self.spacing // 3, 1)
        trace = self.record_trace(int(3 * effective_size), stride)
        time = estimate_autocorrelation_time(trace)
        self.spacing = int(time * stride)
        return trace, len(trace) / time

    def draw_edges(self) -> Ints:
        """Advance by two autocorrelation times, and return the free ties."""
        self.run_proposals(2 * self.spacing)
        return get_ties(self.graph)[self.graph.counts[FIXED] :]

    def _estimate_tie_limit(self) -> int:
        """Return a tie count far above both the initial graph's and the dyad-independent model's."""
        changes, weights = sample_untied_changes(
            build_graph(self.terms, NO_TIES), self.terms, self.free, 5000, self.rng
        )
        expected = float(weights @ expit(changes @ self.coefficients))
        has_negative_dependence = (self.coefficients[self.terms.kinds >= TWO_STARS] < 0).any()
        if expected > 0.9 * MAX_TIES and not has_negative_dependence:
            raise InputError(
                f"These coefficients give about {expected:,.0f} ties; the limit is {MAX_TIES:,}.",
                code="too_many_ties",
                parameter="coefficients",
            )
        if not is_dependent(self.terms):
            return MAX_TIES
        typical_ties = max(expected, self.free_tie_count)
        return compute_tie_limit(
            20 * max(typical_ties, len(self.graph.lists)), typical_ties, self._dyad_count
        )
