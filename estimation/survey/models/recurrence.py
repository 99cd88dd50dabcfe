"""The compiled step of a three-term recurrence in a sparse matrix, for many columns at once."""

import numba

from ...arrays import Floats, Ints


@numba.njit(cache=True, fastmath=True)
def advance_recurrence(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    factor: float,
    out_factor: float,
    current: Floats,
    out: Floats,
) -> None:
    """Set `out = factor * W @ current + out_factor * out`, with the CSR loop unrolled by four."""
    width = out.shape[1]
    for row_index in range(len(out)):
        row = out[row_index]
        for column in range(width):
            row[column] *= out_factor
        tie, end = indptr[row_index], indptr[row_index + 1]
        while tie + 4 <= end:
            a, b = current[indices[tie]], current[indices[tie + 1]]
            c, d = current[indices[tie + 2]], current[indices[tie + 3]]
            wa, wb = factor * weights[tie], factor * weights[tie + 1]
            wc, wd = factor * weights[tie + 2], factor * weights[tie + 3]
            for column in range(width):
                row[column] += wa * a[column] + wb * b[column] + wc * c[column] + wd * d[column]
            tie += 4
        for last in range(tie, end):
            a, wa = current[indices[last]], factor * weights[last]
            for column in range(width):
                row[column] += wa * a[column]
