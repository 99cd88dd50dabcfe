"""Parsing of a model formula, such as `y ~ x * region + log(z)`, into terms. Nothing is evaluated."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor

from ..errors import InputError
from .expressions import Expression

_MAX_LENGTH = 4000
_MAX_CROSSINGS = 12
_OFFSET = re.compile(r"offset\([^:]*\)")
# A backtick-quoted name, which is kept, or an unquoted category, such as that of `group[tv show]`.
_BARE_CATEGORY = re.compile(r"""`[^`]*`|(?<=\w)\[([^][`'"\\]+)\]""")
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)


@dataclass(frozen=True)
class Formula:
    """`response ~ terms`, or the terms alone."""

    response: Expression | None
    terms: tuple[tuple[Expression, ...], ...]
    """Each term is a product of factors. The intercept is the empty product."""
    offset: Expression | None = None
    """The argument of `offset(...)`: a term whose coefficient is fixed at 1."""

    @classmethod
    def parse(cls, text: str, *, with_response: bool = True, allow_offset: bool = False) -> Formula:
        """Parse `text`, which has a response if `with_response`. Raises `InputError` if it is invalid."""

        def build_error(message: str) -> InputError:
            return InputError(message, code="invalid_formula", parameter="formula", value=text)

        operators = re.sub(r"`[^`]*`|\w\([^()]*\)", "", text)
        powers = [int(power) for power in re.findall(r"(?:\*\*|\^)[\s(]*(\d+)", operators)]
        if len(text) > _MAX_LENGTH or max(powers, default=0) > 4 or operators.count("*") > _MAX_CROSSINGS:
            raise build_error(
                "The formula is too long or has too many interactions. The limits are "
                f"{_MAX_LENGTH:,} characters, "
                f"{_MAX_CROSSINGS} crossings and a power of 4."
            )
        if re.search(r"(?<![\w.])\.(?![\w.])", operators):
            raise build_error("A formula cannot use '.' for the other columns. Name each of them.")
        quoted = _BARE_CATEGORY.sub(lambda match: f"['{match[1]}']" if match[1] else match[0], text)
        try:
            parsed: Any = formulaic.Formula(quoted, _parser=_PARSER)
        except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
            raise build_error(
                f"The formula {text!r} cannot be read: {str(error).partition(chr(10))[0].rstrip('.')}. "
                "Write it like 'y ~ x + log(z) + `a name`', without random-effect terms."
            ) from None
        left = getattr(parsed, "lhs", None)
        if not with_response and left is None:
            return cls(None, _parse_terms(parsed))
        responses = _parse_terms(left or ())
        if not with_response or len(responses) != 1 or len(responses[0]) != 1:
            expected = (
                "one response, a ~ and the terms, like 'y ~ x'" if with_response else "terms, like 'x + z'"
            )
            raise build_error(f"The formula {text!r} should be {expected}.")
        offsets = [term for term in parsed.rhs if allow_offset and _OFFSET.fullmatch(str(term))][:1]
        formula = cls(
            responses[0][0],
            _parse_terms(term for term in parsed.rhs if term not in offsets),
            next((Expression.parse(str(term)[len("offset(") : -1]) for term in offsets), None),
        )
        if not formula.terms:
            raise build_error(f"The formula {text!r} has no terms. For the mean alone, write 'y ~ 1'.")
        return formula

    @property
    def factors(self) -> list[Expression]:
        return list({(f.text, f.categorical): f for term in self.terms for f in term}.values())

    @property
    def response_columns(self) -> list[str]:
        """The columns that the response refers to."""
        return list(dict.fromkeys(self.response.columns if self.response else ()))

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def columns(self) -> list[str]:
        offset_columns = self.offset.columns if self.offset else ()
        return list(dict.fromkeys([*self.response_columns, *self.covariates, *offset_columns]))

    @property
    def numeric_columns(self) -> list[str]:
        """The columns that are not declared categorical."""
        factors = [*filter(None, [self.response]), *(f for f in self.factors if not f.categorical)]
        return [name for factor in factors if factor.category is None for name in factor.columns]


def _parse_terms(terms: Iterable[Any]) -> tuple[tuple[Expression, ...], ...]:
    def parse_factors(term: Any) -> Iterable[Expression]:
        for factor in term.factors:
            if factor.eval_method is Factor.EvalMethod.LOOKUP:
                yield Expression(factor.expr, (factor.expr,))
            elif factor.expr != "1":
                yield Expression.parse(factor.expr)

    return tuple(tuple(parse_factors(term)) for term in terms)
