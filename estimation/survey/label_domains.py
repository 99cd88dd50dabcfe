"""Survey means in domains that label variables define, so that membership must be corrected too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..groups.diagnostics import MIN_GROUP_LABELS
from ..groups.joint_estimator import JointEstimator
from ..inference.intervals import POSITIVE, PROPORTION
from ..inference.proportions import is_binary
from ..labels.conditions import LabelCondition
from ..labels.labels import LabelVariable
from ..results import Caveat, Estimate

FEW_LABELLED_RESPONSES = Caveat(
    "few_labelled_responses",
    f"A domain with fewer than {MIN_GROUP_LABELS} respondents among its drawn labels has no estimate. "
    "Draw more labels.",
)


@dataclass(frozen=True, eq=False)
class LabelDomains:
    """The groups of `variable` as domains, within the accounts of `domain_mask` that meet `condition`."""

    variable: LabelVariable | None
    condition: LabelCondition | None
    domain_mask: Bools | None

    def estimate_means(
        self,
        design: SamplingDesign,
        response: Floats,
        factor: Floats,
        parts: Sequence[tuple[str | None, Bools]],
        size: int | None,
        level: float,
    ) -> Iterator[Estimate]:
        """Yield the means, and with `size` the totals, that need labels.

        Args:
            response, factor: By node: the response or NaN, and the factor on a respondent's weight.
            parts: The name and the mask of the population (None), and of any domains that need no labels.
        """
        condition = self.condition
        if condition and self.variable:
            condition = condition.align_variables(self.variable)
        estimator = JointEstimator(
            design,
            condition.variables if condition else [*filter(None, [self.variable])],
            domain=self.domain_mask,
            condition=condition.mask if condition else None,
            crossed=False,
        )
        correction, responded = estimator.correction, ~np.isnan(response)
        intervals, observed = correction.create_interval_estimator(level), response[responded]
        limits = PROPORTION if is_binary(observed) else POSITIVE if observed.min() >= 0 else None
        is_sampled = np.isin(np.arange(len(response)), design.sampled_nodes)
        for name, mask in parts:
            weights = np.where(responded & mask, factor, 0)
            counts, sums = (
                correction.estimate_node_totals(np.where(is_sampled, each, np.nan))
                for each in (weights, weights * np.nan_to_num(response))
            )
            label_counts = estimator.label_indicators @ (responded & mask)[estimator.sample.accounts]
            subsets: dict[str | None, slice] = {name: slice(None)} if condition else {}
            if self.variable:
                subsets |= {group: slice(g, g + 1) for g, group in enumerate(self.variable.labels.groups)}
            for group, classes in subsets.items():
                total = sums[classes].sum() * (
                    1 if label_counts[classes].sum() >= MIN_GROUP_LABELS else np.nan
                )
                if size:
                    total_limits = limits and POSITIVE
                    yield intervals.estimate("total", total / counts.sum() * size, total_limits, group=group)
                yield intervals.estimate("mean", total / counts[classes].sum(), limits, group=group)
