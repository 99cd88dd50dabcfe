"""Convergence diagnostics of a random walk."""

import numpy as np
from scipy.special import fdtrc

from ...arrays import Floats
from ...results import Caveat
from ..base import Diagnostics
from .sample import WalkSample

SEGMENTS_PER_CHAIN = 4
MIN_EFFECTIVE_STEPS = 40
HEAVIEST_NODE_COUNT = 5
MAX_HEAVIEST_WEIGHT = 0.25
MIN_COMPONENT_SIZE = 200
MAX_SINGLETON_FRACTION = 0.02
"""A component is exhausted when a smaller fraction of its visited nodes was entered only once."""
MAX_R_HAT = 1.05
CONFINED_R_HAT = 2**0.5
"""The variance between chains exceeds that within them. Below this, the batches measure the difference."""
DISAGREEMENT_P_VALUE = 0.001


def diagnose_walk(
    sample: WalkSample, node_weight: Floats, variables: Floats | None, *, is_census: bool
) -> Diagnostics:
    """Assess mixing on the list length and on `variables`, and the concentration of `node_weight`."""
    traces = sample.compute_traces(variables)
    step_count, effective_steps = len(sample.kept), sample.find_min_effective_steps(traces)
    r_hats, p_values = zip(
        *(_compare_chains(each, sample) for each in (sample.log_lengths, *traces)), strict=True
    )
    weight = node_weight[node_weight > 0] / node_weight.sum()
    heaviest_count = min(HEAVIEST_NODE_COUNT, len(weight))
    heaviest_weight = float(np.sort(weight)[-HEAVIEST_NODE_COUNT:].sum())
    chain_count = len(sample.kept_by_chain)
    details = {
        "steps": step_count,
        "burn_in": sample.burn_in,
        "chains": chain_count,
        "effective_steps": effective_steps,
        "design_effect": step_count / effective_steps,
        "r_hat": max(r_hats),
        "effective_accounts": float(1 / (weight @ weight)) if len(weight) else 0.0,
        "heaviest_weight": heaviest_weight,
        "known_accounts": len(weight),
    }
    if len(sample.sampled_nodes) < MIN_COMPONENT_SIZE and (is_census or _is_exhausted(sample)):
        message = (
            f"The walk keeps returning to the same {len(sample.sampled_nodes)} accounts, so the results "
            "describe only that small component. For a larger network, crawl from a better connected start."
        )
        return Diagnostics(details, (Caveat("tiny_component", message),))
    if is_census:
        return Diagnostics(details)
    warnings = []
    if heaviest_weight > MAX_HEAVIEST_WEIGHT:
        message = (
            f"{heaviest_count} accounts carry {heaviest_weight:.0%} of the weight, so the estimates "
            "depend heavily on them. Crawl further."
        )
        warnings.append(Caveat("heavy_weights", message))
    if effective_steps < MIN_EFFECTIVE_STEPS:
        message = (
            f"The walk has not mixed: its {step_count:,} steps are equivalent to about {effective_steps:.0f} "
            "independent ones, and it may have missed whole communities. Crawl several times as far."
        )
        warnings.append(Caveat("not_mixed", message))
    chains_disagree = chain_count > 1 and max(r_hats) > MAX_R_HAT and min(p_values) < DISAGREEMENT_P_VALUE
    is_confined = chains_disagree and max(r_hats) > CONFINED_R_HAT
    if chains_disagree:
        message = (
            f"The chains disagree (R-hat {max(r_hats):.2f}, where 1 is agreement), so some are "
            f"confined to one community{' and no interval is given' * is_confined}. Crawl further."
        )
        warnings.append(Caveat("chains_disagree", message))
    return Diagnostics(details, tuple(warnings), supports_intervals=not is_confined)


def _is_exhausted(sample: WalkSample) -> bool:
    visits = np.bincount(sample.walk.account[sample.walk.moved])
    return bool(np.count_nonzero(visits == 1) < MAX_SINGLETON_FRACTION * np.count_nonzero(visits))


def _compare_chains(trace: Floats, sample: WalkSample) -> tuple[float, float]:
    """Return R-hat over the chains, or the halves of a single chain, and the p-value of an F test."""
    chains = np.split(trace, np.cumsum([len(rows) for rows in sample.kept_by_chain[:-1]], dtype=int))
    chains = [chain for chain in chains if len(chain) >= 2 * SEGMENTS_PER_CHAIN]
    if len(chains) < 2:
        chains = np.array_split(trace, 2)
    within = np.mean([chain.var(ddof=1) for chain in chains])
    means = np.array(
        [[part.mean() for part in np.array_split(chain, SEGMENTS_PER_CHAIN)] for chain in chains]
    )
    between, expected = means.mean(axis=1).var(ddof=1), means.var(axis=1, ddof=1).mean() / SEGMENTS_PER_CHAIN
    if between < 1e-12:
        return 1.0, 1.0
    p_value = fdtrc(len(chains) - 1, len(chains) * (SEGMENTS_PER_CHAIN - 1), between / max(expected, 1e-12))
    return float(np.sqrt(1 + between / max(within, 1e-12))), float(p_value)
