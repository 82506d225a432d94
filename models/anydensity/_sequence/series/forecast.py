"""A field's quantiles at each step ahead, from its key's state.

    quantile(τ, h) = last + Σₖ weightₖ(h) · forecastₖ(h) + unit · factor(t) · error_τ(h)

Weights and errors are those learned at the horizons on both sides of h, interpolated in log h. Past
the last horizon that has been scored, errors grow as they did up to it, and a lasting trend
takes over (`trends.py`). Between and beyond the three learned quantiles, errors follow Student's t
on each side of the median.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from anydensity._data.times import week_seconds
from anydensity._jit.arrays import Floats, Record
from anydensity._sequence import profiles
from anydensity._sequence.series import kernel
from anydensity._sequence.series.experts import DOF, SCALE
from anydensity._sequence.series.horizons import MIN_STRIDE, QUANTILES, SEASONAL
from anydensity._sequence.series.sequences import SequenceConfig
from anydensity._sequence.series.state import HORIZONS, LAST, States
from anydensity._sequence.series.trends import HISTORY, Trend

MIN_VALUES = 32  # that a field needs before it can be forecast
_MIN_SCORED = 3  # forecasts at a horizon, before it counts
_ERROR_DOF = 5
_MOSTLY_MODE = 0.8  # the share of one value, from which a field is that value with bursts


@dataclass(frozen=True)
class Forecaster:
    """For the first key of `states`."""

    config: SequenceConfig
    states: States
    calendars: Record  # [d]

    @property
    def records(self) -> int:
        return int(self.states.keys[0]["records"])

    @property
    def pace(self) -> float:
        """Seconds from one record to the next; 0 while that is unknown."""
        return float(self.states.keys[0]["clock"][0])

    def values(self, j: int) -> int:
        """How many numeric field j has had."""
        return int(self.states.series[0, j]["count"])

    def times(self, steps: int) -> Floats:
        return np.asarray(self.states.keys[0]["time"] + self.pace * np.arange(1, steps + 1))

    def quantiles(self, j: int, times: Floats, levels: Floats) -> Floats:
        """[levels, steps] for field j, at the `times` [steps] of its next records."""
        series, steps = self.states.series[0, j], np.arange(1, len(times) + 1)
        scored = [h for h in HORIZONS if series["count"] >= h + _MIN_SCORED * max(h, MIN_STRIDE)]
        top = len(scored) - 1
        # A value that rises by a whole step now and then holds its mode too.
        if series["mode_share"] >= _MOSTLY_MODE and not self._trend(j, top, times)[0].belief:
            return np.repeat(_bursts(series, levels)[:, None], len(times), axis=1)

        def interpolated(by_horizon: Floats) -> Floats:
            columns = by_horizon[: len(scored)].T
            return np.array([np.interp(np.log(steps), np.log(scored), it) for it in columns])

        season, factor = self._seasons(self.calendars, j, times)
        changes, weights = kernel.forecasts(self.states, j, len(times))
        changes[:, :SEASONAL] += season[:, None]
        centre = series["levels"][LAST] + (changes * interpolated(weights).T).sum(axis=1)
        errors = np.sort(series["error_quantiles"].astype(np.float64), axis=1)
        low, middle, high = interpolated(errors)
        losses = series["losses"][: len(scored)].astype(np.float64).min(axis=1)
        power = np.polyfit(np.log(scored[-3:]), np.log(losses[-3:]), 1)[0]
        growth = np.maximum(steps / scored[-1], 1) ** np.clip(power, 0, 1)
        sides = (stdtrit(_ERROR_DOF, levels) / stdtrit(_ERROR_DOF, QUANTILES[-1]))[:, None]
        error = middle + growth * sides * np.where(sides < 0, middle - low, high - middle)
        unit = series["usual_error"] + kernel.floor_of(self.states, self.config.fields, j)
        paths: Floats = centre + unit * factor * error
        if len(times) > scored[-1]:
            beyond = np.maximum(steps - scored[-1], 0)
            trend, season = self._trend(j, top, times)
            change = (trend.level + trend.slope * steps + season - centre) * beyond / steps
            # On its own side, the band also takes in a trend that is doubted.
            share = np.where(sides * change > 0, np.minimum(abs(sides), 1), 0)
            paths += change * (trend.belief + (1 - trend.belief) * share)
            paths += sides * trend.error * beyond
        return paths

    def _seasons(self, calendars: Record, j: int, times: Floats) -> tuple[Floats, Floats]:
        """Field j's season at these times, and its spread's factor."""
        moments = week_seconds(times, self.config.options.timezone)
        season, factor = profiles.expect_all(calendars[j : j + 1], moments)[:, 0].T.astype(float)
        return season + kernel.cycle_at(self.states, j, times), factor

    def _trend(self, j: int, at: int, times: Floats) -> tuple[Trend, Floats]:
        """The trend, and the season at `times` that goes with it.

        A weekly profile takes a trend for a rise within each week, so it is first left out.
        """
        series, daily = self.states.series[0, j], self.calendars.copy()
        daily["week_gain"] = 0
        both = np.r_[self.states.keys[0]["time"] - self.pace * np.arange(HISTORY), times]
        for calendars in daily, self.calendars:
            seasons = self._seasons(calendars, j, both)[0]
            if (trend := Trend.of(series, at, seasons[:HISTORY])).belief:
                break
        return trend, seasons[HISTORY:]


def _bursts(series: Record, levels: Floats) -> Floats:
    """The mode, and beyond its share the distribution of the other values' logarithms."""
    mode, share = float(series["mode"]), min(float(series["mode_share"]), 1 - 1e-9)
    if not series["logs"]:
        return np.full(len(levels), mode)
    upward = np.exp(series["log_mean"], dtype=np.float64) > mode
    among_others = ((levels - share if upward else levels) / (1 - share)).clip(1e-9, 1 - 1e-9)
    others = np.exp(series["log_mean"] + SCALE * series["log_error"] * stdtrit(DOF, among_others))
    if upward:
        return np.where(levels <= share, mode, np.maximum(others, mode))
    return np.where(levels >= 1 - share, mode, np.minimum(others, mode))
