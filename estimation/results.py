"""The result types that every estimator returns."""

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, TypedDict

lazy import pandas as pd

from .errors import InputError

JSON_FORMAT = 1
MAIN_QUANTITIES = ("share", "visibility", "ingroup_share", "homophily")


def check_level(level: float) -> None:
    """Raise InputError unless the confidence `level` is strictly between 0 and 1."""
    if not 0 < level < 1:
        raise InputError(
            f"`level` must be between 0 and 1, such as 0.95, not {level}.",
            code="invalid_level",
            parameter="level",
            value=level,
        )


class CrawlTotals(TypedDict):
    """The size of the crawl behind a result. `accounts` counts fetched accounts."""

    accounts: int
    requests: int
    steps: int


class PopulationCoverage(TypedDict):
    """The estimated fraction of `size` accounts that the sample represents, and its interval."""

    size: int
    value: float
    low: float
    high: float


class Exclusion(TypedDict):
    """The accounts that one cause, such as being private, excludes from the population."""

    reason: str
    description: str
    accounts: int
    refused_moves: int
    weighted_share: float
    """The refused moves' share of the total sampling weight."""


class LabellerErrorRate(TypedDict):
    """The estimated fraction of one labeller's answers that are wrong."""

    labeller: str
    rate: float
    se: float
    shared_answers: int
    """The labeller's answers for accounts that have another answer or a decision."""


class IndependenceTest(TypedDict):
    """Rao and Scott's F test that the groups are independent of the categories of `by`."""

    statistic: float
    numerator_df: float
    denominator_df: float
    p_value: float


class Metadata(TypedDict, total=False):
    """The inputs behind a result. Each key is a top-level key of its JSON form.

    Group estimates have `method`, `groups` and `labels`, and a study's results have `crawl` and `left_out`.
    """

    variable: str
    method: str
    groups: list[str]
    labels: int
    """The number of labels used."""
    label_errors: list[LabellerErrorRate]
    """The error rates that the estimates are corrected for, if any were estimated."""
    diagnostics: Mapping[str, Any]
    """Named numbers, which depend on the sampling design.

    For a walk:

    - `effective_steps`, `design_effect`: the equivalent number of independent steps; steps divided by it.
    - `r_hat`: the agreement between chains, or the halves of one. 1 is full agreement.
    - `effective_accounts`, `heaviest_weight`: Kish's effective size; the five heaviest accounts' weight.
    - `lists_pooled`: whether accounts that were only listed carry weight.
    - `known_accounts`, `known_share`: the accounts with weight; their approximate share of the population.
    - `decay`: the power of the step count by which the walk's variance falls.

    For a uniform sample:

    - `windows`, `sampled_accounts`, `lists`, `ties`: the sample's counts.
    - `effective_lists`: Kish's effective number of accounts behind the ties.
    - `unreadable_fraction`: the fraction of list entries that are in private or failing lists.

    For a respondent-driven sample:

    - `respondents`, `seeds`, `waves`, `missing_degrees`: the sample's counts.
    - `sampling_fraction`: the respondents over the population size, or 0 if that is unknown.
    - `largest_tree`: the fraction of respondents who descend from one seed.
    - `seed_effect`, `pair_correlation`: the statistics behind `seed_dependence` and `bottleneck`.
    """
    coverage: PopulationCoverage
    """Present where the number of accounts is known."""
    by: str | None
    weight_by: str | None
    independence: IndependenceTest | None
    crawl: CrawlTotals
    left_out: list[Exclusion]


@dataclass(frozen=True)
class Caveat:
    """A warning about a result: a stable `code`, and a `message` that ends with the remedy."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """One quantity with its interval. A number that the data cannot support is None, never NaN."""

    quantity: str
    """Such as "share", "homophily" or "mean"."""
    group: str | None = None
    """None for a quantity of the whole population."""
    other: str | None = None
    """The second group of a tie or a difference."""
    method: str
    value: float | None
    se: float | None = None
    """The standard error."""
    low: float | None = None
    """The interval's lower limit, at the result's `level`."""
    high: float | None = None
    column: str | None = None
    """The column that the quantity describes or ranks by."""
    at: str | float | None = None
    """The cut-off, category or domain, where a quantity has several."""
    effective_size: float | None = None
    """For a proportion: the size of a simple random sample with the same variance."""
    design_effect: float | None = None
    """The number of labels (or of steps, if the estimate uses no label) divided by `effective_size`."""
    label_variance: float | None = None
    """The fraction of the variance that is due to label sampling. The rest is due to account sampling."""
    degrees_of_freedom: float | None = None
    """Of the t distribution whose quantile times `se` is the margin, before any logit or log transform."""

    def without_interval(self) -> Estimate:
        """Return a copy whose interval and other measures of precision are withheld."""
        return replace(
            self,
            se=None,
            low=None,
            high=None,
            effective_size=None,
            design_effect=None,
            label_variance=None,
            degrees_of_freedom=None,
        )


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """Estimates from one analysis, the population that they describe, and their warnings."""

    estimates: tuple[Estimate, ...]
    warnings: tuple[Caveat, ...] = ()
    level: float = 0.95
    """The intervals' confidence level."""
    population: str = ""
    """A description of the population that the estimates refer to."""
    details: Metadata = field(default_factory=Metadata)

    def __iter__(self) -> Iterator[Estimate]:
        return iter(self.estimates)

    def get(
        self,
        quantity: str,
        group: str | None = None,
        other: str | None = None,
        *,
        column: str | None = None,
        at: str | float | None = None,
    ) -> Estimate:
        """Return the first matching estimate, such as `get("tie_share", "ml", "web")`.

        `column` and `at` choose among several, as in `get("visibility", "ml", at=0.1)`.

        Raises:
            KeyError: If no estimate matches.
        """
        # A tie has no direction, so its two groups may come in either order.
        pairs = [(group, other), (other, group)] if quantity == "tie_share" else [(group, other)]
        for estimate in self.estimates:
            is_match = estimate.quantity == quantity and (estimate.group, estimate.other) in pairs
            if is_match and column in (None, estimate.column) and at in (None, estimate.at):
                return estimate
        quantities = ", ".join(dict.fromkeys(estimate.quantity for estimate in self.estimates))
        requested = [part for part in (quantity, group, other, column, at) if part is not None]
        raise KeyError(f"No estimate matches {requested}. The quantities are: {quantities}.")

    def select(
        self, quantity: str, groups: Iterable[str | None] | None = None, *, at: str | float | None = None
    ) -> list[Estimate]:
        """Return every estimate of `quantity` or, given `groups`, exactly one for each group in that order.

        A group that has no estimate gets one whose value is None. The group None is the whole population.
        """
        matches = [
            estimate for estimate in self if estimate.quantity == quantity and at in (None, estimate.at)
        ]
        if groups is None:
            return matches
        by_group = {estimate.group: estimate for estimate in reversed(matches)}
        column = next((estimate.column for estimate in self if estimate.quantity == quantity), None)
        method = self.details.get("method", "")
        withheld = Estimate(quantity=quantity, method=method, value=None, column=column, at=at)
        return [by_group.get(group) or replace(withheld, group=group) for group in groups]

    def get_counterpart(self, estimate: Estimate) -> Estimate:
        """Return the estimate that corresponds to `estimate`. If there is none, its value is None."""
        try:
            return self.get(estimate.quantity, estimate.group, estimate.other, at=estimate.at)
        except KeyError:
            return replace(estimate.without_interval(), value=None)

    def without_intervals(self) -> Self:
        """Return a copy without any interval, standard error or test."""
        details = self.details.copy()
        if "independence" in details:
            details["independence"] = None
        return replace(self, estimates=tuple(each.without_interval() for each in self), details=details)

    def sort_groups(self) -> list[str]:
        """Return the groups in descending order of estimated share."""
        shares = self.select("share", self.details.get("groups", []))
        return [str(share.group) for share in sorted(shares, key=lambda share: -(share.value or 0))]

    def list_cutoffs(self) -> list[float]:
        """Return the cut-offs at which visibility was estimated, in ascending order."""
        return sorted({float(estimate.at or 0) for estimate in self.select("visibility")})

    def to_frame(self) -> pd.DataFrame:
        """Return a data frame with one row for each estimate."""
        return pd.DataFrame([asdict(estimate) for estimate in self.estimates])

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form."""
        return {
            "format": JSON_FORMAT,
            "estimates": [asdict(estimate) for estimate in self.estimates],
            "warnings": [asdict(warning) for warning in self.warnings],
            "level": self.level,
            "population": self.population,
            **self.details,
        }

    def _repr_html_(self) -> str:
        frame = self.to_frame().dropna(axis="columns", how="all")
        notes = [self.population, *(f"Warning: {warning.message}" for warning in self.warnings)]
        table = frame.to_html(index=False, na_rep="", float_format="{:.4g}".format)
        return table + "".join(f"<p>{html.escape(note)}</p>" for note in notes if note)
