"""The exceptions, one for each party that could be at fault."""

from typing import TypeVar

_T = TypeVar("_T")


class Error(RuntimeError):
    """The base of every error that graphkiln raises."""


class FileError(Error, OSError):
    """A file is missing or cannot be read or written."""


class InvalidModelError(Error):
    """The model is damaged or breaks its format's rules."""


class UnsupportedError(Error):
    """The model is valid, but uses something that graphkiln lacks."""


class InvalidInputError(Error, ValueError):
    """An input, option or argument is wrong."""


class UnavailableError(Error):
    """A device or library is not on this machine."""


class DeviceError(Error):
    """A device or a vendor's library failed."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory."""


class InternalError(Error):
    """A bug in graphkiln."""


class CompileWarning(UserWarning):
    """Part of a program runs on the host, on a slow path or in a wider type than was asked for."""


# By graphkiln_status.
ERRORS: dict[int, type[Error]] = {
    1: InvalidInputError,
    3: InvalidInputError,
    16: FileError,
    17: InvalidModelError,
    18: UnsupportedError,
    19: UnavailableError,
    20: DeviceError,
    21: OutOfMemoryError,
}

# Tracebacks and pickles then use the public names.
for _kind in (Error, InternalError, CompileWarning, *ERRORS.values()):
    _kind.__module__ = "graphkiln"


def expect(kind: type[_T], value: object) -> _T:
    if not isinstance(value, kind):
        raise InvalidInputError(f"expected {kind.__name__}, but got {type(value).__name__}")
    return value
