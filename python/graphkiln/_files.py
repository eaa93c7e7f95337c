"""Saved programs."""

from __future__ import annotations

from ctypes import byref, c_bool, c_char, c_size_t, c_void_p

from . import _native
from ._errors import InvalidInputError
from ._native import FileName, Handle, encode_path
from ._program import program
from ._program import target as Target


def _options(format: str, target: Target | None = None) -> Handle:
    options = _native.new("file_options")
    _native.call("file_options_set_file_format", options, _native.encode(format))
    _native.call("file_options_set_quiet", options, c_bool(True))
    if target is not None:
        if not isinstance(target, Target):
            raise InvalidInputError(f'expected a target such as get_target("cpu"), but got {target!r}')
        _native.call("file_options_set_target", options, target._handle)
    return options


def _handle_of(p: program) -> Handle:
    if not isinstance(p, program):
        raise InvalidInputError(f"expected a program, but got a {type(p).__name__}")
    return p._handle


def _loaded(function: str, *arguments: object) -> program:
    loaded = program(Handle("program", function, *arguments))
    if loaded.is_compiled():
        loaded._follow_report(stacklevel=4)
    return loaded


def save(p: program, filename: FileName, format: str = "msgpack") -> None:
    """Writes the graph, its weights and any compiled kernels, as "msgpack" or "json".

    The file appears whole or not at all.
    """
    _native.call("save", _handle_of(p), encode_path(filename), _options(format))


def load(filename: FileName, format: str = "msgpack", *, target: Target | None = None) -> program:
    """Reads what `save` wrote, in either format, whichever is named.

    A program that was saved compiled comes back ready to run, on `target` if that is given. Where its kernels
    do not fit it is recompiled, for the CPU if there is no GPU, with a CompileWarning.
    """
    return _loaded("load", encode_path(filename), _options(format, target))


def save_buffer(p: program, format: str = "msgpack") -> bytes:
    """As `save`, to memory."""
    saved = Handle("bytes", "save_buffer", _handle_of(p), _options(format))
    address, size = c_void_p(), c_size_t()
    _native.call("bytes_get", byref(address), byref(size), saved)
    # ctypes.string_at stops at 2 GiB.
    return (c_char * size.value).from_address(address.value or 0).raw


def load_buffer(b: bytes | bytearray | memoryview, *, target: Target | None = None) -> program:
    """As `load`, from memory."""
    if not isinstance(b, bytes | bytearray | memoryview):
        raise InvalidInputError(f"expected bytes, but got a {type(b).__name__}")
    data = bytes(b)
    return _loaded("load_buffer", data, c_size_t(len(data)), _options("msgpack", target))
