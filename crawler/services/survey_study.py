"""Survey estimation from a study: the sampled accounts' responses, with their profiles as covariates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.labels import LabelVariable
from adjustedwalk.estimation.regression.formula import Formula
from adjustedwalk.estimation.regression.model_frame import ModelFrame
from adjustedwalk.estimation.results import Caveat
from adjustedwalk.estimation.survey.design_based import AuxiliaryTotals, estimate_from_design
from adjustedwalk.estimation.survey.label_domains import LabelDomains
from adjustedwalk.estimation.survey.results import SurveyEstimates

from ..io.columns import format_names, get_table_origin
from ..io.tables import Table
from ..storage.base import Store
from ..storage.snapshot import DEGREE, Snapshot
from .label_columns import LabelColumns
from .population import attach_population
from .survey_labels import estimate_label_survey, get_sample_kind
from .survey_table import convert_columns, read_survey_table


def estimate_study_survey(
    store: Store,
    formula: str,
    responses: Table | None = None,
    *,
    model: str = "auto",
    size: int | None = None,
    means: Mapping[str, float] | None = None,
    totals: Mapping[str, float] | None = None,
    domain: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    reading: Mapping[str, str] | None = None,
) -> SurveyEstimates:
    """Implement `Study.survey`, which documents the arguments."""
    parsed, snapshot = Formula.parse(formula), Snapshot(store)
    if snapshot.is_recruitment and where is None:
        snapshot = snapshot.assume_population_size(size)
        size = snapshot.settings.population_size
    auxiliary = AuxiliaryTotals(size=size, means=means or {}, totals=totals or {})
    design, ids = snapshot.design, pd.Index(snapshot.ids, name="id")
    nodes = _drop_erased(snapshot, design.sampled_nodes)
    warnings: list[Caveat] = []
    answers = pd.DataFrame()
    if responses is not None:
        text = read_survey_table(responses, reading, parsed, [domain])
        answers, warnings = _index_responses(text, parsed, domain, ids, nodes)
    label_columns = LabelColumns(snapshot)
    profiles = label_columns.load_columns([*parsed.columns, domain], where)
    domain_mask, condition = label_columns.resolve_where(where)
    variables = {
        name: variable
        for name in [*parsed.response_columns, *parsed.covariates, *filter(None, [domain])]
        if name not in answers and (variable := label_columns.find_variable(name))
    }
    _check_label_columns(variables, auxiliary, has_condition=condition is not None)
    domain_variable = variables.get(domain) if domain else None
    profile_domain = None if domain_variable else domain
    if domain_mask is not None:
        nodes = nodes[domain_mask[nodes]]
        if size or means or totals:
            message = (
                "The known size, means and totals are taken to describe the accounts that `where` selects. "
                "If they describe the whole population, use `domain` instead."
            )
            warnings.append(Caveat("known_figures_within_where", message))
    for name in variables.keys() & parsed.response_columns:
        if responses is not None or model not in ("auto", "standard"):
            raise InputError(
                f"The response {name!r} is a label variable, which its classifier predicts from the "
                "profiles. Omit `responses` and `model`.",
                code="label_response",
                parameter="formula",
                value=name,
            )
        result = estimate_label_survey(
            label_columns,
            formula,
            variables[name],
            nodes,
            auxiliary=auxiliary,
            domain=domain,
            where=where,
            level=level,
        )
        return replace(result, warnings=(*warnings, *result.warnings))

    def format_row(node: Any) -> str:
        return f"Account {snapshot.ids[node]!r}"

    table = pd.DataFrame(index=nodes)
    for name in [*parsed.response_columns, *parsed.covariates, *filter(None, [profile_domain])]:
        if name in variables:
            table[name] = _predict_groups(variables[name])
        else:
            table[name] = answers[name] if name in answers else _get_profile_column(snapshot, name, answers)
    # Neighbors' covariates only help to predict missing responses.
    needs_neighbors = model == "cn" or (
        model == "auto" and table[parsed.response_columns].isna().any(axis=None)
    )
    neighbors = None
    sources = {name: answers if name in answers else profiles for name in parsed.covariates}
    # Where only some lists were read, the other accounts have no known neighbors.
    needs_neighbors &= not (snapshot.is_recruitment or np.isnan(design.degrees[nodes]).any())
    if needs_neighbors and sources and all(name in source for name, source in sources.items()):
        entries = _drop_erased(snapshot, np.unique(design.adjacency[nodes].indices))
        columns = {name: source[name].reindex(entries) for name, source in sources.items()}
        neighbors = ModelFrame(pd.DataFrame(columns), format_row)
    result = estimate_from_design(
        design,
        ModelFrame(table, format_row),
        formula,
        auxiliary=auxiliary,
        neighbors=neighbors,
        degree_term="log(degree)"
        if get_sample_kind(snapshot) != "walk" or snapshot.walk.confirmed[nodes].all()
        else "log(list length)",
        model=model,
        domain=profile_domain,
        label_domains=LabelDomains(domain_variable, condition, domain_mask)
        if domain_variable or condition
        else None,
        level=level,
    )
    if variables.keys() & parsed.covariates:
        message = (
            "A label variable enters the working model as its predicted group. That keeps the mean valid but "
            "biases the coefficients, so they are omitted. For coefficients, use `Study.regress()`."
        )
        result = replace(result, parameters=())
        warnings.append(Caveat("predicted_covariate", message))
    label_names = [
        each.name for each in (domain_variable, *(condition.variables if condition else ())) if each
    ]
    result = attach_population(result, snapshot, where, None if where else size)
    return replace(
        result,
        warnings=(*warnings, *result.warnings, *label_columns.warnings),
        details={
            **result.details,
            "label_domains": label_names,
            "domain": domain,
            "seed": snapshot.settings.seed,
        },
        network=get_sample_kind(snapshot),
        predictions=result.predictions.set_axis(ids[nodes]),
    )


def _check_label_columns(
    variables: Mapping[str, LabelVariable], auxiliary: AuxiliaryTotals, *, has_condition: bool
) -> None:
    has_label_mean = any(f"{name}[" in term for term in auxiliary.known_means for name in variables)
    if has_label_mean or (has_condition and (auxiliary.size or auxiliary.means)):
        raise InputError(
            "`size`, `means` and `totals` cannot describe accounts that only a label variable identifies. "
            "Give them for the whole population, and name the variable in `domain`.",
            code="conflicting_options",
            parameter="means",
        )


def _predict_groups(variable: LabelVariable) -> pd.Series:
    """Return each account's most probable group. Labels are not used, so all accounts are treated alike."""
    scores = np.zeros((len(variable.labels.codes), 1)) if variable.scores is None else variable.scores
    return pd.Series(pd.array(variable.labels.groups, dtype="str").take(np.nan_to_num(scores).argmax(axis=1)))


def _drop_erased(snapshot: Snapshot, nodes: Ints) -> Ints:
    return nodes[~np.isin(nodes, snapshot.store.read_erased_serials())].astype(np.intp)


def _index_responses(
    text: pd.DataFrame, formula: Formula, domain: str | None, ids: pd.Index[str], sampled_nodes: Ints
) -> tuple[pd.DataFrame, list[Caveat]]:
    """Return the typed table indexed by node, and a warning for responses from unsampled accounts."""
    table = convert_columns(text, formula, formula.numeric_columns, [domain])
    nodes = ids.get_indexer(pd.Index(text["id"]))
    is_sampled = np.isin(nodes, sampled_nodes)
    if not is_sampled.any():
        raise InputError(
            f"No id in {get_table_origin(text)} is that of a sampled account, such as "
            f"{ids[sampled_nodes[0]]!r}. "
            'To name its id column, pass `reading={"id": "COLUMN"}`.',
            code="unknown_id",
            parameter="responses",
        )
    is_unused = ~is_sampled & table.filter(formula.response_columns).notna().any(axis="columns").to_numpy()
    warnings = []
    if is_unused.any():
        message = (
            f"{is_unused.sum():,} responses, the first in row {text.index[is_unused][0]}, are from "
            "accounts outside the sample. They have no sampling weight, and were omitted."
        )
        warnings.append(Caveat("responses_unused", message))
    return table[nodes >= 0].set_axis(nodes[nodes >= 0]).drop(columns="id"), warnings


def _get_profile_column(snapshot: Snapshot, name: str, answers: pd.DataFrame) -> pd.Series:
    try:
        return snapshot.get_column(name)
    except InputError as error:
        if answers.empty or name == DEGREE:
            raise
        message = f"{error} The responses have: {format_names(answers.columns)}."
        raise InputError(message, code=error.code, parameter="formula", value=name) from None
