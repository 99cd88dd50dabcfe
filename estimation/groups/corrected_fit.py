"""The solution of a regression's weighted estimating equations, and its sandwich variance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats
from ..errors import AdjustedWalkError, InputError, NotEnoughDataError
from ..inference.adjustments import predict_total_variance
from ..inference.linearization import LinearizedEstimate
from ..labels.labels import CANNOT_TELL, LabelVariable
from ..regression.class_model import ClassModel, Contrast, FactorValues
from ..regression.columns import format_term
from ..regression.glm import fit_glm, get_family, iterate_chunks
from ..regression.least_squares import find_independent_columns, reject_collinear_terms
from ..regression.results import TermEstimate
from .class_totals import ClassTotals
from .diagnostics import MIN_ACCOUNTS, MIN_GROUP_LABELS

_RESPONSE_LIMITS = {"gaussian": (-np.inf, np.inf), "binomial": (0, 1), "poisson": (0, np.inf)}


class CorrectedFit:
    """Solves the weighted equations. Arrays are by included class and included node."""

    def __init__(
        self,
        model: ClassModel,
        totals: ClassTotals,
        variables: Mapping[str, LabelVariable],
        condition: Bools | None,
        family: str,
        level: float,
    ) -> None:
        self._totals, self._family = totals, get_family(family)
        self._intervals = totals.create_interval_estimator(level)
        classes = pd.DataFrame(totals.classes, columns=list(variables))
        codes = tuple(pd.factorize(column)[0] for _, column in classes.items())
        included = np.ones(totals.weights.shape, dtype=bool) if condition is None else condition[codes]
        included[classes.filter(model.formula.columns).eq(CANNOT_TELL).any(axis=1).to_numpy(bool)] = False
        included &= totals.weights.any(axis=0)
        self._classes, self._nodes = (np.flatnonzero(included.any(axis=axis)) for axis in (1, 0))
        if not len(self._nodes):
            raise NotEnoughDataError(
                "No account meets the condition.", code="empty_domain", parameter="where"
            )
        # A category that no remaining account or class has must not become a column.
        self.model = model = ClassModel(
            model.formula, classes.iloc[self._classes], model.accounts.loc[self._nodes]
        )
        self._included = self._select(included)
        self._weights = self._select(totals.weights) * self._included
        self._membership, is_observed = 1.0 * self._included, self._included.copy()
        if estimator := totals.estimator:
            self._membership *= self._select(estimator.correction.membership)
            is_observed &= np.isin(
                self._nodes, np.concatenate([each.inclusion.accounts for each in estimator.margins])
            )
            for margin, class_codes in zip(estimator.margins, codes, strict=True):
                is_observed &= margin.labels.codes[self._nodes] == class_codes[self._classes, None]
        self._observed = np.nonzero(is_observed)
        is_partly_labelled = len(self._observed[0]) < len(self._nodes) and not self._intervals.is_exact
        if is_partly_labelled:
            self._check_label_counts()

        self._design, names = model.build_design(), [column.name for column in model.columns]
        response = np.broadcast_to(model.response.values, model.shape)
        _check_response(model.response.expression.text, response[self._included], family)
        _check_rank(self._design, self._weights.ravel(), names)
        offset = np.broadcast_to(model.offset, model.shape)
        if is_partly_labelled:
            self._check_labelled_rows(response[self._observed], offset[self._observed], family)
        self._coefficients, self._inverse = fit_glm(
            self._design, response.ravel(), self._weights.ravel(), family, names=names, offset=offset.ravel()
        )
        mean = self._family.mean(self._multiply(self._coefficients) + offset)
        self._residual, self._variance = response - mean, self._family.variance(mean)
        self._score_errors = np.stack(
            [
                self._estimate_total(each.reshape(model.shape) * self._residual).errors
                for each in self._design.T
            ]
        )

    def estimate_coefficients(self) -> Iterator[TermEstimate]:
        for column, value, gradient in zip(
            self.model.columns, self._coefficients, np.eye(len(self._inverse)), strict=True
        ):
            yield self._create_estimate(
                "coefficient", column.name, value, gradient, self._uses_labels(column.name)
            )

    def estimate_marginal_effects(self) -> Iterator[TermEstimate]:
        total_weight = self._weights.sum()
        for contrast in self.model.iterate_contrasts():
            effect, gradient = self._differentiate_contrast(contrast)
            value = float(np.vdot(self._weights, effect) / total_weight)
            yield self._create_estimate(
                "marginal_effect",
                contrast.name,
                value,
                gradient / total_weight,
                self._uses_labels(contrast.name),
                (effect - value) / total_weight,
            )

    def _differentiate_contrast(self, contrast: Contrast) -> tuple[Floats, Floats]:
        """Return each cell's effect, and the gradient of the effects' total in the coefficients."""

        def predict_means(values: FactorValues) -> tuple[Floats, Floats]:
            mean = self._family.mean(self.model.compute_predictor(self._coefficients, values))
            slope = self._weights * self._family.variance(mean) / contrast.step
            return mean / contrast.step, self.model.sum_columns(slope, values)

        high, low = predict_means(contrast.high), predict_means(contrast.low)
        return high[0] - low[0], high[1] - low[1]

    def _create_estimate(
        self,
        quantity: str,
        term: str,
        value: float,
        gradient: Floats,
        uses_labels: bool,
        own: Floats | None = None,
    ) -> TermEstimate:
        """`gradient` is that of `value` in the coefficients, and `own` each cell's direct influence on it."""
        direction = self._inverse @ gradient
        leverage, errors = self._multiply(direction), direction @ self._score_errors
        influence = leverage * self._residual
        if own is not None:
            errors, influence = errors + self._estimate_total(own).errors, influence + own
        design = self._totals.design
        squares = np.zeros(design.node_count)
        squares[self._nodes] = np.einsum("kn,kn,kn->n", self._membership, influence, influence)
        # A coefficient's unit is arbitrary, while the interval's rounding tolerance is absolute.
        unit = float(np.sqrt(squares.max())) or 1.0
        variance = predict_total_variance(design.node_weights, squares / unit**2, design.known_fraction)
        linearized = LinearizedEstimate.from_errors(value / unit, errors / unit)
        estimate = self._intervals.estimate(quantity, linearized, None, model_design_variance=variance)
        # Cells with half the mean information or more, such as a rare category's, determine the estimate.
        is_informative = leverage**2 * self._variance >= gradient @ direction / self._weights.sum() / 2
        is_informative &= self._included
        count = is_informative[self._observed].sum() if uses_labels else is_informative.any(axis=0).sum()
        if count < MIN_ACCOUNTS and not self._intervals.is_exact:
            estimate = estimate.without_interval()
        scaled = {name: x * unit for name in ("value", "se", "low", "high") if (x := getattr(estimate, name))}
        return TermEstimate(**(asdict(estimate) | scaled), term=term)

    def _uses_labels(self, term: str) -> bool:
        """Return whether the response, or a factor of `term`, is a label variable."""
        model = self.model
        texts = [re.escape(each.expression.text) for each in model.factors if each.values.ndim == 2]
        return model.response.values.ndim == 2 or any(re.search(rf"(^|:){x}($|[:\[])", term) for x in texts)

    def _multiply(self, coefficients: Floats) -> Floats:
        return (self._design @ coefficients).reshape(self.model.shape)

    def _estimate_total(self, values: Floats) -> LinearizedEstimate:
        if self._included.shape == self._totals.weights.shape:
            return self._totals.estimate_total(values * self._included)
        padded = np.zeros(self._totals.weights.shape)
        for class_index, row in zip(self._classes, values * self._included, strict=True):
            padded[class_index][self._nodes] = row
        return self._totals.estimate_total(padded)

    def _select[Array: (Floats, Bools)](self, values: Array) -> Array:
        return values[self._classes].take(self._nodes, axis=1)

    def _check_label_counts(self) -> None:
        for factor in (each for each in (self.model.response, *self.model.factors) if each.values.ndim == 2):
            values, name = factor.values[:, 0], factor.expression.text
            if factor.levels:
                subsets = {format_term(factor, level): values == level for level in range(len(factor.levels))}
            else:
                subsets = {name: values > values.min(), f"not {name}": values == values.min()}
            for term, subset in subsets.items():
                if (count := int(subset[self._observed[0]].sum())) < MIN_ACCOUNTS:
                    raise NotEnoughDataError(
                        f"The term {term!r} has {count} drawn labels; expected at least {MIN_ACCOUNTS}. Draw "
                        "more with `favour`, or name only the other groups, as in 'y ~ group[a] + group[b]'.",
                        code="too_few_labels",
                        parameter="formula",
                        value=term,
                    )

    def _check_labelled_rows(self, response: Floats, offset: Floats, family: str) -> None:
        """Raise if the labelled accounts show collinearity or separation, which predictions would mask."""
        design = self._design[np.ravel_multi_index(self._observed, self.model.shape)]
        names = np.array([column.name for column in self.model.columns])
        uses_labels = np.array([*map(self._uses_labels, names)])
        if not uses_labels.any():
            return
        # A rare category is separated or collinear by chance. It only loses its own interval.
        is_common = np.count_nonzero(design, axis=0) >= MIN_GROUP_LABELS
        rows = ~design[:, ~is_common].any(axis=1)
        is_label_term = uses_labels & (self.model.response.values.ndim == 1)
        columns = np.array(
            [*np.flatnonzero(is_common & ~is_label_term), *np.flatnonzero(is_common & is_label_term)],
            dtype=int,
        )
        design, names = design[np.ix_(rows, columns)], names[columns].tolist()
        if len(design) < MIN_GROUP_LABELS + len(names) or not names:
            return
        kept = find_independent_columns(design)
        try:
            reject_collinear_terms(design, names, [*kept, *np.flatnonzero(~is_label_term[columns])])
            weights, kept_names = np.ones(len(design)), [names[index] for index in kept]
            fit_glm(design[:, kept], response[rows], weights, family, names=kept_names, offset=offset[rows])
        except AdjustedWalkError as error:
            # A term without labels is determined by all accounts.
            if self._uses_labels(str(error.value)):
                error.args = (
                    f"Among the {len(response):,} labelled accounts: {error} More labels may help.",
                )
                raise


def _check_response(name: str, values: Floats, family: str) -> None:
    (lower, upper), low, high = _RESPONSE_LIMITS[family], values.min(), values.max()
    if low < lower or high > upper:
        raise InputError(
            f"The {family} family needs a response from {lower:g} to {upper:g}, but {name!r} ranges from "
            f"{low:g} to {high:g}. Choose another `family`, or write a comparison such as 'I(x > 0)'.",
            code="invalid_response",
            parameter="family",
            value=family,
        )
    if low == high:
        message = f"The response {name!r} is {low:g} for every account. Choose one that varies."
        raise NotEnoughDataError(message, code="zero_variance", parameter="formula", value=name)


def _check_rank(design: Floats, weights: Floats, names: Sequence[str]) -> None:
    # The triangular factor has the same linear dependencies as the rows, and is small.
    triangle = np.empty((0, len(names)))
    for rows in iterate_chunks(len(design)):
        triangle = np.linalg.qr(np.vstack([triangle, design[rows][weights[rows] != 0]]), mode="r")
    reject_collinear_terms(triangle, names, find_independent_columns(triangle))
