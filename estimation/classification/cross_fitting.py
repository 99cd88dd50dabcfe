"""Held-out scores for any trainable scorer, by cross-fitting."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing

from ..arrays import Floats, Ints
from ..errors import InputError
from .ridge import fit_softmax_calibration

FOLD_COUNT = 5


class CrossFittedScorer:
    """A `HeldOutScorer` that fits one copy of `model` for each fold, on the other folds.

    `model` is a `Scorer`, or a scikit-learn classifier without `predict_proba`, whose margins or predicted
    classes are then calibrated. `seed` sets the folds and any unset `random_state`.
    """

    held_out: Floats

    def __init__(self, model: Any, seed: int = 0) -> None:
        self._model, self._seed = clone(model, safe=False), seed % 2**32
        parameters = model.get_params() if hasattr(model, "get_params") else {}
        if unseeded := [key for key, value in parameters.items() if "random_state" in key and value is None]:
            self._model.set_params(**dict.fromkeys(unseeded, self._seed))

    def fit(self, inputs: Any, classes: Ints, /, partners: Ints | None = None) -> Self:
        rows = np.arange(len(classes))
        self._class_count = int(classes.max()) + 1
        self._copies: list[tuple[Any, Ints]] = []
        outputs = np.zeros((len(classes), self._class_count))
        groups = rows if partners is None else np.minimum(partners, rows)
        for test in split_folds(classes, groups, self._seed):
            train = np.setdiff1d(rows, test)
            train_classes, copy = np.unique(classes[train]), None
            try:
                if len(train_classes) > 1:
                    copy = clone(self._model, safe=False)
                    copy.fit(_safe_indexing(inputs, train), classes[train])
                outputs[test] = self._predict_outputs(copy, train_classes, _safe_indexing(inputs, test))
            except (ValueError, TypeError) as error:
                cause = str(error).strip().partition("\n")[0]
                raise InputError(
                    f"`model` could not be fitted to {len(train):,} labels: {cause}",
                    code="model_fit_failed",
                    parameter="model",
                ) from error
            self._copies.append((copy, train_classes))
        self._calibrate: Callable[[Floats], Floats] = (
            np.asarray if hasattr(self._model, "predict_proba") else fit_softmax_calibration(outputs, classes)
        )
        self.held_out = self._calibrate(outputs)
        return self

    def predict_proba(self, inputs: Any, /) -> Floats:
        """Return the probabilities from the mean output of the copies."""
        return self.predict_mean_and_single(inputs)[0]

    def predict_mean_and_single(self, inputs: Any) -> tuple[Floats, Floats]:
        """Return `predict_proba`, and probabilities from one copy a row, distributed like `held_out`."""
        outputs = np.stack([self._predict_outputs(*copy, inputs) for copy in self._copies])
        rows = np.arange(outputs.shape[1])
        return self._calibrate(outputs.mean(axis=0)), self._calibrate(outputs[rows % len(outputs), rows])

    def _predict_outputs(self, copy: Any, train_classes: Ints, inputs: Any) -> Floats:
        row_count = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
        outputs = np.zeros((row_count, self._class_count))
        if copy is None:
            outputs[:, train_classes if len(train_classes) else slice(None)] = 1
            outputs /= outputs.sum(axis=1, keepdims=True)
        elif hasattr(copy, "predict_proba"):
            outputs[:, train_classes] = copy.predict_proba(inputs)
        elif hasattr(copy, "decision_function"):
            margins = copy.decision_function(inputs)
            margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
            outputs[:] = margins.min(axis=1, keepdims=True)
            outputs[:, train_classes] = margins
        else:
            predicted = np.rint(copy.predict(inputs)).clip(0, self._class_count - 1).astype(int)
            outputs[np.arange(row_count), predicted] = 1
        return outputs


def split_folds(classes: Ints, groups: Ints, seed: int) -> list[Ints]:
    """Return the rows of each non-empty fold, stratified by class. The rows of a group share a fold."""
    group_count = len(np.unique(groups))
    fold_count = min(FOLD_COUNT, group_count)
    if fold_count < 2:
        return [np.arange(len(classes))]
    # scikit-learn warns about a stratum with fewer rows than folds, so such classes join the largest.
    counts = np.bincount(classes)
    strata = np.where(counts[classes] >= fold_count, classes, counts.argmax())
    if group_count == len(classes):
        # Equivalent for groups of one, and vectorized.
        folds = StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(strata, strata)
    else:
        folds = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed).split(
            strata, strata, groups
        )
    return [test for _, test in folds if len(test)]
