"""Which keys a replay has scored, when, and at what pace.

A *position* is a time in seconds since 1970, or without `--time` a row's number.
"""

from collections.abc import Sequence

import numpy as np

from anydensity._api.data import Floats, Ints

MAX_KEYS = 200_000
WEEK = 7 * 86400
_MONDAY = 4 * 86400  # the first after 1970-01-01
_STEPS = 10_000  # gaps between a key's records, from which the usual one is taken


def week_of(times: Floats) -> Floats:
    """When each one's week began: on Monday at midnight, in UTC."""
    return (times - _MONDAY) // WEEK * WEEK + _MONDAY


class Coverage:
    """`spans` [keys, 2] has each key's first and last position, in the order of `keys`."""

    def __init__(self) -> None:
        self.keys: dict[str, int] = {}
        self.all_keys = True  # False once there were more than `MAX_KEYS`
        self.spans: Floats = np.empty((0, 2))
        self.first, self.last = np.inf, -np.inf
        self.weeks: set[float] = set()
        self._gaps: Floats = np.empty(0)

    @property
    def step(self) -> float:
        """The median gap between two records of a key."""
        return float(np.median(self._gaps)) if len(self._gaps) else 0.0

    def add(self, keys: Sequence[str] | None, positions: Floats) -> None:
        """Scored records [n], in order. A position may be NaN."""
        known = ~np.isnan(positions)
        if not known.any():
            return
        slots = self._slots(keys) if keys else self._slots([""]).repeat(len(positions))
        self.first = min(self.first, float(positions[known].min()))
        self.last = max(self.last, float(positions[known].max()))
        self.weeks.update(np.unique(week_of(positions[known])).tolist())
        slots, positions = slots[known & (slots >= 0)], positions[known & (slots >= 0)]
        if len(self._gaps) < _STEPS and len(slots):
            order = np.argsort(slots, kind="stable")
            own, times = slots[order], positions[order]
            before = np.where(np.diff(own, prepend=-1), self.spans[own, 1], np.roll(times, 1))
            gaps = times - before
            self._gaps = np.append(self._gaps, gaps[(gaps > 0) & np.isfinite(gaps)])
        np.minimum.at(self.spans[:, 0], slots, positions)
        np.maximum.at(self.spans[:, 1], slots, positions)

    def _slots(self, keys: Sequence[str]) -> Ints:
        """-1 for a key that there is no room for."""
        fresh = [key for key in dict.fromkeys(keys) if key not in self.keys]
        room = MAX_KEYS - len(self.keys)
        self.all_keys &= len(fresh) <= room
        if fresh := fresh[:room]:
            self.keys |= {key: slot for slot, key in enumerate(fresh, len(self.keys))}
            self.spans = np.vstack([self.spans, np.tile([np.inf, -np.inf], (len(fresh), 1))])
        return np.array([self.keys.get(key, -1) for key in keys], np.int64)
