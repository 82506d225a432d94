"""Takes a batch's summary into the learner that it was made under.

1. The sample passes by the members, which are held still. So the stack, the strategy, the drift
   detector and the calibration see scores that are as stale as those that the batch got.
2. Members that summarised the batch take one step of EM on all of it. The rest learn the sample.
3. The schema's labels and fields are revised, last, because that changes how rows are encoded.
"""

from dataclasses import replace

from anydensity._data.context import Context
from anydensity._data.table import Table
from anydensity._ensemble import batches
from anydensity._ensemble.online import Estimates
from anydensity._model import step
from anydensity._model.learner import Learner
from anydensity._training.summaries.draw import Draw
from anydensity._training.summaries.summary import Summary


def count(learner: Learner, summary: Summary) -> None:
    """The one part that holds under any model."""
    step.count(learner, summary.records, summary.records + summary.rejected.total())
    learner.count_rejected(summary.rejected)


def count_alerts(learner: Learner, alerts: int, last_incident: int) -> None:
    """Those that shards have raised, whose incident numbers must not be used again."""
    step.count(learner, 0, 0, alerts)
    learner.detector.skip_incidents(last_incident)


def absorb(learner: Learner, summary: Summary) -> None:
    ensemble, sample = learner.ensemble, summary.draw.in_order()
    assert ensemble
    count(learner, summary)
    if learner.paused:
        _calibrate(learner, sample, step.estimate(learner, sample.rows, learn=False))
        return

    pool = ensemble.pool
    summarised = [replace(slot) for slot in pool.slots]  # reviews replace members, and add some
    inside = pool.gate.passes(sample.rows)
    _calibrate(learner, sample, step.estimate_held(learner, sample.rows, summary.records))
    batches.count_gated(ensemble, summary.gated - int((~inside).sum()))

    batches.absorb(summarised, summary.sums, summary.records - summary.gated, sample.rows[inside])
    pool.stacker.quick[:] = pool.stacker.fitted  # the last few rows say little of a whole batch

    _note_fields(learner, summary, sample)
    step.review(learner)


def _calibrate(learner: Learner, sample: Draw, estimates: Estimates) -> None:
    """With keys, the shards do this."""
    if not learner.options.key:
        context, mode = Context(None, sample.times), step.live_mode(learner)
        detections = step.detect(learner, sample.rows, context, estimates, mode)
        found = detections.scores[0], detections.seasons
        step.remember(
            learner, step.condition(learner, sample.rows, context, estimates, *found, mode)
        )


def _note_fields(learner: Learner, summary: Summary, sample: Draw) -> None:
    counts = zip(summary.unencoded.tolist(), summary.lowest.tolist(), sample.rows.T, strict=True)
    for entry, (unencoded, lowest, codes) in zip(learner.schema.columns, counts, strict=True):
        if entry.vocabulary:
            entry.vocabulary.overflow += unencoded
            for record in sample.novel[codes == 0]:
                entry.vocabulary.wait(record[entry.name])
        else:
            entry.invalid, entry.lowest = entry.invalid + unencoded, min(entry.lowest, lowest)
            entry.note(codes[:, None], 0)
    readable = sample.merge(summary.unused).in_order()
    novel = Table.from_records([record or {} for record in readable.novel])
    learner.watch.observe(novel, learner.schema, learner.seen - novel.size)
