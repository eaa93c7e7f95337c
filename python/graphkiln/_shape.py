"""Element types and shapes."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Iterable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass, field

from . import _native
from ._errors import InvalidInputError
from ._native import Handle

# In the order of graphkiln_shape_datatype_t: the name here, the name in NumPy or ml_dtypes, and the size.
_TYPES = [
    ("bool", "bool", 1),
    ("half", "float16", 2),
    ("float", "float32", 4),
    ("double", "float64", 8),
    ("uint8", "uint8", 1),
    ("int8", "int8", 1),
    ("uint16", "uint16", 2),
    ("int16", "int16", 2),
    ("int32", "int32", 4),
    ("int64", "int64", 8),
    ("uint32", "uint32", 4),
    ("uint64", "uint64", 8),
    ("fp8e4m3fnuz", "float8_e4m3fnuz", 1),
    ("fp8e4m3fn", "float8_e4m3fn", 1),
    ("fp8e5m2", "float8_e5m2", 1),
    ("bf16", "bfloat16", 2),
    ("fp8e5m2fnuz", "float8_e5m2fnuz", 1),
    ("fp8e8m0", "float8_e8m0fnu", 1),
    ("fp4e2m1", "float4_e2m1fn", 1),
    ("int4", "int4", 1),
    ("uint4", "uint4", 1),
    ("int2", "int2", 1),
    ("uint2", "uint2", 1),
]
_FIRST_TYPE = 2

# Runs repeat the same few shapes, and converting one costs more than a small model's kernels do.
SHAPES_KEPT = 256

type_t = enum.IntEnum("type_t", [f"{name}_type" for name, _, _ in _TYPES], start=_FIRST_TYPE)  # type: ignore[misc]

NUMPY_NAMES = {kind: numpy_name for kind, (_, numpy_name, _) in zip(type_t, _TYPES, strict=True)}
TYPES_BY_NAME = {
    alias: kind
    for kind, (name, numpy_name, _) in zip(type_t, _TYPES, strict=True)
    for alias in (name, numpy_name, kind.name, f"{name}_t")
}


@dataclass(frozen=True, init=False)
class dynamic_dimension:
    """The sizes that a dimension may take, and the typical ones.

    In a program that is built by hand, dimensions with one `name` have one size.
    """

    min: int
    max: int
    optimals: frozenset[int]
    name: str = field(compare=False)

    def __init__(self, min: int = 0, max: int = 0, optimals: Iterable[int] = (), *, name: str = "") -> None:
        if _native.to_size(min) > _native.to_size(max):
            raise InvalidInputError(f"a dimension's minimum, {min}, is above its maximum, {max}")
        self.__dict__.update(min=min, max=max, optimals=frozenset(optimals), name=name)

    def is_fixed(self) -> bool:
        return self.min == self.max


def _to_dimension(given: int | dynamic_dimension) -> dynamic_dimension:
    """A number is a fixed size."""
    return given if isinstance(given, dynamic_dimension) else dynamic_dimension(given, given)


def typical_size(dimension: dynamic_dimension) -> int:
    is_bounded = dimension.max < 2**31 - 1
    return max(dimension.optimals, default=dimension.max if is_bounded else max(dimension.min, 1))


def dimension_to_native(given: int | dynamic_dimension) -> Handle:
    dimension = _to_dimension(given)
    optimals = _native.new("optimals", *_native.size_array(dimension.optimals))
    bounds = c_size_t(dimension.min), c_size_t(dimension.max)
    handle = Handle("dynamic_dimension", "dynamic_dimension_create_min_max_optimals", *bounds, optimals)
    _native.call("dynamic_dimension_set_name", handle, _native.encode(dimension.name))
    return handle


def dimensions_to_native(dimensions: Iterable[int | dynamic_dimension]) -> Handle:
    handles = [dimension_to_native(dimension) for dimension in dimensions]
    return _native.new("dynamic_dimensions", *_native.handle_array(handles))


def _dense_strides(lens: Sequence[int]) -> list[int]:
    return [math.prod(lens[axis + 1 :]) for axis in range(len(lens))]


def _permuted_strides(lens: Sequence[int], order: list[int]) -> list[int]:
    if sorted(order) != list(range(len(lens))):
        raise InvalidInputError(f"{order} is no permutation of {len(lens)} axes")
    strides = _dense_strides([lens[axis] for axis in order])
    return [strides[order.index(axis)] for axis in range(len(lens))]


_Type = type_t
_Dimension = dynamic_dimension


class shape:
    """An element type with lengths and strides, as `shape(type="float", lens=[1, 3])`.

    The lengths of a dynamic shape are typical ones, at which its model is legal. In place of
    `strides`, a `permutation` gives the order of the axes in memory.
    """

    type_t = _Type
    dynamic_dimension = _Dimension

    def __init__(
        self,
        type: str | _Type = "float",
        lens: Iterable[int] = (),
        strides: Iterable[int] | None = None,
        *,
        dyn_dims: Iterable[int | _Dimension] = (),
        permutation: Iterable[int] | None = None,
    ) -> None:
        kind = type if isinstance(type, _Type) else TYPES_BY_NAME.get(type)
        if kind is None:
            raise InvalidInputError(f"{type!r} is no element type: expected one such as 'float' or 'int64'")
        self._type = kind
        self._dyn_dims = list(map(_to_dimension, dyn_dims))
        self._lens = [typical_size(d) for d in self._dyn_dims] or [_native.to_size(size) for size in lens]
        if permutation is not None and strides is None:
            strides = _permuted_strides(self._lens, list(permutation))
        self._strides = _dense_strides(self._lens) if strides is None else list(map(_native.to_size, strides))
        if len(self._strides) != len(self._lens):
            raise InvalidInputError(f"expected {len(self._lens)} strides, but got {len(self._strides)}")

    def type(self) -> _Type:
        return self._type

    def type_string(self) -> str:
        return self._type.name

    def type_size(self) -> int:
        return _TYPES[self._type - _FIRST_TYPE][2]

    def lens(self) -> list[int]:
        return list(self._lens)

    def strides(self) -> list[int]:
        """In elements."""
        return list(self._strides)

    def dyn_dims(self) -> list[_Dimension]:
        return list(self._dyn_dims)

    def ndim(self) -> int:
        return len(self._lens)

    def elements(self) -> int:
        return math.prod(self._lens)

    def bytes(self) -> int:
        """From the first element to the end of the last."""
        last = sum((size - 1) * stride for size, stride in self._long_axes())
        return (last + 1) * self.type_size() if self.elements() else 0

    def packed(self) -> bool:
        return not self.broadcasted() and self.bytes() == self.elements() * self.type_size()

    def transposed(self) -> bool:
        strides = [stride for _, stride in self._long_axes() if stride]
        return strides != sorted(strides, reverse=True)

    def broadcasted(self) -> bool:
        return self.elements() > 0 and any(stride == 0 for _, stride in self._long_axes())

    def standard(self) -> bool:
        return self.packed() and not self.transposed()

    def scalar(self) -> bool:
        return not any(self._strides)

    def dynamic(self) -> bool:
        return bool(self._dyn_dims)

    def _long_axes(self) -> list[tuple[int, int]]:
        return [(size, stride) for size, stride in zip(self._lens, self._strides, strict=True) if size > 1]

    def _key(self) -> tuple[object, ...]:
        return self._type, tuple(self._lens), tuple(self._strides), tuple(self._dyn_dims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, shape) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        lens, strides = (", ".join(map(str, sizes)) for sizes in (self._lens, self._strides))
        return f"{self.type_string()}, {{{lens}}}, {{{strides}}}" + (" (dynamic)" if self.dynamic() else "")


@functools.lru_cache(SHAPES_KEPT)
def shape_to_native(s: shape) -> Handle:
    """At its typical lengths, if it is dynamic."""
    lens, strides = _native.size_array(s.lens()), _native.size_array(s.strides())
    return Handle("shape", "shape_create_with_strides", int(s.type()), *lens, *strides)


def shape_with_ranges_to_native(s: shape) -> Handle:
    if not s.dynamic():
        return shape_to_native(s)
    return Handle("shape", "shape_create_dynamic", int(s.type()), dimensions_to_native(s.dyn_dims()))


_fixed_shape = functools.lru_cache(SHAPES_KEPT)(shape)


def _sizes(name: str, handle: c_void_p | Handle) -> tuple[int, ...]:
    sizes, count = POINTER(c_size_t)(), c_size_t()
    _native.call(name, byref(sizes), byref(count), handle)
    return tuple(sizes[: count.value])


def _dimension_from_native(handle: c_void_p, typical: int) -> dynamic_dimension:
    low, high = c_size_t(), c_size_t()
    _native.call("dynamic_dimension_range", byref(low), byref(high), handle)
    name = _native.decode(_native.ask(c_char_p, "dynamic_dimension_get_name", handle))
    return dynamic_dimension(low.value, high.value, [typical] if low.value != high.value else [], name=name)


def shape_from_native(handle: c_void_p | Handle) -> shape:
    kind = type_t(_native.ask(c_int, "shape_type", handle))
    lens = _sizes("shape_lengths", handle)
    if not _native.ask_flag("shape_dynamic", handle):
        return _fixed_shape(kind, lens, _sizes("shape_strides", handle))
    dimensions = Handle("dynamic_dimensions", "shape_dyn_dims", handle)
    return shape(kind, dyn_dims=map(_dimension_from_native, dimensions, lens))
