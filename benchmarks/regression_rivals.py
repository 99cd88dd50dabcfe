"""A model over a whole population: its true values, and the usual ways to fit it from a labelled sample."""

from contextlib import suppress

import numpy as np
import pandas as pd
from ppi_py import ppi
from sklearn.linear_model import LogisticRegression

from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.groups.regression import parse_formula
from adjustedwalk.estimation.regression.class_model import ClassModel
from adjustedwalk.estimation.regression.glm import FAMILIES, fit_glm

_PPI = {"gaussian": ppi.ppi_ols_pointestimate, "binomial": ppi.ppi_logistic_pointestimate}
# ppi-python computes its starting value with `penalty=None`, which scikit-learn now spells `alpha=0`.
ppi.LogisticRegression = lambda penalty, **options: LogisticRegression(alpha=0, **options)


class KnownModel:
    """`codes` are every account's index into `groups`, and `table` has its other columns."""

    def __init__(self, formula, family, table, groups, codes):
        self.formula, self.family, self._codes = formula, family, codes
        parsed = parse_formula(formula)
        self.table = table[[name for name in parsed.columns if name != "group"]]
        model = ClassModel(parsed, pd.DataFrame({"group": groups}), self.table)
        self.names = [column.name for column in model.columns]
        self._design = np.ascontiguousarray(model.build_design()).reshape(*model.shape, -1)
        self._response = np.broadcast_to(model.response.values, model.shape)
        self._has_label_response = model.response.values.ndim == 2

        accounts = np.arange(len(codes))
        coefficients = self._fit(*self._select_true(accounts), np.ones(len(codes)))[0]
        self.truth = {("coefficient", name): x for name, x in zip(self.names, coefficients, strict=True)}
        for contrast in model.iterate_contrasts():
            low, high = (
                FAMILIES[family].mean(model.compute_predictor(coefficients, values))[codes, accounts]
                for values in (contrast.low, contrast.high)
            )
            self.truth["marginal_effect", contrast.name] = np.mean((high - low) / contrast.step)

    def fit_corrected(self, accounts, weights, scores, labelled, label_weights):
        """Yield (method, coefficients). `labelled` are indices into `accounts`, which have `scores`.

        Predict-then-debias corrects a predicted regressor too. It gets the best multiple for each term.
        """
        design, predicted = self._select_predicted(accounts, scores)
        direct, influence = self._fit(*self._select_true(accounts[labelled]), label_weights)
        yield "labels alone", direct
        with suppress(NotEnoughDataError):
            overall = self._fit(design, predicted, weights)[0]
            within_labels, proxy = self._fit(design[labelled], predicted[labelled], label_weights)
            multiple = (influence * proxy).sum(axis=0) / (proxy**2).sum(axis=0)
            direct = direct + multiple * (overall - within_labels)
        yield "predict-then-debias", direct

    def fit_rivals(self, accounts, weights, scores, labelled):
        """Yield (method, coefficients) for every rival, given uniformly drawn labels."""
        yield from self.fit_corrected(accounts, weights, scores, labelled, weights[labelled])
        if self._has_label_response:
            design, predicted = self._select_predicted(accounts, scores)
            rest = np.delete(np.arange(len(accounts)), labelled)
            known = *self._select_true(accounts[labelled]), predicted[labelled]
            fit = _PPI[self.family]
            yield (
                "ppi-python",
                fit(*known, design[rest], predicted[rest], w=weights[labelled], w_unlabeled=weights[rest]),
            )
        classes = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        with suppress(NotEnoughDataError):
            yield "uncorrected", self._fit(*self._select_predicted(accounts, classes), weights)[0]

    def _select_true(self, accounts):
        return self._design[self._codes[accounts], accounts], self._response[self._codes[accounts], accounts]

    def _select_predicted(self, accounts, scores):
        return tuple(
            np.einsum("nk,kn...->n...", scores, each[:, accounts]) for each in (self._design, self._response)
        )

    def _fit(self, design, response, weights):
        """Return the coefficients, and each row's influence on them."""
        coefficients, inverse = fit_glm(design, response, weights, self.family, names=self.names)
        residual = response - FAMILIES[self.family].mean(design @ coefficients)
        return coefficients, (design @ inverse) * (weights * residual)[:, None]
