"""Confidence limits for a sum of skewed terms, by Hall's transformation.

Hall (1992), On the removal of skewness by transformation, JRSS B 54(1).
"""

import numpy as np

from ..arrays import Floats


def estimate_sum_skewness(terms: Floats) -> float:
    """Return a conservative skewness of the sum of independent, centered `terms`.

    Samples that miss the tail underestimate the sum and its skewness together. The result is therefore
    the jackknife estimate, moved away from zero by its standard error.
    """
    count, scale = len(terms), np.abs(terms).max()
    if count < 3 or not scale:
        return 0.0
    centered = (terms - terms.mean()) / scale
    squares, cubes = centered**2, centered**3
    skewness = cubes.sum() / max(squares.sum(), 1e-100) ** 1.5
    # The central moments without each term.
    shift = -centered / (count - 1)
    second = squares.sum() - squares - (count - 1) * shift**2
    third = cubes.sum() - cubes - 3 * shift * second - (count - 1) * shift**3
    replicates = third / np.maximum(second, 1e-12) ** 1.5 * (1 - 1 / count) ** 0.5
    corrected = count * skewness - (count - 1) * replicates.mean()
    return float(corrected + np.sign(corrected) * np.sqrt((count - 1) * replicates.var()))


def compute_skewed_limits(value: float, se: float, quantile: float, skewness: float) -> tuple[float, float]:
    """Return `value` ± `quantile` * `se`, with the limit on the side of the long tail extended.

    The other limit is not moved inward, because the skewness is estimated with a large error.
    """
    margins = [quantile, quantile]
    if abs(skewness) > 1e-6:
        # Hall's limit is not monotone in the skewness, so take its maximum up to the estimate.
        grid = np.linspace(0, abs(skewness), 33)[1:]
        margins[int(skewness > 0)] = float((3 / grid * (1 - np.cbrt(1 - grid * (quantile + grid / 6)))).max())
    return value - se * margins[0], value + se * margins[1]
