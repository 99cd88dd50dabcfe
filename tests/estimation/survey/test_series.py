import numpy as np
import pytest
from scipy.sparse import csr_array

from adjustedwalk.estimation.survey import ties as tie_module
from adjustedwalk.estimation.survey.models import series
from adjustedwalk.estimation.survey.models.series import InverseExpansion, solve_undirected
from adjustedwalk.estimation.survey.ties import TieMatrix
from benchmarks.survey_dense import normalize_rows

from .cases import build_small_case


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_conjugate_gradients_match_dense_solve(width, transposed):
    _, ties, _ = build_small_case(weighted=True)
    columns, matrix = (
        np.random.default_rng(0).normal(size=(70, width)),
        np.eye(70) - 0.9 * normalize_rows(ties),
    )
    actual = solve_undirected(TieMatrix(csr_array(ties)), 0.9, columns, 1e-11, transposed=transposed)
    assert actual == pytest.approx(np.linalg.solve(matrix.T if transposed else matrix, columns))


@pytest.mark.parametrize(("tie_scale", "column_scale"), [(1, 1), (1e90, 1e60), (1e-90, 1e-60), (1, 0)])
def test_coarse_solve_meets_its_tolerance_outside_the_range_of_float32(tie_scale, column_scale):
    _, ties, _ = build_small_case(weighted=True)
    columns = np.random.default_rng(0).normal(size=(70, 1))
    expected = column_scale * np.linalg.solve(np.eye(70) - 0.5 * normalize_rows(ties), columns)
    actual = solve_undirected(TieMatrix(csr_array(tie_scale * ties)), 0.5, column_scale * columns, 1e-4)
    assert np.linalg.norm(actual - expected) <= 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("directed", [False, True])
def test_banded_series_matches_dense_solve(directed, monkeypatch):
    for module in (series, tie_module):
        monkeypatch.setattr(module, "BAND_SIZE", 16)
    _, ties, _ = build_small_case(weighted=True, directed=directed)
    ties[:2], ties[:, :2] = 0, 0
    # The intercept and the isolates' indicator take the shortcut for constant vectors.
    columns = np.column_stack([np.ones(70), np.arange(70) < 2, np.random.default_rng(0).normal(size=70)])
    expansion = InverseExpansion(chebyshev=not directed, tolerance=1e-12)
    actual = expansion.apply_inverse(TieMatrix(csr_array(ties)).averaging, 0.7, columns)
    assert actual == pytest.approx(np.linalg.solve(np.eye(70) - 0.7 * normalize_rows(ties), columns))
