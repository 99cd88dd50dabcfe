"""Parsing a formula such as `edges + nodematch(office) + gwesp(0.5)` into model terms.

The formula is parsed, never evaluated. The spellings are those of R's ergm package.
"""

import ast
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from .layout import COVARIATE, EDGES, GWESP, MATCH, TRIANGLES, TWO_STARS, Terms

type Coefficients = ArrayLike | Mapping[str, float] | pd.Series[float]

MAX_TERMS = 100
MAX_FORMULA_LENGTH = 4000
_SUPPORTED_TERMS = (
    "edges, kstar(2), triangle, gwesp(DECAY), nodematch(COLUMN), nodecov(COLUMN), nodefactor(COLUMN)"
)


class _Term(NamedTuple):
    name: str
    kind: int
    values: Floats | Ints | float = 0.0


def parse_terms(formula: str, nodes: pd.DataFrame) -> tuple[tuple[str, ...], Terms]:
    """Return the name of each statistic, and the terms in the kernel's layout."""
    terms = [term for part in _split_formula(formula) for term in _expand_term(part, nodes)]
    names = tuple(term.name for term in terms)
    if len(names) > MAX_TERMS:
        raise _make_error(f"The ERGM has {len(names)} terms; at most {MAX_TERMS} are allowed.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise _make_error(f"The ERGM has the term {repeated[0]} twice.")
    kinds = np.array([term.kind for term in terms])
    values = np.array([np.broadcast_to(term.values, len(nodes)) for term in terms], dtype=float)
    matches = np.flatnonzero(kinds == MATCH)
    groups = np.empty((len(matches), len(nodes), 3), np.int64)
    for table, codes in zip(groups, values[matches].astype(int), strict=True):
        sizes = np.bincount(codes)
        table.T[:] = np.argsort(codes, kind="stable"), (sizes.cumsum() - sizes)[codes], sizes[codes]
    return names, Terms(kinds, values, matches, groups, bool((kinds >= TRIANGLES).any()))


def resolve_coefficients(names: tuple[str, ...], coefficients: Coefficients) -> Floats:
    """Return a vector in the order of `names`, from a sequence or a mapping by name."""
    error = InputError(
        f"`coefficients` must have one finite value for each of {', '.join(names)}.",
        code="invalid_coefficients",
        parameter="coefficients",
        value=coefficients,
    )
    if isinstance(coefficients, Mapping | pd.Series):
        if set(coefficients.keys()) != set(names):
            raise error
        coefficients = [coefficients[name] for name in names]
    try:
        vector = np.atleast_1d(np.asarray(coefficients, float))
    except TypeError, ValueError:
        raise error from None
    if vector.shape != (len(names),) or not np.isfinite(vector).all():
        raise error
    return vector


def _make_error(message: str) -> InputError:
    return InputError(message, code="invalid_ergm_formula")


def _split_formula(formula: str) -> list[ast.expr]:
    if len(formula) > MAX_FORMULA_LENGTH or formula.count("+") >= MAX_TERMS:
        raise _make_error(f"An ERGM formula may have {MAX_TERMS} terms and {MAX_FORMULA_LENGTH} characters.")
    try:
        expression = ast.parse(f"({formula}\n)", mode="eval").body
    except SyntaxError, ValueError, RecursionError:
        raise _make_error(
            f"Cannot read the ERGM formula {formula!r}. Join terms with +, and quote a column with spaces."
        ) from None
    parts = []
    while isinstance(expression, ast.BinOp) and isinstance(expression.op, ast.Add):
        parts.append(expression.right)
        expression = expression.left
    return [expression, *reversed(parts)]


def _expand_term(part: ast.expr, nodes: pd.DataFrame) -> list[_Term]:
    match part:
        case ast.Name("edges"):
            return [_Term("edges", EDGES)]
        case ast.Name("triangle"):
            return [_Term("triangle", TRIANGLES)]
        case ast.Call(ast.Name("kstar"), [ast.Constant(2)], []):
            return [_Term("kstar(2)", TWO_STARS)]
        case ast.Call(
            ast.Name("gwesp"),
            [ast.Constant(int(decay) | float(decay))],
            [] | [ast.keyword("fixed", ast.Name("TRUE") | ast.Constant(True))],
        ):
            return [_Term(f"gwesp({decay:g})", GWESP, (-np.expm1(-decay)) ** np.arange(len(nodes)))]
        case ast.Call(
            ast.Name("nodematch" | "nodecov" | "nodefactor" as term),
            [ast.Name(column) | ast.Constant(str(column))],
            [],
        ):
            return _build_node_terms(term, column, nodes)
    raise _make_error(f"{ast.unparse(part)!r} is not an ERGM term. Choose from {_SUPPORTED_TERMS}.")


def _build_node_terms(term: str, column: str, nodes: pd.DataFrame) -> list[_Term]:
    name = f"{term}({column})"
    if list(nodes.columns).count(column) != 1:
        raise _make_error(f"{name} needs one column called {column!r} in the table of nodes.")
    cells = nodes[column]
    if cells.isna().any():
        raise _make_error(
            f"Column {column!r} is empty in row {cells.isna().idxmax()}; {name} needs a value for every node."
        )
    if term == "nodecov":
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        if not np.isfinite(numbers).all():
            row = nodes.index[int(np.isfinite(numbers).argmin())]
            raise _make_error(
                f"Column {column!r} is not a number in row {row}. For categories use nodefactor."
            )
        return [_Term(name, COVARIATE, numbers)]
    codes, levels = pd.factorize(cells, sort=True)
    if term == "nodematch":
        return [_Term(name, MATCH, codes)]
    if not 2 <= len(levels) <= MAX_TERMS:
        raise _make_error(f"{name} needs 2 to {MAX_TERMS} categories, and the column has {len(levels)}.")
    return [_Term(f"{name}[{levels[k]}]", COVARIATE, 1.0 * (codes == k)) for k in range(1, len(levels))]
