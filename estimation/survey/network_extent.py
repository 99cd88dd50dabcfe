"""Inference and validation of the part of a network that an edge list covers."""

from dataclasses import replace

import numpy as np
from scipy.special import pdtrc, stdtr
lazy from scipy.stats import mannwhitneyu, nbinom

from ..arrays import Bools, Ints
from ..errors import InputError
from ..results import Caveat
from .models.calibration import compute_control
from .models.precision_predictor import PrecisionPredictor
from .options import Extent
from .population import SurveyPopulation
from .ties import KnownTies

_EVIDENCE = {
    "ss": "Every listed tie joins two respondents",
    "ss+sr": "No listed tie joins two nonrespondents",
    None: "Nonrespondents have far fewer listed ties than respondents",
}
_SIGNIFICANCE = 1e-3
BALANCE_SIGNIFICANCE = _SIGNIFICANCE / 100
"""Hubs skew the balance statistic, so its threshold is stricter than that of the count test."""


def resolve_extent(listed: KnownTies, stated: Extent | None) -> tuple[KnownTies, list[Caveat]]:
    """Return the ties that count as observed. A partial list is never silently treated as complete."""
    if listed.sampled.all():
        return listed, []
    extents: tuple[Extent, ...] = ("ss", "ss+sr")
    # A complete network has far more ties than the respondents' rows and columns hold.
    is_partial = listed.ties.nnz <= 2 * np.diff(listed.ties.indptr)[listed.sampled].sum()
    inferred = next(
        (each for each in extents if is_partial and listed.restrict_to(each).ties.nnz == listed.ties.nnz),
        None,
    )
    evidence = _EVIDENCE[inferred]
    if listed.directed and inferred == "ss+sr":
        evidence = "Every listed tie starts at a respondent"

    if stated is None and inferred is not None:
        message = (
            f'{evidence}, so `network="{inferred}"` is assumed. If the list is complete, pass '
            '`network="full"`.'
        )
        return listed.restrict_to(inferred), [Caveat("network_inferred", message)]
    if stated in (None, "full"):
        if inferred is None and not _is_sparse_outside_sample(listed):
            return listed, []
        if stated is None:
            raise InputError(
                f'{evidence}. Pass `network="ss+sr"` if only the ties of respondents were collected, or '
                '`network="full"` if the list is complete.',
                code="ambiguous_extent",
                parameter="network",
            )
        message = f'{evidence}. Unless the list is complete, pass `network="{inferred or "ss+sr"}"`.'
        return listed, [Caveat("network_looks_partial", message)]

    # Only known degrees can show that whole components, such as households, were sampled.
    is_closed = listed.degrees is not None and np.allclose(
        listed.ties.sum(axis=1)[listed.sampled], listed.degrees[listed.sampled]
    )
    if stated == "ss+sr" and inferred == "ss" and not is_closed:
        message = f'{evidence}, but ss+sr includes their ties to nonrespondents. Pass `network="ss"`.'
        raise InputError(message, code="wrong_extent", parameter="network", value=stated)
    known = listed.restrict_to(stated)
    if not known.ties.nnz:
        message = f'No listed tie lies within `network="{stated}"`.'
        raise InputError(message, code="wrong_extent", parameter="network", value=stated)
    unused_count = (listed.ties.nnz - known.ties.nnz) // (1 if listed.directed else 2)
    message = f'{unused_count:,} listed ties lie outside `network="{stated}"`, and were not used.'
    return known, [Caveat("ties_unused", message)] if unused_count else []


def check_tie_balance(population: SurveyPopulation) -> None:
    """Refuse undirected `ss+sr` ties whose two ends differ systematically in a covariate.

    In an undirected network, the differences across all units' ties sum to zero.
    """
    population = population.add_terms(np.ones((population.size, 1)), ("Intercept",))
    context, names = population.contextual
    without_degrees = replace(population, known=replace(population.network, degrees=None))
    degrees_of_freedom = len(population.sample) - len(population.terms)
    for name, values in zip(names, context.T, strict=True):
        control, _ = compute_control(without_degrees, values)
        predictor = PrecisionPredictor(population, population.design, control)
        influence = next(predictor.compute_influences())[:, 0]
        residuals = population.compute_residuals(control)
        variance = max(
            np.square(influence[population.sample] * residuals).sum(),
            influence @ influence * (residuals @ residuals) / degrees_of_freedom,
        )
        total = predictor.predictions.sum()
        if variance > 1e-12 * np.square(values).sum() and (
            2 * stdtr(degrees_of_freedom, -abs(total) / variance**0.5) < BALANCE_SIGNIFICANCE / len(names)
        ):
            raise build_imbalance_error(name, float(total))


def build_imbalance_error(name: str, total: float) -> InputError:
    direction = "higher" if total > 0 else "lower"
    return _build_nomination_error(
        f"Respondents' partners have {direction} {name!r} than undirected ties allow"
    )


def check_nominations(source: Ints, target: Ints, sampled: Bools, *, is_clustered: bool) -> None:
    """Refuse distinct (source, target) rows that are respondents' nominations, not undirected ties.

    Complete undirected rows list a tie between two respondents either always once or always twice.
    Listed once, such ties are half as frequent as nominations of respondents would be.
    """
    if sampled.all() or not sampled[source].all() or (is_internal := sampled[target]).all():
        return
    size, sample_count = len(sampled), int(sampled.sum())
    keys = (source * size + target)[is_internal]
    mutual_count = int(np.isin(keys, (target * size + source)[is_internal]).sum())
    single_count = len(keys) - mutual_count
    degrees = np.bincount(source[~is_internal], minlength=size)[sampled]
    expected = degrees.sum() * (sample_count - 1) / (size - sample_count) / 2
    # Hubs in the sample overdisperse the count of ties within it.
    dispersion = 2 * max(degrees.var() / degrees.mean() ** 2, 1e-6) / sample_count
    pair_count = single_count + mutual_count // 2
    is_excess = nbinom.sf(pair_count - 1, 1 / dispersion, 1 / (1 + dispersion * expected)) < _SIGNIFICANCE
    # A count far above twice the expectation indicates a clustered sample instead.
    is_excess &= not is_clustered and pdtrc(pair_count - 1, 2.5 * expected) > _SIGNIFICANCE
    if single_count > mutual_count / 10 and (is_excess or mutual_count > single_count / 10 + 2):
        raise _build_nomination_error(
            f"Every tie starts at a respondent, and {single_count:,} of the {pair_count:,} ties between "
            "respondents are listed by only one of them"
        )


def _build_nomination_error(evidence: str) -> InputError:
    return InputError(
        f"{evidence}. The ties look like nominations, which omit the ties that respondents receive. "
        "Pass `directed=True`.",
        code="nominations_as_undirected",
        parameter="directed",
        value=False,
    )


def _is_sparse_outside_sample(listed: KnownTies) -> bool:
    """In a complete network, the number of ties to nonrespondents does not depend on response."""
    counts = np.asarray(listed.ties.astype(bool) @ (~listed.sampled).astype(float))
    sampled, unsampled = counts[listed.sampled], counts[~listed.sampled]
    return bool(
        unsampled.mean() <= 0.8 * sampled.mean()
        and mannwhitneyu(unsampled, sampled, alternative="less", method="asymptotic").pvalue < 1e-5
    )
