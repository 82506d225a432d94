"""The NumPy twin of the kernel that takes one value through a series.

`s` is a series, as a namespace of float64 arrays.
"""

from types import SimpleNamespace

import numpy as np
from scipy import stats

from anydensity._data.times import DAY
from anydensity._sequence.series.state import FAST, HORIZONS, LAST, LONG, MEMORIES, MIDDLE, SLOW

MEMORY, LEVELS = np.array(MEMORIES), np.array([0.1, 0.5, 0.9])


def unpacked(record):
    parts = {name: record[name].astype(np.float64) for name in record.dtype.names}
    return SimpleNamespace(**parts)


def rate(count, memory):
    return 1 / np.minimum(count + 1, memory)


def clip(value, limit):
    return np.clip(value, -limit, limit)


def distance(mean, new, step, floor):
    return mean + step * (np.minimum(np.abs(new), 6 * mean + floor) - mean)


def hat(size, phase, knots=None):
    """The weight of each knot of a closed curve, `phase` of the way round."""
    knots = knots or size
    apart = np.abs(np.arange(size) - phase * knots)
    return np.where(np.arange(size) < knots, 1 - np.minimum(apart, knots - apart), 0).clip(0)


def gain(sums):
    return min(sums[0] / sums[1], 1) if (sums > 0).all() else 0.0


def learn_gain(sums, said, error, unit, step):
    sums += step * (said * np.array([said + error, said]) / unit**2 - sums)


def knot_rate(share, cycles, memory):
    return min(1.5 * share, 1) * rate(cycles, memory)


def cycle_hat(s, time):
    phase = (time - s.cycle_origin) / s.period % 1
    return hat(len(s.cycle), phase, int(min(s.cycle_steps, len(s.cycle))))


def step(s, by_calendar, factor, value, time, pace, gap, floor):
    """Return the views [2, 4] and the value's density, and then learn it."""
    season = by_calendar + (gain(s.cycle_gain) * cycle_hat(s, time) @ s.cycle if s.period else 0)
    lags = np.r_[s.levels[LAST], s.before, s.levels[[MIDDLE, SLOW]]] - s.levels[FAST]
    features = np.r_[lags, season - s.season_levels[[LAST, MIDDLE]]]
    recent = s.levels[FAST] + s.coefficients @ features
    seasonal = s.levels[SLOW] - s.season_levels[SLOW] + season
    wider = np.clip(s.seasonal_error / s.usual_error, 1, gap**0.5) if gap >= 1.5 else 1
    usual = s.usual_error * factor * wider
    centres = [s.levels[LONG], seasonal, recent, s.levels[LAST]]
    views = np.array([centres, [s.long_error, s.seasonal_error * factor, usual, s.small_step]])
    parts = s.weights * experts(s, value, views, wider, floor)

    if abs(gap) <= 64:
        s.weights += rate(s.count + 2, 12) * (0.993 * parts / parts.sum() + 1e-3 - s.weights)
        learn_autoregression(s, features, value, value - recent, s.usual_error + floor)
    learn_shapes(s, value)
    if pace:
        level = LONG if s.cycle_steps > (256 if s.period else 4) else SLOW
        deviation = value - by_calendar - s.levels[level] + s.season_levels[level]
        learn_cycle(s, time, pace, deviation, s.seasonal_error + floor)
    learn_spreads(s, value, value - views[0], factor, floor)
    learn_levels(s, value, season, floor)
    s.count += 1
    learn_horizons(s, value, season, factor, floor)
    return views, parts.sum()


def experts(s, value, views, wider, floor):
    _, seasonal, recent, last = views.T
    centres = recent[0], recent[0], last[0], seasonal[0], s.mode
    scales = 1.1 * s.quick_error * wider, 1.1 * recent[1], last[1], 1.1 * seasonal[1], 0
    log_scale = max(1.1 * s.log_error, min(floor / np.exp(s.log_mean), 1))
    return np.r_[
        stats.t.pdf(value, 7, centres, np.maximum(scales, floor)),
        stats.cauchy.pdf(value, recent[0], max(3 * recent[1], floor)),
        stats.t.pdf(np.log(value), 7, s.log_mean, log_scale) / value if value > 0 else 0,
    ]


def learn_shapes(s, value):
    repeat = value == s.mode
    s.mode_share += rate(s.count, 256) * (repeat - s.mode_share)
    s.mode_votes = min(s.mode_votes + (4 if repeat else -1), 64)
    if s.mode_votes < 0:
        s.mode, s.mode_votes = value, 4
    if value > 0 and not repeat:
        error, step = np.log(value) - s.log_mean, rate(s.logs, 256)
        s.log_mean += step * clip(error, 8 * s.log_error + 1 if s.logs else np.inf)
        s.log_error = distance(s.log_error, error, step if s.logs else 0, 1e-6)
        s.logs = min(s.logs + 1, 256)


def learn_autoregression(s, features, value, error, unit):
    x, y, step = features / unit, (value - s.levels[FAST]) / unit, rate(s.count, 1024)
    weight, lower = step / max(abs(error) / unit, 0.5) / (1 + x @ x / 400), np.tril_indices(len(x))
    s.cross = (1 - step) * s.cross + weight * x * y
    s.gram = (1 - step) * s.gram + weight * np.outer(x, x)[lower]
    if s.count >= 8:
        gram, k = np.zeros((len(x), len(x))), int(s.count) % len(x)
        gram[lower] = gram.T[lower] = s.gram
        gram[k, k] *= 1.003
        s.coefficients[k] += (s.cross - gram @ s.coefficients)[k] / (gram[k, k] + 1e-6)


def restart(s, period, steps):
    s.period, s.cycle_steps, s.cycle_age = period, steps, 0
    s.cycle[:] = s.cycle_gain[:] = 0


def learn_cycle(s, time, pace, deviation, unit):
    steps, age = s.cycle_steps, s.cycle_age
    if not s.period:
        search(s, time, pace, clip(deviation / unit, 8))
        return
    knots, trial = cycle_hat(s, time), max(6 * steps, 256)
    said = knots @ s.cycle
    error = clip(deviation - said, 8 * unit + abs(said))
    s.cycle += knots * knot_rate(min(len(knots) / steps, 1), age // steps, 16) * error
    learn_gain(s.cycle_gain, said, error, unit, (age >= steps) * 2 / trial)
    s.cycle_age = min(age + 1, max(trial, 16 * steps))
    if age >= trial and gain(s.cycle_gain) < 0.3:
        restart(s, 0, 4 if steps < 48 else 16 if steps < 192 else 1)


def search(s, time, pace, value):
    s.cycle_steps = stride = max(s.cycle_steps, 1)
    means, sums = np.split(s.cycle, 2)
    means[0] += value / stride
    s.cycle_age += 1
    if s.cycle_age % stride == 0:
        sums += means[0] * means
        means[:] = np.r_[0, means[:-1]]
    if s.cycle_age < 192 * stride:
        return
    before, here, after = sums[1:-2], sums[2:-1], sums[3:]
    rise = here - np.minimum.accumulate(sums[1:-1])[1:]
    peaks = (here > 0.2 * sums[0]) & (rise > 0.35 * sums[0]) & (before < here) & (here >= after)
    if peaks.any():
        k = np.where(peaks, here, -np.inf).argmax()
        a, b, _ = np.polyfit([k + 1, k + 2, k + 3], sums[k + 1 : k + 4], 2)
        if not 0.9 < (steps := round(-b / (2 * a) * stride)) * pace / DAY < 1.1:
            s.cycle_origin = time
            restart(s, steps * pace, steps)
            return
    restart(s, 0, 4 * stride if stride < 64 else 1)


def learn_spreads(s, value, errors, factor, floor):
    long, seasonal, recent, last = np.abs(errors)
    s.quick_error = distance(s.quick_error, recent, rate(s.count, 8), floor)
    s.usual_error = distance(s.usual_error, recent / factor, rate(s.count, 256), floor)
    s.seasonal_error = distance(s.seasonal_error, seasonal / factor, rate(s.count, 256), floor)
    s.long_error = distance(s.long_error, long, rate(s.count, 4096), floor)
    pull = 1.4 * rate(s.count, 32) * (0.35 - (last <= s.small_step))
    s.small_step = max(s.small_step * (1 + pull), floor)
    if last > 1e-13 * abs(value):
        s.least_step = min(s.least_step or np.inf, last)


def learn_levels(s, value, season, floor):
    limit = 30 * (max(s.seasonal_error, s.quick_error) + floor)
    limit += abs(season - s.season_levels[MIDDLE])
    s.outliers = (s.outliers + 1) * (abs(value - s.levels[MIDDLE]) > limit)
    reach = np.array([np.inf, limit, limit, limit, max(limit, 30 * s.long_error)])
    s.before = s.levels[LAST]
    s.levels += rate(s.count, MEMORY) * clip(value - s.levels, reach)
    s.season_levels += rate(s.count, MEMORY) * (season - s.season_levels)
    if s.outliers >= 2:
        s.levels[[FAST, MIDDLE]] = value


def mean_age(count, memory):
    """Of the values in a level, from the weight that it gives each."""
    rates = rate(np.arange(count), memory)[::-1]
    return np.arange(count) @ (rates * np.r_[1, np.cumprod(1 - rates)[:-1]])


def forecasts(s, steps):
    """Each less the last value and the season to come."""
    raw, plain = s.levels - s.levels[LAST], s.levels - s.levels[LAST] - s.season_levels
    middle, slow, long = (mean_age(s.count, MEMORIES[it]) for it in (MIDDLE, SLOW, LONG))
    return np.r_[
        plain,
        plain[SLOW] + (plain[SLOW] - plain[LONG]) / max(long - slow, 32) * (steps + slow),
        raw[FAST],
        -raw[FAST] / 3 * (0.9 ** np.arange(1, steps + 1)).sum(),
        raw[MIDDLE] + (raw[MIDDLE] - raw[SLOW]) / max(slow - middle, 2) * (steps + middle),
    ]


def learn_horizons(s, value, season, factor, floor):
    for at, steps in enumerate(HORIZONS):
        made, late = divmod(s.count - steps, max(steps, 8))
        if made > 0 and not late:
            errors = value - s.anchors[at] - s.pending[at] - season * (np.arange(9) < 6)
            score(s, at, made - 1, errors, s.pending_unit[at] * factor, floor)
        if s.count % max(steps, 8) == 0:
            s.anchors[at], s.pending_unit[at] = value, s.usual_error + floor
            s.pending[at] = forecasts(s, steps)


def score(s, at, earlier, errors, unit, floor):
    losses, quantiles = s.losses[at if earlier or not at else at - 1] + 1e-37, s.error_quantiles[at]
    error = np.average(errors, weights=(losses.min() / losses) ** 12) / unit
    if earlier:
        s.losses[at] = distance(s.losses[at], errors, rate(earlier, 64), floor)
    else:
        s.losses[at] = np.abs(errors)
        quantiles[:] = s.error_quantiles[at - 1] if at else (-1.6, 0, 1.6)
    span = max(quantiles[2] - quantiles[0], min(abs(error), 1e6) / (1 + earlier**2), 0.01)
    quantiles += span / min(earlier + 2, 24) * (LEVELS - (error < quantiles)) * [1, 0.5, 1]
