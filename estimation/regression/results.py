"""The results of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from ..results import Estimate, Estimates


@dataclass(frozen=True, kw_only=True)
class TermEstimate(Estimate):
    """A `coefficient` or an average `marginal_effect`, or the difference of either between two studies."""

    term: str
    """Such as `age_days`, `group[journalist]` or `group[journalist]:age_days`."""
    p_value: float | None = None
    """Two-sided, for a true value of 0."""

    def without_interval(self) -> TermEstimate:
        return replace(cast(TermEstimate, super().without_interval()), p_value=None)


@dataclass(frozen=True, kw_only=True)
class Regression(Estimates):
    """A `coefficient` for each column of the design matrix, then each variable's `marginal_effect`."""

    formula: str
    family: str
    response: str
    """The modelled variable. For two groups, it is the indicator of the group that it names."""
    references: Mapping[str, str]
    """By categorical regressor, the category with which the others are compared."""
    variables: tuple[str, ...]
    """The label variables."""

    def list_terms(self, quantity: str = "coefficient") -> list[TermEstimate]:
        """Return the coefficients, or with "marginal_effect" the average marginal effects."""
        return [each for each in self.select(quantity) if isinstance(each, TermEstimate)]

    def get_term(self, term: str, quantity: str = "coefficient") -> TermEstimate:
        """Return the estimate for `term`, such as "group[journalist]". Raises KeyError if there is none."""
        by_term = {each.term: each for each in self.list_terms(quantity)}
        if term not in by_term:
            raise KeyError(f"There is no {quantity} for {term!r}. The terms are: {', '.join(by_term)}.")
        return by_term[term]

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form."""
        names = ("formula", "family", "response", "references", "variables")
        return super().to_dict() | {name: getattr(self, name) for name in names}
