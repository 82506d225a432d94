"""The E-step for a record that lacks some numeric fields.

With whitener W and the missing set M, the observed fields' Mahalanobis distance is the least
|W·(z − mean)|² over the missing values. The minimiser is their conditional mean, and the inverse
of G = W[:, M]ᵀ W[:, M] is their conditional covariance.
"""

import math

import numpy as np

from anydensity._densities.mixture.mstep import invert_lower
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.decorators import borrowing_inlined, kernel, subroutine
from anydensity._jit.simd.vectors import (
    DOUBLE_LANES,
    fma,
    get,
    load,
    load_singles,
    put,
    splat_double,
    store,
    total,
)


@borrowing_inlined
def _dot(columns: Floats, a: int, b: int, n: int) -> float:
    """Of the n numbers at `a` and at `b`, which are padded with zeros to whole vectors."""
    dot = splat_double(0.0)
    for i in range(0, n, DOUBLE_LANES):
        dot = fma(load(columns, a + i), load(columns, b + i), dot)
    return total(dot)  # type: ignore[no-any-return]


@borrowing_inlined
def _project_out(columns: Floats, a: int, unit: int, n: int) -> float:
    """Take from the n numbers at `a` their part along those at `unit`, and return its length."""
    dot = _dot(columns, a, unit, n)
    for i in range(0, n, DOUBLE_LANES):
        store(columns, a + i, fma(load(columns, unit + i), -dot, load(columns, a + i)))
    return dot


@subroutine
def marginalise(
    whitener: Singles, c: int, group: int, residual: Floats, scratch: Floats, missing: Ints,
    second: Floats, weight: float,
) -> tuple[float, float]:  # fmt: skip
    """Marginalise the NaNs of `residual` = z − mean [p] under component c.

    Returns the observed fields' squared distance, and what to add to the whitener's log det.
    `residual` is written. Where `weight` is not 0, its NaNs become their conditional means, and
    `weight` times their conditional covariance is added to `second[c]`.
    `scratch` [3, h + 2, h] and `missing` [h] are scratch.
    """
    d, h = whitener.shape[1:]
    gram, inverse, columns = scratch[0], scratch[1], scratch[2]
    rest, along = h * h, (h + 1) * h  # the last two rows of `columns`
    distance = log_det = 0.0
    for low in range(0, d, group):
        n, m, block = min(group, d - low), 0, (c * d + low) * h
        for i in range(n):
            if get(residual, low + i) != get(residual, low + i):
                put(residual, low + i, 0.0)
                put(missing, m, i)
                m += 1
        last = (n - 1) // DOUBLE_LANES * DOUBLE_LANES  # the vector that holds the padding
        store(columns, rest + last, 0.0)
        for i in range(n):
            y = splat_double(0.0)
            for j in range(0, i + 1, DOUBLE_LANES):  # the whitener is 0 above its diagonal
                y = fma(load_singles(whitener, block + i * h + j), load(residual, low + j), y)
            put(columns, rest + i, total(y))
        # Gram-Schmidt on W[:, M] leaves the residual in `rest`, and G's factor in `gram`.
        for a in range(m):
            store(columns, a * h + last, 0.0)
            for i in range(n):
                put(columns, a * h + i, get(whitener, block + i * h + get(missing, a)))
            for b in range(a):
                put(gram, a * h + b, _project_out(columns, a * h, b * h, n))
            length = math.sqrt(_dot(columns, a * h, a * h, n))
            for i in range(0, n, DOUBLE_LANES):
                store(columns, a * h + i, load(columns, a * h + i) * (1 / length))
            put(gram, a * h + a, length)
            put(columns, along + a, _project_out(columns, rest, a * h, n))
            log_det -= math.log(length)
        distance += _dot(columns, rest, rest, n)
        if weight != 0:
            invert_lower(gram, m, inverse)
            for a in range(m):
                field = get(missing, a)
                for t in range(a, m):
                    entry = get(inverse, t * h + a)
                    value = get(residual, low + field) - entry * get(columns, along + t)
                    put(residual, low + field, value)
                    for b in range(a + 1):
                        cell = block + field * h + get(missing, b)
                        moment = get(second, cell) + weight * entry * get(inverse, t * h + b)
                        put(second, cell, moment)
    return distance, log_det


@kernel
def regress(whitener: Singles, group: int, mean: Floats, z: Floats, places: Ints) -> Floats:
    """For rows `z` [n, d] that each lack field `places[row]`, and each component: that field's
    conditional mean and variance, and the observed fields' squared distance. Gives [3, n, k].
    """
    k, d, h = whitener.shape
    out, residual, second = np.empty((3, len(z), k)), np.zeros(mean.shape[1]), np.zeros((k, d, h))
    scratch, missing = np.empty((3, h + 2, h)), np.empty(h, np.int64)
    for row in range(len(z)):
        j = places[row]
        for c in range(k):
            for i in range(d):
                residual[i] = z[row, i] - mean[c, i]
            second[c, j, j % group] = 0.0
            distance, _ = marginalise(whitener, c, group, residual, scratch, missing, second, 1.0)
            out[2, row, c] = distance
            out[0, row, c], out[1, row, c] = mean[c, j] + residual[j], second[c, j, j % group]
    return out
