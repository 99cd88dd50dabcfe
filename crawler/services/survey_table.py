"""Survey estimation from a population table and an edge list, as files, data frames or graphs."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
lazy import networkx as nx

from adjustedwalk.estimation.arrays import Bools, Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.regression.formula import Formula
from adjustedwalk.estimation.regression.model_frame import ModelFrame
from adjustedwalk.estimation.survey.inputs import encode_binary_answers
from adjustedwalk.estimation.survey.network_extent import check_nominations
from adjustedwalk.estimation.survey.options import (
    Extent,
    Family,
    Imputation,
    Model,
    SurveyOptions,
    VarianceMethod,
)
from adjustedwalk.estimation.survey.results import SurveyEstimates
from adjustedwalk.estimation.survey.sampling_checks import WEIGHT_NAME_PATTERN
from adjustedwalk.estimation.survey.tables import estimate_from_frame

from ..io.categories import merge_category_spellings
from ..io.columns import find_column, get_table_origin
from ..io.edges import read_edges
from ..io.factorization import factorize_ids
from ..io.networks import read_nodes
from ..io.numbers import (
    drop_missing,
    has_only_numbers,
    infer_column_types,
    is_numeric_column,
    parse_numeric_column,
)
from ..io.tables import Table, read_table

type Edges = Table | nx.Graph[Any]


def survey_table(
    people: Table,
    formula: str,
    edges: Edges | None = None,
    *,
    model: Model = "auto",
    network: Extent | None = None,
    impute: Imputation = "auto",
    directed: bool = False,
    weighted: bool = True,
    degrees: str | None = None,
    context: str | None = None,
    levels: Sequence[str] = (),
    domain: str | None = None,
    ergm_terms: str | None = None,
    census: bool = False,
    weights: str | None = None,
    strata: str | None = None,
    clusters: Sequence[str] = (),
    fpc: Sequence[str] = (),
    size: int | None = None,
    means: Mapping[str, float] | None = None,
    totals: Mapping[str, float] | None = None,
    domain_totals: Table | None = None,
    family: Family | None = None,
    variance_method: VarianceMethod = "reml",
    level: float = 0.95,
    seed: int = 0,
    reading: Mapping[str, str] | None = None,
) -> SurveyEstimates:
    """Estimate a population's total and mean from a sample's responses, covariates and ties.

    The other keywords are those of `adjustedwalk.estimation.estimate_survey`.

    Args:
        people: A table with an id column and one row per population member. The response is empty
            for nonrespondents. With `weights`, `fpc`, `size` or `domain_totals`, the sample's rows suffice.
        formula: Such as "income ~ age + region".
        edges: An edge list with an optional weight column, a GraphML file or a networkx graph.
        weighted: Whether to use the weights in `edges`.
        domain_totals: A table with one row per `domain`: its size, and each term's mean or total.
        reading: Options for parsing files, such as `{"separator": ";"}`.

    Returns:
        The estimates, with `predictions` indexed by id.

    Raises:
        InputError: A file or argument is invalid, or the data contradict the sampling assumptions.
        NotEnoughDataError: The sample cannot identify the model or its variance.
    """
    options = SurveyOptions(
        model=model, network=network, impute=impute, directed=directed, degrees=degrees, context=context,
        levels=levels, domain=domain, ergm_terms=ergm_terms, census=census, level=level, seed=seed,
        weights=weights, strata=strata, clusters=clusters, fpc=fpc, size=size, means=means or {},
        totals=totals or {}, has_domain_totals=domain_totals is not None, family=family,
        variance_method=variance_method,
    )  # fmt: skip
    parsed, context_terms = Formula.parse(formula), Formula.parse(context or "1", with_response=False)
    if isinstance(people, pd.DataFrame) and people.index.name and people.index.name not in people.columns:
        people = people.reset_index()
    design = options.design
    other_columns = [*context_terms.covariates, degrees, domain, *options.level_columns, *design.names]
    # A sample's rows need no ids, and its unused columns are not tested for selection.
    has_design = options.is_design_based or domain_totals is not None
    if has_design and edges is None:
        text, ids = _read_sample_table(people, reading, parsed, other_columns)
    else:
        text = _read_population_table(people, reading, parsed, other_columns, has_edges=edges is not None)
        ids = pd.Index(text["id"])
    numeric = {*parsed.numeric_columns, *context_terms.numeric_columns, degrees}
    numeric |= {name for name in text.columns[1:] if name in (ergm_terms or "")}
    if isinstance(people, pd.DataFrame):
        numeric -= set(people.select_dtypes("category").columns)
    measures = list({design.weights, *design.fpc} & set(text.columns))
    table = convert_columns(text.drop(columns=measures), parsed, numeric, other_columns)
    for name in measures:
        table[name] = parse_numeric_column(text, name)
    frame = _build_frame(table, text)

    ties = None
    if edges is not None:
        if hasattr(edges, "toarray") or isinstance(edges, np.ndarray):
            message = "`edges` must be a file, a data frame or a graph. For a matrix, use estimate_survey."
            raise InputError(message, code="invalid_ties", parameter="edges")
        edge_table = read_edges(edges, reading, weights=weighted)
        options = replace(options, directed=directed or edge_table.attrs.get("directed", False))
        ties = _build_tie_matrix(edge_table, text, ~np.isnan(frame.evaluate_response(parsed)[1]), options)
    totals_frame = None if domain_totals is None else _read_domain_totals(domain_totals, reading)
    result = estimate_from_frame(frame, formula, ties, options, totals_frame)
    return replace(result, predictions=result.predictions.set_axis(ids))


def _build_frame(table: pd.DataFrame, text: pd.DataFrame) -> ModelFrame:
    origin = get_table_origin(text)
    return ModelFrame(table, lambda row: f"{origin}, row {row}")


def _read_population_table(
    source: Table,
    reading: Mapping[str, str] | None,
    formula: Formula,
    other_columns: Collection[str | None],
    *,
    has_edges: bool,
) -> pd.DataFrame:
    try:
        return read_survey_table(source, reading, formula, other_columns)
    except InputError as error:
        if error.code != "duplicate_id" or has_edges:
            raise
        message = (
            f"{error} A table of the sample alone needs no ids, but `weights`, `size` or `domain_totals`."
        )
        raise InputError(message, code=error.code, parameter=error.parameter, value=error.value) from None


def _read_sample_table(
    source: Table, reading: Mapping[str, str] | None, formula: Formula, other_columns: Collection[str | None]
) -> tuple[pd.DataFrame, pd.Index[Any]]:
    """Return the requested columns as text, and the ids or, if there are none, the row numbers."""
    requested = [*formula.response_columns, *formula.covariates, *filter(None, other_columns)]
    text = _match_headers(read_table(source, reading, roles=requested[:1]), requested)
    id_name = find_column(text, "id") or (None if text.columns[0] in requested else text.columns[0])
    ids = pd.Index(text[id_name] if id_name and text[id_name].is_unique else text.index, name="id")
    # A missing column is reported later, with the names of the others.
    return text[list(dict.fromkeys(requested))] if set(requested) <= set(text.columns) else text, ids


def _read_domain_totals(source: Table, reading: Mapping[str, str] | None) -> ModelFrame:
    if isinstance(source, pd.DataFrame) and source.index.name and source.index.name not in source.columns:
        source = source.reset_index()
    text = read_table(source, {key: value for key, value in (reading or {}).items() if key != "id"})
    table = text.mask(text == "")
    # Domain sizes such as 999 are no missing-value codes, so the types are not inferred.
    for name in text.columns:
        if has_only_numbers(text[name]):
            values = parse_numeric_column(text, name)
            table[name] = (
                values.astype("int64") if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values
            )
    return _build_frame(table, text)


def read_survey_table(
    source: Table, reading: Mapping[str, str] | None, formula: Formula, other_columns: Collection[str | None]
) -> pd.DataFrame:
    """Read a table as text, matching its headers to the requested columns regardless of case."""
    requested = [*formula.response_columns, *formula.covariates, *filter(None, other_columns)]
    return _match_headers(read_nodes(source, reading), requested)


def _match_headers(text: pd.DataFrame, requested: list[str]) -> pd.DataFrame:
    for name in requested:
        matches = [
            column for column in text.columns if column.casefold() == name.casefold() and column != "id"
        ]
        if len(matches) == 1 and matches[0] not in requested and name not in text:
            text = text.rename(columns={matches[0]: name})
    return text


def convert_columns(
    text: pd.DataFrame,
    formula: Formula,
    numeric: Collection[str | None],
    other_columns: Collection[str | None],
) -> pd.DataFrame:
    """Return `text` with the `numeric` columns typed, and the other used columns' spellings merged."""
    table = text.mask(text == "")
    typed = infer_column_types(text[[name for name in text.columns if name in numeric]])
    for name in text.columns:
        if name in numeric:
            table[name] = typed[name]
            if name in formula.response_columns and table[name].dtype.kind not in "biuf":
                answers = _build_frame(drop_missing(text[name]).to_frame(), text)
                values = encode_binary_answers(answers, name).table[name]
                if values.dtype.kind == "f":
                    table[name] = values
                elif is_numeric_column(text[name]).any():
                    table[name] = parse_numeric_column(text, name)
        elif name in formula.covariates or name in other_columns:
            table[name] = merge_category_spellings(table[name], name)
        elif name != "id":
            # Unused columns are still tested as strata, clusters and sampling weights.
            table[name] = drop_missing(text[name])
            if WEIGHT_NAME_PATTERN.search(name):
                with suppress(InputError):
                    table[name] = parse_numeric_column(text, name)
    return table


def _build_tie_matrix(
    edges: pd.DataFrame, people: pd.DataFrame, sampled: Bools, options: SurveyOptions
) -> csr_array[np.float64]:
    """Return the adjacency matrix in the order of `people`. A repeated tie counts once."""
    size, origin = len(people), get_table_origin(edges)
    codes, ids = factorize_ids(pd.concat([people["id"], edges["source"], edges["target"]], ignore_index=True))
    row_by_code = np.full(len(ids), -1, np.int32)
    row_by_code[codes[:size]] = np.arange(size)
    codes = row_by_code[codes[size:]]
    if (is_unknown := codes < 0).any():
        row, end = divmod(int(np.argmax(is_unknown.reshape(2, -1).T)), 2)
        raise InputError(
            f"{origin}, row {edges.index[row]}: {edges.iloc[row, end]!r} is not in "
            f"{get_table_origin(people)}, "
            f"which lacks {len(ids) - size:,} of the ids in the ties. It needs a row for every "
            'population member. To name its id column, pass `reading={"id": "COLUMN"}`.',
            code="unknown_id",
            parameter="edges",
            value=edges.iloc[row, end],
        )
    source, target = codes.reshape(2, -1)
    weight = edges["weight"].to_numpy() if "weight" in edges else np.ones(len(edges))
    if (is_invalid := ~((weight >= 0) & (weight < 1e100))).any():
        message = f"{origin}, row {edges.index[is_invalid][0]}: a weight cannot be {weight[is_invalid][0]:g}."
        raise InputError(message, code="invalid_ties", parameter="edges")
    if not options.directed:
        if options.network != "ss" and sampled[source].all():
            keys = np.unique((source * np.int64(size) + target)[source != target])
            check_nominations(
                *np.divmod(keys, size), sampled, is_clustered=bool(options.levels or options.design.names)
            )
        source, target = np.minimum(source, target), np.maximum(source, target)
    if "weight" in edges:
        kept = _find_distinct_ties(edges, source * np.int64(size) + target, options.directed)
        source, target, weight = source[kept], target[kept], weight[kept]
    ties = csr_array((weight, (source, target)), (size, size))
    if "weight" not in edges:
        ties.data[:] = 1
    return ties if options.directed else (ties + ties.T).tocsr()


def _find_distinct_ties(edges: pd.DataFrame, keys: Ints, directed: bool) -> Ints:
    """Return the index of one row of `edges` for each key. Rows with equal keys must have equal weights."""
    order = np.argsort(keys)
    is_repeat = np.diff(keys[order], prepend=-1) == 0
    if (is_conflict := is_repeat[1:] & (np.diff(edges["weight"].to_numpy()[order]) != 0)).any():
        first, second = sorted(edges.index[order[np.argmax(is_conflict) :][:2]])
        raise InputError(
            f"{get_table_origin(edges)}, rows {first} and {second} give one tie two weights. Merge them, or "
            f"pass {'' if directed else '`directed=True` or '}`weighted=False`.",
            code="conflicting_weights",
            parameter="edges",
        )
    return np.asarray(order[~is_repeat])
