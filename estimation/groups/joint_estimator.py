"""The correction for a function of two label variables, such as a cell of their cross-table.

With predictions q, residuals r and e = r / pi, a node's product of indicators is estimated by
q q' + e q' + q e' + r r' / pi_both. Every label counts, even where the node lacks the other.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..errors import InputError, NotEnoughDataError
from ..labels.conditions import LabelCondition
from ..labels.inclusion import Inclusion, LabelSample
from ..labels.joint_inclusion import JointInclusion
from ..labels.labels import MIN_LABELS, Labels, LabelVariable
from ..labels.outcomes import Outcomes
from .correction import LabelCorrection, NodeResiduals
from .difference_estimator import DifferenceEstimator

MAX_VARIABLES = 2
MAX_CELLS = 400


class JointEstimator(DifferenceEstimator):
    """Estimates totals for the combinations of the classes of one or two `variables`, in C order.

    Args:
        condition: Shape (*class counts, node_count), with "cannot tell" as the last class of each variable:
            whether a node is described if it has that combination.
        crossed: If false, the totals are by the first variable's classes alone. That needs a `condition`.
        with_edges: Whether totals over edges are needed too.

    Attributes:
        margins: The estimator of each variable alone.
        sample: The nodes that are labelled for every variable.
        label_indicators: By class, their labels as given.

    Raises:
        InputError: There are too many variables or combinations.
        NotEnoughDataError: Too few accounts are labelled for one variable, or for both.
    """

    def __init__(
        self,
        design: SamplingDesign,
        variables: Sequence[LabelVariable],
        *,
        domain: Bools | None = None,
        condition: Bools | None = None,
        crossed: bool = True,
        plain: bool = False,
        with_edges: bool = False,
    ) -> None:
        check_variable_count(variables)
        self._condition, self._variables = condition, _borrow_draws(design, variables)
        self._crossed, self.is_conditional = crossed, condition is not None
        self.margins = [_create_margin(design, each, domain, plain) for each in self._variables]
        first = self.margins[0]
        self.labels, self.domain_mask, self.inclusion = first.labels, first.domain_mask, first.inclusion
        current = design.disable_pooling() if plain else design.select_frame(domain)
        self.design = self.frame = current.restore_stage(
            min((each.frame.stage for each in self.margins), key=np.sum),
            include_listed=all(each.frame.includes_listed for each in self.margins),
        )
        self.predicted = stable_predicted = self._combine_factors([each.predicted for each in self.margins])
        if self.frame.stage.sum() < current.stage.sum():
            self.design = current.select_frame(domain, include_listed=self.frame.includes_listed)
            stable_predicted = self._combine_factors(
                [each.predict(use_neighbours=False) for each in self.margins]
            )

        self.sample: LabelSample = first.inclusion
        node_residuals = None
        if len(variables) == MAX_VARIABLES:
            joint = JointInclusion(current, self._variables, [each.inclusion for each in self.margins])
            self._check_joint_count(joint)
            self.sample, node_residuals = joint, self._compute_node_residuals(joint)
        labelled = self.sample.accounts
        self.outcomes = self._combine_outcomes(labelled)
        self.label_indicators = self._combine_factors(
            [_encode_labels(each, labelled) for each in self.margins], labelled
        )
        self.label_counts = (self.label_indicators @ self.domain_mask[labelled]).astype(int)
        self._check_label_count()
        self._create_correction = partial(
            LabelCorrection,
            self.design,
            self.frame,
            self.sample,
            self.outcomes,
            self.predicted,
            stable_predicted,
            self.domain_mask,
            with_edges=with_edges,
            node_residuals=node_residuals,
        )
        self.correction = self._create_correction()

    @property
    def covers_edges(self) -> bool:
        edges = self.correction.frame_edges.units
        return bool(self.sample.probability[edges[:, self.domain_mask[edges].all(axis=0)]].all())

    @property
    def _pair_counts(self) -> Floats:
        # The extra class holds the nodes that fail the condition.
        codes = np.vstack([self.label_indicators, np.full(self.label_indicators.shape[1], 0.5)]).argmax(
            axis=0
        )
        return self.correction.labelled_edges.count_effective_pairs(codes, len(self.label_indicators) + 1)[
            :-1, :-1
        ]

    def _combine_factors(self, factors: Sequence[Floats], nodes: Ints | slice = slice(None)) -> Floats:
        """Return by class and node the product of one array for each variable, with a column by node."""
        first, *others = factors
        cells = first[:, None] * others[0].astype(float) if others else first
        if self._condition is not None:
            cells = cells * self._condition[(*(slice(len(each)) for each in factors), nodes)]
        return cells.sum(axis=1) if others and not self._crossed else cells.reshape(-1, first.shape[1])

    def _combine_outcomes(self, nodes: Ints) -> Outcomes:
        outcomes = [_select_outcomes(each, nodes) for each in self.margins]
        values = self._combine_factors([each.values for each in outcomes], nodes)
        errors = [
            self._combine_factors([error if each is source else each.values for each in outcomes], nodes)
            for source in outcomes
            for error in source.errors
        ]
        return Outcomes(
            values, np.reshape(errors, (len(errors), *values.shape)), self.margins[0].outcomes.error_rates
        )

    def _compute_node_residuals(self, joint: JointInclusion) -> NodeResiduals:
        nodes = joint.union
        first, second = (each.predicted[:, nodes] for each in self.margins)
        first_label, second_label = (_select_outcomes(each, nodes).values for each in self.margins)
        terms: tuple[list[Floats], ...] = (
            [first_label - first, second],
            [first, second_label - second],
            [first_label - first, second_label - second],
        )
        samples: list[LabelSample] = [*(each.inclusion for each in self.margins), joint]
        correction, influence = np.zeros((2, len(self.predicted), len(nodes)))
        noise = [each.correction.noise_fraction for each in self.margins]
        for factors, sample, noise_fraction in zip(terms, samples, [*noise, max(noise)], strict=True):
            # A node outside the common frame has no weight, and may have no chance of both labels.
            probability = sample.probability[nodes]
            is_sampled = np.isin(nodes, sample.accounts) & (probability > 0)
            term = self._combine_factors(factors, nodes) * is_sampled / np.where(is_sampled, probability, 1)
            correction += term
            influence += term * np.sqrt(1 - probability * (1 - noise_fraction))
        return NodeResiduals(nodes, joint.union_cluster, correction, influence)

    def _check_label_count(self) -> None:
        count = int(self.label_counts.sum())
        is_census = count and (self.sample.probability[self.sample.accounts] == 1).all()
        if self.is_conditional and count < MIN_LABELS and not is_census:
            raise NotEnoughDataError(
                f"The labels of {count} drawn accounts meet `where`; expected at least {MIN_LABELS}. Draw "
                "more labels, with `favour` for a rare group.",
                code="too_few_labels",
                parameter="where",
            )

    def _check_joint_count(self, joint: JointInclusion) -> None:
        count = np.count_nonzero(self.domain_mask[joint.accounts])
        if count >= MIN_LABELS or (count and (joint.probability[joint.accounts] == 1).all()):
            return
        first, second = (each.name for each in self._variables)
        raise NotEnoughDataError(
            f"{count} drawn accounts are labelled for both {first!r} and {second!r}; expected at least "
            f"{MIN_LABELS}. Import {second!r} labels for every account that was drawn for {first!r}.",
            code="too_few_joint_labels",
            value=(first, second),
        )


def create_estimator(
    design: SamplingDesign,
    labels: Labels,
    scores: Floats | None,
    domain: Bools | None,
    condition: LabelCondition | None,
    *,
    plain: bool = False,
    with_edges: bool = True,
) -> DifferenceEstimator:
    """Return the estimator by the classes of `labels`, which must be the first variable of `condition`."""
    if condition is None:
        return DifferenceEstimator(design, labels, scores, domain=domain, plain=plain, with_edges=with_edges)
    first, *others = condition.variables
    variables = [replace(first, labels=labels, scores=scores), *others]
    return JointEstimator(
        design,
        variables,
        domain=domain,
        condition=condition.mask,
        crossed=False,
        plain=plain,
        with_edges=with_edges,
    )


def check_variable_count(variables: Sequence[LabelVariable]) -> None:
    """Raise InputError if `variables` are too many to correct together, or have too many combinations."""
    names = tuple(each.name for each in variables)
    cell_count = int(np.prod([len(each.labels.groups) for each in variables]))
    if len(names) > MAX_VARIABLES or cell_count > MAX_CELLS:
        raise InputError(
            f"The label variables {', '.join(map(repr, names))} have {cell_count:,} combinations. One "
            f"analysis takes at most {MAX_VARIABLES} label variables and {MAX_CELLS} combinations.",
            code="too_many_label_variables",
            value=names,
        )


def _borrow_draws(design: SamplingDesign, variables: Sequence[LabelVariable]) -> list[LabelVariable]:
    """Give a variable the other's draws if it has labels for that whole sample, and a smaller one itself."""
    if len(variables) < MAX_VARIABLES:
        return list(variables)
    samples = [Inclusion(design, each.labels).accounts for each in variables]
    return [
        replace(own, labels=replace(own.labels, draws=other.labels.draws), seeds=other.seeds)
        if len(own_sample) < len(other_sample) and (own.labels.codes[other_sample] >= 0).all()
        else own
        for own, other, own_sample, other_sample in zip(
            variables, variables[::-1], samples, samples[::-1], strict=True
        )
    ]


def _create_margin(
    design: SamplingDesign, variable: LabelVariable, domain: Bools | None, plain: bool
) -> DifferenceEstimator:
    try:
        return DifferenceEstimator(
            design, variable.labels, variable.scores, domain=domain, plain=plain, with_edges=False
        )
    except NotEnoughDataError as error:
        raise NotEnoughDataError(
            f"Label variable {variable.name!r}: {error}", code=error.code, value=variable.name
        ) from error


def _encode_labels(margin: DifferenceEstimator, nodes: Ints) -> Floats:
    indicators: Floats = 1.0 * (margin.labels.codes[nodes] == np.arange(len(margin.predicted))[:, None])
    return indicators


def _select_outcomes(margin: DifferenceEstimator, nodes: Ints) -> Outcomes:
    """Return the outcomes of the sorted `nodes`. A label outside the margin's sample is taken as given."""
    values, own = _encode_labels(margin, nodes), margin.outcomes
    errors = np.zeros((len(own.errors), *values.shape))
    _, columns, own_columns = np.intersect1d(nodes, margin.inclusion.accounts, return_indices=True)
    values[:, columns], errors[..., columns] = own.values[:, own_columns], own.errors[..., own_columns]
    return Outcomes(values, errors)
