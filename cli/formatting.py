"""Numbers, names and estimates as text, for the terminal, the plots and the reports."""

import math
import re
from collections.abc import Iterable

lazy from markupsafe import Markup, escape

from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Estimate, PopulationCoverage

MISSING_VALUE = "–"
APPROXIMATE_MARK = "≈"
ASCII_APPROXIMATE_MARK = "~"
NO_INTERVAL = "no interval"
_MAX_DECIMALS = 12
_PROPORTIONS = (
    "share",
    "visibility",
    "overrepresentation",
    "cannot_tell",
    "share_bounds",
    "degree_at_least",
    "follows_given",
    "follows_received",
)
# Control characters could drive a terminal, and direction marks could reorder a line.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMERIC_RANGE = re.compile(r"([-+.e\d]+ to )?under [-+.e\d]+|[-+.e\d]+ or more")
_BIDI_ISOLATE = re.compile("\u2068([^\u2068\u2069]*)\u2069")


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with control characters as backslash escapes."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def isolate_text(text: object) -> str:
    """Wrap user text in a Unicode bidi isolate, so that a right-to-left name cannot reorder a sentence."""
    return f"\u2068{escape_control_characters(str(text))}\u2069"


def format_name(text: object) -> str:
    return f"“{isolate_text(text)}”"


def render_text(text: str) -> str:
    """Return `text` as plain text, without its bidi isolates."""
    return escape_control_characters(_BIDI_ISOLATE.sub(r"\1", text))


def render_html(text: object) -> Markup:
    """Return `text` escaped for HTML, with its bidi isolates as `bdi` elements."""
    if isinstance(text, Markup):
        return text
    parts = (escape(escape_control_characters(part)) for part in _BIDI_ISOLATE.split(str(text)))
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def join_phrases(phrases: Iterable[str]) -> str:
    *leading, last = phrases
    return f"{', '.join(leading)} and {last}" if leading else last


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_number(value: float | None) -> str:
    """Format `value` in ASCII for a terminal table, with three or four significant digits."""
    if value is None:
        return "-"
    size = abs(value)
    if size >= 1e15:
        return f"{value:.3e}"
    decimals = 0 if size >= 1000 else 1 if size >= 100 else 2 if size >= 10 else 4 if 0 < size < 0.01 else 3
    return f"{value:z,.{decimals}f}"


def format_fixed(value: float | None, decimals: int) -> str:
    """Format `value` for a report. Negative `decimals` round to tens, hundreds and so on."""
    if value is None:
        return MISSING_VALUE
    if decimals > _MAX_DECIMALS and value:
        return f"{value:.{max(decimals + _get_exponent(value), 0)}e}".replace("-", "−")
    decimals = min(decimals, _MAX_DECIMALS)
    return f"{round(value, decimals):z,.{max(decimals, 0)}f}".replace("-", "−")


def format_percent(value: float | None, decimals: int = 0) -> str:
    return MISSING_VALUE if value is None else format_fixed(100 * value, decimals) + "%"


def format_coverage(coverage: PopulationCoverage) -> str:
    value, low, high = map(format_percent, (coverage["value"], coverage["low"], coverage["high"]))
    limits = f" ({low} to {high})" * (low != high)
    return f"The sample represents an estimated {value}{limits} of all {coverage['size']:,} accounts."


def format_level(level: float) -> str:
    return f"{level * 100:g}% interval"


def format_quantity(estimate: Estimate) -> str:
    """Return the name of an estimate's quantity, with its column and its cut-off or category."""
    quantity, column, at = estimate.quantity.removesuffix("_difference"), estimate.column, estimate.at
    name = quantity.replace("ingroup", "in-group").replace("overrep", "over-rep").replace("_", " ")
    if quantity in ("follows_given", "follows_received"):
        name = f"share of {name}"
    elif quantity in ("visibility", "overrepresentation") and isinstance(at, float):
        name = f"{name}, top {at * 100:g}% by {column}"
    elif quantity.startswith("rds_"):
        name = f"share by RDS-{quantity.split('_')[1].upper()}"
    elif quantity == "degree_at_least":
        name = f"share with {column} at least {at:,.0f}"
    elif quantity == "category_share":
        name = f"share with {_format_category(column, at)}"
    elif quantity == "share" and at is not None:
        name = f"share within {_format_category(column, at)}"
    elif quantity == "cell_share":
        name = f"joint share with {_format_category(column, at)}"
    elif quantity == "quantile" and isinstance(at, float):
        name = f"{'median' if at == 0.5 else f'{at:g} quantile'} of {column}"
    elif column:
        name = f"{name} of {column}"
    return name if quantity == estimate.quantity else f"difference in {name}"


def _format_category(column: str | None, category: object) -> str:
    """Return "client = web", or for a range of numbers "posts under 100"."""
    return f"{column} {category}" if _NUMERIC_RANGE.fullmatch(str(category)) else f"{column} = {category}"


def format_short_name(estimate: Estimate) -> str:
    """Return the name of an estimate's quantity without its cut-off and column."""
    return format_quantity(estimate).partition(",")[0]


def format_group(estimate: Estimate) -> str:
    pair_separator = " to " if estimate.quantity == "follow_share" else " / "
    separator = " minus " if estimate.quantity.endswith("_difference") else pair_separator
    return separator.join(group for group in (estimate.group, estimate.other) if group is not None)


def format_cutoff(*visibilities: Estimate) -> str:
    """Return a phrase such as "the top 5% and 20% of accounts by degree"."""
    cutoffs = dict.fromkeys(f"{float(estimate.at or 0) * 100:g}%" for estimate in visibilities)
    return f"the top {join_phrases(cutoffs)} of accounts by {isolate_text(visibilities[0].column)}"


def format_exclusion(description: str, account_count: int, refusal_count: int) -> str:
    counts = [(account_count, "account"), (refusal_count, "refused move")]
    return f"{description}: {', '.join(format_count(count, noun) for count, noun in counts if count)}"


def is_proportion(estimate: Estimate) -> bool:
    return estimate.quantity.endswith(_PROPORTIONS)


def has_interval(estimate: Estimate) -> bool:
    return estimate.low is not None and estimate.high is not None


def count_significant_decimals(estimate: Estimate) -> int:
    """Return the decimals that show about two digits of the interval's width. Proportions are percentages.

    A value without an interval has unknown precision, so it gets two significant digits at most.
    """
    value, low, high = estimate.value, estimate.low, estimate.high
    scale = 100 if is_proportion(estimate) else 1
    max_decimals = 0 if estimate.quantity == "size" else _get_max_decimals(estimate)
    if estimate.quantity.startswith("homophily"):
        return 2 if has_interval(estimate) else 1
    if low is not None and high is not None and high > low:
        decimals = 1 - _get_exponent((high - low) * scale * (2 if scale > 1 else 1))
        if value and low > 0:
            # A rare group's lower limit must not round to zero.
            decimals = max(decimals, -_get_exponent(low * scale))
        return min(decimals, max_decimals)
    if not value:
        return 0
    exponent = _get_exponent(value * scale)
    if has_interval(estimate):
        return min(max(2 - exponent, 0), max_decimals)
    return min(max(-exponent, 0) if scale > 1 else 1 - exponent, max_decimals)


def _get_exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _get_max_decimals(estimate: Estimate) -> int:
    """Further decimals are rounding error, except in a user's own unit, which may be tiny."""
    size = max(abs(number or 0) for number in (estimate.value, estimate.low, estimate.high))
    if estimate.quantity not in ("mean", "total") or not 0 < size < 1:
        return _MAX_DECIMALS
    return _MAX_DECIMALS - math.ceil(math.log10(size))


def format_value(estimate: Estimate, value: float | None, decimals: int | None = None) -> str:
    """Format `value` in the unit of `estimate` and, unless `decimals` is given, to its precision."""
    decimals = count_significant_decimals(estimate) if decimals is None else decimals
    if is_proportion(estimate):
        return format_percent(value, max(decimals, 0))
    return format_fixed(value, decimals)


def format_point(estimate: Estimate, decimals: int | None = None) -> str:
    """Format the point estimate for a report. Without an interval it is rounded and marked as approximate."""
    if estimate.value is None or has_interval(estimate):
        return format_value(estimate, estimate.value, decimals)
    return APPROXIMATE_MARK + format_value(estimate, estimate.value)


def format_range(estimate: Estimate, decimals: int | None = None) -> str:
    """Format the interval for a report."""
    if not has_interval(estimate):
        return MISSING_VALUE if estimate.value is None else NO_INTERVAL
    low, high = (format_value(estimate, limit, decimals) for limit in (estimate.low, estimate.high))
    return f"{low}\u00a0to\u00a0{high}"


def format_estimate(estimate: Estimate) -> str:
    """Return a phrase such as "20% (17% to 24%)"."""
    return "unknown" if estimate.value is None else f"{format_point(estimate)} ({format_range(estimate)})"


def format_terminal_point(estimate: Estimate) -> str:
    """Format the point estimate as `format_point` does, but in ASCII and with proportions as fractions."""
    if estimate.value is None or has_interval(estimate):
        return format_number(estimate.value)
    decimals = count_significant_decimals(estimate) + 2 * is_proportion(estimate)
    return ASCII_APPROXIMATE_MARK + format_fixed(estimate.value, decimals).replace("−", "-")


def format_interval(estimate: Estimate) -> str:
    """Format the interval for a terminal table."""
    if not has_interval(estimate):
        return "none"
    return f"{format_number(estimate.low)} to {format_number(estimate.high)}"
