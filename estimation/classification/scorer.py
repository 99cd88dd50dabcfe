"""The interfaces through which every classifier scores accounts."""

from typing import Protocol

from ..arrays import Floats, Ints


class Scorer[Inputs](Protocol):
    """A trainable classifier, as in scikit-learn. `inputs` has one row for each account."""

    def fit(self, inputs: Inputs, classes: Ints, /) -> object:
        """Train in place on integer `classes`, shape (rows,)."""

    def predict_proba(self, inputs: Inputs, /) -> Floats:
        """Return shape (rows, distinct training classes), with the classes in increasing order."""


class HeldOutScorer[Inputs](Scorer[Inputs], Protocol):
    """A scorer that also scores its training rows without their labels, as the estimators require.

    `RidgeScorer` does so in closed form, and `CrossFittedScorer` for any other `Scorer`.
    """

    held_out: Floats
    """After `fit`: each training row's probabilities from a fit without that row or its partner."""

    def fit(self, inputs: Inputs, classes: Ints, /, partners: Ints | None = None) -> object:
        """Train in place. `partners[i]` is the row that was sampled together with row i, or else i."""
