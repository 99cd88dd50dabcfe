"""Imputation of unobserved ties from the density, from covariates or from degrees."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
lazy from sklearn.cluster import MiniBatchKMeans
lazy from sklearn.linear_model import LogisticRegression, PoissonRegressor

from ...arrays import Floats, Ints
from ...errors import InputError
from ...regression.least_squares import find_independent_columns
from ..ties import EdgeImputation, KnownTies

_MAX_CLASSES = 60
# Weak ridge penalties keep the slopes finite under separation.
_LOGISTIC_PENALTY = 0.1
_POISSON_PENALTY = 1e-3


def impute_by_density(known: KnownTies) -> EdgeImputation:
    """Assign each unobserved dyad the mean weight of the observed dyads."""
    group = known.sampled.astype(np.intp)
    pairs = _count_pairs(np.bincount(group, minlength=2))
    return EdgeImputation(
        group=group, rates=known.unknown_blocks * known.ties.sum() / pairs[~known.unknown_blocks].sum()
    )


def impute_by_logistic_regression(known: KnownTies, covariates: Floats) -> EdgeImputation:
    """Fit a logistic regression of observed dyads on each covariate's sum and absolute difference."""
    classes, centers = _cluster_covariates(covariates)
    class_count = len(centers)
    group = classes + class_count * known.sampled
    unknown = np.kron(known.unknown_blocks, np.ones((class_count, class_count))).astype(bool)
    pairs = _count_pairs(np.bincount(group, minlength=2 * class_count)) * ~unknown
    entries = known.ties.tocoo()
    cells = group[entries.row] * 2 * class_count + group[entries.col]
    ties = np.bincount(cells, minlength=pairs.size)

    profile = np.tile(centers, (2, 1))
    source, target = np.repeat(profile, len(profile), axis=0), np.tile(profile, (len(profile), 1))
    levels = [source, target] if known.directed else [source + target]
    terms = np.column_stack([np.ones(pairs.size), *levels, np.abs(source - target)])
    trials = pairs.ravel()
    terms = terms[:, find_independent_columns(terms[trials > 0])]
    # Each cell enters twice, weighted by its ties and by its non-ties. The penalty skips the intercept.
    slope_terms = terms[:, 1:] if terms.shape[1] > 1 else np.zeros_like(terms)
    model = LogisticRegression(alpha=_LOGISTIC_PENALTY, solver="newton-cholesky", tol=1e-14).fit(
        np.tile(slope_terms, (2, 1)), np.repeat([1, 0], len(ties)), np.append(ties, trials - ties)
    )
    coefficients = np.append(model.intercept_, model.coef_)[: terms.shape[1]]
    probability = expit(terms @ coefficients)
    information = terms.T @ (terms * (trials * probability * (1 - probability))[:, None])
    information += np.diag([1e-9] + [_LOGISTIC_PENALTY] * (len(coefficients) - 1))

    def build_imputation(values: Floats) -> EdgeImputation:
        return EdgeImputation(
            group=group, rates=expit(terms @ values).reshape(pairs.shape) * unknown * entries.data.mean()
        )

    # Undirected dyads were counted twice.
    errors = np.linalg.cholesky(np.linalg.inv(information) * (1 if known.directed else 2))
    return replace(
        build_imputation(coefficients),
        perturbations=tuple(build_imputation(coefficients + error) for error in errors.T),
    )


def impute_by_known_degrees(known: KnownTies) -> EdgeImputation:
    """Distribute each unit's unobserved degree in proportion to the others' unobserved degrees."""
    _check_respondent_rows(known, "known-degrees")
    if known.degrees is None:
        raise InputError(
            '`impute="known-degrees"` requires `degrees`.', code="missing_degrees", parameter="degrees"
        )
    missing_degrees = np.maximum(known.degrees - known.ties.sum(axis=1), 0) * ~known.sampled
    return replace(_match_degrees(missing_degrees), degree_variance=np.zeros(len(missing_degrees)))


def impute_by_predicted_degrees(known: KnownTies, covariates: Floats) -> EdgeImputation:
    """Impute from degrees predicted by a gamma-Poisson model of covariates and ties to the sample."""
    _check_respondent_rows(known, "predicted-degrees")
    unsampled, weight = ~known.sampled, known.ties.data.mean()
    observed_degrees = np.diff(known.ties.indptr).astype(float)
    fraction = known.sampled.sum() / (len(observed_degrees) - 1)
    scaled = _standardize_columns(covariates)

    # Pool the slopes from respondents' degrees and from nonrespondents' ties to the sample.
    precision, weighted_slopes = np.eye(scaled.shape[1]) * 1e-6, np.zeros(scaled.shape[1])
    for mask in (unsampled, known.sampled):
        slopes, covariance = _fit_poisson_slopes(scaled[mask], observed_degrees[mask])
        information = np.linalg.inv(covariance + 1e-10 * np.eye(len(slopes)))
        precision, weighted_slopes = precision + information, weighted_slopes + information @ slopes
    covariance = np.linalg.inv(precision)
    dispersion_ratio = min(
        1, observed_degrees[known.sampled].var(ddof=1) / observed_degrees[known.sampled].mean()
    )

    def build_imputation(slopes: Floats) -> EdgeImputation:
        mean = np.exp(scaled @ slopes) * unsampled
        mean *= observed_degrees[unsampled].sum() / mean.sum()
        overdispersion = max(
            0, (observed_degrees * (observed_degrees - 1))[unsampled].sum() / max(mean @ mean, 1e-300) - 1
        )
        missing_degrees = (
            (1 / fraction - 1) * mean * (1 + overdispersion * observed_degrees) / (1 + overdispersion * mean)
        )
        variance = dispersion_ratio * (
            missing_degrees + missing_degrees**2 * overdispersion / (1 + overdispersion * observed_degrees)
        )
        return replace(_match_degrees(weight * missing_degrees), degree_variance=weight**2 * variance)

    slopes = covariance @ weighted_slopes
    return replace(
        build_imputation(slopes),
        perturbations=tuple(build_imputation(slopes + shift) for shift in np.linalg.cholesky(covariance).T),
    )


def _check_respondent_rows(known: KnownTies, name: str) -> None:
    if known.extent != "ss+sr" or known.directed:
        raise InputError(
            f'`impute="{name}"` requires undirected ties and `network="ss+sr"`. Use density or logistic.',
            code="unsupported_imputation",
            parameter="impute",
            value=name,
        )


def _count_pairs(sizes: Ints) -> Floats:
    """Return the number of ordered dyads for each pair of groups."""
    return np.asarray(np.outer(sizes, sizes) - np.diag(sizes), dtype=float)


def _match_degrees(missing_degrees: Floats) -> EdgeImputation:
    """Return a rank-one imputation whose row sums approximate `missing_degrees`."""
    if np.count_nonzero(missing_degrees) < 2:
        return EdgeImputation(extra=csr_array((len(missing_degrees), len(missing_degrees))))
    activity = missing_degrees / np.sqrt(missing_degrees.sum())
    for _ in range(3):
        activity = np.sqrt(activity * missing_degrees / (activity.sum() - activity))
    return EdgeImputation(
        group=np.zeros(len(missing_degrees), dtype=np.intp), rates=np.ones((1, 1)), activity=activity
    )


def _standardize_columns(covariates: Floats) -> Floats:
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    return np.asarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def _cluster_covariates(covariates: Floats) -> tuple[Ints, Floats]:
    """Return each unit's class and the class centers; exact for up to `_MAX_CLASSES` distinct rows."""
    scaled = _standardize_columns(covariates)
    signature = scaled @ np.random.default_rng(0).normal(size=scaled.shape[1])
    _, first, classes = np.unique(signature, return_index=True, return_inverse=True)
    if len(first) <= _MAX_CLASSES:
        return classes, scaled[first]

    clusters = MiniBatchKMeans(_MAX_CLASSES, n_init=1, random_state=0).fit(scaled)
    return clusters.labels_.astype(np.intp), clusters.cluster_centers_


def _fit_poisson_slopes(covariates: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return the slopes of a Poisson regression and their sandwich covariance."""
    if not covariates.shape[1] or not counts.any():
        return np.zeros(covariates.shape[1]), np.eye(covariates.shape[1]) / _POISSON_PENALTY
    model = PoissonRegressor(alpha=_POISSON_PENALTY / len(counts), solver="newton-cholesky", tol=1e-10)
    mean = model.fit(covariates, counts).predict(covariates)
    terms = np.column_stack([np.ones(len(counts)), covariates])
    ridge, scores = _POISSON_PENALTY * np.eye(terms.shape[1]), terms * (counts - mean)[:, None]
    inverse_information = np.linalg.inv(terms.T @ (terms * mean[:, None]) + ridge)
    covariance = inverse_information @ (scores.T @ scores + ridge) @ inverse_information
    return model.coef_, covariance[1:, 1:]
