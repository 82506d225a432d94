"""All that a learner holds. `step.py` changes it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from anydensity._anomaly.detector import Detector, DetectorConfig
from anydensity._classification import Target
from anydensity._data.schema import Schema
from anydensity._data.transforms import Transforms
from anydensity._data.watch import Watch
from anydensity._ensemble.online import OnlineEnsemble
from anydensity._jit.arrays import Floats
from anydensity._options import Options
from anydensity._sequence.series.sequences import SequenceConfig, Sequences
from anydensity._state import Stored


@dataclass
class LearnerState(Stored):
    """The fields, the models and the counts. A model file holds those that `__init__` takes."""

    options: Options
    schema: Schema = field(default_factory=Schema)
    ensemble: OnlineEnsemble | None = None  # None during the warm-up
    detector: Detector = field(default_factory=Detector)
    positions: tuple[str, ...] = ()  # the names of an array's columns
    early: list[dict[str, str]] = field(default_factory=list)  # the records of the warm-up
    watch: Watch = field(default_factory=Watch)
    recent: Floats = field(default_factory=lambda: np.empty((2, 0)))  # stack's, baseline's scores
    records: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    alerts: int = 0
    seen: int = 0  # accepted and rejected records
    unreviewed: int = 0  # readable records since the last review
    period: int = 32  # and how many there will be at the next
    reshaped: int = 0  # `records` when the fields or vocabularies last changed
    target: Target | None = None
    transforms: Transforms = field(default_factory=Transforms)
    day_first: bool | None = None  # in the time field's dates
    paused: bool = False  # records are scored and counted, and not learned
    shed: int = 0  # records that the pool scored and did not learn, to catch up
    sequences: Sequences = field(default_factory=Sequences)
    shedding: bool = field(default=False, init=False)
    behind: bool = field(default=False, init=False)  # a part of the source is not being read
    muted: Collection[str] | None = field(default=(), init=False)  # in maintenance; None for all
    tracing: bool = field(default=False, init=False)  # whether scores come with `traces`
    reverts: int = field(default=0, init=False)  # since it was made or loaded
    _config: DetectorConfig | None = field(default=None, init=False, repr=False, compare=False)
    _sequence_config: SequenceConfig | None = field(
        default=None, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if self.options.target and self.target is None:
            self.target = Target(self.options)
        if self.ensemble and self.ensemble.pool.space.width != len(self.schema.fields):
            raise ValueError("the fields do not fit the pool")
        if self.ensemble and self.detector.broad is None:
            self.detector.set_prior(self.ensemble.pool)
        own, series = self.detector.keys.blocks.size, self.sequences.keys.blocks.size
        if self.ensemble and own and own != 8 * self.config.shape.size:
            raise ValueError("the keys do not fit the fields")
        if self.ensemble and series and series != 8 * self.sequence_config.shape.size:
            raise ValueError("the keys' series do not fit the fields")

    @property
    def ready(self) -> bool:
        return self.ensemble is not None

    @property
    def config(self) -> DetectorConfig:
        """The detector's, made again when its prior or the options are replaced."""
        known, broad = self._config, self.detector.broad
        assert broad
        if not (known and known.broad is broad and known.options is self.options):
            known = self._config = DetectorConfig.of(self.schema, broad, self.options)
        return known

    @property
    def sequential(self) -> bool:
        """Whether a record's density depends on the records before it."""
        return bool(self.options.key or self.options.time)

    @property
    def sequence_config(self) -> SequenceConfig:
        known, broad = self._sequence_config, self.config.broad
        if not (known and known.broad is broad and known.options is self.options):
            known = self._sequence_config = SequenceConfig.of(self.schema, broad, self.options)
        return known

    @property
    def declared_resolution(self) -> Floats:
        return self.schema.declared_resolution(self.options)

    def count_rejected(self, reasons: Counter[str]) -> None:
        self.rejected = dict(sorted((Counter(self.rejected) + reasons).items()))
