"""Infers a field's role from a run of its values: its kind, or the reason to leave it out."""

import re

import numpy as np

from anydensity._data.names import Name
from anydensity._data.values import number
from anydensity._jit.arrays import Floats
from anydensity._options import Options, covers

NUMERIC, CATEGORICAL = KINDS = "numeric", "categorical"
TIMESTAMP, ROW_NUMBER, FREE_TEXT = "a timestamp", "a row number", "free text"
IDENTIFIER = "an identifier: nearly every value is new"
ENOUGH = 16  # values, to tell that they rise or never repeat

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2}(\d\d)?(?![.\d])|\d\d?:\d\d"
    r"|(\w{3},? )?(\d\d?[- ][a-z]{3,9}\.?[- ,]+\d{2}|[a-z]{3,9}\.? +\d\d?,? \d{2}(\d\d|:))",
    re.IGNORECASE,
)
_YEAR_2000, _YEAR_2060, _YEAR_2100 = 9.46e8, 2.84e9, 4.11e9


def declared_role(name: str, options: Options) -> str | None:
    """The role that the options give a field, whatever its values."""
    if name == options.target:
        return "the target"
    if name in options.key:
        return "the key"
    if name == options.time:
        return "the time"
    if covers(options.ignore, name):
        return "ignored by the settings"
    if options.fields and not covers(options.fields, name):
        return "not among the chosen fields"
    if covers(options.categorical, name):
        return CATEGORICAL
    if covers(options.numeric, name) or covers(options.resolution, name):
        return NUMERIC
    return None


def infer(name: str, labels: list[str], options: Options, enough: int = ENOUGH) -> str:
    """NUMERIC, CATEGORICAL, or the reason that the field is not modelled."""
    if role := declared_role(name, options):
        return role
    values = numbers_among(labels)
    if 2 * len(values) > len(labels):
        chosen = covers(options.fields, name) or covers(options.rules, name)
        return NUMERIC if chosen else _numeric_role(Name(name), values, enough)
    if covers(options.fields, name):
        return CATEGORICAL
    if 2 * count_dates(labels) > len(labels):
        return TIMESTAMP
    if len(labels) >= enough and len(set(labels)) > 0.8 * len(labels):
        wordy = 2 * sum(text.count(" ") >= 2 for text in labels) > len(labels)
        return FREE_TEXT if wordy else IDENTIFIER
    return CATEGORICAL


def numbers_among(labels: list[str]) -> Floats:
    """The labels that are numbers, in order. Booleans are not."""
    values: Floats = np.array([number(text) for text in labels if text not in ("true", "false")])
    return values[~np.isnan(values)]


def count_dates(labels: list[str]) -> int:
    return sum(bool(_DATE.match(text)) for text in labels)


def rising(values: Floats, enough: int = ENOUGH) -> bool:
    steps = np.diff(values)
    return bool(len(values) >= enough and (steps >= 0).mean() > 0.95 and (steps > 0).sum() >= 3)


def epoch_time(name: Name, values: Floats) -> float | None:
    """The middle one of `values` [n] in seconds since 1970, if they could be times."""
    middle = float(np.median(values))
    # A clock moves by far less than its value; a size or a duration that is as large does not.
    if name.amount or np.median(np.abs(values - middle)) >= 0.1 * middle:
        return None
    latest = _YEAR_2100 if name.event else _YEAR_2060
    return next((middle / it for it in name.units if _YEAR_2000 < middle / it < latest), None)


def _numeric_role(name: Name, values: Floats, enough: int) -> str:
    if epoch_time(name, values) and (name.time or rising(values, enough)):
        return TIMESTAMP
    if len(values) < enough:
        return NUMERIC
    if (np.diff(values) == 1).all():
        return ROW_NUMBER
    distinct = len(np.unique(values)) == len(values)
    if distinct and name.identifier and (values == values.round()).all():
        return IDENTIFIER
    return NUMERIC
