"""The results of a survey analysis."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, override

lazy import pandas as pd

from ..results import Caveat, Estimates, Metadata
from .options import SurveyOptions


class SurveyMetadata(Metadata, total=False):
    """The settings of a survey, beside those that all results share."""

    requested_model: str
    seed: int
    accounts: int
    binary: bool
    domain: str | None
    label_domains: list[str]
    """For a study: the label variables in `domain` or `where`. `variable` is that of a label response."""
    domain_sizes: dict[str | None, int]
    domain_intercepts: bool
    """Whether the parameters include an intercept per domain that the formula does not."""
    levels: list[str]
    directed: bool
    degrees: str | None
    context: str | None
    ergm_terms: str | None
    known_means: dict[str, float]
    estimator: str
    """For a table: `predictive`, `weighted`, `calibrated`, `assisted` or `small_area`."""
    family: str
    variance_method: str
    """Present if the domains have random intercepts."""
    weights: str | None
    strata: str | None
    clusters: list[str]
    fpc: list[str]
    has_population_correction: bool
    stratum_count: int
    first_stage_unit_count: int
    domain_responses: dict[str | None, int]


def describe_options(options: SurveyOptions) -> SurveyMetadata:
    return {
        "requested_model": options.model,
        "levels": options.level_columns,
        "domain_intercepts": False,
        "seed": options.seed,
        "directed": options.directed,
        "domain": options.domain,
        "degrees": options.degrees,
        "context": options.context,
        "ergm_terms": options.ergm_terms,
        "weights": options.weights,
        "strata": options.strata,
        "clusters": list(options.design.clusters),
        "fpc": list(options.design.fpc),
    }


@dataclass(frozen=True)
class Parameter:
    """An estimated parameter. `se` is None on a bound or on a flat likelihood."""

    model: str
    name: str
    value: float
    se: float | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One model's estimate of the population total or, if the population size is unknown, the mean."""

    model: str
    value: float
    se: float
    low: float
    high: float
    gain: float | None
    """The first model's variance divided by this model's."""
    weight: float
    """The model's weight in the reported estimates."""
    log_likelihood: float | None = None
    bic: float | None = None
    warnings: tuple[Caveat, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SurveyEstimates(Estimates):
    """`total` and `mean` for the population, then for each domain, whose name is the `group`."""

    details: SurveyMetadata
    formula: str
    model: str
    """The model of the estimates. `auto` is the average with the weights in `comparison`."""
    network: str | None
    """`full`, `ss`, `ss+sr`, `walk`, `uniform`, `recruitment`, or None without ties."""
    imputation: str | None
    """The imputation method, `calibration` or None."""
    size: int | None
    responses: int
    gain: float | None
    """The variance of the first model in `comparison`, which ignores ties, divided by the estimate's."""
    parameters: tuple[Parameter, ...]
    comparison: tuple[Comparison, ...]
    predictions: pd.DataFrame = field(repr=False, compare=False)
    """Columns `sampled` and `prediction` for each unit. A respondent's prediction is the response."""

    @property
    def is_crawl(self) -> bool:
        """Whether the sample is a study's, so that the estimates rest on its design weights."""
        return self.network in ("walk", "uniform", "recruitment")

    @override
    def without_intervals(self) -> Self:
        parameters = tuple(replace(each, se=None) for each in self.parameters)
        return replace(super().without_intervals(), parameters=parameters, comparison=(), gain=None)

    def parameter(self, name: str, model: str | None = None) -> Parameter:
        """Return a parameter of `model`, by default of the model with most weight that reports it.

        Raises:
            KeyError: No such parameter is reported.
        """
        weights = {row.model: row.weight for row in self.comparison}
        matches = [each for each in self.parameters if each.name == name and model in (None, each.model)]
        if not matches:
            raise KeyError((model, name))
        return max(matches, key=lambda each: weights.get(each.model, 0))

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form, which contains no ids."""
        scalars = ("formula", "model", "network", "imputation", "size", "responses", "gain")
        return {
            **super().to_dict(),
            **{name: getattr(self, name) for name in scalars},
            "parameters": [asdict(parameter) for parameter in self.parameters],
            "comparison": [asdict(row) for row in self.comparison],
        }


def compute_gain(baseline_variance: float, variance: float) -> float | None:
    return float(baseline_variance / variance) if variance > 0 else None
