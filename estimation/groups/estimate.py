"""All group estimates from one sample."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..designs.ranking import Ranking
from ..errors import InputError, NotEnoughDataError
from ..inference.adjustments import predict_domain_variance
from ..inference.intervals import POSITIVE, IntervalEstimator
from ..labels.conditions import LabelCondition
from ..labels.labels import CANNOT_TELL, UNLABELLED, Labels
from ..results import Caveat, Estimate, Estimates
from .confusion_estimator import correct_totals, count_predicted_classes, estimate_confusion, parse_confusion
from .diagnostics import FEW_ACCOUNTS, MIN_ACCOUNTS, diagnose_labels, explain_withheld
from .difference_estimator import DifferenceEstimator
from .follows import estimate_follows
from .joint_estimator import create_estimator
from .known_means import CalibratedCorrection, KnownMean
from .quantities import compute_quantities
from .sizes import estimate_sizes

METHODS = ("design", "matrix", "uncorrected")


def estimate_groups(
    design: SamplingDesign,
    labels: Labels,
    scores: Floats | None,
    *,
    method: str = "design",
    confusion: Floats | None = None,
    rank: Floats | None = None,
    rank_name: str = "degree",
    domain: Bools | None = None,
    condition: LabelCondition | None = None,
    cutoffs: Sequence[float] = (0.2,),
    compare: tuple[str, str] | None = None,
    level: float = 0.95,
    plain: bool = False,
    size: bool = False,
    known_size: int | None = None,
    known_means: Mapping[str, KnownMean] | None = None,
) -> Estimates:
    """Estimate shares, tie shares, in-group shares, Coleman homophily, visibility and mean degree.

    Args:
        scores: Shape (node_count, group_count): probabilities from a classifier that was not trained on
            the node's own label, with NaN rows for unscored nodes. The design method works without them.
        method: "design" corrects the scores by drawn labels (a difference estimator). "matrix" inverts
            a confusion matrix (Berry et al. 2018). "uncorrected" counts the predicted groups.
        confusion: For "matrix": counts or rates with the true group in the rows. By default it is
            estimated from the labels.
        rank: By node, the variable whose top `cutoffs` define visibility; by default the degree.
        domain: By node, whether it is described. An edge counts if both of its endpoints are.
        condition: Restricts the domain by label variables, of which `labels` is the first. The result
            then has no mean degree.
        compare: Two groups. Adds `<quantity>_difference`, the first minus the second.
        plain: Disable pooling, as the other two methods always do.
        size: Add the number of accounts, and with the design method that of each group.
        known_size: The number of accounts, used for sizes unless the sample contradicts it.
        known_means: For "design": the terms to which node totals are calibrated.

    Raises:
        InputError: An argument is invalid.
        NotEnoughDataError: The sample or the labels support no estimate.
    """
    cutoffs = tuple(float(cutoff) for cutoff in np.atleast_1d(cutoffs))
    _check_arguments(design, labels, scores, method, confusion, cutoffs)
    domain_mask, compared = resolve_domain(design, domain), resolve_comparison(compare, labels.groups)
    estimator, bounds, conflicts = None, [], []
    if method == "design":
        estimator = create_estimator(design, labels, scores, domain, condition, plain=plain)
        if known_means:
            estimator.correction = calibrated = CalibratedCorrection(estimator.correction, known_means)
            conflicts = calibrated.warnings
        design, membership = estimator.design, estimator.correction.membership
        intervals = estimator.correction.create_interval_estimator(level)
        factor = estimator.correction.compute_indicators().sum(axis=0) if condition else None
        ranking = Ranking(design, rank, domain_mask, rank_name, factor)
        variance = predict_domain_variance(design.node_weights, design.base_weights, domain_mask)
        totals = estimator.estimate_totals(ranking, cutoffs)
        quantities = compute_quantities(totals, labels.groups, intervals, rank_name, compared, variance)
        estimates = [estimator.withhold_unsupported(each, level) for each in quantities]
        bounds = list(_estimate_cannot_tell(estimator, intervals))
        warnings = [*diagnose_labels(estimator), *explain_withheld(estimator, estimates)]
        follows, follow_warnings = estimate_follows(estimator, level, compared)
        estimates, warnings = estimates + follows, warnings + follow_warnings
        # These estimators need an exact label for every node.
        is_corrected = labels.error_rate or estimator.outcomes.error_rates
        if condition is None and not is_corrected and (labels.codes != UNLABELLED).all():
            estimates += design.estimate_alternative_shares(labels.codes, labels.groups, domain_mask, level)
        label_count = (
            int(estimator.label_counts.sum()) if condition else estimator.inclusion.count_answers(domain_mask)
        )
    else:
        if scores is None or np.isnan(scores[design.sampled_nodes, 0]).all():
            raise NotEnoughDataError(
                f"The {method} method needs scores. Run `Study.classify()` first.", code="no_scores"
            )
        scored_mask, membership, rates = domain_mask & ~np.isnan(scores[:, 0]), scores.T, None
        if confusion is not None:
            rates = parse_confusion(confusion, labels.groups)
        elif method == "matrix":
            rates = estimate_confusion(design, labels, scores, scored_mask)
        design = design.disable_pooling()
        ranking = Ranking(design, rank, scored_mask, rank_name)
        totals = count_predicted_classes(design, scores, scored_mask, ranking, cutoffs)
        totals, error_count = (
            (totals, 0) if rates is None else (correct_totals(totals, rates), rates.errors.shape[-1])
        )
        intervals = design.create_interval_estimator(
            method, level, variables=membership, label_error_count=error_count
        )
        estimates = list(compute_quantities(totals, labels.groups, intervals, rank_name, compared))
        warnings = list(_diagnose_method(method, design, labels, domain_mask, scored_mask))
        label_count = int(np.count_nonzero(labels.codes >= 0))
    narrow = [
        each for each in cutoffs if np.count_nonzero(ranking.compute_top_indicator(each) > 0) < MIN_ACCOUNTS
    ]
    if narrow and not design.is_census:
        estimates = [each.without_interval() if each.at in narrow else each for each in estimates]
        warnings.append(FEW_ACCOUNTS)
    if condition is None:
        estimates.append(estimate_mean_degree(design, domain_mask, membership, method, level))
    estimates += bounds
    if size:
        sizes, size_warnings = estimate_sizes(design, domain_mask, estimator, method, level, known_size)
        estimates, warnings = estimates + sizes, warnings + size_warnings
    diagnostics = design.diagnose(domain_mask, membership)
    if conflicts:
        estimates, warnings = [each.without_interval() for each in estimates], conflicts + warnings
    return Estimates(
        estimates=diagnostics.apply(estimates),
        warnings=(*diagnostics.warnings, *warnings, *ranking.warnings),
        level=level,
        details={
            "method": method,
            "groups": list(labels.groups),
            "labels": label_count,
            "label_errors": estimator.outcomes.error_rates if estimator else [],
            "diagnostics": diagnostics.details,
        },
    )


def estimate_mean_degree(
    design: SamplingDesign, domain_mask: Bools, membership: Floats | None, method: str, level: float
) -> Estimate:
    """Return the mean degree. Communities show in `membership` more than in degree, so it assesses mixing."""
    intervals = design.create_interval_estimator(method, level, variables=membership)
    return intervals.estimate("mean_degree", design.estimate_mean_degree(domain_mask), POSITIVE)


def resolve_domain(design: SamplingDesign, domain: Bools | None) -> Bools:
    """Return `domain`, or a mask of all nodes. Raises NotEnoughDataError if it has no sampled node."""
    if domain is None:
        return np.ones(design.node_count, dtype=bool)
    if not domain[design.sampled_nodes].any():
        raise NotEnoughDataError(
            f"The domain selects 0 of {len(design.sampled_nodes):,} sampled accounts. "
            "Widen `where`, or enlarge the sample.",
            code="empty_domain",
            parameter="where",
        )
    return domain


def resolve_comparison(compare: tuple[str, str] | None, groups: tuple[str, ...]) -> tuple[int, int] | None:
    """Return the indices of the two compared groups."""
    if compare is None:
        return None
    if len(compare) != 2 or len(set(compare) & set(groups)) != 2:
        raise InputError(
            f"`compare` takes two different groups out of {', '.join(groups)}; got {', '.join(compare)}.",
            code="invalid_comparison",
            parameter="compare",
            value=compare,
        )
    return groups.index(compare[0]), groups.index(compare[1])


def _check_arguments(
    design: SamplingDesign,
    labels: Labels,
    scores: Floats | None,
    method: str,
    confusion: Floats | None,
    cutoffs: tuple[float, ...],
) -> None:
    if method not in METHODS:
        message = f"`method` must be one of {', '.join(METHODS)}, not {method!r}."
        raise InputError(message, code="unknown_method", parameter="method", value=method)
    if confusion is not None and method != "matrix":
        message = f'The {method} method takes no confusion matrix. Add `method="matrix"`.'
        raise InputError(message, code="unused_confusion", parameter="method", value=method)
    if len(labels.groups) < 2:
        message = "Estimates need at least two groups. Name them with `groups`, or label more."
        raise NotEnoughDataError(message, code="too_few_groups", parameter="groups", value=labels.groups)
    if invalid := [cutoff for cutoff in cutoffs if not 0 < cutoff <= 1]:
        message = (
            f"A cut-off is a fraction above 0 and up to 1, such as 0.2 for the top 20%; got {invalid[0]:g}."
        )
        raise InputError(message, code="invalid_cutoff", parameter="cutoffs", value=invalid[0])
    shape = (design.node_count, len(labels.groups))
    if len(labels.codes) != design.node_count or (scores is not None and scores.shape != shape):
        message = f"Expected {shape[0]:,} label codes, and scores for as many accounts by {shape[1]} groups."
        raise InputError(message, code="shape_mismatch")


def _diagnose_method(
    method: str, design: SamplingDesign, labels: Labels, domain_mask: Bools, scored_mask: Bools
) -> Iterator[Caveat]:
    """Yield the limitations of the matrix or the uncorrected method."""
    remedy = 'Use `method="design"`'
    if unscored_count := np.count_nonzero((domain_mask & ~scored_mask)[design.sampled_nodes]):
        yield Caveat(
            "unscored", f"{unscored_count:,} sampled accounts have no score and were left out. {remedy}."
        )
    if (labels.codes[domain_mask] == len(labels.groups)).any():
        yield Caveat(
            "cannot_tell_ignored",
            f'The {method} method puts every account in a group, and ignores "cannot tell" labels. '
            f"{remedy}, which separates them.",
        )
    if method == "uncorrected":
        yield Caveat(
            "uncorrected",
            f"These figures and intervals ignore the classifier's errors. {remedy} for results.",
        )
    else:
        yield Caveat(
            "matrix_assumptions",
            "The matrix method holds only if the classifier's errors are unrelated to degree and independent "
            f"across ties, which is rare. {remedy} if you have randomly drawn labels.",
        )


def _estimate_cannot_tell(estimator: DifferenceEstimator, intervals: IntervalEstimator) -> Iterator[Estimate]:
    """Yield the "cannot tell" share, and each group's share of everyone with none or all of it added."""
    groups = estimator.labels.groups
    if len(estimator.label_counts) == len(groups):
        return
    shares = estimator.node_totals / estimator.node_totals.sum()
    yield intervals.estimate("cannot_tell", shares[-1], group=CANNOT_TELL)
    for index, group in enumerate(groups):
        lower, upper = (
            intervals.estimate("share", each) for each in (shares[index], shares[index] + shares[-1])
        )
        yield Estimate(
            quantity="share_bounds",
            group=group,
            method=intervals.method,
            value=None,
            low=lower.value if lower.low is None else lower.low,
            high=upper.value if upper.high is None else upper.high,
        )
