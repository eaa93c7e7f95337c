"""Everything that needs NumPy. It is imported on first use, since importing NumPy starts threads."""

from __future__ import annotations

import functools
from ctypes import byref, c_char, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidInputError
from ._native import Handle
from ._shape import NUMPY_NAMES, SHAPES_KEPT, TYPES_BY_NAME, shape

Array = NDArray[Any]


@functools.cache
def _dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    import ml_dtypes

    extension: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(extension)


def dtype_of(s: shape) -> np.dtype[Any]:
    return _dtype_named(NUMPY_NAMES[s.type()])


@functools.lru_cache(64)
def _type_of(dtype: np.dtype[Any]) -> int:
    if dtype.name not in TYPES_BY_NAME:
        raise InvalidInputError(f"expected an array of numbers, but got one of {dtype}")
    return int(TYPES_BY_NAME[dtype.name])


@functools.lru_cache(SHAPES_KEPT)
def _native_shape(dtype: np.dtype[Any], lens: tuple[int, ...]) -> Handle:
    return Handle(
        "shape", "shape_create", _type_of(dtype), (c_size_t * len(lens))(*lens), c_size_t(len(lens))
    )


def is_array(data: object) -> bool:
    return isinstance(data, np.ndarray)


def is_shared(array: Array, data: object) -> bool:
    """Whether `array`, from `to_dense(data)`, is no copy."""
    return array.size == 0 or np.may_share_memory(array, np.asarray(data))


def to_dense(data: object) -> tuple[Array, Handle]:
    """A dense, aligned array in the machine's byte order (`data` itself if that is one), and its shape."""
    try:
        array = np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"expected an array, but got a {type(data).__name__}: {error}") from error
    native_shape, flags = _native_shape(array.dtype, array.shape), array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        array = np.array(array, _dtype_named(array.dtype.name), order="C")
    return array, native_shape


def address_of(array: Array) -> object:
    """For a `void*` parameter. `array.ctypes` serves any array, but takes several times as long."""
    if array.size and array.flags.writeable and array.dtype.isbuiltin == 1:
        return byref(c_char.from_buffer(array.data))
    return c_void_p(array.ctypes.data)


def from_values(s: shape, values: object) -> Array:
    """From one value for each element, or one for all."""
    array = np.array(values, dtype_of(s))
    if array.ndim == 0:
        return np.full(s.lens(), array)
    if array.size != s.elements():
        raise InvalidInputError(f"expected {s.elements()} values for {s}, but got {array.size}")
    return array.reshape(s.lens())


class _Bytes:
    """Shows NumPy a range of memory, and keeps its owner alive."""

    def __init__(self, address: int, size: int, owner: object, read_only: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, read_only),
        }


def view(s: shape, address: int, owner: object, read_only: bool) -> Array:
    dtype = dtype_of(s)
    if s.elements() == 0:
        return np.empty(s.lens(), dtype)
    memory = np.asarray(_Bytes(address, s.bytes(), owner, read_only))
    return np.ndarray(s.lens(), dtype, memory, strides=[stride * dtype.itemsize for stride in s.strides()])


def all_finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def convert(array: Array, dtype: Any, copy: bool | None) -> Array:
    return np.array(array, dtype) if copy else np.asarray(array, dtype)
