"""The exceptions that adjustedwalk raises on purpose."""


class AdjustedWalkError(Exception):
    """An error that the caller can correct. The message names the cause and the remedy.

    Messages refer to library keywords in backticks, such as `overwrite=True`. The command line
    rewrites them as its options.

    Attributes:
        code: A snake_case identifier of the cause, such as "empty_domain".
        parameter: The keyword whose value caused the error, or None if no single keyword did.
        value: The rejected value, or None. It is never a credential.
    """

    code = "error"

    def __init__(
        self, *args: object, code: str | None = None, parameter: str | None = None, value: object = None
    ) -> None:
        super().__init__(*args)
        self.code = code or self.code
        self.parameter = parameter
        self.value = value


class InputError(AdjustedWalkError, ValueError):
    """An argument, a file or a table is invalid."""

    code = "invalid_input"


class NotEnoughDataError(AdjustedWalkError):
    """The input is valid, but cannot support the requested estimate."""

    code = "not_enough_data"
