"""What a key usually does: its categories, and how often it arrives.

Categorical fields are independent. With n_c of its n records in code c, one of V codes:

    p(c) = (n_c + ½/V) / (n + ½)
"""

import numpy as np

from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.decorators import inlined, subroutine
from anydensity._jit.logs import log
from anydensity._jit.simd.masks import larger, smaller
from anydensity._jit.simd.vectors import put
from anydensity._sequence.layout import ARRIVALS, GAP, LAST_SEEN, LONGEST_GAP, SILENT

_SPANS = 5
_PRIOR = 0.5  # records' worth of uniform categories


def category_shares(counts: Singles) -> Floats:
    """Probabilities [V] from a field's `counts` [1 + V]: their total, then each code's."""
    shares: Floats = counts[1:].astype(float) + _PRIOR / (len(counts) - 1)
    return shares / (float(counts[0]) + _PRIOR)


@inlined
def category_share(counts: Singles, size: int, code: float) -> float:
    """One of those, in a kernel."""
    return float((counts[1 + np.int64(code)] + _PRIOR / size) / (counts[0] + _PRIOR))


@inlined
def categories_logpdf(counts: Singles, sizes: Ints, fields: int, codes: Floats) -> float:
    """Σ log p over the observed `codes` [fields]. `counts` holds one field's after another."""
    total, share = 0.0, 1.0
    for c in range(fields):
        if codes[c] == codes[c]:
            share *= category_share(counts, sizes[c], codes[c])
        if share < 1e-200 or c == fields - 1:
            total, share = total + log(share), 1.0
        counts = counts[sizes[c] + 1 :]
    return total


@inlined
def note_category(counts: Singles, size: int, code: float, times: float, limit: float) -> None:
    """Add a `code` so many `times` to a field's `counts`, which are halved past `limit`."""
    counts[0] += times
    counts[1 + np.int64(code)] += times
    for cell in range(1 + size if counts[0] > smaller(limit, 2.0**20) else 0):
        put(counts, cell, counts[cell] / 2)


@inlined
def note_arrival(state: Floats, now: float) -> None:
    """Note how many of the feed's records have passed since the key's last."""
    if state[ARRIVALS]:
        gap = now - state[LAST_SEEN]
        if state[SILENT]:  # it may have been an outage, so the wait for the next only doubles
            gap = smaller(gap, larger(larger(2 * state[LONGEST_GAP], 8 * state[GAP]), 128))
        else:
            state[GAP] += (gap - state[GAP]) / smaller(state[ARRIVALS], 64)
        state[LONGEST_GAP] = larger(0.999 * state[LONGEST_GAP], gap)
    state[LAST_SEEN], state[SILENT] = now, 0.0
    state[ARRIVALS] += 1


@subroutine
def note_time(clock: Floats, time: float, longest: int) -> None:
    """Keep in `clock[0]` the seconds between records, or 0 while that is unknown.

    It is the median over the last five spans of about `longest` records at most, each of which
    ends where the time moves. A wrong time spoils two of them, one upward and one downward, and
    an outage spoils one.
    """
    count, began, began_at, spans = clock[1] + 1, clock[2], clock[3], clock[4:]
    repeated = time == spans[_SPANS]
    clock[1], spans[_SPANS] = count, time
    if count > 1 and (repeated or count - began < smaller(count / 16, longest)):
        return
    clock[2], clock[3] = count, time
    for i in range(_SPANS - 1):
        spans[i] = spans[i + 1]
    spans[_SPANS - 1] = (time - began_at) / (count - began) if began else 0.0
    for i in range(_SPANS):
        below = above = 0
        for k in range(_SPANS):
            below += spans[k] < spans[i]
            above += spans[k] > spans[i]
        if larger(below, above) <= _SPANS // 2 and spans[i] > 0:
            clock[0] = spans[i]
