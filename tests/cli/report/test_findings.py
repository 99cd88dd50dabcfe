"""A finding claims what its intervals show, and no more."""

import pytest

from adjustedwalk.cli.findings import describe_homophily, describe_shares, describe_visibility, format_notice
from adjustedwalk.cli.formatting import format_estimate, render_text
from adjustedwalk.estimation.results import Caveat, Estimate


def create_estimates(quantity, **groups):
    """Each group's (low, value, high)."""
    names = {"column": "followers", "at": 0.2} if quantity == "visibility" else {}
    return [
        Estimate(quantity=quantity, group=group, method="design", low=low, value=value, high=high, **names)
        for group, (low, value, high) in groups.items()
    ]


def get_headline(finding):
    return render_text(finding.headline)


def test_largest_group_claim_requires_disjoint_intervals():
    disjoint = create_estimates("share", a=(0.5, 0.6, 0.7), b=(0.2, 0.3, 0.4), c=(0.05, 0.1, 0.2))
    assert (
        get_headline(describe_shares(disjoint, 0.95))
        == "The largest group is “a”, with about 60% of the accounts."
    )
    overlapping = create_estimates("share", a=(0.5, 0.6, 0.7), b=(0.2, 0.3, 0.4), c=(0.01, 0.1, 0.55))
    assert "largest" not in get_headline(describe_shares(overlapping, 0.95))


def test_describe_shares_names_withheld_groups():
    result = describe_shares(
        create_estimates("share", a=(0.6, 0.7, 0.8), b=(0.2, 0.3, 0.4), c=(None,) * 3), 0.95
    )
    assert "No estimate can be given for “c”." in render_text(result.detail)
    assert "cannot be estimated yet" in get_headline(
        describe_shares(create_estimates("share", a=(None,) * 3, b=(None,) * 3), 0.95)
    )


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((0.01, 0.3, 0.6), "The group “a” has more of its ties within"),
        ((-0.6, -0.3, -0.01), "The group “a” has fewer of its ties within"),
        ((-0.01, 0.3, 0.6), "The data do not show"),
        ((None, 0.9, None), "The data do not show"),
    ],
)
def test_homophily_claim_requires_interval_excluding_zero(limits, expected):
    result = create_estimates("homophily", a=limits, b=(-0.2, 0.1, 0.3))
    assert get_headline(describe_homophily(result, result)).startswith(expected)


def test_homophily_claim_uses_simultaneous_intervals():
    pointwise = create_estimates("homophily", a=(0.02, 0.2, 0.4), b=(0.3, 0.5, 0.6), c=(-0.1, 0.0, 0.1))
    simultaneous = create_estimates(
        "homophily", a=(-0.03, 0.2, 0.45), b=(0.25, 0.5, 0.65), c=(-0.2, 0.0, 0.2)
    )
    assert get_headline(describe_homophily(pointwise, simultaneous)).startswith("The group “b” has more")


def test_visibility_claim_requires_interval_excluding_zero():
    visibility = create_estimates("visibility", a=(0.2, 0.3, 0.41), b=(0.5, 0.6, 0.7), c=(0.05, 0.1, 0.2))
    differences = create_estimates(
        "overrepresentation", a=(-0.41, -0.2, 0.01), b=(0.2, 0.3, 0.4), c=(-0.15, -0.1, -0.05)
    )
    assert get_headline(describe_visibility(visibility, differences, differences)) == (
        "Among the top 20% of accounts by followers, “b” is over-represented and “c” is under-represented."
    )
    differences = create_estimates(
        "overrepresentation", a=(-0.41, -0.2, 0.01), b=(-0.01, 0.3, 0.6), c=(None, -0.1, None)
    )
    assert get_headline(describe_visibility(visibility, differences, differences)).startswith(
        "No group is shown"
    )


def test_notice_marks_failed_check_as_provisional():
    assert "provisional" in format_notice([Caveat("not_mixed", "")], "design")
    assert format_notice([Caveat("few_members", "")], "design") == ""


@pytest.mark.parametrize(
    ("quantity", "limits", "expected"),
    [
        ("share", (0.277, 0.426, 0.591), "43% (28% to 59%)"),
        ("share", (0.1912, 0.2034, 0.2161), "20.3% (19.1% to 21.6%)"),
        ("share", (0.0004, 0.003, 0.12), "0.30% (0.04% to 12.00%)"),
        ("homophily", (-0.001, 0.104, 0.2), "0.10 (0.00 to 0.20)"),
        ("size", (18_312, 22_470, 29_876), "22,000 (18,000 to 30,000)"),
        ("size", (12, 12.02, 12.4), "12 (12 to 12)"),
        ("homophily", (None, 0.4321, None), "≈0.4 (no interval)"),
        ("share", (None, 0.00234, None), "≈0.2% (no interval)"),
        ("size", (None, 22_470, None), "≈22,000 (no interval)"),
        ("share", (None, None, None), "unknown"),
        ("share", (None, 0.5, None), "≈50% (no interval)"),
    ],
)
def test_format_estimate_rounds_to_interval_width(quantity, limits, expected):
    assert format_estimate(*create_estimates(quantity, a=limits)).replace("\u00a0", " ") == expected
