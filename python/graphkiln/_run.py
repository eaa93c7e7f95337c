"""One run of a program, in one call. A decoder passes over a hundred arguments for each token."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_size_t, c_void_p

from . import _native
from ._argument import argument, to_arguments
from ._errors import InvalidInputError
from ._native import Handle

_OUTPUT = re.compile(r"main:#output_([0-9]+)")


@functools.lru_cache(64)
def _prepare(names: tuple[str, ...]) -> tuple[object, list[tuple[int, str, int]]]:
    """The names for C; and the position, name and output of each that is a buffer for a result."""
    array = (c_char_p * len(names))(*map(_native.encode, names))
    return array, [(i, name, int(m[1])) for i, name in enumerate(names) if (m := _OUTPUT.fullmatch(name))]


def _check_buffer(name: str, given: object, buffer: argument) -> None:
    if buffer._borrowed is None:
        return
    from . import _numpy

    if buffer._is_read_only() or not (buffer is given or _numpy.is_shared(buffer._borrowed, given)):
        raise InvalidInputError(f"{name!r} must be a dense, row-major array that can be written")


def run(
    program: Handle, outputs: int, params: Mapping[str, object], waits: bool, stream: int | None = None
) -> list[argument]:
    if stream is not None:
        stream = _native.to_size(stream)
    given = to_arguments(params, stream)
    names, buffers = _prepare(tuple(params))
    for position, name, _ in buffers:
        _check_buffer(name, params[name], given[position])
    addresses = (c_void_p * outputs)()
    operands = addresses, c_size_t(outputs), program, names, *_native.handle_array([x._handle for x in given])
    if waits:
        _native.call("private_run", *operands)
    else:
        _native.call("private_run_async", *operands, None if stream is None else byref(c_void_p(stream)))
    results = argument._adopt(addresses[:])
    for position, _, output in buffers:
        results[output]._borrowed = given[position]._borrowed
    return results
