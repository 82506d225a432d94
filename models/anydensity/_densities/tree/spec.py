"""How a hidden tree is built, and the choices that a strategy moves among."""

from dataclasses import dataclass, replace

import numpy as np

from anydensity._densities.base import Member, Sample, Space
from anydensity._densities.spec import HALF_LIVES, Allowance, StepwiseSpec, neighbour
from anydensity._densities.tree.member import HiddenTree, pass_work, record_work, step_work
from anydensity._densities.tree.passes import Totals
from anydensity._densities.tree.structure import MAX_ROWS, first_counts
from anydensity._state import clone

_STATES = (16, 32, 48)
_PRIORS = (0.1, 0.3, 1.0, 3.0)
_HALF_LIVES = HALF_LIVES[5:]
_ITERATIONS = 2
_BINS = 48  # about those of a histogram


@dataclass(frozen=True)
class TreeSpec(StepwiseSpec):
    """A `HiddenTree` with so many `states` to a field."""

    states: int
    half_life: float
    prior: float = 0.3

    kind = "tree"
    em_iterations = _ITERATIONS

    def work(self, space: Space) -> float:
        return record_work(space.width, _cells(space), self.states)

    def fit_work(self, sample: Sample) -> float:
        space, rows = sample.space, len(sample.weighted(self.half_life)[1])
        iteration = rows * self.e_step_work(space) + self.m_step_work(space)
        return self.start_work(sample) + _ITERATIONS * iteration

    def fit(self, sample: Sample, rng: np.random.Generator, parent: Member | None) -> HiddenTree:
        """A stream's candidate starts afresh, as its parent's tree may be out of date."""
        rows, weights = sample.weighted(self.half_life)
        tree = self.start(Sample(sample.space, rows, sample.ages[-len(rows) :]), rng, None)
        for _ in range(_ITERATIONS):
            tree.m_step(tree.e_step(rows, weights)[0], keep=0.0)
        return tree

    def vary(self, space: Space, rng: np.random.Generator) -> "TreeSpec":
        choices = {"states": _STATES, "half_life": _HALF_LIVES, "prior": _PRIORS}
        varied = [name for name in choices if rng.random() < 0.4]
        return replace(
            self, **{it: neighbour(getattr(self, it), choices[it], rng) for it in varied}
        )

    def with_longest_memory(self) -> "TreeSpec":
        return replace(self, half_life=HALF_LIVES[-1])

    def sized(self, allowance: Allowance) -> "TreeSpec":
        """Its tables fit the memory, and have about four rows for each of a field's transitions."""
        room = min(allowance.max_bytes / (20 * allowance.space.width), allowance.rows / 4)
        return self.resized(min(self.states, int(room**0.5)))

    @property
    def components(self) -> int:
        return self.states

    def resized(self, components: int) -> "TreeSpec":
        return replace(self, states=max((it for it in _STATES if it <= components), default=16))

    def parameters(self, space: Space) -> float:
        return space.width * self.states**2

    def start(self, sample: Sample, rng: np.random.Generator, parent: Member | None) -> HiddenTree:
        """EM goes on from a `parent` that is a tree of as many states."""
        if isinstance(parent, HiddenTree) and parent.states == self.states:
            counts = Totals(parent.transitions.copy(), parent.emissions.copy())
            found = clone(parent.axes), parent.parents, counts
        else:
            found = first_counts(sample, self.states, rng)
        return HiddenTree.of(self.half_life, self.prior, *found)

    def start_work(self, sample: Sample) -> float:
        space, n = sample.space, min(len(sample.rows), MAX_ROWS)
        fields = space.width * (3e5 + 10 * len(sample.rows) + space.width * n * 0.6)
        return 1e6 + fields + space.numeric * 5e5

    def e_step_work(self, space: Space) -> float:
        return pass_work(space.width, self.states)

    def m_step_work(self, space: Space) -> float:
        return step_work(space.width, _cells(space), self.states)


def _cells(space: Space) -> int:
    return int(space.sizes.sum()) + _BINS * space.numeric
