"""Everything that needs NumPy. It is imported on first use, since importing NumPy starts threads."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidInputError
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


@functools.lru_cache(SHAPES_KEPT)
def _shape_of(dtype: np.dtype[Any], lens: tuple[int, ...]) -> shape:
    if dtype.name not in TYPES_BY_NAME:
        raise InvalidInputError(f"expected an array of numbers, but got one of {dtype}")
    return shape(dtype.name, lens)


def is_array(data: object) -> bool:
    return isinstance(data, np.ndarray)


def is_shared(array: Array, data: object) -> bool:
    """Whether `array`, from `to_dense(data)`, is no copy."""
    return array.size == 0 or np.may_share_memory(array, np.asarray(data))


def to_dense(data: object) -> tuple[Array, shape]:
    """A dense, aligned array in the machine's byte order. It is `data` itself if that is one."""
    try:
        array = np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"expected an array, but got a {type(data).__name__}: {error}") from error
    s = _shape_of(array.dtype, array.shape)
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, dtype_of(s), order="C")
    return array, s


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
