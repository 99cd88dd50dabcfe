"""Calibration of sampling weights to known population means.

Deville and Särndal (1992), Calibration estimators in survey sampling, JASA 87(418), with the linear distance.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Floats
from ..errors import InputError


def calibrate_weights(weights: Floats, columns: Floats, means: Floats) -> Floats:
    """Return the weights nearest to `weights` under which `columns` have the given `means`.

    Args:
        weights: Shape (units,) or (replicates, units). Each row keeps its sum, and may get negative weights.
        columns: Shape (units, terms). Each column varies.
        means: Shape (terms,).

    Raises:
        InputError: `columns` are collinear, and `means` contradict that.
    """
    if not len(means):
        return weights
    deviations = (columns - means) / np.ptp(columns, axis=0)
    calibrated = np.array(weights, dtype=float, ndmin=2)
    for row in calibrated:
        shares = row / row.sum()
        centered = deviations - shares @ deviations
        multipliers = np.linalg.lstsq(centered.T @ (centered * shares[:, None]), -shares @ deviations)[0]
        row *= 1 + centered @ multipliers
    # Only the full sample is checked: a replicate can lack a rare category.
    if np.abs(calibrated[0] @ deviations).max() > 1e-4 * calibrated[0].sum():
        raise InputError(
            "No weights reproduce all the known means, because their terms are collinear in the sample and "
            "the values disagree. Correct the values, or omit one term.",
            code="inconsistent_means",
            parameter="means",
            value=means.tolist(),
        )
    return calibrated.reshape(weights.shape)


def select_calibration_columns(matrix: Floats, names: Sequence[str], means: Mapping[str, float]) -> Floats:
    """Return the columns of `matrix` that `means` names, in its order.

    Raises:
        InputError: A term is not in `names`, or its mean lies outside the sampled values.
    """
    for term, mean in means.items():
        if term not in names or term == "Intercept":
            available = ", ".join(repr(name) for name in names if name != "Intercept") or "none"
            message = f"A mean or total is given for {term!r}, but the model's terms are {available}."
            raise InputError(message, code="unknown_term", parameter="means", value=term)
        if not (column := matrix[:, names.index(term)]).min() < mean < column.max():
            raise InputError(
                f"The known mean of {term!r}, {mean:g}, lies outside the sampled values "
                f"({column.min():g} to {column.max():g}). Check its unit.",
                code="out_of_range",
                parameter="means",
                value=mean,
            )
    return matrix[:, [names.index(term) for term in means]]
