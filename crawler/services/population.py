"""The population that a study's results describe, and the accounts excluded from it."""

from dataclasses import replace

import numpy as np

from adjustedwalk.estimation.results import Caveat, CrawlTotals, Estimates, Exclusion

from ..models import REFUSALS
from ..storage.snapshot import Snapshot
from .coverage import attach_coverage

_HUB_TIE_WARNING_SHARE = 0.02


def attach_population[Result: Estimates](
    result: Result, snapshot: Snapshot, where: str | None = None, size: int | None = None
) -> Result:
    """Return `result` with its `population`, and with `crawl`, `left_out` and `coverage` in `details`."""
    steps, progress = snapshot.steps, snapshot.progress
    is_refused = steps.refusal >= 0
    weight = snapshot.walk.weight if is_refused.any() else np.ones(len(is_refused))
    refusals, reason_count = steps.refusal[is_refused], len(steps.reasons)
    counts = np.bincount(refusals, minlength=reason_count)
    shares = np.bincount(refusals, weight[is_refused] / weight.sum(), reason_count)
    count_by_reason = dict(zip(steps.reasons, counts.tolist(), strict=True))
    share_by_reason = dict(zip(steps.reasons, shares.tolist(), strict=True))
    closed = progress.excluded if snapshot.is_uniform else progress.closed
    exclusions = [
        Exclusion(
            reason=reason,
            description=description,
            accounts=closed.get(reason, 0),
            refused_moves=count_by_reason.get(reason, 0),
            weighted_share=share_by_reason.get(reason, 0.0),
        )
        for reason, description in REFUSALS.items()
        if closed.get(reason) or count_by_reason.get(reason)
    ]
    warnings = list(result.warnings)
    hub_refusals = count_by_reason.get("too_large", 0)
    if (hub_share := hub_refusals / max(hub_refusals + progress.moves, 1)) >= _HUB_TIE_WARNING_SHARE:
        message = (
            f"About {hub_share:.0%} of the ties of these accounts lead to hubs over the size cap, and are "
            "not counted. To include them, crawl a new study with a larger `max_list`."
        )
        warnings.append(Caveat("hubs_left_out", message))
    totals = CrawlTotals(accounts=progress.fetched, requests=progress.requests, steps=progress.steps)
    result = replace(
        result,
        population=snapshot.describe_population(where),
        warnings=tuple(warnings),
        details={**result.details, "crawl": totals, "left_out": exclusions},
    )
    return attach_coverage(result, snapshot, size)
