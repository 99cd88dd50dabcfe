"""Differences between the estimates of two separately sampled studies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy.special import stdtrit

from ..errors import InputError
from ..results import Caveat, Estimate, Estimates

_SUFFIX = "_difference"


@dataclass(frozen=True, kw_only=True)
class StudyComparison(Estimates):
    """A `<quantity>_difference`, `first` minus `second`, for each quantity that both studies estimate."""

    first: Estimates
    second: Estimates
    names: tuple[str, str]

    def group_by(
        self, get_title: Callable[[Estimate], str]
    ) -> dict[str, list[tuple[Estimate, Estimate, Estimate]]]:
        """Return each difference with the two studies' own estimates, by the title of the first."""
        sections: dict[str, list[tuple[Estimate, Estimate, Estimate]]] = {}
        for difference, (first, second) in zip(self, _match_estimates(self.first, self.second), strict=True):
            sections.setdefault(get_title(first), []).append((difference, first, second))
        return sections

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form, with each study's own result under `studies`."""
        results = zip(self.names, (self.first, self.second), strict=True)
        return super().to_dict() | {"studies": [{"name": name} | each.to_dict() for name, each in results]}


def compare_estimates(
    first: Estimates, second: Estimates, *, names: tuple[str, str] = ("first", "second")
) -> StudyComparison:
    """Subtract two results of `estimate`, `describe` or `regress` from independent samples.

    Intervals use the method of variance estimates recovery (MOVER): each side combines the facing sides
    of the two intervals, so it keeps their skew, with Welch's degrees of freedom. They are conservative
    if the samples overlap by design.

    Args:
        first: The result to subtract from.
        second: The result to subtract.
        names: The two studies' names, for warnings and plots.

    Raises:
        InputError: The results have different groups or levels, or no quantity in common.
    """
    groups = [each.details.get("groups", []) for each in (first, second)]
    check_same_groups(names, *groups)
    if first.level != second.level:
        message = f"The results have the levels {first.level} and {second.level}; expected the same `level`."
        raise InputError(message, code="different_levels", parameter="level", value=second.level)
    if not (pairs := _match_estimates(first, second)):
        raise InputError("The two results have no quantity in common.", code="nothing_to_compare")
    return StudyComparison(
        estimates=tuple(_subtract(*pair, first.level) for pair in pairs),
        warnings=tuple(
            Caveat(warning.code, f"In {name}: {warning.message}")
            for name, result in zip(names, (first, second), strict=True)
            for warning in result.warnings
        ),
        level=first.level,
        population=" minus ".join(dict.fromkeys([first.population, second.population])),
        details={"groups": groups[0]} if groups[0] else {},
        first=first,
        second=second,
        names=names,
    )


def check_same_groups(names: tuple[str, str], first: Sequence[str], second: Sequence[str]) -> None:
    """Raise InputError unless the studies called `names` have the same groups, in any order."""
    if set(first) != set(second):
        raise InputError(
            f"The studies' groups differ: {names[0]} has {list(first)}, and {names[1]} has {list(second)}. "
            "Label both with one codebook, or choose another `variable`.",
            code="different_groups",
            parameter="variable",
            value=sorted(set(first) ^ set(second)),
        )


def _match_estimates(first: Estimates, second: Estimates) -> list[tuple[Estimate, Estimate]]:
    # Bounds have no point estimate, a test has no magnitude, and a difference has its own direction.
    by_key = {
        _get_key(each): each for each in second if not each.quantity.endswith(("_bounds", "_test", _SUFFIX))
    }
    return [(each, by_key[key]) for each in first if (key := _get_key(each)) in by_key]


def _get_key(estimate: Estimate) -> tuple[object, ...]:
    groups = estimate.group, estimate.other
    # A tie has no direction, and the studies may list their groups in different orders.
    pair = frozenset(groups) if estimate.quantity == "tie_share" else groups
    return estimate.quantity, pair, estimate.column, estimate.at, getattr(estimate, "term", None)


def _subtract(first: Estimate, second: Estimate, level: float) -> Estimate:
    result = replace(first.without_interval(), quantity=first.quantity + _SUFFIX, value=None)
    if first.value is None or second.value is None:
        return result
    value = first.value - second.value
    if first.se is None or first.low is None or first.high is None:
        return replace(result, value=value)
    if second.se is None or second.low is None or second.high is None:
        return replace(result, value=value)
    se, degrees = (
        math.hypot(first.se, second.se),
        [each.degrees_of_freedom or math.inf for each in (first, second)],
    )
    instability = (first.se / se) ** 4 / degrees[0] + (second.se / se) ** 4 / degrees[1] if se else 0
    pooled_degrees = 1 / instability if instability else None
    # Two variance estimates have more degrees of freedom than either, so each margin gets their quantile.
    quantiles = stdtrit([pooled_degrees or math.inf, *degrees], (1 + level) / 2)
    first_scale, second_scale = quantiles[0] / quantiles[1:]
    below = math.hypot(first_scale * (first.value - first.low), second_scale * (second.high - second.value))
    above = math.hypot(first_scale * (first.high - first.value), second_scale * (second.value - second.low))
    return replace(
        result, value=value, se=se, low=value - below, high=value + above, degrees_of_freedom=pooled_degrees
    )
