"""The arithmetic expressions of a formula. They are interpreted here and never passed to `eval`."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import InputError

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "I": np.positive,
}
_OPERATORS: dict[type[ast.AST], Callable[[Floats, Floats], Floats]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
# A backtick-quoted name, or an identifier that is not called. R allows dots in identifiers.
_COLUMN_PATTERN = re.compile(r"`([^`]*)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*\()")
_NAME = r"(?P<column>`[^`]*`|[^\W\d][\w.]*)"
_CATEGORY = r"""(?P<quote>['"]?)(?P<category>.+)(?P=quote)"""
_INDICATOR_PATTERNS = (rf"{_NAME}\[{_CATEGORY}\]", rf"""I\({_NAME} ?== ?(?=['"][^'"]*['"]\)$){_CATEGORY}\)""")
_REFERENCE_PATTERN = rf"""(?:C|factor|relevel)\({_NAME}, ?(?:ref(?:erence)? ?= ?|(?=['"])){_CATEGORY}\)"""


@dataclass(frozen=True)
class Expression:
    """One factor of a term: a column, `C(column)`, `column[category]`, or arithmetic on columns."""

    text: str
    columns: tuple[str, ...]
    tree: ast.expr | None = None
    """None for a bare column. The names `_0`, `_1`, ... refer to `columns`."""
    categorical: bool = False
    category: str | None = None
    """The reference category if `categorical`, and otherwise the category that the factor indicates."""

    @property
    def is_column(self) -> bool:
        """Whether the factor is a column as it is, with no calculation or chosen category."""
        return self.tree is None and self.category is None

    @classmethod
    def parse(cls, text: str) -> Expression:
        for pattern in (*_INDICATOR_PATTERNS, _REFERENCE_PATTERN):
            if match := re.fullmatch(pattern, text):
                name, category = match["column"].strip("`"), match["category"].strip("`")
                is_reference = pattern == _REFERENCE_PATTERN
                return cls(
                    name if is_reference else f"{name}[{category}]", (name,), None, is_reference, category
                )
        columns: list[str] = []

        def substitute_column(match: re.Match[str]) -> str:
            columns.append(match[2] or match[1])
            return f"_{len(columns) - 1}"

        try:
            tree = ast.parse(
                _COLUMN_PATTERN.sub(substitute_column, text).replace("^", "**"), mode="eval"
            ).body
        except SyntaxError:
            raise _build_syntax_error(text) from None
        match tree:
            case ast.Call(func=ast.Name(id="C" | "factor"), args=[ast.Name()], keywords=[]):
                return cls(columns[0], tuple(columns), categorical=True)
        expression = cls(text.replace("`", ""), tuple(columns), tree)
        if not columns:
            raise _build_syntax_error(text)
        expression.compute_values([np.ones(1)] * len(columns))
        return expression

    def compute_values(self, columns: list[Floats]) -> Floats:
        """Return the value in each row, with NaN where any of `columns` is NaN."""

        def evaluate_node(node: ast.expr) -> Floats:
            match node:
                case ast.Name(id=name) if re.fullmatch(r"_\d+", name):
                    return columns[int(name[1:])]
                case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                    return np.array(float(number))
                case ast.UnaryOp(op=ast.USub(), operand=operand):
                    return -evaluate_node(operand)
                case (
                    ast.BinOp(left=left, op=op, right=right)
                    | ast.Compare(left=left, ops=[op], comparators=[right])
                ) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](evaluate_node(left), evaluate_node(right)).astype(float)
                case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
                    return _FUNCTIONS[name](evaluate_node(argument))
            raise _build_syntax_error(self.text)

        if self.tree is None:
            return columns[0]
        with np.errstate(all="ignore"):
            return np.where(np.isnan(columns).any(axis=0), np.nan, evaluate_node(self.tree))


def _build_syntax_error(text: str) -> InputError:
    return InputError(
        f"A formula cannot contain {text!r}. It takes columns, numbers, arithmetic, comparisons, "
        "C(column), C(column, ref=category), column[category] and "
        f"the functions {', '.join(_FUNCTIONS)}. Put backticks around a name with spaces or symbols.",
        code="invalid_formula",
        parameter="formula",
        value=text,
    )
