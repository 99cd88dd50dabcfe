"""Small-area estimation from a table of respondents and a table of the domains' sizes and covariate means."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..errors import InputError
from ..inference.proportions import apply_wilson_interval, is_binary
from ..messages import format_count
from ..regression.formula import Formula
from ..regression.least_squares import check_estimable
from ..regression.model_frame import ModelFrame
from ..results import Caveat, Estimate
from .domain_totals import read_domain_totals
from .inputs import resolve_family
from .models.nested_error import NestedErrorModel
from .options import SurveyOptions
from .results import Comparison, SurveyEstimates, describe_options
from .weighted.sample import parse_weights, select_frame_rows


def estimate_small_areas(
    frame: ModelFrame, formula: str, domain_totals: ModelFrame, options: SurveyOptions
) -> SurveyEstimates:
    """Return the EBLUP of each domain in `domain_totals`, and of all of them together."""
    domain = _check_options(options)
    parsed = Formula.parse(formula)
    response_name, responses = frame.evaluate_response(parsed)
    responded, weights = ~np.isnan(responses), None
    if options.design.weights is not None:
        weights = parse_weights(frame, options.design.weights, responded)
        responded &= weights > 0
        weights = weights[responded]
    sample, response = select_frame_rows(frame, responded), responses[responded]
    resolve_family(options, response_name, response)
    design, names = sample.build_design(parsed)
    check_estimable(design, names, response, response_name)
    areas = read_domain_totals(domain_totals, domain, *sample.encode_categories(domain), design, names)
    model = NestedErrorModel(
        design, response, areas.codes, len(areas.sizes), weights, options.variance_method == "reml"
    )
    totals, variances, degrees_of_freedom = model.predict_totals(areas.sizes, areas.totals)
    parameters, warnings = model.describe_parameters(names, domain)

    count, binary = len(areas.names), is_binary(response)
    sizes = np.append(areas.sizes.sum(), areas.sizes[:count])
    counts = np.append(model.counts[:count].sum(), model.counts[:count])
    errors = np.sqrt(variances)
    margins = stdtrit(degrees_of_freedom, (1 + options.level) / 2) * errors
    estimates, rows = [], list[dict[str, Any]]()
    for index, group in enumerate([None, *areas.names]):
        value, margin, size = float(totals[index]), float(margins[index]), float(sizes[index])
        total = {"value": value, "se": float(errors[index]), "low": value - margin, "high": value + margin}
        rows.append(apply_wilson_interval(total, size, counts[index]) if binary else total)
        for quantity, divisor in (("total", 1), ("mean", size)):
            fields: dict[str, Any] = {key: float(number / divisor) for key, number in rows[-1].items()}
            estimates.append(
                Estimate(quantity=quantity, group=group, method="multilevel", column=response_name, **fields)
            )
    if empty_count := int((counts[1:] == 0).sum()):
        message = (
            f"There are no responses in {format_count(empty_count, 'domain')}, so those estimates depend "
            "entirely on the model."
        )
        warnings += (Caveat("domain_without_responses", message),)
    return SurveyEstimates(
        estimates=tuple(estimates),
        warnings=(*areas.warnings, *warnings),
        level=options.level,
        population=f"all {sizes[0]:,.0f} members of the {format_count(count, 'listed domain')}",
        details={
            **describe_options(options),
            "estimator": "small_area",
            "family": "gaussian",
            "variance_method": options.variance_method,
            "binary": binary,
            "domain_sizes": dict(zip(areas.names, np.rint(sizes[1:]).astype(int).tolist(), strict=True)),
        },
        formula=formula,
        model="multilevel",
        network=None,
        imputation=None,
        size=round(sizes[0]),
        responses=len(response),
        gain=None,
        parameters=parameters,
        comparison=(Comparison(model="multilevel", **rows[0], gain=None, weight=1.0),),
        predictions=pd.DataFrame({"sampled": responded, "prediction": responses}, frame.table.index),
    )


def _check_options(options: SurveyOptions) -> str:
    """Return the domain column, and reject the options that the nested-error model cannot honor."""
    if options.domain is None:
        message = "`domain_totals` requires `domain`, the sample's column that names each row's domain."
        raise InputError(message, code="missing_domain", parameter="domain")
    design = options.design
    conflicts = {
        "model": options.model not in ("auto", "multilevel"),
        "levels": options.level_columns not in ([], [options.domain]),
        "clusters": design.clusters not in ((), (options.domain,)),
        "strata": design.strata not in (None, options.domain) and not design.weights,
        "fpc": design.fpc and not design.weights,
        "size": options.size,
        "means": options.means,
        "totals": options.totals,
        "census": options.census,
    }
    for name in (name for name, is_given in conflicts.items() if is_given):
        raise InputError(
            f"`{name}` does not apply with `domain_totals`, whose model has one random intercept per domain "
            "and takes the design through `weights` or the formula.",
            code="conflicting_options",
            parameter=name,
        )
    return options.domain
