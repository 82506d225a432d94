"""The learning step's kernel calls, chained over the buffers of one record."""

import numpy as np

from anydensity._anomaly.arguments import Detections, Records
from anydensity._anomaly.state import Shape
from anydensity._jit.arrays import Floats
from anydensity._jit.chain import Link, chained
from anydensity._model import step
from anydensity._model.learner import Learner

# A record's results: the detector's three, the stack's log density, and then each member's.
LOG_DENSITY, SURPRISE, STACKED, MEMBERS = 0, 1, 3, 4


class Links:
    """`score` and `learn` read `rows`, `times`, `pattern` and `state`, and write `results`.

    They write `found` too. `state` is a copy of a key's block, which `learn` changes.
    """

    def __init__(self, rows: Floats, shape: Shape) -> None:
        self.rows, self.times = rows, np.full((2, 1), np.nan)
        self.shape, self.pattern = shape, np.zeros(1, np.int64)
        self._states = np.zeros((2, shape.size))  # the detector wants a blank one after it
        self.found, self._in_range = Detections.empty(shape, 1, 1), np.ones(1, np.bool_)
        self.state = self._states[0].data.cast("B")
        self._out = self.results = np.empty((MEMBERS, 1))
        self._made: dict[tuple[int, ...], tuple[list[Link], list[Link], object]] = {}

    def renew(self, learner: Learner) -> None:
        """Link again whatever the learner has replaced."""
        assert learner.ensemble
        size, old, self._made = MEMBERS + len(learner.ensemble.pool.slots), self._made, {}
        if size > len(self._out):
            self._out, old = np.empty((2 * size, 1)), {}
        self.results, self.maps = self._out[:size], learner.detector.maps
        stacked, (times, moments) = self._out[STACKED], self.times
        record = Records(self.rows, stacked, self.pattern, times, moments, self._in_range)
        self.found = self.found._replace(scores=self._out[:STACKED])
        for sources, make in (
            *step.estimate_parts(learner, self.rows, self.results[MEMBERS:], stacked),
            step.detect_part(learner, record, self._states, self.found),
        ):
            if (key := tuple(map(id, sources))) not in old:
                calls = make()
                old[key] = [*map(Link, calls.score)], [*map(Link, calls.learn)], sources
            self._made[key] = old[key]
        self.score = chained(it for links, _, _ in self._made.values() for it in links)
        self.learn = chained(it for _, links, _ in self._made.values() for it in links)
