"""The options of a survey of a table. This module imports no numerical library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import InputError

type Model = Literal["auto", "standard", "multilevel", "cn", "ar", "nd"]
type Extent = Literal["full", "ss", "ss+sr"]
type Imputation = Literal["auto", "density", "logistic", "known-degrees", "predicted-degrees", "ergm", "mcmc"]
type Family = Literal["gaussian", "binomial"]
type VarianceMethod = Literal["reml", "ml"]


@dataclass(frozen=True)
class DesignColumns:
    """The columns that describe the sampling design. `clusters` and `fpc` have one name per stage."""

    weights: str | None
    strata: str | None
    clusters: tuple[str, ...]
    fpc: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [*filter(None, [self.weights, self.strata]), *self.clusters, *self.fpc]


@dataclass(frozen=True, kw_only=True)
class SurveyOptions:
    """The validated keywords of `estimate_survey`, which documents them."""

    model: Model
    network: Extent | None
    impute: Imputation
    directed: bool
    degrees: str | None
    context: str | None
    levels: Sequence[str]
    domain: str | None
    ergm_terms: str | None
    census: bool
    weights: str | None
    strata: str | None
    clusters: Sequence[str]
    fpc: Sequence[str]
    size: int | None
    means: Mapping[str, float]
    totals: Mapping[str, float]
    has_domain_totals: bool
    family: Family | None
    variance_method: VarianceMethod
    level: float
    seed: int

    def __post_init__(self) -> None:
        check_choice("model", self.model, get_args(Model.__value__))
        check_choice("network", self.network or "full", get_args(Extent.__value__))
        check_choice("impute", self.impute, get_args(Imputation.__value__))
        check_choice("family", self.family or "gaussian", get_args(Family.__value__))
        check_choice("variance_method", self.variance_method, get_args(VarianceMethod.__value__))
        if len(self.design.fpc) > len(self.design.clusters) + 1:
            message = f"`fpc` has {len(self.design.fpc)} columns, more than one per stage of `clusters`."
            raise InputError(message, code="conflicting_options", parameter="fpc", value=self.fpc)
        if self.ergm_terms and self.impute not in ("ergm", "mcmc"):
            message = '`ergm_terms` requires `impute="ergm"` or `impute="mcmc"`.'
            raise InputError(
                message, code="conflicting_options", parameter="ergm_terms", value=self.ergm_terms
            )

    @property
    def level_columns(self) -> list[str]:
        return list(_as_names(self.levels))

    @property
    def design(self) -> DesignColumns:
        return DesignColumns(self.weights, self.strata, _as_names(self.clusters), _as_names(self.fpc))

    @property
    def is_design_based(self) -> bool:
        return bool(self.design.names or self.size is not None or self.means or self.totals)


def _as_names(columns: Sequence[str] | None) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns or ())


def check_choice(parameter: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        message = f"`{parameter}` must be one of {', '.join(choices)}, not {value!r}."
        raise InputError(message, code="invalid_choice", parameter=parameter, value=value)
