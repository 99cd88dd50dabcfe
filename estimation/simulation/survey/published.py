"""The figures on slides 32 to 34 of Suesse and Chambers, Using Social Network Information in Survey
Estimation (2013), for a population of 1,000 and a sample of 100."""

from itertools import product

import pandas as pd

SIZE, SAMPLED, RUNS = 1000, 100, 2000

# By predictor: bias, MSE, interval length and coverage. Each has the ERGM network under CN, AR and ND,
# then the gang network. MSE and length are relative to the BLUP's, except in the BLUP's own row.
_FIGURES: dict[str, list[list[float]]] = {
    "BLUP": [
        [1.81, 2.19, 2.27, 2.14, -2.11, -1.93],
        [9390, 8739, 8736, 9421, 12330, 12315],
        [370, 382, 382, 370, 418, 418],
        [94.5, 96.2, 96.4, 94.0, 93.9, 93.4],
    ],
    "Full network": [
        [1.81, 2.50, 2.14, 2.14, -1.84, -1.83],
        [1.00, 1.10, 1.02, 1.00, 1.08, 1.01],
        [1.00, 0.99, 0.98, 1.00, 1.00, 1.27],
        [94.4, 95.0, 95.3, 94.0, 92.8, 94.1],
    ],
    "CN SS": [
        [1.96, 3.06, 2.22, 2.90, 0.93, -1.12],
        [2.28, 3.38, 1.00, 2.66, 9.57, 1.05],
        [1.54, 1.79, 0.99, 1.65, 3.07, 1.00],
        [93.5, 95.4, 95.5, 94.4, 91.8, 93.2],
    ],
    "CN SS+SR/1": [[0.92, 2.11, 2.07], [1.19, 1.39, 1.00], [1.00, 1.01, 0.99], [92.3, 92.2, 95.6]],
    "CN SS+SR/2": [
        [1.05, 2.37, 2.12, 2.10, -1.24, -1.17],
        [1.14, 1.31, 1.00, 1.01, 1.07, 1.06],
        [1.00, 1.01, 0.99, 1.00, 1.01, 1.01],
        [92.9, 92.7, 95.8, 93.7, 93.0, 93.7],
    ],
    "AR SS": [
        [0.51, 2.29, 2.08, 2.34, -1.57, -0.84],
        [2.30, 3.34, 1.01, 2.57, 8.67, 1.05],
        [1.54, 1.77, 0.99, 1.62, 2.89, 1.00],
        [94.1, 95.3, 95.4, 94.2, 92.4, 93.4],
    ],
    "AR SS+SR/1": [[1.94, 2.71, 2.08], [1.45, 1.42, 1.00], [1.10, 1.01, 0.99], [92.2, 92.2, 95.5]],
    "AR SS+SR/2": [
        [1.26, 1.27, 2.05, 2.24, -3.47, -1.15],
        [1.31, 1.30, 1.00, 1.24, 1.10, 1.06],
        [1.10, 1.01, 0.99, 1.06, 0.99, 1.00],
        [93.1, 92.8, 95.6, 93.7, 92.4, 93.4],
    ],
    "ND SS": [
        [0.78, 1.48, 2.20, 2.39, -1.54, -1.63],
        [2.30, 3.52, 1.02, 2.54, 8.79, 1.01],
        [1.59, 1.83, 0.98, 1.59, 2.93, 0.98],
        [94.8, 95.7, 95.1, 93.5, 92.3, 93.2],
    ],
    "ND SS+SR/1": [[0.80, 1.79, 2.23], [2.30, 3.48, 1.02], [1.59, 1.77, 0.97], [94.8, 94.4, 94.4]],
    "ND SS+SR/2": [
        [0.85, 1.49, 2.13, 3.09, 14.1, -1.83],
        [2.30, 3.49, 1.02, 3.14, 11.2, 1.01],
        [1.60, 1.80, 0.98, 2.01, 2.88, 1.27],
        [94.8, 95.2, 94.9, 90.1, 89.5, 94.1],
    ],
    "Standard": [
        [0.78, 1.59, 2.13, 2.98, 1.21, -1.06],
        [2.30, 3.50, 1.00, 2.87, 10.5, 1.04],
        [1.59, 1.84, 0.99, 1.72, 3.23, 1.01],
        [94.8, 96.0, 95.7, 93.8, 92.8, 93.6],
    ],
}


def load_published_figures() -> pd.DataFrame:
    """Return one row for each figure, keyed like the cells of a simulation. Coverage is a fraction."""
    rows = [
        (network, truth, predictor, measure, figure / 100 if measure == "coverage" else figure)
        for predictor, measures in _FIGURES.items()
        for measure, figures in zip(("bias", "mse", "length", "coverage"), measures, strict=True)
        for (network, truth), figure in zip(
            product(("ergm", "gang"), ("cn", "ar", "nd")), figures, strict=False
        )
    ]
    return pd.DataFrame(rows, columns=["network", "truth", "predictor", "measure", "published"])
