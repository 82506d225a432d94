"""A key's block of format 1, as one of format 2. Both layouts are spelled out, and never change."""

import numpy as np
from numpy.typing import NDArray

_CLOCK, _LEARNED, _QUANTILE_MAP, _FIELDS, _FIELD_SIZE = 8, 18, 26, 32, 18  # in float64
_KEY_BINS, _DAY_KNOTS, _WEEK_KNOTS = 64, 24, 84
_FIELD_BYTES, _KEY_BYTES = 208, 2648
_CALENDAR = np.dtype(
    {
        "names": ["base", "seconds", "error", "gains", "day", "week"],
        "formats": ["f8", "f8", "f4", ("f4", (2, 2)), ("f4", 288), ("f4", _WEEK_KNOTS)],
        "offsets": [0, 8, 24, 32, 48, 1200],
        "itemsize": 2024,
    }
)


def converted(
    blocks: NDArray[np.uint8], d: int, sizes: list[int], keyed: bool, timed: bool
) -> NDArray[np.uint8]:
    """`blocks` [keys, bytes], of `d` numbers and of categorical fields of these `sizes`.

    Members, label counts and profiles stay. Scores have changed, so each quantile map starts again.
    """
    state, small = blocks.view(np.float64), blocks.view(np.float32)
    groups = max(1, -(-d // (16 if keyed else 48)))
    group, members = max(1, -(-d // groups)), _FIELDS + d * _FIELD_SIZE
    slopes = members + 4 * (1 + 3 * d + groups * group * (group + 1) // 2) + 8
    knots = 2 * (slopes + timed * 4 * d) + _KEY_BINS
    labels, cells = knots + timed * (_DAY_KNOTS + _WEEK_KNOTS) * (d + 1), sum(sizes) + len(sizes)
    own = np.zeros((len(blocks), slopes + (_KEY_BINS + cells + 1) // 2))
    own[:, :slopes], own[:, _QUANTILE_MAP:_FIELDS] = state[:, :slopes], 0
    own.view(np.float32)[:, 2 * slopes + _KEY_BINS :][:, :cells] = small[:, labels:][:, :cells]
    calendars = np.zeros((len(blocks), d * timed), _CALENDAR)
    if timed and d:
        mean, scale = (state[:, members + 1 + part * d :][:, :d] for part in (1, 2))
        calendars["base"], calendars["error"] = mean.clip(-1e30, 1e30), scale.clip(0, 1e30)
        calendars["seconds"] = (state[:, _LEARNED] * state[:, _CLOCK])[:, None]
        sums = state[:, slopes:][:, : 4 * d].reshape(-1, d, 2, 2)
        squares = sums[..., 1:].clip(1e-300)
        with np.errstate(over="ignore"):  # the sums are now in units of the error
            worth = (squares / np.square(scale).clip(1e-300)[..., None, None]).clip(1e-6, 1e6)
            calendars["gains"] = (sums / squares).clip(0, 1) * worth
        profiles = small[:, knots:labels].reshape(len(blocks), -1, d + 1)[:, :, 1:].swapaxes(1, 2)
        hour, share = np.divmod(np.arange(288) / 12, 1)
        left, right = (profiles[:, :, (hour.astype(int) + it) % _DAY_KNOTS] for it in (0, 1))
        calendars["day"], calendars["week"] = (
            left + share * (right - left),
            profiles[:, :, _DAY_KNOTS:],
        )
    blank = np.zeros((len(blocks), (d + len(sizes)) * _FIELD_BYTES + _KEY_BYTES), np.uint8)
    return np.hstack([own.view(np.uint8), calendars.view(np.uint8), blank])
