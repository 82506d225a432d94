"""The loop that scores and counts records on a forest. `Counts` describes its arrays."""

from typing import NamedTuple

from anydensity._densities.grid.axes import Cells
from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.bundles import no_inline
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel, inlined, subroutine
from anydensity._jit.simd.floats import precise_log
from anydensity._jit.simd.masks import between, load_where, store_where
from anydensity._jit.simd.pointers import pointer
from anydensity._jit.simd.vectors import DOUBLE_LANES, fused, get, load, maximum, put, store

CONTEXT_PRIOR = 4.0  # Pseudo-counts in each context, spread as the field's marginal.
_RESCALE = 2.0**64
_RUN = 512  # Rows that go through a field together.
# Scratch holds their units, then what each counts for, then its probability so far.
_WEIGHTS, _CHANCES, _EACH = (part * (_RUN + DOUBLE_LANES) for part in (1, 2, 3))
_MAX_EVIDENCE = 2**17  # Cells, for the rows of a run that has missing fields.
_FAINT = 1e-6  # Evidence is scaled up once its sum is below this.
_MAX_FACTORS = 12  # Fields whose probabilities multiply without underflow.

# The columns of the layout: a field's parent, its sizes, and where its part of each array starts.
PARENT, CELLS, GROUPS, CONTEXTS, AT_CELL, AT_CONTEXT, AT_MARGIN, AT_TABLE = range(8)


class Forest(NamedTuple):
    """The arrays of `Counts`, and the offsets and priors that it derives from them."""

    layout: Ints  # [width, 8]
    order: Ints  # parents first
    groups: Ints
    contexts: Ints
    priors: Floats  # like `margins`: pseudo-counts
    margins: Floats
    tables: Floats
    unit: Floats  # [1]
    group_offsets: Ints  # like `groups`: how far each lies before the total of all groups
    context_totals: Ints  # like `contexts`: where each one's total is in `tables`


@borrowing_inlined
def _smoothed(margins: Floats, priors: Floats, unit: float, at: int) -> float:
    return float(get(margins, at) + get(priors, at) * unit)


@borrowing_inlined
def _message(
    j: int,
    cell: int,
    above: int,
    layout: Ints,
    groups: Ints,
    contexts: Ints,
    priors: Floats,
    margins: Floats,
    tables: Floats,
    unit: float,
    evidence: Floats,
    scratch: Floats,
    first_child: bool,
) -> float:
    """P(what is observed at and below field j | its parent's cell `above`), where one cell is −1.

    If the parent is missing, this multiplies its `evidence` instead, and returns any factor that
    was taken out to keep it from underflow.
    """
    size, across, at_cell = layout[j, CELLS], layout[j, GROUPS], layout[j, AT_CELL]
    at_margin, at_context = layout[j, AT_MARGIN], layout[j, AT_CONTEXT]
    by_group, by_context = scratch, scratch[len(groups) :]  # the probability given each
    first = groups[at_cell + cell] if cell >= 0 else 0
    stop = first + 1 if cell >= 0 else across
    for group in range(first, stop):
        put(by_group, group, 0.0)
    marginal = 0.0
    for c in range(max(cell, 0), cell + 1 if cell >= 0 else size):
        below, group = get(evidence, at_cell + c) if cell < 0 else 1.0, get(groups, at_cell + c)
        mass = _smoothed(margins, priors, unit, at_margin + c) * below
        put(by_group, group, get(by_group, group) + mass)
        marginal += mass
    marginal /= _smoothed(margins, priors, unit, at_margin + size + across)
    for group in range(first, stop):
        in_group = _smoothed(margins, priors, unit, at_margin + size + group)
        put(by_group, group, get(by_group, group) / in_group)
    pseudo = CONTEXT_PRIOR * unit
    low = get(contexts, at_context + above) if above >= 0 else 0
    for context in range(low, low + 1 if above >= 0 else layout[j, CONTEXTS]):
        row = layout[j, AT_TABLE] + context * (across + 1)
        chance = pseudo * marginal
        for group in range(first, stop):
            chance = fused(get(tables, row + group), get(by_group, group), chance)
        put(by_context, context, chance / (get(tables, row + across) + pseudo))
    if above >= 0:
        return float(get(by_context, low))
    at, size, peak = layout[layout[j, PARENT], AT_CELL], layout[layout[j, PARENT], CELLS], 0.0
    for c in range(size):
        chance = get(by_context, get(contexts, at_context + c))
        chance *= 1.0 if first_child else get(evidence, at + c)
        put(evidence, at + c, chance)
        peak += chance
    if peak >= _FAINT:
        return 1.0
    for c in range(size):
        put(evidence, at + c, get(evidence, at + c) / peak)
    return peak


class _Field(NamedTuple):
    """Where a field's numbers begin. Groups are reached backward, from the total after them."""

    own: Cells
    parents: Cells
    group_offsets: Ints
    context_totals: Ints
    by_cell: Floats
    by_group: Floats
    group_priors: Floats
    tables: Floats
    cell_prior: float


@borrowing_inlined
def _field(j: int, cells: Cells, start: int, forest: Forest) -> _Field:
    row, stride = pointer(forest.layout, j * forest.layout.shape[1]), cells.shape[1]
    at_total = row[AT_MARGIN] + row[CELLS] + row[GROUPS]
    return _Field(
        pointer(cells, j * stride + start), pointer(cells, row[PARENT] * stride + start),
        pointer(forest.group_offsets, row[AT_CELL]),
        pointer(forest.context_totals, row[AT_CONTEXT]),
        pointer(forest.margins, row[AT_MARGIN]), pointer(forest.margins, at_total),
        pointer(forest.priors, at_total), pointer(forest.tables, 0),
        get(forest.priors, row[AT_MARGIN]),
    )  # fmt: skip


@borrowing_inlined
def _step_root(it: _Field, i: int, count: int, per_row: Floats, counting: bool) -> int:
    """From row i, multiply the chances in `per_row` by a root's, and count the rows if asked.

    Returns the first of the `count` rows that lacks the field.
    """
    counted, prior = it.by_group[0], it.group_priors[0]
    while i < count and it.own[i] >= 0:
        cell, unit, weight = it.own[i], per_row[i], per_row[_WEIGHTS + i]
        chance = fused(it.cell_prior, unit, it.by_cell[cell]) / fused(prior, unit, counted)
        put(per_row, _CHANCES + i, per_row[_CHANCES + i] * chance)
        if counting:
            counted += weight
            it.by_cell[cell] += weight
            it.by_group[it.group_offsets[cell]] += weight
        i += 1
    if counting:
        it.by_group[0] = counted
    return i


@borrowing_inlined
def _step_child(it: _Field, i: int, count: int, per_row: Floats, counting: bool) -> int:
    """The same for any other field, in rows that hold its parent too."""
    counted, prior = it.by_group[0], it.group_priors[0]
    while i < count and (it.own[i] | it.parents[i]) >= 0:
        cell, row = it.own[i], it.tables[it.context_totals[it.parents[i]] :]
        group, unit = it.group_offsets[cell], per_row[i]
        in_cell, in_group = it.by_cell[cell], it.by_group[group]
        in_pair, in_context = row[group], row[0]
        total, smoothed = fused(prior, unit, counted), fused(it.group_priors[group], unit, in_group)
        if counting:
            weight = per_row[_WEIGHTS + i]
            counted += weight
            it.by_cell[cell], it.by_group[group] = in_cell + weight, in_group + weight
            row[group], row[0] = in_pair + weight, in_context + weight
        pseudo = CONTEXT_PRIOR * unit
        chance = fused(in_pair, total, pseudo * smoothed) * fused(it.cell_prior, unit, in_cell)
        chance /= (in_context + pseudo) * total * smoothed
        put(per_row, _CHANCES + i, per_row[_CHANCES + i] * chance)
        i += 1
    if counting:
        it.by_group[0] = counted
    return i


@subroutine
def _learn_child(it: _Field, i: int, count: int, per_row: Floats) -> int:
    no_inline()
    return _step_child(it, i, count, per_row, True)


@borrowing_inlined
def _step(it: _Field, root: bool, i: int, count: int, per_row: Floats, counting: bool) -> int:
    if root:
        return _step_root(it, i, count, per_row, counting)
    if counting:
        return _learn_child(it, i, count, per_row)
    return _step_child(it, i, count, per_row, False)


@borrowing_inlined
def _flush_logs(chances: Floats, logs: Floats, start: int, count: int) -> None:
    """Move the logs of the rows' chances to `logs`, and leave 1."""
    for i in range(0, count, DOUBLE_LANES):
        inside, more = between(0, count - i), precise_log(maximum(load(chances, i), 1e-300))
        store_where(logs, start + i, inside, load_where(logs, start + i, inside, 0.0) + more)
        store(chances, i, 1.0)


@subroutine
def _advance_units(per_row: Floats, unit: float, growth: float, limit: int) -> tuple[int, float]:
    """Write rows' units and weights, until a rescaling is due. Returns how many, and the unit."""
    no_inline()
    for i in range(limit):
        put(per_row, i, unit)
        unit = per_row[_WEIGHTS + i] = unit * growth
        if unit > _RESCALE:
            return i + 1, unit
    return limit, unit


@inlined
def _gapped_run(forest: Forest, n: int) -> int:
    """How many of n rows go together where some lack a field. Each has its own evidence."""
    return max(min(_MAX_EVIDENCE // len(forest.groups), _RUN, n), 1)


@inlined
def scratch_size(forest: Forest, n: int) -> int:
    cells = len(forest.groups)
    return _gapped_run(forest, n) * (cells + len(forest.order)) + 2 * cells + _EACH


@borrowing_kernel
def sweep(
    cells: Cells, any_missing: bool, logs: Floats, weights: Floats, forest: Forest, growth: float,
    evidence: Floats,
) -> None:  # fmt: skip
    """Add each row's score to `logs` [n], and count it unless `growth` is 0.

    `cells` is [width, n or more], and holds no −1 unless `any_missing`. `evidence` is scratch
    of `scratch_size`. After one row, it begins with that of the fields that it lacks.
    `weights` is [n], or empty for equal ones. Counting writes the counts in `forest`.

    Messages go from the leaves to the roots. A field's counts are its own, so a run of rows goes
    one field at a time. Only a missing field with something observed below it costs a sum over
    cells; `informed` [run, width] marks those.
    """
    layout, order, groups, contexts, priors, margins, tables, latest, _, _ = forest
    n, width, start, unit = len(logs), len(cells), 0, latest[0]
    run = _gapped_run(forest, n)
    informed, scratch = evidence[run * len(groups) :], evidence[run * (len(groups) + width) :]
    units = pointer(scratch, 2 * len(groups))
    counted, chances = pointer(units, _WEIGHTS), pointer(units, _CHANCES)
    for i in range(0, min(n, _RUN), DOUBLE_LANES):
        store(chances, i, 1.0)
    while start < n:
        if unit > _RESCALE and growth != 0:
            unit /= _RESCALE
            for at in range(len(margins)):
                put(margins, at, get(margins, at) / _RESCALE)
            for at in range(len(tables)):
                put(tables, at, get(tables, at) / _RESCALE)
        count = min(n - start, run if any_missing else _RUN)
        count, unit = _advance_units(units, unit, growth if growth != 0 else 1.0, count)
        for i in range(count if len(weights) else 0):
            put(counted, i, counted[i] * get(weights, start + i))
        for at in range(count * width * any_missing):
            put(informed, at, 0.0)
        for step in range(width):
            j = get(order, width - 1 - step)
            it, parent, i = _field(j, cells, start, forest), layout[j, PARENT], 0
            while i < count:
                i = _step(it, parent < 0, i, count, units, growth != 0)
                if i == count:
                    break
                cell, above = it.own[i] + 0, it.parents[i] + 0 if parent >= 0 else 0
                if cell >= 0 or get(informed, i * width + j):
                    first_child = above < 0 and not get(informed, i * width + parent)
                    chances[i] *= _message(
                        j, cell, above, layout, groups, contexts, priors, margins, tables,
                        units[i], evidence[i * len(groups) :], scratch, first_child,
                    )  # fmt: skip
                    if first_child:
                        put(informed, i * width + parent, 1.0)
                if cell >= 0 and growth != 0:
                    it.by_cell[cell] += counted[i]
                    it.by_group[it.group_offsets[cell]] += counted[i]
                    it.by_group[0] += counted[i]
                i += 1
            if step % _MAX_FACTORS == _MAX_FACTORS - 1 or step == width - 1:
                _flush_logs(chances, logs, start, count)
        start += count
    if growth != 0:
        latest[0] = unit
