"""Totals of any variable whose value depends on up to two label variables, with their errors."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..inference.intervals import IntervalEstimator
from ..inference.linearization import LinearizedEstimate
from ..labels.labels import CANNOT_TELL, LabelVariable
from .joint_estimator import JointEstimator


class ClassTotals:
    """Every node as one weighted row for each combination of the classes of 0, 1 or 2 `variables`.

    `domain` must exclude the nodes whose values are unknown. If one listed node's is, it must exclude all.

    Attributes:
        design: The sample that the totals describe.
        classes: Each combination, as one name by variable. CANNOT_TELL occurs if any drawn label has it.
        estimator: The label correction, or None without `variables`.

    Raises:
        InputError, NotEnoughDataError: As `JointEstimator`.
    """

    def __init__(
        self, design: SamplingDesign, variables: Sequence[LabelVariable] = (), domain: Bools | None = None
    ) -> None:
        self.domain_mask = np.ones(design.node_count, dtype=bool) if domain is None else domain
        self.estimator = JointEstimator(design, variables, domain=domain) if variables else None
        self.design = self.estimator.design if self.estimator else design.select_frame(domain)
        margins = self.estimator.margins if self.estimator else []
        self.classes: list[tuple[str, ...]] = list(
            product(*((*each.labels.groups, CANNOT_TELL)[: len(each.predicted)] for each in margins))
        )

    @cached_property
    def weights(self) -> Floats:
        """Shape (class_count, node_count): design weight times corrected indicator. It can be negative."""
        if self.estimator:
            return self.estimator.correction.compute_class_weights(self.domain_mask * 1.0)
        return self.design.weight_values(self.domain_mask * 1.0).sum_by_node(self.design.node_count)[None]

    def estimate_total(self, values: Floats) -> LinearizedEstimate:
        """Return the sum of `weights * values` over the domain, with its design and label errors."""
        if self.estimator:
            return self.estimator.correction.estimate_combined_total(values)
        return self.design.estimate_node_total(np.where(self.domain_mask, values[0], 0.0))

    def create_interval_estimator(self, level: float) -> IntervalEstimator:
        """Return the interval estimator for the errors of `estimate_total`."""
        if self.estimator:
            return self.estimator.correction.create_interval_estimator(level)
        return self.design.create_interval_estimator("design", level)
