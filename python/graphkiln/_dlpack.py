"""Python's DLPack protocol, which passes tensors between libraries in capsules."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_bool, c_char_p, c_int, c_void_p, py_object
from typing import Any

from . import _native
from ._errors import Error, InvalidInputError
from ._native import Handle

HOST, _CUDA, _ROCM, _CUDA_MANAGED = 1, 2, 10, 13
_VERSION = (1, 1)
# A capsule keeps only the address of its name, so these must never be freed. By whether it is versioned.
_NAMES = {False: b"dltensor", True: b"dltensor_versioned"}
_USED_NAMES = {False: b"used_dltensor", True: b"used_dltensor_versioned"}


@functools.cache
def _capsule_function(name: str, result: Any, *parameters: Any) -> Any:
    """A prototype of our own, since others set the types of the functions in `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *parameters)(("PyCapsule_" + name, ctypes.pythonapi))


def capsule_of(source: Any, max_version: tuple[int, int] | None, **options: int) -> object:
    try:
        return source.__dlpack__(max_version=max_version, **options)
    except TypeError:  # It is older than DLPack 1.0.
        return source.__dlpack__(**options)


def _ask_capsule(source: Any, stream: int | None) -> object:
    """graphkiln's own stream follows the default one, which DLPack numbers 1 in CUDA and 0 in ROCm."""
    kind = source.__dlpack_device__()[0]
    options = {"stream": stream or int(kind != _ROCM)} if kind in (_CUDA, _ROCM, _CUDA_MANAGED) else {}
    return capsule_of(source, _VERSION, **options)


def borrow(source: Any, stream: int | None) -> Handle | None:
    """An argument over the memory of `source`, ready for work on `stream`; None if NumPy should copy it."""
    try:
        return _open(_ask_capsule(source, stream))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if hasattr(source, "__array__") and source.__dlpack_device__()[0] == HOST:
            return None
        if isinstance(error, Error):
            raise
        raise InvalidInputError(f"this {type(source).__name__} cannot be shared: {error}") from error


def _open(capsule: object) -> Handle:
    versioned = bool(_capsule_function("IsValid", c_int, py_object, c_char_p)(capsule, _NAMES[True]))
    tensor = _capsule_function("GetPointer", c_void_p, py_object, c_char_p)(capsule, _NAMES[versioned])
    handle = Handle("argument", "argument_from_dlpack", c_void_p(tensor), c_bool(versioned))
    _capsule_function("SetName", c_int, py_object, c_char_p)(capsule, _USED_NAMES[versioned])
    return handle


def device_of(handle: Handle) -> tuple[int, int]:
    kind, index = c_int(), c_int()
    _native.call("argument_dlpack_device", byref(kind), byref(index), handle)
    return kind.value, index.value


def lend(handle: Handle, stream: int | None, max_version: tuple[int, int] | None) -> object:
    versioned = max_version is not None and max_version[0] >= 1
    if stream != -1:
        _native.call("argument_hand_to_stream", handle, c_void_p(None if stream == 1 else stream))
    try:
        tensor = _native.ask(c_void_p, "argument_to_dlpack", handle, c_bool(versioned))
    except Error as error:
        raise BufferError(str(error)) from error
    destructor = ctypes.cast(_native.library().graphkiln_private_destroy_capsule, c_void_p)
    return _capsule_function("New", py_object, c_void_p, c_char_p, c_void_p)(
        tensor, _NAMES[versioned], destructor
    )
