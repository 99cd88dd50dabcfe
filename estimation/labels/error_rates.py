"""Labellers' error rates, from accounts with several answers (Dawid and Skene 1979).

Answers are independent given the true class. The odds of a wrong answer are a common factor, times factors
for the labeller, the true class and the answer. Few accounts are shared, so priors shrink the last three
to 1, and what the data cannot resolve widens the intervals. The held-out predictions give each account's
prior class, which shows who erred and in which direction.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ..arrays import Floats
from .labels import Answers

FACTOR_PRIOR_SD = 1.0
"""Of each log factor. A wider prior biases the mode where errors are symmetric."""
FACTOR_UNCERTAINTY_SD = 2.0
"""Replaces it in the posterior variance, so that intervals allow for errors in one direction only."""
CALIBRATION_PRIOR_SD = 3.0


class _Parameters(NamedTuple):
    log_odds: Floats
    floor: Floats
    """The weight of the class frequencies in the prior. Without it, a member that the classifier misses
    would be evidence of a labeller's error."""
    labeller: Floats
    true_class: Floats
    answer: Floats
    slope: Floats
    intercept: Floats


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The likelihood of `answers`, given predictions of shape (len(answers.nodes), class_count)."""

    answers: Answers
    predicted: Floats

    def fit(self) -> tuple[Floats, Floats]:
        """Return the posterior mode, and as rows the directions of one posterior SD (Laplace's method)."""
        class_count, labeller_count = self.predicted.shape[1], len(self.answers.labellers)
        precision = np.repeat(
            [0.01, FACTOR_PRIOR_SD**-2, CALIBRATION_PRIOR_SD**-2],
            [2, labeller_count + 2 * class_count, 1 + class_count],
        )

        def compute_loss(vector: Floats) -> tuple[float, Floats]:
            log_likelihood, gradients = self._compute_likelihood(vector)
            penalty = np.append([0, 0], precision[2:] * vector[2:])
            return penalty @ vector / 2 - log_likelihood, penalty - gradients.sum(axis=0)

        initial = np.append([-3, 0.1], np.zeros(len(precision) - 2))
        bounds = [(-12, 0), (1e-3, 0.99)] + [(-np.inf, np.inf)] * (len(precision) - 2)
        mode = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds).x
        gradients = self._compute_likelihood(mode)[1]
        precision[2 : -1 - class_count] = FACTOR_UNCERTAINTY_SD**-2
        eigenvalues, eigenvectors = np.linalg.eigh(gradients.T @ gradients + np.diag(precision))
        return mode, (eigenvectors / np.sqrt(eigenvalues)).T

    def compute_confusion(self, vector: Floats) -> Floats:
        """Return the probability of each answer, by labeller, true class and answer."""
        parameters = self._split_parameters(vector)
        logits = parameters.log_odds + parameters.labeller[:, None, None] + parameters.true_class[:, None]
        return softmax((logits + parameters.answer) * (1 - np.eye(self.predicted.shape[1])), axis=2)

    def compute_posterior(self, vector: Floats) -> Floats:
        """Return the probability of each true class, in the shape of `predicted`."""
        joint = self._compute_prior(vector)[0] * self._compute_answer_likelihood(vector)
        posterior: Floats = joint / joint.sum(axis=1, keepdims=True)
        return posterior

    def _split_parameters(self, vector: Floats) -> _Parameters:
        class_count = self.predicted.shape[1]
        sizes = [1, 1, len(self.answers.labellers), class_count, class_count, 1]
        return _Parameters(*np.split(vector, np.cumsum(sizes)))

    def _compute_prior(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return the prior of the true class, and the recalibrated predictions in it."""
        parameters = self._split_parameters(vector)
        logits = (1 + parameters.slope) * np.log(self.predicted + 1e-6) + parameters.intercept
        calibrated = softmax(logits, axis=1)
        return calibrated + parameters.floor * (self.predicted.mean(axis=0) - calibrated), calibrated

    def _compute_answer_likelihood(self, vector: Floats) -> Floats:
        answers, classes = self.answers, np.arange(self.predicted.shape[1])
        likelihood: Floats = 1.0 * ((answers.decision[:, None] == classes) | (answers.decision[:, None] < 0))
        np.multiply.at(
            likelihood, answers.row, self.compute_confusion(vector)[answers.labeller, :, answers.code]
        )
        return likelihood

    def _compute_likelihood(self, vector: Floats) -> tuple[float, Floats]:
        """Return the log likelihood, and each account's gradient."""
        answers, class_count = self.answers, self.predicted.shape[1]
        (prior, calibrated), likelihood = self._compute_prior(vector), self._compute_answer_likelihood(vector)
        marginal = np.vecdot(prior, likelihood)
        ratio = likelihood / marginal[:, None]

        # Observed minus expected errors of each answer, by true class and by answer.
        errors = self.compute_confusion(vector) * (1 - np.eye(class_count))
        posterior, observed = (prior * ratio)[answers.row], np.eye(class_count)[answers.code]
        by_class = posterior * (1 - observed - errors.sum(axis=2)[answers.labeller])
        by_answer = observed * (1 - posterior) - np.vecmat(posterior, errors[answers.labeller])
        by_labeller = np.eye(len(errors))[answers.labeller] * by_class.sum(axis=1, keepdims=True)
        factors = np.zeros((len(prior), len(errors) + 2 * class_count))
        np.add.at(factors, answers.row, np.hstack([by_labeller, by_class, by_answer]))

        by_logit = (1 - vector[1]) * calibrated * (ratio - np.vecdot(ratio, calibrated)[:, None])
        gradients = [
            factors[:, : len(errors)].sum(axis=1),
            np.vecdot(ratio, self.predicted.mean(axis=0) - calibrated),
            factors,
            np.vecdot(by_logit, np.log(self.predicted + 1e-6)),
            by_logit,
        ]
        return float(np.log(marginal).sum()), np.column_stack(gradients)
