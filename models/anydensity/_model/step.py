"""The learning step, which every driver calls. It has four stages.

    encode     a table to rows, keys and times
    estimate   the gate, the members and the stack; then the ensemble's reservoir, drift and review
    detect     surprises, alerts and incidents; then `condition` on the key's earlier records
    account    the counts, and the learner's review when it is due

Each record is scored before it is learned, and reviews fall at fixed counts of records. So scores
and state are the same to the bit however a stream is cut, as long as no batch runs past a review.

The drivers are `learner.py`, for tables, and those in `_training`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from anydensity._anomaly.alert import Raised
from anydensity._anomaly.arguments import Detections, Records
from anydensity._anomaly.mode import Mode
from anydensity._anomaly.raising import raised
from anydensity._data.batch import Batch
from anydensity._data.context import Context
from anydensity._data.look import Change
from anydensity._data.recoding import Recoding
from anydensity._data.schema import Field, Schema
from anydensity._data.table import Table
from anydensity._data.transforms import History
from anydensity._ensemble import batches
from anydensity._ensemble.online import Estimates
from anydensity._ensemble.pool import Timer, untimed
from anydensity._jit.arrays import Floats, Singles
from anydensity._jit.chain import Calls
from anydensity._model.revision import field_changes, labels_due, revise
from anydensity._model.state import LearnerState
from anydensity._sequence.keys import STEPS

RECENT = 1024  # records behind the recent means
_LONGEST_PERIOD = 4096
_SHARE_PERIOD = 1024  # records between two steps toward `_share`, in a stream that is longer
_LEAST_SHARE = 1 / 8
_MANY_KEYS = 1024
_MANY_KEYS_SHARE = 1 / 3  # of its budget, for a pool beside keys whose own members do most work


class Part(NamedTuple):
    """A piece of the step as kernel calls. They are good until one of `sources` is replaced."""

    sources: tuple[object, ...]
    make: Callable[[], Calls]


def live_mode(state: LearnerState) -> Mode:
    """The mode for the feed's own records."""
    return Mode.WATCH if state.paused else Mode.LEARN


# Encode


def context_of(state: LearnerState, table: Table) -> Context:
    return Context.of(table, state.options, state.day_first, state.detector.keys.names)


def transform(
    state: LearnerState, table: Table, mode: Mode, history: History | None = None
) -> tuple[Table, Context]:
    """The table with rates and changes in place of their fields' values, and its context.

    `Mode.SCORE` keeps those values in `history`, which links the tables of one sequence.
    """
    context, options = context_of(state, table), state.options
    if options.transforms and mode < Mode.WATCH:
        table = state.transforms.apply(table, context, options, {} if history is None else history)
    elif options.transforms:
        table = state.transforms.update(table, context, options)
    return table, context


def encode(
    state: LearnerState,
    table: Table,
    mode: Mode,
    *,
    start: int = 0,
    history: History | None = None,
    schema: Schema | None = None,
) -> Batch:
    """`Mode.LEARN` notes new labels and invalid cells in the schema, or in the one given."""
    table, context = transform(state, table, mode, history)
    rows = (schema or state.schema).encode(table, learn=mode == Mode.LEARN)
    return Batch.of(table, rows, context, start)


# Estimate


def estimate(state: LearnerState, rows: Floats, learn: bool, timer: Timer = untimed) -> Estimates:
    """The log densities of `rows` [n, width], whatever their keys and times."""
    assert state.ensemble
    if not learn:
        return state.ensemble.score(rows)
    return state.ensemble.update(rows, state.declared_resolution, state.options.seed, timer)


def estimate_held(state: LearnerState, sample: Floats, records: int) -> Estimates:
    """`estimate` on a sample of `records` rows. The ensemble learns, and its members are held."""
    assert state.ensemble
    declared, seed = state.declared_resolution, state.options.seed
    return batches.update_held(state.ensemble, sample, records, declared, seed)


def estimate_parts(state: LearnerState, rows: Floats, table: Floats, out: Floats) -> list[Part]:
    """`estimate` up to the stack, for rows inside the gate. `observe` must follow learning.

    The members' log densities go to `table` [K, n], and the stack's to `out` [n].
    """
    assert state.ensemble
    pool = state.ensemble.pool
    members = tuple(it for slot in pool.slots for it in (slot.member, slot.frozen))
    return [
        Part(members, partial(pool.member_calls, rows, table)),
        Part((pool.stacker, pool.stacker.fitted), partial(pool.stack_calls, table, out)),
    ]


def observe(state: LearnerState, rows: Floats, table: Floats, stacked: Floats) -> Estimates:
    """The rest of `estimate`, for rows that went through `estimate_parts`."""
    assert state.ensemble
    declared, seed = state.declared_resolution, state.options.seed
    return state.ensemble.observe(rows, stacked, table, declared, seed)


# Detect


def detect(
    state: LearnerState,
    rows: Floats,
    context: Context,
    estimates: Estimates,
    mode: Mode,
    banded: bool = False,
) -> Detections:
    """Each row's log density given its key and time, its surprise and p-value, and the notices."""
    log_density, in_range = estimates.log_density, estimates.inside
    return state.detector.run(state.config, rows, log_density, in_range, context, mode, banded)


def condition(
    state: LearnerState,
    rows: Floats,
    context: Context,
    estimates: Estimates,
    found: Floats,
    seasons: Singles,
    mode: Mode,
) -> Estimates:
    """The `estimates`, with the log densities [n] that `detect` `found`, stacked with the series'.

    It gave the `seasons` too, and only the keys that it holds are learned.
    """
    if state.sequential:
        admitted = state.detector.keys.names if mode == Mode.LEARN else None
        config = state.sequence_config
        found = state.sequences.run(
            config, rows, context, seasons, found, estimates.inside, admitted
        )
    return estimates._replace(log_density=found)


def detect_part(state: LearnerState, record: Records, states: Floats, out: Detections) -> Part:
    """`detect` for one record, whose key's state is the first row of `states`."""
    detector, config = state.detector, state.config
    make = partial(detector.calls, config, record, states, out)
    return Part((detector, config, detector.maps), make)


def raised_by(
    state: LearnerState, batch: Batch, detections: Detections, alerts: bool = True
) -> Raised:
    return raised(state.schema, state.detector, state.config, batch, detections, alerts)


# Account


def account(
    state: LearnerState, table: Table, estimates: Estimates, alerts: int, timer: Timer = untimed
) -> Raised:
    """Count a table that has been through the other stages, and review if that is due.

    `estimates` hold the log densities that `condition` gave. What the review raises has no row.
    """
    if not state.paused:
        state.watch.observe(table, state.schema, state.seen)
    remember(state, estimates)
    count(state, len(estimates.inside), table.size, alerts)
    state.unreviewed += table.size - len(table.rejected)
    if state.unreviewed < state.period:
        return Raised([], [])
    with timer("review"):
        return review(state)


def count(state: LearnerState, accepted: int, seen: int, alerts: int = 0) -> None:
    state.records += accepted
    state.seen += seen
    state.alerts += alerts


def remember(state: LearnerState, estimates: Estimates) -> None:
    """Keep the latest scores inside the gate, for the mean log density and information gain."""
    last = estimates.inside.nonzero()[0][-RECENT:]
    latest = np.array([estimates.log_density[last], estimates.baseline[last]])
    state.recent = latest if len(last) == RECENT else np.hstack([state.recent, latest])[:, -RECENT:]


def review(state: LearnerState) -> Raised:
    """Set the next review, revise the fields and labels, and look for silent keys."""
    assert state.ensemble
    ensemble, keys = state.ensemble, len(state.detector.keys.names)
    longest = max(keys, 256) if state.options.key else _LONGEST_PERIOD
    if state.options.key and state.options.time:  # a small fleet takes hours over 256 records
        longest = min(longest, STEPS * keys)
    reviewed = state.unreviewed or _SHARE_PERIOD  # a summary counts none
    state.unreviewed, state.period = 0, max(32, min(state.records // 8, longest, _LONGEST_PERIOD))
    if state.period == ensemble.period == _LONGEST_PERIOD and not (state.paused or state.shedding):
        state.period = max(32, ensemble.until_review)  # in step, the two cut each table only once
    if state.records < _SHARE_PERIOD or state.records % _SHARE_PERIOD < reviewed:
        ensemble.strategy.share = (ensemble.strategy.share + _share(state)) / 2
    if not state.paused:
        _revise_schema(state)
    return review_keys(state)


def _share(state: LearnerState) -> float:
    """Of the work budget. A pool beside keys' own members gets about its weight among them."""
    assert state.ensemble
    share = 1.0
    if state.sequential:
        share = max(state.sequences.weight_left() * state.detector.weight_left(), _LEAST_SHARE)
    if len(state.detector.keys.names) >= _MANY_KEYS:
        share = min(share, _MANY_KEYS_SHARE)
    return share / state.ensemble.slowdown()


def review_keys(state: LearnerState) -> Raised:
    assert state.ensemble
    excused = state.behind or state.muted is None, state.muted or ()
    silent = state.detector.review(state.ensemble.pool, state.options, *excused)
    state.sequences.forget(state.detector.keys.names, state.detector.keys.expired)
    return silent


def _revise_schema(state: LearnerState) -> None:
    assert state.ensemble
    if not state.ensemble.reservoir:
        return
    changes = field_changes(state.watch, state.schema, state.options, state.seen)
    if changes or labels_due(state.schema, state.records, state.records - state.reshaped):
        change_fields(state, changes)


def change_fields(state: LearnerState, changes: dict[str, Change]) -> None:
    """Take these changes and the waiting labels into the schema, the pool and the keys."""
    ensemble = state.ensemble
    assert ensemble
    assert ensemble.reservoir
    before = [entry.frozen() for entry in state.schema.columns]
    sample, state.reshaped = ensemble.reservoir.sample(ensemble.pool.space), state.records
    if found := revise(state.schema, sample, changes, state.options, state.records):
        ensemble.reshape(found, found.space.resolution, state.options.seed)
        recode_keys(state, before)


def recode_keys(state: LearnerState, before: list[Field]) -> None:
    """Move the keys' states from the columns that the schema had `before` to its present ones."""
    assert state.ensemble
    recoding = Recoding.between(before, state.schema.columns)
    state.detector.set_prior(state.ensemble.pool)
    state.detector.recode(recoding, state.config)
    state.sequences.recode(recoding)
