"""Errors and options. It loads neither NumPy nor numba."""

from anydensity._errors import InputError, ModelFileError, NewerFormatError, TimeNeededError
from anydensity._options import (
    Option,
    Options,
    base_name,
    covers,
    declared,
    option,
    seconds,
    split_names,
)

__all__ = [
    "InputError",
    "ModelFileError",
    "NewerFormatError",
    "Option",
    "Options",
    "TimeNeededError",
    "base_name",
    "covers",
    "declared",
    "option",
    "seconds",
    "split_names",
]
