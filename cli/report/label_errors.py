"""The section of a study's report on the labellers' errors."""

from adjustedwalk.crawler.services.report_data import GroupResults

from ..formatting import format_estimate, format_percent, isolate_text
from .document import Block, Paragraph, Section, Table
from .results import get_plotted_groups


def build_label_errors_section(groups: GroupResults) -> Section:
    error_rates = groups.estimates.details["label_errors"]
    blocks: list[Block] = [Paragraph(describe_label_errors(groups))]
    if error_rates:
        rows = [
            # Reports are shared, so they do not name the labellers.
            [
                str(number),
                f"{each['shared_answers']:,}",
                format_percent(each["rate"], 1),
                format_percent(each["se"], 1),
            ]
            for number, each in enumerate(error_rates, 1)
        ]
        header = ["Labeller", "Answers on shared accounts", "Wrong answers", "Standard error"]
        note = "A mistake that every answer for an account repeats cannot be detected."
        blocks.append(Table("Estimated error rates", header, rows, note))
    rows = []
    for group in get_plotted_groups(groups):
        rows.append([isolate_text(group)])
        rows += [
            [
                f"{format_percent(rate)} wrong",
                *(
                    format_estimate(result.select(quantity, [group])[0])
                    for quantity in ("share", "homophily")
                ),
            ]
            for rate, result in groups.by_error_rate.items()
        ]
    header = ["Assumed rate", "Share", "Homophily"]
    note = (
        "Each row assumes that this fraction of the answers are wrong, at random, and corrects for it. "
        "A share of 0 shows that the rate cannot be so high."
    )
    return Section(
        "Labelling errors", [*blocks, Table("Estimates at assumed error rates", header, rows, note)]
    )


def describe_label_errors(groups: GroupResults) -> str:
    if (rate := groups.assumed_error_rate) is not None:
        return f"The estimates assume that {rate * 100:g}% of the labels are wrong, at random."
    if groups.estimates.details["label_errors"]:
        return (
            "Each labeller’s error rates were estimated from the accounts with several answers, by a latent "
            "class model. The estimates are corrected for them, and the intervals include their uncertainty."
        )
    return (
        "The estimates treat the labels as correct: too few accounts had several answers to estimate an "
        "error rate, or no answers differed."
    )
