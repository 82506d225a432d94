"""One Student-t that learns record by record, inside a key's state.

With k observed fields, z = (x − mean) / scale, scatter S, δ² = zᵀ S⁻¹ z and ν = DOF:

    log p(x) = peak_k − ½ log det S − Σ log scale − (ν + k) / 2 · log(1 + δ² / ν)
    mean += a · u · (x − mean),   S ← (1 − b) · S + b · u · z zᵀ,   u = (ν + k) / (ν + δ²)

The steps a and b fall as one over the count, down to the member's rates. At a rate of 1 the mean
is the last record. For scoring, S has its correlations shrunk and a floor added to its diagonal.

A member holds the records that it has learned; each field's count, mean and scale; then the scatter
of the scaled fields, as the upper triangle of each block, row after row. A field's scale is a
clipped standard deviation. The scatter is learned by online EM, which fills in missing fields.

`factorise` copies a member to its part of the scratch array, where `measure` and `learn` read it.
Loops take 8 fields at a time.
"""

import math
from typing import Any

from anydensity._jit.arrays import Floats
from anydensity._jit.decorators import inlined, subroutine
from anydensity._jit.logs import log_product
from anydensity._jit.simd.floats import exponent, mantissa
from anydensity._jit.simd.masks import between, bits, larger, smaller, store_where, where
from anydensity._jit.simd.vectors import DOUBLE_LANES as LANES
from anydensity._jit.simd.vectors import (
    fma,
    lane,
    load,
    lowest_bit,
    root,
    splat_double,
    store,
    total,
)
from anydensity._sequence import work as w
from anydensity._sequence.layout import RING_SIZE

DOF = 4.0
SPREAD = 1.2  # the standard deviation of Gaussian values, over the scale that this t gives them
RIDGE = 1e-10
FARTHEST = 1e60  # scales; a square of this cannot overflow
_CLIP = 25.0
_SETTLED = 64  # values after which a field's scale is only a unit for the scatter


@inlined
def shrinkage(learned: float, group: int) -> float:
    """How far correlations are pulled to 0. It fades faster than their noise does."""
    return min(1.0, 2 * group / ((learned + 1) * math.sqrt(learned + 1)))


@inlined
def cell(a: int, b: int, group: int) -> int:
    """The place of row `a`, column `b` ≥ `a`, in an upper triangle."""
    return a * group - (a * (a + 1) >> 1) + b


@inlined
def _gaps(x: Floats, size: int) -> int:
    """A bit for each missing field of a block."""
    gaps = 0
    for q in range(0, size, LANES):
        values = load(x, q)
        gaps |= bits((values != values) & between(0, size - q)) << q
    return gaps


@inlined
def _eliminate(vector: Any, factors: Floats, amounts: Floats, stride: int, count: int) -> Any:
    """Add `count` rows of `factors` to a vector, in `amounts` that lie `stride` apart."""
    for o in range(count):
        vector = fma(load(factors, o * w.STRIDE), amounts[o * stride], vector)
    return vector


@inlined
def _mirror(vector: Any, scatter: Floats, columns: int, p: int, q: int, group: int) -> Any:
    """Fill in those `columns` of row `p` that lie below the diagonal, in its vector from `q`."""
    while columns:
        o, columns = lowest_bit(columns), columns & (columns - 1)
        vector = where(between(o - q, o - q + 1), scatter[cell(o, p, group)], vector)
    return vector


@subroutine
def factorise(
    members: Floats, count: int, size: int, d: int, group: int, x: Floats, floor: Floats,
    parts: Floats,
) -> None:  # fmt: skip
    """Eliminate the observed fields from the scatters of `count` members of this `size`.

    It writes `parts`. `x` and the minimum scales `floor` are [d].
    Each pivot waits for the one before, so the members take turns.
    """
    length = w.SCATTER + d * w.STRIDE
    for m in range(count):
        member, part = members[m * size :], parts[m * length :]
        part[w.KEEP] = 1 - shrinkage(member[0], group)
        for j in range(0, d, LANES):
            unit = larger(load(member, 1 + 2 * d + j), load(floor, j))
            scaling = 1.0 / unit
            ratio = load(floor, j) * scaling
            store(part, w.COUNT + j, load(member, 1 + j))
            store(part, w.MEAN + j, load(member, 1 + d + j))
            store(part, w.UNIT + j, unit)
            store(part, w.SCALING + j, scaling)
            store(part, w.ADDED + j, fma(ratio, ratio, RIDGE))
    block, first = members[1 + 3 * d :], 0
    while first < d:
        n = smaller(group, d - first)
        gaps = _gaps(x[first:], n)
        for below in range(2 if gaps else 1):  # missing columns go on below the diagonal
            for q in range(0, n, LANES):
                if below and not gaps >> q & 255:
                    continue
                values, inside = load(x, first + q), between(0, n - q)
                seen, end = (values == values) & inside, smaller(q + LANES, n)
                for p in range(end if below else 0, n if below else end):
                    earlier, sign = gaps & ((1 << p) - 1) & (255 << q), (gaps >> p & 1) - 1.0
                    diagonal = between(p - q, p - q + 1)
                    later = inside ^ (seen & between(0, p - q + 1))
                    scatter, part = block, parts
                    for _ in range(count):
                        rows = part[w.SCATTER + first * w.STRIDE :]
                        row, raw = rows[p * w.STRIDE :], load(scatter, cell(p, q, group))
                        store(row, w.RAW + q, raw)
                        if earlier:
                            raw = _mirror(raw, scatter, earlier, p, q, group)
                        left = where(diagonal, raw + part[w.ADDED + first + p], raw * part[w.KEEP])
                        left = _eliminate(
                            left, rows[w.FACTOR + q :], rows[w.LEFT + p :], w.STRIDE, p
                        )
                        store(row, w.LEFT + q, left)
                        inverse = part[w.PIVOT + first + p] = sign / larger(row[w.LEFT + p], RIDGE)
                        store(row, w.FACTOR + q, where(later, left * inverse, 0.0))
                        scatter, part = scatter[size:], part[length:]
        block, first = block[cell(group, group, group) :], first + group
    for m in range(count):
        part, fractions, powers = parts[m * length :], splat_double(1), splat_double(0)
        for j in range(0, d, LANES):
            seen = load(x, j) == load(x, j)
            inverses = 0.0 - where(seen, load(part, w.PIVOT + j), 0.0)
            store(part, w.PIVOT + j, inverses)
            height = where(seen, load(part, w.SCALING + j) * root(inverses), 1.0)
            fractions, powers = fractions * mantissa(height), powers + exponent(height)
        part[w.VOLUME] = -log_product(fractions, powers)


@inlined
def measure(d: int, group: int, x: Floats, part: Floats) -> float:
    """δ² over the observed fields of `x` [d]. It leaves z and its residuals in `part`."""
    for j in range(0, d, LANES):
        values = load(x, j)
        z = (values - load(part, w.MEAN + j)) * load(part, w.SCALING + j)
        store(part, w.Z + j, where(values == values, smaller(larger(z, -FARTHEST), FARTHEST), 0.0))
    squares, first = splat_double(0), 0
    while first < d:
        n, rows = smaller(group, d - first), part[w.SCATTER + w.FACTOR + first * w.STRIDE :]
        for q in range(0, n, LANES):
            rest = _eliminate(load(part, w.Z + first + q), rows[q:], part[w.REST + first :], 1, q)
            for p in range(LANES - 1):
                if q + p + 1 < n:
                    rest = fma(load(rows, (q + p) * w.STRIDE + q), lane(rest, p), rest)
            store(part, w.REST + first + q, rest)
            weighted = rest * load(part, w.PIVOT + first + q)
            squares = where(between(0, n - q), fma(weighted, rest, squares), squares)
        first += group
    return float(total(squares))


@inlined
def alone(d: int, part: Floats) -> float:
    """Σ log(1 + z² / ν) over the fields just measured."""
    fractions, powers = splat_double(1), splat_double(0)
    for j in range(0, d, LANES):
        z = load(part, w.Z + j)
        term = fma(z * (1 / DOF), z, 1.0)
        fractions, powers = fractions * mantissa(term), powers + exponent(term)
    return log_product(fractions, powers)


@subroutine
def learn(
    member: Floats, d: int, group: int, x: Floats, k: int, level_rate: float, spread_rate: float,
    part: Floats,
) -> bool:  # fmt: skip
    """Update `member` with the `k` fields just measured. The rates are its minimum steps.

    Returns whether a field has had so few values that `initialisation.recentre` is due.
    """
    weight, young = (DOF + k) / (DOF + part[w.DISTANCE]), 0
    member[0] += 1
    step = larger(1 / (member[0] + 2), spread_rate)
    for j in range(0, d, LANES):
        values, z, unit = load(x, j), load(part, w.Z + j), load(part, w.UNIT + j)
        seen, count = values == values, load(part, w.COUNT + j) + 1.0
        share = 1.0 / count
        pull = smaller(larger(share, level_rate) * weight, 1.0)
        moved = fma(pull * z, unit, load(part, w.MEAN + j))
        growth = root(fma(larger(share, spread_rate), smaller(z * z, _CLIP) - 1.0, 1.0))
        store_where(member, 1 + j, seen, count)
        store_where(member, 1 + d + j, seen, moved if level_rate < 1 else values)
        store_where(member, 1 + 2 * d + j, seen, unit * growth)
        rescale = where(seen & (count > _SETTLED), 1.0 / growth, 1.0)
        store(part, w.RESCALE + j, rescale)
        store(part, w.PUSH + j, z * rescale)
        young |= bits(seen & (count <= RING_SIZE))
    block, first = member[1 + 3 * d :], 0
    while first < d:
        n, mine = smaller(group, d - first), part[first:]
        gaps, rows = _gaps(x[first:], n), part[w.SCATTER + first * w.STRIDE :]
        for q in range(0, n, LANES):
            values, inside, push = load(x, first + q), between(0, n - q), load(mine, w.PUSH + q)
            missing = (values != values) & inside
            if bits(missing):  # they take their expected values
                rest = _eliminate(splat_double(0), rows[w.FACTOR + q :], mine[w.REST :], 1, n)
                push = where(missing, 0.0 - rest, push)
                store(mine, w.PUSH + q, push)
            kept, push = load(mine, w.RESCALE + q) * (1 - step), push * (step * weight)
            for p in range(smaller(q + LANES, n)):
                row = rows[p * w.STRIDE :]
                new = fma(load(row, w.RAW + q), kept * mine[w.RESCALE + p], push * mine[w.PUSH + p])
                if gaps >> p & 1 and bits(missing):  # and add their scatter given the others
                    later = row[w.STRIDE :]
                    unsure = _eliminate(
                        load(row, w.LEFT + q), later[w.FACTOR + q :], later[w.LEFT + p :],
                        w.STRIDE, n - p - 1,
                    )  # fmt: skip
                    bounded = smaller(unsure, new / (1 - step))
                    unsure = where(between(p - q, p - q + 1), bounded, unsure)
                    new = where(missing, fma(unsure, step, new), new)
                store_where(block, cell(p, q, group), inside & between(p - q, LANES), new)
        block, first = block[cell(group, group, group) :], first + group
    return young != 0
