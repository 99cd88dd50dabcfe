"""A survey whose response is a label variable: a corrected share, and corrected coefficients."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.groups.cross_table import estimate_cross_table
from adjustedwalk.estimation.labels.labels import LabelVariable
from adjustedwalk.estimation.results import Estimate, Estimates
from adjustedwalk.estimation.survey.design_based import AuxiliaryTotals
from adjustedwalk.estimation.survey.results import Parameter, SurveyEstimates, SurveyMetadata

from ..storage.snapshot import Snapshot
from .known_means import resolve_known_means
from .label_columns import LabelColumns
from .population import attach_population
from .regression import regress_columns
from .subgroups import omit_small_categories, resolve_categories

_MODEL = "standard"


def get_sample_kind(snapshot: Snapshot) -> str:
    """Return the `network` of a study's `SurveyEstimates`."""
    return "recruitment" if snapshot.is_recruitment else "uniform" if snapshot.is_uniform else "walk"


def estimate_label_survey(
    columns: LabelColumns,
    formula: str,
    variable: LabelVariable,
    nodes: Ints,
    *,
    auxiliary: AuxiliaryTotals,
    domain: str | None,
    where: str | None,
    level: float,
) -> SurveyEstimates:
    """Return the share that `Study.estimate` gives, and the linear model that `Study.regress` gives.

    `nodes` are the sampled accounts that get a prediction.

    Raises:
        InputError: The response is not the indicator of one group of `variable`.
    """
    if where is not None and auxiliary.known_means:
        message = "With a label response, `means` and `totals` describe everyone. Use `domain`, not `where`."
        raise InputError(message, code="conflicting_options", parameter="where", value=where)
    fit = regress_columns(columns, formula, family="gaussian", where=where, level=level, plain=False)
    groups, name = variable.labels.groups, fit.response.partition("[")[2].removesuffix("]")
    group = name if name in groups else {each.casefold(): each for each in groups}.get(name.casefold())
    if group is None:
        raise InputError(
            f"The response {fit.response!r} is calculated from a label variable; expected one group, as in "
            f"'{variable.name}[{groups[0]}] ~ ...'.",
            code="label_response",
            parameter="formula",
            value=fit.response,
        )
    snapshot, size = columns.snapshot, auxiliary.size
    domain_mask, condition = columns.resolve_where(where)
    whole_size = None if where else size
    shares = estimate_cross_table(
        snapshot.design,
        variable,
        resolve_categories(columns, snapshot.design, domain, None, domain_mask),
        domain=domain_mask,
        condition=condition,
        level=level,
        known_means=resolve_known_means(snapshot, "design", whole_size, auxiliary.means, auxiliary.totals),
    )
    if domain is not None:
        shares = omit_small_categories(shares, columns.get_column(domain))
    shares = attach_population(shares, snapshot, where, whole_size)
    index, codes, scores = groups.index(group), variable.labels.codes[nodes], variable.scores
    predicted = np.nan if scores is None else scores[nodes, index]
    details: SurveyMetadata = {
        **cast(SurveyMetadata, shares.details),
        "variable": variable.name,
        "domain": domain,
        "requested_model": _MODEL,
        "accounts": len(nodes),
        "binary": False,
        "known_means": auxiliary.known_means,
    }
    return SurveyEstimates(
        estimates=tuple(replace(each, column=fit.response) for each in _select_means(shares, group, size)),
        warnings=tuple({each.code: each for each in (*fit.warnings, *shares.warnings)}.values()),
        level=level,
        population=shares.population,
        details=details,
        formula=formula,
        model=_MODEL,
        network=get_sample_kind(snapshot),
        imputation=None,
        size=size,
        responses=shares.details["labels"],
        gain=None,
        parameters=tuple(
            Parameter(_MODEL, each.term, each.value or 0.0, each.se) for each in fit.list_terms()
        ),
        comparison=(),
        predictions=pd.DataFrame(
            {"sampled": codes >= 0, "prediction": np.where(codes >= 0, codes == index, predicted)},
            pd.Index(snapshot.ids, name="id")[nodes],
        ),
    )


def _select_means(shares: Estimates, group: str, size: int | None) -> Iterator[Estimate]:
    """Yield the `total`, if `size` is known, and the `mean` of the indicator of `group`, by domain."""
    for share in (each for each in shares.select("share") if each.group == group):
        fields: dict[str, Any] = {"group": share.at, "at": None, "method": _MODEL}
        if size:
            cell = share if share.at is None else shares.get("cell_share", group, at=share.at)
            scaled = {name: x * size for name in ("value", "se", "low", "high") if (x := getattr(cell, name))}
            yield replace(cell, quantity="total", **fields, **scaled)
        yield replace(share, quantity="mean", **fields)
