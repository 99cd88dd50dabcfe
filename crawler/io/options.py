"""The `reading` options, which resolve ambiguous input files, and the errors that refer to them."""

import codecs
import json
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Annotated, Literal

import msgspec

from adjustedwalk.estimation.errors import InputError

_VALUE_BY_NAME = {
    "separator": {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"},
    "decimal": {"point": ".", "comma": ","},
}
_EXPECTED_VALUES = {
    "format": "text, xlsx, xls, ods, parquet or graphml",
    "encoding": "the name of an encoding, such as utf-8 or cp1252",
    "separator": "comma, semicolon, tab, space, pipe or one character",
    "decimal": "point or comma",
    "dates": "day-first or month-first",
    "missing": "numbers or COLUMN:NUMBER pairs separated by commas, or none",
    "skip": "a number of rows",
    "footer": "a number of rows",
    "unlisted": "refuse or keep",
}
_MISSING_ENTRY = r"(?:none|(?:[^,]+:)?-?[0-9]+(?:\.[0-9]+)?)"


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys of a `reading` argument, and of `--read`. An option that is not given is inferred.

    A key such as "nodes.csv:separator" applies to one file. A study stores the options of its source.

    Attributes:
        format: Overrides the extension.
        encoding: Any Python codec, such as cp1250. UTF-8, UTF-16 and the Western, Cyrillic, Japanese,
            Korean and Simplified Chinese Windows code pages are detected.
        separator: "comma", "semicolon", "tab", "space" (any mix with tabs), "pipe", or one character.
        quotes: Whether double quotes enclose fields.
        decimal: The decimal mark, also written "point" or "comma".
        dates: The order in ambiguous dates. Without it, a column whose day and month could be swapped
            stays text.
        missing: Missing-value codes, optionally by column, such as "-99,age:999". "none" accepts an
            outlying code as a number.
        header: Whether the first row names the columns. Without a header, the id comes first; or the
            source, the target, and a weight or a networkx dictionary.
        skip: The number of rows to drop from the top. Up to 20 title rows are detected.
        footer: The number of rows to drop from the bottom.
        comments: Whether lines that start with # or % are comments.
        sheet: The name of a workbook's sheet.
        text: The columns to keep as typed, such as "zip,genotype".
        unlisted: What to do with accounts in the edge list that the node table lacks.
        id: The id column, by its name or its position from 1, as are the following.
        source: The column of an edge's first endpoint.
        target: The column of its second endpoint.
        weight: The column of its weight, or "none" to ignore weights.
        key: The key column of a label sheet.
        group: The column of a sheet's answers.
    """

    format: Literal["text", "xlsx", "xls", "ods", "parquet", "graphml"] | None = None
    encoding: str | None = None
    separator: Annotated[str, msgspec.Meta(pattern='^[^"\r\n]$')] | None = None
    quotes: Literal["yes", "no"] = "yes"
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    missing: Annotated[str, msgspec.Meta(pattern=f"^{_MISSING_ENTRY}(?:,{_MISSING_ENTRY})*$")] | None = None
    header: Literal["yes", "no"] | None = None
    skip: Annotated[int, msgspec.Meta(ge=0)] | None = None
    footer: Annotated[int, msgspec.Meta(ge=0)] | None = None
    comments: Literal["yes", "no"] | None = None
    sheet: str | None = None
    text: str = ""
    unlisted: Literal["refuse", "keep"] = "refuse"
    id: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    key: str | None = None
    group: str | None = None

    def is_text_column(self, name: object) -> bool:
        return name in self.text.split(",")


class ReadContext(msgspec.Struct, frozen=True):
    """The name and options of one input table."""

    origin: str = "the table"
    options: ReadOptions = ReadOptions()
    advice: str | None = None
    """Replaces every remedy, for a caller whose user cannot pass `reading`."""
    is_file: bool = False

    def __deepcopy__(self, memo: object) -> ReadContext:
        """Return this immutable object. pandas copies a table's `attrs` in every operation."""
        return self

    def make_error(self, code: str, cause: str, remedy: str = "", *, row: object = None) -> InputError:
        """Return an error whose message is the origin, the row if any, `cause` and `remedy`."""
        location = self.origin if row is None else f"{self.origin}, row {row}:"
        remedy = remedy and (self.advice or remedy)
        parameter = "reading" if "`reading" in remedy else None
        message = f"{location} {cause}. {remedy}".rstrip()
        return InputError(message, code=code, parameter=parameter, value=self.origin)


def format_reading(**options: object) -> str:
    """Return the `reading` argument with these options, as error messages show it."""
    return (
        f"`reading={json.dumps({name: str(value) for name, value in options.items()}, ensure_ascii=False)}`"
    )


def parse_read_options(settings: Iterable[str] | None) -> dict[str, str]:
    """Validate `[FILE:]OPTION=VALUE` strings and return them as a `reading` mapping."""
    reading = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise _make_option_error(f"takes OPTION=VALUE, such as separator=tab, not {setting!r}", setting)
        _parse_option(name.rpartition(":")[2], value)
        reading[name] = value
    return reading


def resolve_read_options(origin: str, reading: Mapping[str, str] | None) -> ReadOptions:
    """Return the options for the file `origin`. `FILE:OPTION` keys override unqualified ones."""
    general_options: dict[str, object] = {}
    file_options: dict[str, object] = {}
    for name, value in (reading or {}).items():
        file_name, _, option = name.rpartition(":")
        parsed_value = _parse_option(option, value)
        if not file_name:
            general_options[option] = parsed_value
        elif PurePath(file_name).name == PurePath(origin).name:
            file_options[option] = parsed_value
    return msgspec.convert(general_options | file_options, ReadOptions)


def _parse_option(option: str, value: str) -> object:
    if option not in (known_options := ReadOptions.__struct_fields__):
        raise _make_option_error(f"has no option {option!r}. It has: {', '.join(known_options)}", option)
    try:
        if option == "encoding":
            "".encode(codecs.lookup(value).name)
        fields = {option: _VALUE_BY_NAME.get(option, {}).get(value, value)}
        return getattr(msgspec.convert(fields, ReadOptions, strict=False), option)
    except (ValueError, LookupError) as error:
        expected = _EXPECTED_VALUES.get(option, "yes or no")
        raise _make_option_error(f"{option} takes {expected}, not {value!r}", value) from error


def _make_option_error(cause: str, value: str) -> InputError:
    return InputError(f"`reading` {cause}.", code="invalid_read_option", parameter="reading", value=value)
