"""The compiled step of sparse fusion."""

import numpy as np

from specclust_dask.blocks.jit import kernel


@kernel
def strongest_products(
    left_starts: np.ndarray,
    left_columns: np.ndarray,
    left_values: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    best_values: np.ndarray,
    best_columns: np.ndarray,
) -> None:
    """The largest entries in each row of a product of non-negative CSR matrices, descending.

    `sums` and `touched` are scratch, one longer than a row. `sums` and the results start as zeros.
    """
    last = best_values.shape[1] - 1
    for row in range(len(best_values)):
        count = 0
        for entry in range(left_starts[row], left_starts[row + 1]):
            middle, weight = left_columns[entry], left_values[entry]
            for other in range(starts[middle], starts[middle + 1]):
                column, term = columns[other], weight * values[other]
                touched[count] = column
                count += (sums[column] == 0) & (term > 0)
                sums[column] += term
        for item in range(count):
            column = touched[item]
            value, place = sums[column], last
            sums[column] = 0
            if value > best_values[row, last]:
                while place > 0 and value > best_values[row, place - 1]:
                    best_values[row, place] = best_values[row, place - 1]
                    best_columns[row, place] = best_columns[row, place - 1]
                    place -= 1
                best_values[row, place], best_columns[row, place] = value, column
