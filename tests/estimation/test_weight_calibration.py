import numpy as np
import pytest

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.inference.calibration import calibrate_weights


def test_calibration_to_category_shares_is_poststratification():
    rng = np.random.default_rng(0)
    categories, weights, shares = (
        rng.integers(3, size=40),
        rng.uniform(1, 9, (2, 40)),
        np.array([0.5, 0.3, 0.2]),
    )
    calibrated = calibrate_weights(weights, np.eye(3)[categories, 1:], shares[1:])
    for row, actual in zip(weights, calibrated, strict=True):
        assert actual == pytest.approx(row * (row.sum() * shares / np.bincount(categories, row))[categories])


def test_contradictory_means_of_collinear_columns_are_rejected():
    columns = np.eye(2)[np.arange(10) % 2]
    assert calibrate_weights(np.ones(10), columns, np.array([0.3, 0.7])) @ columns == pytest.approx([3, 7])
    with pytest.raises(InputError, match="collinear"):
        calibrate_weights(np.ones(10), columns, np.array([0.3, 0.6]))
