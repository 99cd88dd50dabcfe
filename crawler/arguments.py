"""Validation of library arguments that the command line's parser would have rejected."""

from numbers import Integral

from adjustedwalk.estimation.errors import InputError


def require_integer(name: str, value: object, *, minimum: int) -> None:
    """Raise InputError unless `value` is None or an integer from `minimum` to the int64 maximum."""
    if value is not None and not (isinstance(value, Integral) and minimum <= int(value) < 2**63):
        raise InputError(
            f"`{name}` must be a whole number from {minimum} to 2**63 - 1, not {value!r}.",
            code="invalid_integer",
            parameter=name,
            value=value,
        )
