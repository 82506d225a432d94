"""The adaptive strategy: build what has lately gained the most for its time, near the winners.

A step may cost a fixed share of the time so far, and gets as many rows as that pays for. So cheap
models on small subsets come first, and the stack's members grow with the budget.
"""

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from anydensity._densities.catalog import initial_specs
from anydensity._densities.spec import MemberSpec
from anydensity._ensemble.pool import BASELINE_SLOT, FIXED
from anydensity._ensemble.strategy import MAX_MEMBERS
from anydensity._training.anytime.building import build
from anydensity._training.anytime.search import Candidate, Search, stacked

_FIRST_STEP = 0.015  # seconds
_STEP_SHARE = 0.4  # of the time so far
_FIRST_SPECS = 5
_FIRST_SWEEP = 0.2  # seconds
_USELESS = 1e-4  # nats a row, and as much again for each microsecond that a member takes
_PATIENCE = 200  # steps that together gain less than `_SETTLED` nats a row end the search
_SETTLED = 1e-3


@dataclass
class _Move:
    """A way to propose candidates, and what it has lately gained and cost."""

    growth: float  # of the number of components; 0 for an opening, which has no parent
    inherit: bool  # whether EM starts from the parent's clusters
    gain: float = 0.0
    seconds: float = 0.0


def adaptive(search: Search) -> None:
    _Adaptive(search).run()


class _Adaptive:
    """A bandit over moves, which rewards the gain for each second."""

    def __init__(self, search: Search) -> None:
        self.search = search
        # Of each type of spec that EM fits, by its own scores. One may need to grow before it pays.
        baseline = search.ensemble.candidates[BASELINE_SLOT]
        self.best: dict[type, Candidate] = {type(baseline.spec): baseline}
        self.gains: list[float] = []  # the stack's, at each step
        self.moves = [_Move(0, False), _Move(3, True), _Move(1.5, True), _Move(0.8, True)]
        self.moves += [_Move(3, False), _Move(1, False)]

    @property
    def age(self) -> float:
        return self.search.budget.elapsed - self.search.began

    def run(self) -> None:
        """Members that are no mixtures cannot grow by moves. Sweeps rebuild them on more rows."""
        search = self.search
        search.adopt(search.weigh([], stacked, fixed=True))
        specs = [spec.with_longest_memory() for spec in initial_specs(search.folds.space)]
        # Mixtures go second: on rows with many holes, even small ones are slow.
        for spec in sorted(specs[:_FIRST_SPECS], key=lambda it: bool(it.stepwise)):
            self.step(spec, None)
        openings = cycle(spec.stepwise for spec in specs if spec.stepwise)
        others = {spec.kind: spec for spec in specs if not spec.stepwise}
        sweep = _FIRST_SWEEP
        while search.remaining > 0 and not self.settled():
            if self.age > sweep:
                for spec in others.values():
                    self.step(spec, None, share=1.0)
                sweep = 4 * self.age
            move, began = self.choose(), self.age
            if move.growth:
                gain = self.step(*self.near_a_winner(move))
            else:
                opening = next(openings)
                if (best := self.best.get(type(opening))) and best.spec and best.spec.stepwise:
                    opening = opening.resized(best.spec.stepwise.components)
                gain = self.step(opening, None)
            for other in self.moves:  # gains shrink as the search goes on, so old ones must fade
                other.gain *= 0.8
            move.gain += gain
            move.seconds = 0.7 * move.seconds + self.age - began

    def settled(self) -> bool:
        return len(self.gains) >= _PATIENCE and sum(self.gains[-_PATIENCE:]) < _SETTLED

    def step(self, spec: MemberSpec, parent: Candidate | None, share: float = _STEP_SHARE) -> float:
        """Build and try a candidate. Returns what the stack, or the best of its type, gained."""
        search, before = self.search, self.search.ensemble.gain
        search.budget.spend(2e5)
        if (candidate := build(search, spec, parent, max(_FIRST_STEP, share * self.age))) is None:
            return 0.0
        _consider(search, candidate)
        self.gains.append(gain := search.ensemble.gain - before)
        if spec.stepwise:
            best = self.best.setdefault(type(spec), candidate)
            if (lead := float((candidate.scores - best.scores).mean())) > 0:
                self.best[type(spec)], gain = candidate, max(gain, lead)
        return gain

    def choose(self) -> _Move:
        """Half of the time by gain for each second, and otherwise at random."""
        odds = np.array([move.gain / (move.seconds + 1e-3) for move in self.moves]) + 1e-12
        odds = (odds / odds.sum() + 1 / len(odds)) / 2
        return self.moves[self.search.rng.choice(len(odds), p=odds)]

    def near_a_winner(self, move: _Move) -> tuple[MemberSpec, Candidate | None]:
        rng, ensemble = self.search.rng, self.search.ensemble
        tunable = [bool(it.spec and it.spec.tunable) for it in ensemble.candidates]
        odds = (ensemble.weights + 1e-9) * tunable
        winner = ensemble.candidates[rng.choice(len(odds), p=odds / odds.sum())]
        if (draw := 2 * rng.random()) < 1:
            winner = list(self.best.values())[int(draw * len(self.best))]
        assert winner.spec
        spec = winner.spec.near(self.search.folds.space, move.growth, rng)
        return spec, None if spec.stepwise and not move.inherit else winner


def _consider(search: Search, candidate: Candidate) -> None:
    """Stack the candidate with the others, and retire those that do not pay."""
    # The stack's likelihood is concave in the candidate's weight, and this is its slope at 0.
    if np.exp(np.minimum(candidate.scores - search.ensemble.scores, 50)).mean() <= 1:
        return
    ensemble = search.weigh([*search.built, candidate], stacked, fixed=True)
    gains, built = ensemble.gains()[FIXED:], ensemble.candidates[FIXED:]
    best = np.argsort(-gains, kind="stable")[: MAX_MEMBERS - FIXED]
    kept = [built[at] for at in sorted(best) if ensemble.weights[FIXED + at] > 1e-3]
    if len(kept) < len(built):
        ensemble = search.weigh(kept, stacked, fixed=True)
    if ensemble.gain > search.ensemble.gain + _USELESS * (1 + candidate.members[0].work / 1000):
        search.adopt(ensemble)
