"""Arguments: arrays on the host or the GPU."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from ctypes import c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from . import _native
from ._native import Handle
from ._shape import shape, shape_from_native, shape_to_native

if TYPE_CHECKING:
    from ._numpy import Array


class argument:
    """A shape and a buffer. `argument(array)` shares the memory of a dense array, and copies any other.

    `numpy.asarray(argument)` shares it too, on the host; from the GPU it fetches a copy.
    """

    _read_only = False

    def __init__(self, data: object) -> None:
        from . import _numpy

        array, self._shape = _numpy.to_dense(data)
        self._borrowed = array
        self._read_only = not array.flags.writeable
        native_shape = shape_to_native(self._shape)
        self._handle = Handle(
            "argument", "argument_create_on_host", native_shape, c_void_p(array.ctypes.data)
        )

    @classmethod
    def _holding(cls, handle: Handle) -> argument:
        self = cls.__new__(cls)
        self._handle = handle
        return self

    @classmethod
    def _made_by(cls, function: str, *arguments: object) -> argument:
        return cls._holding(Handle("argument", function, *arguments))

    @functools.cached_property
    def _shape(self) -> shape:
        """Fetched on demand: a decoder's many results are mostly passed on unseen."""
        return shape_from_native(_native.borrow("argument_shape", self._handle))

    def get_shape(self) -> shape:
        return self._shape

    def data_ptr(self) -> int:
        return _native.ask(c_void_p, "argument_buffer", self._handle) or 0

    def on_device(self) -> bool:
        return _native.ask_flag("argument_on_device", self._handle)

    def tolist(self) -> list[Any]:
        """The elements, flat."""
        return list(self.__array__().ravel().tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        from . import _numpy

        if self.on_device():
            return from_gpu(self).__array__(dtype)
        return _numpy.convert(_numpy.view(self._shape, self.data_ptr(), self, self._read_only), dtype, copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self.__array__().data

    def __reduce__(self) -> tuple[type[argument], tuple[Array]]:
        return argument, (self.__array__(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, argument) and _native.ask_flag("argument_equal", self._handle, other._handle)

    def __repr__(self) -> str:
        return f"argument({self._shape}{', on the gpu' if self.on_device() else ''})"


def arguments_from_native(handles: Handle) -> list[argument]:
    return [argument._made_by("argument_share", handle) for handle in handles]


def create_argument(s: shape, values: Iterable[float]) -> argument:
    from . import _numpy

    return argument(_numpy.from_values(s, list(values)))


def fill_argument(s: shape, value: float) -> argument:
    from . import _numpy

    return argument(_numpy.from_values(s, value))


def generate_argument(s: shape, seed: int = 0) -> argument:
    """Seeded values: floats in [-1, 1), any byte, and 0 or 1 for wider integers."""
    return argument._made_by("argument_generate", shape_to_native(s), c_size_t(seed))


def argument_from_pointer(shape: shape, address: int) -> argument:
    """Borrows memory, which the caller keeps alive.

    A `gpu` program compiled with `offload_copy=False`, and `from_gpu`, take it for device memory.
    """
    return argument._made_by("argument_create", shape_to_native(shape), c_void_p(address))


def allocate_gpu(s: shape) -> argument:
    """Uninitialised device memory."""
    return argument._made_by("allocate_gpu", shape_to_native(s))


def to_gpu(arg: object) -> argument:
    source = arg if isinstance(arg, argument) else argument(arg)
    return argument._made_by("to_gpu", source._handle)


def from_gpu(arg: argument) -> argument:
    if hasattr(arg, "_borrowed"):
        return arg
    return argument._made_by("from_gpu", arg._handle)


def gpu_sync() -> None:
    """Waits for all that is queued on the GPU."""
    _native.call("gpu_sync")
