"""Class indicators of the labelled nodes, corrected for the labellers' errors."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError, NotEnoughDataError
from ..results import LabellerErrorRate
from .labels import Answers, Labels
lazy from .error_rates import ErrorModel

MIN_SHARED_ACCOUNTS = 10
MIN_EIGENVALUE = 0.2
"""Of a confusion matrix. Below it, inversion multiplies the variance by more than 25."""
_DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Estimates of the true class indicators. Each column sums to 1, and may have negative entries."""

    values: Floats
    """Shape (class_count, label_count)."""
    errors: Floats
    """Shape (error_count, class_count, label_count): independent errors from estimating the error rates."""
    error_rates: list[LabellerErrorRate] = field(default_factory=list)

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        return cls(values, np.zeros((0, *values.shape)))

    def select_columns(self, columns: slice) -> Self:
        return replace(self, values=self.values[:, columns], errors=self.errors[:, :, columns])

    def estimate_noise_variance(self) -> float:
        """Return the summed squared error of `values`. A true indicator equals its square."""
        return float(np.abs((self.values - self.values**2).sum(axis=0)).round(9).sum())


def estimate_outcomes(labels: Labels, labelled: Ints, predicted: Floats) -> Outcomes:
    """Return the outcomes of the `labelled` nodes. `predicted` is held out, (class_count, node_count).

    A single answer is multiplied by the inverse of its labeller's confusion matrix, several answers give
    the posterior of the class, and a decision is exact. `labels.error_rate` replaces the estimated rates.

    Raises:
        NotEnoughDataError: A labeller's answers are little better than guesses.
    """
    class_count, answers = len(predicted), Answers.from_records(labels.answers, len(predicted))
    values = np.eye(class_count)[:, labels.codes[labelled]]
    _, columns, rows = np.intersect1d(labelled, answers.nodes, assume_unique=True, return_indices=True)
    counts = np.zeros((len(answers.nodes), class_count))
    np.add.at(counts, (answers.row, answers.code), 1)
    is_decided = answers.decision >= 0
    is_shared = counts.sum(axis=1) + is_decided > 1
    votes = np.where(is_decided[:, None], np.eye(class_count)[answers.decision], counts)
    values[:, columns] = (votes / votes.sum(axis=1, keepdims=True))[rows].T
    if labels.error_rate is not None:
        confusion = _create_uniform_confusion(labels.error_rate, len(labels.groups), class_count)
        single_columns = np.delete(np.arange(len(labelled)), columns[is_shared[rows]])
        values[:, single_columns] = np.linalg.solve(confusion, values[:, single_columns])
        joint = predicted[:, answers.nodes].T * (confusion ** counts[:, None]).prod(axis=2)
        # Answers that the assumed rate rules out, such as any disagreement at 0, keep their votes.
        is_updated = (is_shared & ~is_decided & (joint.sum(axis=1) > 0))[rows]
        joint = joint[rows[is_updated]]
        values[:, columns[is_updated]] = joint.T / joint.sum(axis=1)
        return Outcomes.from_values(values)
    has_difference = np.count_nonzero(counts + votes, axis=1) > 1
    if is_shared.sum() < MIN_SHARED_ACCOUNTS or not has_difference.any():
        return Outcomes.from_values(values)

    model = ErrorModel(answers, predicted[:, answers.nodes].T.astype(float))
    mode, directions = model.fit()
    is_single = ~is_shared[answers.row]
    _check_invertible(model.compute_confusion(mode), answers, np.unique(answers.labeller[is_single]))
    frequencies = model.compute_posterior(mode).mean(axis=0)

    def compute_values(vector: Floats) -> Floats:
        corrected, result = model.compute_posterior(vector), values.copy()
        inverse = np.linalg.pinv(model.compute_confusion(vector))
        corrected[answers.row[is_single]] = inverse[answers.labeller[is_single], answers.code[is_single]]
        result[:, columns] = corrected[rows].T
        return result

    def compute_rates(vector: Floats) -> Floats:
        return 1 - model.compute_confusion(vector).diagonal(axis1=1, axis2=2) @ frequencies

    shifted = mode + _DIFFERENCE_STEP * directions
    corrected_values, rates = compute_values(mode), compute_rates(mode)
    errors = (np.stack([compute_values(each) for each in shifted]) - corrected_values) / _DIFFERENCE_STEP
    rate_errors = np.linalg.norm([compute_rates(each) - rates for each in shifted], axis=0) / _DIFFERENCE_STEP
    shared_counts = np.bincount(answers.labeller[~is_single], minlength=len(rates))
    error_rates = [
        LabellerErrorRate(labeller=name, rate=float(rate), se=float(se), shared_answers=int(count))
        for name, rate, se, count in zip(answers.labellers, rates, rate_errors, shared_counts, strict=True)
    ]
    return Outcomes(corrected_values, errors, error_rates)


def assume_error_rate(labels: Labels, error_rate: float | None, method: str = "design") -> Labels:
    """Return `labels` with an assumed error rate. Raises InputError unless it is better than guessing."""
    if error_rate is not None and method != "design":
        message = f'`label_error` applies only to `method="design"`, not to {method!r}.'
        raise InputError(message, code="conflicting_arguments", parameter="label_error", value=error_rate)
    max_rate = (1 - MIN_EIGENVALUE) * (1 - 1 / max(len(labels.groups), 2))
    if error_rate is not None and not 0 <= error_rate <= max_rate:
        raise InputError(
            f"`label_error` is {error_rate}; expected a fraction from 0 to {max_rate:.2g}, such as 0.05.",
            code="invalid_label_error",
            parameter="label_error",
            value=error_rate,
        )
    return replace(labels, error_rate=error_rate)


def _create_uniform_confusion(rate: float, group_count: int, class_count: int) -> Floats:
    """Errors are spread evenly over the other groups, and do not affect "cannot tell"."""
    confusion = np.eye(class_count)
    confusion[:group_count, :group_count] = np.where(np.eye(group_count), 1 - rate, rate / (group_count - 1))
    return confusion


def _check_invertible(confusion: Floats, answers: Answers, labellers: Ints) -> None:
    for labeller in labellers:
        if np.linalg.eigvals(confusion[labeller]).real.min() < MIN_EIGENVALUE:
            raise NotEnoughDataError(
                f"On shared accounts, the answers of {answers.labellers[labeller]!r} are little better than "
                "guesses, so their errors cannot be corrected. Agree on a codebook and correct the answers, "
                "or assume a rate with `label_error`.",
                code="unreliable_labeller",
            )
