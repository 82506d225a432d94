"""Where each field and each label goes, when a schema changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anydensity._data.schema import Field
from anydensity._jit.arrays import Ints


class Widths(NamedTuple):
    """How many numeric fields there are, and how many codes each categorical one has."""

    numeric: int
    sizes: Ints

    @classmethod
    def of(cls, columns: list[Field]) -> "Widths":
        sizes = np.array([it.vocabulary.size for it in columns if it.vocabulary], np.int64)
        return cls(len(columns) - len(sizes), sizes)


class Recoding(NamedTuple):
    """A field that is new, or has changed its kind, has no earlier place: −1."""

    before: Widths
    after: Widths
    numeric: Ints  # each numeric field's earlier place among those
    categorical: Ints  # and each categorical field's
    codes: list[Ints]  # for each of those, the new code of each earlier one

    @classmethod
    def between(cls, old: list[Field], new: list[Field]) -> "Recoding":
        """From two schemas' columns."""
        numeric = {it.name: j for j, it in enumerate(old) if not it.vocabulary}
        known = {
            it.name: (j - len(numeric), it.vocabulary) for j, it in enumerate(old) if it.vocabulary
        }
        places, codes = [], []
        for entry in new:
            if entry.vocabulary:
                place, earlier = known.get(entry.name, (-1, None))
                texts = np.array(earlier.labels if earlier else [], object)
                places.append(place)
                codes.append(np.r_[0, entry.vocabulary.encode(texts)].astype(np.int64))
        numbers = np.array([numeric.get(it.name, -1) for it in new if not it.vocabulary], np.int64)
        return cls(Widths.of(old), Widths.of(new), numbers, np.array(places, np.int64), codes)

    @property
    def columns(self) -> Ints:
        """Each field's earlier place in a row."""
        later = np.where(self.categorical < 0, -1, self.categorical + self.before.numeric)
        return np.concatenate([self.numeric, later])

    @property
    def same_numbers(self) -> bool:
        return np.array_equal(self.numeric, np.arange(self.before.numeric))

    @property
    def same_fields(self) -> bool:
        same = np.array_equal(self.categorical, np.arange(len(self.before.sizes)))
        return same and self.same_numbers

    def labels(self, head: int) -> Iterator[tuple[int, int, Ints]]:
        """For each categorical field that stays: where its cells began, begin now, and its codes.

        A field has `head` cells and then one for each code, and fields follow one another.
        """
        was, now = (
            np.cumsum(it.sizes + head) - it.sizes - head for it in (self.before, self.after)
        )
        for start, place, codes in zip(
            now.tolist(), self.categorical.tolist(), self.codes, strict=True
        ):
            if place >= 0:
                yield int(was[place]), start, codes
