"""Diagnostics of a respondent-driven sample."""

import numpy as np

from ...arrays import Floats
from ...inference.weights import UnitWeights
from ...results import Caveat
from ..base import Diagnostics
from .forest import RecruitmentForest
from .tree_bootstrap import TreeBootstrap

MIN_RELATIVE_VARIANCE = 0.5
"""The value for two seeds without any branching. Only a single tree with few branches is below it."""
MAX_PAIR_CORRELATION = 0.8
"""Between 0.7, where simulated intervals keep their coverage, and 0.9, where they do not."""
_SEED_QUANTILE = 2.576
"""The normal quantile of a two-sided test at 1%."""


def diagnose_recruitment(
    forest: RecruitmentForest,
    degrees: Floats,
    bootstrap: TreeBootstrap,
    weights: UnitWeights,
    probability: Floats,
    variables: Floats | None,
) -> Diagnostics:
    """Check the trees and the degrees, and the seeds' effect on `variables`, shape (k, respondent_count).

    `probability` is each respondent's inclusion probability, or 0 if the population is taken as infinite.
    """
    count, missing_count = len(degrees), int(np.isnan(degrees).sum())
    candidates = () if variables is None else np.nan_to_num(variables)
    seed_effect = max(
        (_estimate_seed_effect(forest, weights, probability, each) for each in candidates), default=None
    )
    correlation = max((_compute_pair_correlation(forest, each) for each in candidates), default=None)
    details = {
        "respondents": count,
        "seeds": len(forest.seeds),
        "waves": int(forest.wave.max()),
        "largest_tree": float(np.bincount(forest.tree).max() / count),
        "missing_degrees": missing_count,
        "seed_effect": seed_effect,
        "pair_correlation": correlation,
    }
    warnings = []
    if missing_count:
        message = (
            f"{missing_count:,} of the {count:,} respondents have a missing or zero degree. Each has the "
            "weight of the harmonic mean degree. Correct them if their networks may be atypical."
        )
        warnings.append(Caveat("missing_degrees", message))
    if has_few_branches := bootstrap.relative_variance < MIN_RELATIVE_VARIANCE:
        message = (
            "The sample is one tree with too few branches for the tree bootstrap, so it has no intervals. "
            "Recruit from further seeds."
        )
        warnings.append(Caveat("few_branches", message))
    elif seed_effect and seed_effect > 1:
        message = (
            f"The choice of seeds may bias a share by {seed_effect:.1f} standard errors, which the "
            "intervals do not include. Recruit further waves, or from more varied seeds."
        )
        warnings.append(Caveat("seed_dependence", message))
    if correlation and correlation > MAX_PAIR_CORRELATION:
        message = (
            f"Recruitment rarely crosses between groups (a correlation of {correlation:.2f} between "
            "recruiter and recruit), so the intervals may be too narrow. Estimate within each group with "
            "`where`, or recruit from many more seeds."
        )
        warnings.append(Caveat("bottleneck", message))
    return Diagnostics(details, tuple(warnings), supports_intervals=not has_few_branches)


def _compute_pair_correlation(forest: RecruitmentForest, values: Floats) -> float:
    """Return the correlation between recruiters' and recruits' `values`, or 0 if either is constant."""
    pairs = values[forest.pairs]
    if not pairs.size or np.ptp(pairs, axis=1).min() < 1e-6:
        return 0.0
    return float(np.corrcoef(pairs).flat[1])


def _estimate_seed_effect(
    forest: RecruitmentForest, weights: UnitWeights, probability: Floats, values: Floats
) -> float:
    """Return the bias that the seeds leave in the mean of `values`, in standard errors.

    In a first-order Markov model, the seeds' deviation from the mean is multiplied in each wave by the
    correlation between recruiter and recruit. A deviation that random seeds could have counts as
    none, because the bootstrap resamples the seeds.
    """
    se = float(np.linalg.norm(weights.compute_errors(values)) / weights.weight.sum())
    deviation = abs(values[forest.seeds].mean() - values.mean())
    is_typical = deviation < _SEED_QUANTILE * values.std() / len(forest.seeds) ** 0.5
    if is_typical or se < 1e-9:
        return 0.0
    # An excess of respondents matters only as far as they would not have been sampled anyway.
    influence = (1 - probability) * weights.weight * (values - np.average(values, weights=weights.weight))
    persistence = np.sum(_compute_pair_correlation(forest, values) ** forest.wave)
    return float(abs(influence[forest.seeds].mean() * persistence) / weights.weight.sum() / se)
