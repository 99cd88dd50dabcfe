"""Matching of a table of domain sizes and covariate means to a sample's domains and terms."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..messages import format_count
from ..regression.expressions import Expression
from ..regression.model_frame import ModelFrame
from ..results import Caveat
from .population import build_membership

_MEAN_WORDS = {"mean", "avg", "average", "share", "proportion"}
_TOTAL_WORDS = {"total", "sum"}
_TRANSFORM_WORDS = {"log", "ln", "sqrt", "sq", "squared"}
_SIZE_WORDS = {"n", "nd", "size", "count", "pop", "popn", "popsize", "popnsize", "population", "freq"}
_SAMPLE_WORDS = {"samp", "sample", "sampled", "respondents", "responses"}


class DomainTotals(NamedTuple):
    """The listed domains, followed by those that occur only in the sample, whose size is 0."""

    names: list[str]
    """The listed domains."""
    codes: Ints
    """Shape (responses,): each respondent's domain."""
    sizes: Floats
    totals: Floats
    """Shape (domains, terms)."""
    warnings: list[Caveat]


def read_domain_totals(
    frame: ModelFrame,
    domain: str,
    codes: Ints,
    sampled_names: list[str],
    design: Floats,
    terms: Sequence[str],
) -> DomainTotals:
    """Return the sizes and term totals in `frame`. Rows that share a domain are cells, and are summed.

    Args:
        frame: The domain, the size, and each term's mean or total.
        domain: The name of the sample's domain column.
        codes: Each respondent's index into `sampled_names`.
        sampled_names: The sample's domains.
        design: The respondents' (responses, terms) design matrix, with the column names `terms`.

    Raises:
        InputError: A column is missing or ambiguous, or a value contradicts the sample.
    """
    columns = [str(name) for name in frame.table.columns]
    key = _find_key_column(frame, domain, sampled_names)
    columns.remove(key)
    sources = {}
    # Longer names go first, so that a column for age:sex is not taken for age.
    for term in sorted(set(terms) - {"Intercept"}, key=lambda name: (-len(name), name)):
        sources[term] = _find_term_column(columns, term)
        if not _is_category_column(sources[term], term):
            columns.remove(sources[term])
    size_column = _find_size_column([name for name in columns if name not in sources.values()])
    sizes = frame.evaluate_expression(Expression(size_column, (size_column,)))
    frame.reject_rows(sizes < 0, "invalid_domain_size", f"{size_column!r} is negative.")
    frame.reject_rows(
        frame.table.duplicated([key, *set(sources.values())]),
        "duplicate_domain",
        f"The same {key!r} has an earlier row with the same covariates. Remove one, or merge them.",
    )
    totals = np.column_stack(
        [
            _compute_term_totals(frame, sources[term], term, sizes, values) if term in sources else sizes
            for term, values in zip(terms, design.T, strict=True)
        ]
    )

    row_codes, names = frame.encode_categories(key)
    index_by_key = {_normalize_domain(name): index for index, name in enumerate(names)}
    if len(index_by_key) < len(names):
        index_by_key = {name: index for index, name in enumerate(names)}
    positions = np.array(
        [index_by_key.get(name, index_by_key.get(_normalize_domain(name), -1)) for name in sampled_names]
    )
    unlisted = np.flatnonzero(positions < 0)
    positions[unlisted] = len(names) + np.arange(len(unlisted))
    membership = build_membership(row_codes, len(names) + len(unlisted))
    counts, sizes = np.bincount(positions[codes], minlength=membership.shape[0]), membership @ sizes
    frame.reject_rows(
        (sizes < np.maximum(counts, 1))[row_codes],
        "invalid_domain_size",
        lambda row: (
            f"{size_column!r} gives {names[row_codes[row]][:60]!r} {sizes[row_codes[row]]:g} members, but "
            f"it needs at least {max(counts[row_codes[row]], 1):,}."
        ),
    )
    warnings = []
    if len(unlisted):
        message = (
            f"`domain_totals` lacks {format_count(len(unlisted), 'sampled domain')}, such as "
            f"{sampled_names[unlisted[0]][:60]!r}. Their responses fit the model, but they have no estimate."
        )
        warnings.append(Caveat("domains_unlisted", message))
    matches = {
        domain: key,
        **{term: name for term, name in sources.items() if not _is_category_column(name, term)},
    }
    if inferred := [
        f"{name!r} for {term!r}" for term, name in matches.items() if _split_words(name) != _split_words(term)
    ]:
        message = (
            f"`domain_totals` was read with {', '.join(inferred)} and {size_column!r} as the size. Rename "
            "any that is wrong."
        )
        warnings.append(Caveat("columns_inferred", message))
    return DomainTotals(names, positions[codes], sizes, membership @ totals, warnings)


def _split_words(name: str) -> tuple[str, ...]:
    return tuple(
        re.findall(
            r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).casefold()
        )
    )


def _normalize_domain(name: str) -> str:
    """Return a key under which 7, 7.0 and 007 agree, as do North and NORTH."""
    return re.sub(r"^0*(\d+?)(?:\.0*)?$", r"\1", name.strip().casefold())


def _build_column_error(role: str, matches: Sequence[str], columns: Sequence[str], name: str) -> InputError:
    listed = ", ".join(repr(each[:60]) for each in (matches or columns)[:12]) or "no other column"
    return InputError(
        f"`domain_totals` has {'several columns' if matches else 'no column'} for {role}: it has {listed}. "
        f"Name that column {name!r}.",
        code="ambiguous_column" if matches else "missing_column",
        parameter="domain_totals",
        value=name,
    )


def _find_key_column(frame: ModelFrame, domain: str, sampled_names: list[str]) -> str:
    """Return the column that holds the sample's domains, and has their name, a similar one, or index 0."""
    columns, words = [str(name) for name in frame.table.columns], set(_split_words(domain))
    keys = set(map(_normalize_domain, sampled_names))
    exact = [name for name in columns if _split_words(name) == _split_words(domain)]
    similar = [name for name in columns if words <= set(_split_words(name))]
    for candidates in [exact] if exact else [similar, columns[:1]]:
        matches = [
            name
            for name in candidates
            if keys & {_normalize_domain(str(value)) for value in frame.get_column(name).dropna().unique()}
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            break
    raise _build_column_error(
        f"the sample's domains, such as {sampled_names[0][:60]!r}", matches, columns, domain
    )


def _is_category_column(column: str, term: str) -> bool:
    return term.casefold().startswith(f"{column.casefold()}[") and term.endswith("]") and "]:" not in term


def _find_term_column(columns: list[str], term: str) -> str:
    words = _split_words(term)

    def is_summary(name: str) -> bool:
        parts = _split_words(name)
        others = set(parts) - set(words)
        return (
            any(parts[start : start + len(words)] == words for start in range(len(parts)))
            and bool(others & (_MEAN_WORDS | _TOTAL_WORDS))
            and not others & (_TRANSFORM_WORDS | _SAMPLE_WORDS)
        )

    matches = (
        [name for name in columns if name == term]
        or [name for name in columns if "".join(_split_words(name)) == "".join(words)]
        or [name for name in columns if _is_category_column(name, term)]
        or list(filter(is_summary, columns))
    )
    if len(matches) != 1:
        raise _build_column_error(f"the mean of {term!r}", matches, columns, term)
    return matches[0]


def _find_size_column(columns: list[str]) -> str:
    # By convention N is the population's size and n the sample's.
    matches = [name for name in columns if name in ("size", "N", "Nd")] or [
        name
        for name in columns
        if set(_split_words(name)) & _SIZE_WORDS and not set(_split_words(name)) & _SAMPLE_WORDS
    ]
    if len(matches) != 1:
        raise _build_column_error("the number of population members", matches, columns, "size")
    return matches[0]


def _compute_term_totals(frame: ModelFrame, column: str, term: str, sizes: Floats, sampled: Floats) -> Floats:
    """Return each row's total of `term`. Unless the header says which, the values tell means from totals."""
    if _is_category_column(column, term):
        codes, categories = frame.encode_categories(column)
        is_level = np.array(
            [_normalize_domain(each) == _normalize_domain(term[len(column) + 1 : -1]) for each in categories]
        )
        candidates = [is_level[codes] * sizes]
    else:
        values, words = (
            frame.evaluate_expression(Expression(column, (column,))),
            set(_split_words(column)) - set(_split_words(term)),
        )
        candidates = [values * sizes] * (not words & _TOTAL_WORDS) + [values] * (not words & _MEAN_WORDS)
    for totals in candidates:
        if sampled.min() < totals.sum() / max(sizes.sum(), 1e-300) < sampled.max() or not np.ptp(sampled):
            return np.asarray(totals)
    raise InputError(
        f"In `domain_totals`, {column!r} puts the mean of {term!r} outside the sampled values "
        f"({sampled.min():g} to {sampled.max():g}). Check its unit; a share is a fraction, not a percentage.",
        code="out_of_range",
        parameter="domain_totals",
        value=column,
    )
