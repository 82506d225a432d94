"""The NumPy twins of the detector's stages.

`f`, `c`, `k` and `p` are a FIELD, a CALENDAR, a KEY and a PEAKS, as namespaces of float64 arrays.
"""

from types import SimpleNamespace

import numpy as np

from anydensity._data.times import DAY, WEEK
from tests.series import clip, distance, gain, hat, knot_rate, learn_gain, rate

BIN_EDGES = np.expm1(np.arange(97) / 24)


# A field


def read(f, value, season, factor, gap, floor, memory):
    """The reading of a number, for a key that has no peers."""
    level, adjusted = f.levels[0], value - season
    drop = 1 - max(value, 0) / level if value < level > 0 and not f.linear else 0
    stretch = 1 / (1 - 0.8 * drop**2)
    short, moves = adjusted - f.levels[2:], season - f.seasons
    small = (f.variances[3] < 0.02 * f.variances[1]) & (moves**2 <= 9 * f.variances[1])
    short += moves * (small & (abs(short + moves) <= abs(short)))
    if f.away:
        short = np.where(abs(short) < abs(adjusted - f.before), short, adjusted - f.before)
    residuals = np.r_[stretch * (value - level), np.r_[adjusted - f.levels[1], short] / factor]
    squares = residuals**2 / np.maximum(f.variances, floor)
    squares[0] = min(squares[0], max(stretch**2 * squares[1], 4))
    ratio = min(f.variances[3] / max(f.variances[1], floor), 1.5)
    roughness = np.average([ratio, 1.2], weights=[f.count, 32])
    roughness = roughness if f.variances[0] > floor else np.nan
    if not (roughness < 0.95 and gap <= 4):
        squares[2:] = squares[0 if stretch > 1 and squares[0] > max(squares[1], 4) else 1]
    terms = np.log1p(squares / 4)
    raw, order = terms.sum(), [1, 0, 2, 3]
    side = int(raw > 3.5 and residuals[order[squares[order].argmax()]] < 0)
    allowed = 0.018 * min(f.count, memory) + 32
    evidence = min(raw, 3.5) + max(raw - 3.5, 0) * allowed / max(f.excess[side], allowed)
    sudden = 4 * (0.4 * terms[:3].mean() + 0.6 * terms[3]) * (evidence / raw if raw else 1)
    away = min(abs(f.levels[2] - f.anchor), abs(adjusted - f.anchor)) ** 2
    drifting = f.anchor_dof and away > f.anchor_variance
    drift = f.anchor_dof / 2 * np.log1p(away / f.anchor_variance / f.anchor_dof) if drifting else 0
    found = {"raw": raw, "evidence": evidence, "sudden": sudden, "drift": drift, "side": side}
    return SimpleNamespace(residuals=residuals, squares=squares, roughness=roughness, **found)


def follow(f, it, value, season, factor, gap, floor):
    adjusted, memories, short = value - season, np.array([64, 3]), f.levels[2:]
    if f.away:
        short[:] = np.where(abs(adjusted - f.before) < abs(adjusted - short), f.before, short)
    else:
        f.before = short.copy()
    limits = factor * np.sqrt(np.clip(f.count / 4, 9, 2500) * np.maximum(f.variances[2:], floor))
    short += rate(f.count, memories) * clip(adjusted - short, limits)
    f.seasons += rate(f.count, memories) * (season - f.seasons)
    short[gap > np.maximum(memories, 4)], f.seasons[gap > np.maximum(memories, 4)] = (
        adjusted,
        season,
    )
    f.away = f.away + 1 if f.blamed or it.raw > 6 else 0
    f.noise += (min(it.residuals[3] ** 2, 9 * max(f.noise, floor)) - f.noise) / 64


def learn(f, it, value, season, gap, floor, memory):
    f.excess *= 1 - 1 / memory
    f.excess[it.side] += np.clip(it.raw - 3.5, 0, 40)
    if f.blamed:
        return
    most = np.clip(f.count / 4, 9, 2500) if f.variances[0] > floor else np.inf
    limits = most * np.maximum(f.variances, floor)
    rates = rate(np.r_[f.count, [f.seasoned] * 3], memory) * np.r_[1, 1, [gap <= 4] * 2]
    f.variances += rates * (np.minimum(it.residuals**2, limits) - f.variances)
    f.levels[:2] += rates[:2] * clip(np.r_[value, value - season] - f.levels[:2], limits[:2] ** 0.5)
    f.count, f.seasoned, f.floor = f.count + 1, f.seasoned + 1, floor
    f.linear = max(f.linear, value < 0)
    variance = max(f.variances[1], floor)
    if f.count > 256 and (f.levels[2] - f.levels[1]) ** 2 <= variance:
        stretches = f.count / 64 * f.variances[2] / variance
        f.anchor, f.anchor_variance = f.levels[1], variance
        f.anchor_dof = min(stretches, 10) * (stretches > 0.1)


# Its calendar


def expect(c, moment):
    """The season, and the factor of the spread."""
    day, week = hat(len(c.day), moment / DAY % 1), hat(len(c.week), moment / WEEK)
    season = gain(c.day_gain) * day @ c.day + gain(c.week_gain) * week @ c.week
    by_day, by_week = _bins(c, moment)
    return season, (1 + c.day_spread[by_day]) * (1 + c.week_spread[by_week])


def _bins(c, moment):
    return int(moment / DAY % 1 * len(c.day_spread)), int(moment / WEEK * len(c.week_spread))


def learn_centres(c, moment, pace, value, floor, daily):
    day, week = hat(len(c.day), moment / DAY % 1), hat(len(c.week), moment / WEEK)
    seconds, settled = c.seconds, c.seconds >= 2 * DAY
    if not seconds:
        c.base, c.error = value, abs(value) / 4
    by_day, by_week, unit = day @ c.day, week @ c.week, c.error + floor
    error = value - c.base - by_day - gain(c.week_gain) * by_week
    wider = max(1 + c.day_spread[_bins(c, moment)[0]], 1)
    limit = 4 * unit * wider + abs(by_day) if settled else 1000 * unit
    c.seconds = seconds + pace
    if daily:
        c.base += rate(seconds / pace, max(3 * DAY / pace, 16)) * clip(error, limit)
        c.error = distance(c.error, error, rate(seconds / pace, 1024), floor)
        c.day += day * knot_rate(pace * len(day) / DAY, seconds // DAY, 8) * clip(error, limit)
        learn_gain(c.day_gain, by_day, clip(error, limit), unit, (seconds >= DAY) * pace / 2 / DAY)
    if settled:
        weeks = (seconds - 2 * DAY) // WEEK
        limit = limit + abs(by_week) if weeks else 1000 * unit
        error = clip(value - c.base - by_day - by_week, limit)
        c.week += week * knot_rate(pace * len(week) / WEEK, weeks, 4) * error
        learn_gain(c.week_gain, by_week, error, unit, (weeks > 0) * pace / 2 / WEEK)


def learn_factors(c, moment, pace, away, floor, daily):
    usual = c.step or away + floor
    ratio = min((away + floor) / (usual * expect(c, moment)[1]), 8)
    if daily:
        c.step += rate(max(c.seconds / pace - 1, 0), 16384) * (ratio * usual - c.step)
    if daily and c.seconds >= c.normalised + DAY / 4:
        mean, median = np.exp(np.log1p(c.day_spread).mean()), np.sort(1 + c.week_spread)[6]
        c.day_spread = np.clip((1 + c.day_spread) / mean, 1 / 32, 32) - 1
        c.week_spread = np.clip((1 + c.week_spread) / median, 1 / 32, 32) - 1
        c.step, c.normalised = c.step * mean * median, c.seconds
    periods = (c.day_spread, 16 * DAY, daily), (c.week_spread, 4 * WEEK, c.seconds >= 2 * DAY)
    for (factors, memory, due), at in zip(periods, _bins(c, moment), strict=True):
        change = due * (ratio - 1) / (8 + min(c.seconds, memory) / pace / len(factors))
        factors[at] = np.clip((1 + factors[at]) * (1 + change), 1 / 32, 32) - 1


# A record


def score(k, readings, joint, near):
    """The raw score, the strength, its sudden part, and the least p-value."""
    it = readings[~np.isnan(readings["value"])]
    evidence, raw = it["evidence"], np.maximum(it["raw"], it["in_joint"])
    fields = 0.9 * np.sqrt(np.mean(evidence**2)) + 0.1 * evidence.max()
    joint -= k.joint_mean
    joint *= min(np.linalg.norm(evidence) / np.linalg.norm(raw), 1) if joint > 0 else 1
    smoothness = np.interp(it["roughness"].mean(), [0.85, 1.05], [1, 0])
    unexplained = max(joint - 3 * max(evidence.max() - 3.5, 0) - 5 - 8 * smoothness, 0)
    strength = fields + 0.08 * max(joint, 0) + 0.4 * unexplained
    past = np.array([k.quick, k.slow] if near else [k.usual, k.usual])
    now = past + np.array([0.3, 0.012]) * (np.minimum(strength, [np.inf, 4.5]) ** 2 - past)
    alone = fields + 0.25 * joint + 0.75 * unexplained
    raw = alone + smoothness * (4 * np.sqrt(np.average(now, weights=[1, 1.5])) - alone)
    own = min(np.exp(-1 - (strength - k.mean) / np.sqrt(k.usual - k.mean**2)), 1)
    own = 1 if strength < min(3.5, 0.5 * np.sqrt(k.quick)) else own
    return raw, strength, np.sqrt(np.mean(it["sudden"] ** 2)), own / 30 * (smoothness > 0)


# Thresholds and incidents


def peak_with(counts, above):
    """The peak that has so many above it, where a bin's are spread evenly in log(1 + peak)."""
    beyond = np.r_[0, counts[::-1].cumsum()]
    if above > beyond[-1]:
        return 0.0
    passed = beyond.searchsorted(above)
    return np.expm1((97 - passed - (above - beyond[passed - 1]) / counts[-passed]) / 24)


def histogram(peaks):
    return np.histogram(np.minimum(peaks, 52), BIN_EDGES)[0].astype(float)


def threshold(ordinary, incidents, channel, incident_rate, width, records):
    """From one channel's peaks: those of blocks, and those of incidents."""
    counts, tail, target = histogram(ordinary), 0.3 * len(ordinary), 32 * incident_rate
    edge, centres = peak_with(counts, tail), np.expm1((np.arange(96) + 0.5) / 24)
    excess = counts @ np.clip(centres - edge, 0, 6 * (peak_with(counts, tail / 2) - edge)) / tail
    logs = np.log([max(excess, 0.05 * edge), (1, 0.5, 0.3)[channel]])
    scale, w = np.exp(np.average(logs, weights=[tail, 8])), width**-0.5
    reach = (0.85 + 0.75 * w) * np.log(0.3 / target) + 1.15 * (1 - w)
    found = max(edge + reach * scale, (6, 3, 2)[channel] * w) * (1 + 4 / records)
    everything = counts + histogram(incidents)
    often = 16 * target * len(ordinary) + 3
    if (beyond := everything[BIN_EDGES[1:] > found].sum() - often) > 0:
        rank = max(often - 3 * beyond, target * len(ordinary) + 0.5)
        found = max(found, peak_with(everything, rank))
    return max(found, peak_with(counts, len(ordinary) / 2) + 0.25)


def heights(sudden, strength, medians, thresholds):
    """Of each record's highest channel, where the strength has had no lasting rise."""
    channels, out = np.zeros(3), []
    for given in np.c_[sudden, strength, strength]:
        most = np.r_[np.inf, 4 * thresholds[1:]]
        channels += np.array([1, 0.35, 0.08]) * (np.minimum(given, most) - channels)
        out.append(max(*(channels - medians) / (thresholds - medians), 0))
    return np.array(out)


def incidents(heights, patience, lasting, longest):
    """Each one's first and last record, and whether it became normal."""
    found, start = [], 0
    while (later := np.flatnonzero(heights[start:] > 1)).size:
        rest = heights[(first := start + later[0]) + 1 :]
        ages = np.arange(1, len(rest) + 1)
        calm = np.convolve(rest < 0.3, np.ones(patience))[: len(rest)] == patience
        normal = ages >= np.minimum(lasting * np.maximum(rest.cumsum() / (ages + 1), 1), longest)
        if not (calm | normal).any():
            break
        last = (calm | normal).argmax()
        found.append((first, first + 1 + last, not calm[last]))
        start = first + last + 2
    return found
