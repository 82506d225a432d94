"""Tables, their values, and what the service's own kernels need."""

from anydensity._data.batch import NO_FIELD
from anydensity._data.context import key_fields, key_of
from anydensity._data.inference import CATEGORICAL, KINDS, NUMERIC, declared_role, infer
from anydensity._data.names import words_of
from anydensity._data.predictions import Predictions
from anydensity._data.schema import MAX_FIELDS, OVER_LIMIT
from anydensity._data.table import (
    MAX_DEPTH,
    MAX_NAME_LENGTH,
    MAX_RECORD_FIELDS,
    Column,
    Table,
    column_of,
)
from anydensity._data.times import DAY_AND_MONTH, NUMBERED_DATES, epoch_seconds
from anydensity._data.values import LARGEST, label, number, numbers
from anydensity._data.vocabulary import Vocabulary
from anydensity._data.warmup import WARM_UP
from anydensity._data.watch import SETTLING
from anydensity._data.where import FILTERED, conditions, present, select
from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._jit.decorators import checked_kernel
from anydensity._jit.threads import threads_for, together

__all__ = [
    "CATEGORICAL",
    "DAY_AND_MONTH",
    "FILTERED",
    "KINDS",
    "LARGEST",
    "MAX_DEPTH",
    "MAX_FIELDS",
    "MAX_NAME_LENGTH",
    "MAX_RECORD_FIELDS",
    "NO_FIELD",
    "NUMBERED_DATES",
    "NUMERIC",
    "OVER_LIMIT",
    "SETTLING",
    "WARM_UP",
    "Bools",
    "Column",
    "Floats",
    "Ints",
    "Predictions",
    "Table",
    "Vocabulary",
    "checked_kernel",
    "column_of",
    "conditions",
    "declared_role",
    "epoch_seconds",
    "infer",
    "key_fields",
    "key_of",
    "label",
    "number",
    "numbers",
    "present",
    "select",
    "threads_for",
    "together",
    "words_of",
]
