"""The errors that a user can put right."""


class InputError(ValueError):
    """A wrong call, setting or input. The message is one line that names the cause."""


class ModelFileError(InputError):
    """A model file that is cut, corrupt or of another kind."""


class NewerFormatError(ModelFileError):
    """A model file written by a newer release."""

    @classmethod
    def holding(cls, file: str, name: str) -> "NewerFormatError":
        """For a sound file with a tag or key that this release does not know."""
        return cls(f"{file} holds {name[:80]!r}, which a newer release wrote; upgrade anydensity")


class TimeNeededError(InputError):
    """An option counts in time, and no field is named that holds it."""
