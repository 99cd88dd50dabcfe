"""Estimates as sentences. A sentence claims a difference only if the intervals establish it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adjustedwalk.estimation.results import Caveat, Estimate, Estimates

from .formatting import (
    NO_INTERVAL,
    format_cutoff,
    format_estimate,
    format_level,
    format_name,
    format_range,
    format_short_name,
    format_value,
    has_interval,
    join_phrases,
)

_MAX_NAMED_GROUPS = 4
_FAILED_CHECK_CODES = {
    "not_mixed",
    "population_not_covered",
    "chains_disagree",
    "tiny_component",
    "heavy_weights",
    "few_windows",
    "few_branches",
    "bottleneck",
    "seed_dependence",
}
_NOTICE_BY_METHOD = {
    "uncorrected": "These estimates take the classifier’s predictions as true. Neither the values nor the "
    "intervals allow for its errors, so they may be far from the truth.",
    "matrix": "These estimates are corrected by a confusion matrix. They hold only if the classifier’s error "
    "rates are the same for all the accounts of a group, whatever their ties.",
}


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str = ""


def format_notice(warnings: Sequence[Caveat], method: str = "") -> str:
    """Return the text that must precede the findings, which is usually empty."""
    notice = _NOTICE_BY_METHOD.get(method, "")
    if any(warning.code in _FAILED_CHECK_CODES for warning in warnings):
        notice += " The sample failed a check, so these findings are provisional. The warnings say why."
    return notice.strip()


def describe_groups(result: Estimates, simultaneous: Estimates) -> Iterator[Finding]:
    """Yield the findings on shares, on homophily and on visibility at each cut-off of `result`.

    Claims rest on the intervals of `simultaneous`, which hold for all the groups at once.
    """
    groups, method = result.sort_groups(), result.details["method"]
    shares = result.select("share", groups)
    yield describe_shares(shares, result.level, method, next(iter(result.select("cannot_tell")), None))
    # Uncorrected intervals do not reflect the bias of homophily and visibility.
    if method == "uncorrected" or all(share.value is None for share in shares):
        return
    yield describe_homophily(result.select("homophily", groups), simultaneous.select("homophily", groups))
    for cutoff in result.list_cutoffs():
        yield describe_visibility(
            result.select("visibility", groups, at=cutoff),
            result.select("overrepresentation", groups, at=cutoff),
            simultaneous.select("overrepresentation", groups, at=cutoff),
        )


def describe_shares(
    shares: Sequence[Estimate], level: float, method: str = "design", cannot_tell: Estimate | None = None
) -> Finding:
    """`shares` are in descending order."""
    known = [share for share in shares if share.value is not None]
    if not known:
        return Finding("The groups’ shares cannot be estimated yet.", "The warnings say what is missing.")
    if len(shares) == 2:
        # Of two groups, the smaller is nearly always the one of interest.
        known.reverse()
    first, sentences = known[0], []
    amount = f"about {format_value(first, first.value)} of the accounts"
    amount += "" if cannot_tell is None else " whose group can be told"
    amount += "" if has_interval(first) else f" ({NO_INTERVAL})"
    if method == "uncorrected":
        headline = f"The classifier puts {amount} in {format_name(first.group)}."
    elif len(shares) > 2 and all(is_above(first, other) for other in shares if other is not first):
        headline = f"The largest group is {format_name(first.group)}, with {amount}."
    else:
        headline = f"The group {format_name(first.group)} makes up {amount}."
        if len(shares) > 2:
            sentences.append(
                "That is the highest estimate, but the intervals do not show it to be the largest."
            )
    subject = "The shares" if len(known) <= _MAX_NAMED_GROUPS else f"The {_MAX_NAMED_GROUPS} highest shares"
    sentences.append(f"{subject}, each with its {format_level(level)}, are {_format_estimates(known)}.")
    if withheld := [share for share in shares if share.value is None]:
        sentences.append(f"No estimate can be given for {_format_groups(withheld)}.")
    if cannot_tell is not None and cannot_tell.value is not None:
        sentences.append(f"For {format_estimate(cannot_tell)} of all accounts, the group cannot be told.")
    return Finding(headline, " ".join(sentences))


def describe_homophily(homophily: Sequence[Estimate], simultaneous: Sequence[Estimate]) -> Finding:
    rows = list(zip(homophily, map(_get_interval_sign, simultaneous), strict=True))
    positive, negative, undecided = (
        [estimate for estimate, sign in rows if sign == expected] for expected in (1, -1, 0)
    )
    claims = [
        f"{_format_subject(estimates, len(homophily))} has {amount} of its ties within the group than its "
        "size would suggest."
        for estimates, amount in ((positive, "more"), (negative, "fewer"))
        if estimates
    ]
    headline, *sentences = claims or ["The data do not show whether any group prefers ties within itself."]
    quoted = homophily if len(homophily) <= _MAX_NAMED_GROUPS else positive + negative
    if quoted := [estimate for estimate in quoted if estimate.value is not None]:
        sentences.append(
            "Homophily, which is 0 if ties ignore groups and 1 for a closed group, is "
            f"{_format_estimates(quoted)}."
        )
    if undecided:
        subject = f"For {_format_groups(undecided)} the" if claims else "The"
        adjustment = ", once the number of groups is allowed for" * (len(homophily) > 2)
        sentences.append(f"{subject} data leave the direction open{adjustment}.")
    return Finding(headline, " ".join(sentences))


def describe_visibility(
    visibility: Sequence[Estimate], differences: Sequence[Estimate], simultaneous: Sequence[Estimate]
) -> Finding:
    """`differences` are visibility minus share, and `simultaneous` the same with wider intervals."""
    # Of two groups, the first is only the complement of the second.
    rows = list(zip(visibility, differences, map(_get_interval_sign, simultaneous), strict=True))
    rows = rows[1:] if len(rows) == 2 else rows
    positive, negative, undecided = (
        [difference for _, difference, sign in rows if sign == expected] for expected in (1, -1, 0)
    )
    cutoff = format_cutoff(visibility[0])
    if all(difference.value is None for difference in differences):
        return Finding(f"Visibility among {cutoff} cannot be estimated.")
    claims = [
        f"{_format_groups(estimates)} {'is' if len(estimates) == 1 else 'are'} {direction}-represented"
        for estimates, direction in ((positive, "over"), (negative, "under"))
        if estimates
    ]
    sentences = [
        f"The group {format_name(top_share.group)} makes up {format_estimate(top_share)} of them, which "
        f"differs from its overall share by {format_estimate(difference).replace('%', '')} percentage points."
        for top_share, difference, sign in rows
        if (sign or len(rows) == 1) and top_share.value is not None and difference.value is not None
    ][:_MAX_NAMED_GROUPS]
    if not claims:
        sentences.append("A difference may exist, but the data do not establish one.")
        return Finding(
            f"No group is shown to be over- or under-represented among {cutoff}.", " ".join(sentences)
        )
    if undecided:
        sentences.append(f"For {_format_groups(undecided)} no difference is established.")
    return Finding(f"Among {cutoff}, {' and '.join(claims)}.", " ".join(sentences))


def describe_correction(corrected: Sequence[Estimate], uncorrected: Estimates) -> Iterator[Finding]:
    """Yield a finding on the estimate that correction moves most, if any can be compared."""
    comparisons = [
        (
            not estimate.low <= value <= estimate.high,
            abs(value - estimate.value) / estimate.se,
            value,
            estimate,
        )
        for estimate in corrected
        if estimate.se
        and estimate.value is not None
        and estimate.low is not None
        and estimate.high is not None
        if (value := uncorrected.get_counterpart(estimate).value) is not None
    ]
    if not comparisons:
        return
    is_outside, _, value, estimate = max(comparisons, key=lambda comparison: comparison[:2])
    cutoff = f" among {format_cutoff(estimate)}" if estimate.quantity == "visibility" else ""
    yield Finding(
        "Correcting the classifier’s errors changes the results."
        if is_outside
        else "The correction moves these estimates by less than their margins of error.",
        f"The largest change is in the {format_short_name(estimate)} of "
        f"{format_name(estimate.group)}{cutoff}: the classifier alone gives {format_value(estimate, value)}, "
        f"and the corrected estimate is {format_estimate(estimate)}.",
    )


def describe_size(descriptives: Estimates) -> Finding:
    [size], [degree] = (descriptives.select(quantity, [None]) for quantity in ("size", "mean_degree"))
    detail = f"The mean number of ties of an account is {format_estimate(degree)}."
    if size.value is None:
        return Finding("The population’s size cannot be estimated from this sample.", detail)
    if size.se == 0:
        return Finding(f"The population’s size is taken to be {format_value(size, size.value)}.", detail)
    interval = f"The {format_level(descriptives.level)} is {format_range(size)}."
    return Finding(
        f"The population holds about {format_value(size, size.value)} accounts.",
        f"{interval if has_interval(size) else 'That estimate has no interval.'} {detail}",
    )


def is_above(first: Estimate, second: Estimate) -> bool:
    """Whether `first`'s interval lies above `second`'s, which shows a difference under any correlation."""
    return first.low is not None and second.high is not None and first.low > second.high


def _get_interval_sign(estimate: Estimate) -> int:
    """Return 1 or -1 if the whole interval has that sign, and otherwise 0."""
    if estimate.low is None or estimate.high is None:
        return 0
    return (estimate.low > 0) - (estimate.high < 0)


def _format_estimates(estimates: Sequence[Estimate]) -> str:
    return join_phrases(
        f"{format_estimate(estimate)} for {format_name(estimate.group)}"
        for estimate in estimates[:_MAX_NAMED_GROUPS]
    )


def _format_groups(estimates: Sequence[Estimate]) -> str:
    names = [format_name(estimate.group) for estimate in estimates]
    if len(names) > _MAX_NAMED_GROUPS:
        names[2:] = [f"{len(names) - 2} other groups"]
    return join_phrases(names)


def _format_subject(estimates: Sequence[Estimate], group_count: int) -> str:
    if len(estimates) == group_count:
        return "Each group"
    return f"{'The group' if len(estimates) == 1 else 'Each of'} {_format_groups(estimates)}"
