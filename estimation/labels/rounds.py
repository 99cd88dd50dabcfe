"""When the next adaptive round of labels is drawn, and how large it is."""

import math

MIN_ROUND_SIZE = 50
ROUND_LEAD = 25
"""The next round is drawn once this few accounts are unanswered, so that no labeller waits for it."""
MIN_STOPPING_LABELS = 100
"""With fewer labels, a small margin is too often an underestimate."""


def compute_round_size(
    answered_count: int,
    pending_count: int,
    *,
    count: int | None,
    margin: float | None = None,
    target_margin: float | None = None,
) -> int:
    """Return the number of accounts to draw, or 0 at `count` labels or once `margin` is on target.

    Rounds grow with the labels, because the classifier then changes less.
    """
    drawn_count = answered_count + pending_count
    size = max(MIN_ROUND_SIZE, drawn_count // 2)
    if margin is not None and target_margin is not None and answered_count >= MIN_STOPPING_LABELS:
        # At least this many are needed, since the sample's own error does not fall with more labels.
        missing_count = math.ceil(answered_count * (margin / target_margin) ** 2) - drawn_count
        size = min(size, max(missing_count, ROUND_LEAD)) if missing_count > 0 else 0
    if count is not None and size and count - drawn_count < size + ROUND_LEAD:
        size = max(count - drawn_count, 0)
    return size
