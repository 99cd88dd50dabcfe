"""Warnings about the labels and about withheld intervals. A design diagnoses its own sample."""

from collections.abc import Iterator

from ..results import Caveat, Estimate
from .difference_estimator import DifferenceEstimator

MIN_GROUP_LABELS = 10
MIN_FRAME_FRACTION = 1 / 3
MIN_ACCOUNTS = 5
FEW_ACCOUNTS = Caveat(
    "few_accounts",
    f"Estimates based on fewer than {MIN_ACCOUNTS} known accounts have no interval. "
    "Enlarge the sample, or select more accounts.",
)
NO_VARIATION = Caveat(
    "no_variation",
    "Some estimates have no interval, because the sample and the labels show no variation from which to "
    "estimate their error. Enlarge the sample, or label more.",
)


def diagnose_labels(estimator: DifferenceEstimator) -> Iterator[Caveat]:
    inclusion = estimator.inclusion
    for index, group in enumerate(estimator.labels.groups):
        label_count = estimator.label_counts[index]
        if estimator.is_conditional and not estimator.predicted[index].any():
            continue
        if label_count == 0:
            yield Caveat(
                "absent_group",
                f"No drawn account was labelled {group!r}, so that group cannot be estimated. "
                "If it exists, draw more labels with `favour` to find its members.",
            )
        elif label_count < MIN_GROUP_LABELS and inclusion.probability[inclusion.accounts].min() < 1:
            yield Caveat(
                "few_members",
                f"The draw holds only {label_count} labelled {group!r}, so its intervals are approximate. "
                "Draw more labels with `favour` to find more of them.",
            )
    if gap_count := estimator.labels.count_gaps():
        yield Caveat(
            "label_gaps",
            f"Some drawn accounts were passed over ({gap_count:,}), so the answers after them only train the "
            'classifier. Label them, with "cannot tell" if necessary.',
        )
    if (fraction := estimator.frame.stage.sum() / estimator.design.stage.sum()) < MIN_FRAME_FRACTION:
        yield Caveat(
            "labels_outdated",
            f"The labels were drawn when the sample had {fraction:.0%} of its present size, so the rest adds "
            "little precision. Draw more labels.",
        )


def explain_withheld(estimator: DifferenceEstimator, estimates: list[Estimate]) -> Iterator[Caveat]:
    if not estimator.covers_edges:
        yield Caveat(
            "ties_not_labelled",
            'The labels were drawn for shares alone. For ties and homophily, draw more with `target="ties"`.',
        )
    elif groups := estimator.groups_lacking_edges:
        yield Caveat(
            "few_ties",
            f"Too few labelled ties join two members of {', or of '.join(map(repr, groups))} to "
            "estimate their ties and homophily. Draw more: further rounds trace a rare group's ties.",
        )
    if any(each.value is not None and each.low is None for each in estimates):
        yield NO_VARIATION
