"""Where commands put their results."""

import os
import sys
import tempfile
from contextlib import suppress
from typing import Annotated, BinaryIO

import typer

from anydensity._api.base import InputError, split_names

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, JSON Lines, line protocol or Parquet, maybe gzipped; - for a pipe.",
    ),
]
Input = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A file of CSV, JSON Lines, line protocol or Parquet; - for a pipe;"
        " kafka://HOST:PORT/TOPIC; or prometheus://HOST:PORT.",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, as --save writes.")]
Keep = Annotated[
    list[str] | None, typer.Option("--keep", metavar="A,B", help="Copy these input columns.")
]


def kept_names(keep: list[str] | None) -> list[str]:
    return list(dict.fromkeys(split_names(",".join(keep or ()))))


def check_writable(path: str, *inputs: str, replaced: bool = False, regular: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of `inputs`.

    A `replaced` file is written beside its path and renamed, so it cannot be a pipe or a device.
    Nor can a `regular` one, which is written in place.
    """
    where = "standard output" if path == "-" else path
    for other in inputs:
        with suppress(OSError):
            target, source = os.stat(1 if path == "-" else path), 0 if other == "-" else other
            if os.path.samestat(target, os.stat(source)) and os.path.isfile(source):
                raise InputError(f"{where} is also an input; write to another file")
    special = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
    if os.path.isdir(path) or not os.path.basename(path) or (special and (replaced or regular)):
        raise InputError(f"cannot write to {where!r}: expected the name of a file")
    try:
        if os.path.isfile(path) and not replaced:
            os.close(os.open(path, os.O_WRONLY))
        elif not special:
            tempfile.TemporaryFile(dir=os.path.dirname(path) or ".").close()
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None


def check_save(save: str | None, file: str, flag: str, other: str | None) -> None:
    """Refuse a `--save` that cannot be written, or that names the `other` output, of `flag`."""
    if save is not None:
        check_writable(save, file, replaced=True)
        check_distinct({flag: other, "--save": save})


def check_distinct(outputs: dict[str, str | None]) -> None:
    """Refuse two outputs, given by their flags, that are one file under any names."""
    flags: dict[object, str] = {}
    for flag, path in outputs.items():
        if path and (first := flags.setdefault(_identity(path), flag)) != flag:
            where = "standard output" if path == "-" else path
            raise InputError(f"{first} and {flag} both name {where}")


def _identity(path: str) -> object:
    try:
        found = os.stat(1 if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    discards = path != "-" and os.path.samestat(found, os.stat(os.devnull))
    return object() if discards else (found.st_dev, found.st_ino)


class Output:
    """A file, or standard output for "-". An older file stays until there is something to write.

    Once the reader of a pipe has gone, `abandoned` is set and the rest is dropped quietly.
    """

    def __init__(self, path: str = "-") -> None:
        self._path = path
        self._file: BinaryIO | None = sys.stdout.buffer if path == "-" else None
        self.abandoned = False

    def write(self, data: bytes) -> None:
        self._file = self._file or open(self._path, "wb")  # noqa: SIM115
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:  # or closing would fail in the same way
                os.dup2(nowhere.fileno(), self._file.fileno())
            if not isinstance(error, BrokenPipeError):
                where = "standard output" if self._path == "-" else self._path
                raise OSError(f"cannot write to {where}: {error.strerror}") from None
            self.abandoned = True

    def close(self) -> None:
        if self._file and self._path != "-":
            self._file.close()


def show(text: str) -> None:
    Output().write(f"{text}\n".encode())
