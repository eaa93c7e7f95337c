"""Arguments: arrays on the host or the GPU."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from ctypes import c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from . import _dlpack, _native
from ._buffer import exporting
from ._errors import InvalidInputError, expect
from ._native import FileName, Handle
from ._shape import shape, shape_from_native, shape_to_native

if TYPE_CHECKING:
    from ._numpy import Array


class argument:
    """A shape and a buffer. `argument(array)` shares the memory of a dense NumPy array or of any DLPack
    tensor, and copies anything else.

    `torch.from_dlpack(argument)` shares it too, and so does `numpy.asarray(argument)` on the host; from the
    GPU that fetches a copy.
    """

    _borrowed: Array | None = None
    """The NumPy array whose memory it uses."""

    def __new__(cls, *_: object, **__: object) -> argument:
        self: argument = object.__new__(exporting(cls))
        return self

    def __init__(self, data: object, *, stream: int | None = None) -> None:
        """A tensor on the GPU is made ready for `stream`, if that is where it will be used."""
        from . import _numpy

        is_foreign = not _numpy.is_array(data) and hasattr(data, "__dlpack__")
        if is_foreign and (handle := _dlpack.borrow(data, stream)):
            self._handle = handle
            return
        array, native_shape = _numpy.to_dense(data)
        self._borrowed = array
        self._handle = Handle("argument", "argument_create_on_host", native_shape, _numpy.address_of(array))

    @classmethod
    def _holding(cls, handle: Handle) -> argument:
        self = cls.__new__(cls)
        self._handle = handle
        return self

    @classmethod
    def _adopt(cls, addresses: Iterable[int | None]) -> list[argument]:
        new, kind, results = object.__new__, exporting(cls), []
        for handle in Handle.adopt("argument", addresses):
            result = new(kind)
            result._handle = handle
            results.append(result)
        return results

    @classmethod
    def _made_by(cls, function: str, *arguments: object) -> argument:
        return cls._holding(Handle("argument", function, *arguments))

    @functools.cached_property
    def _shape(self) -> shape:
        """Fetched on demand: a decoder's many results are mostly passed on unseen."""
        return shape_from_native(_native.borrow("argument_shape", self._handle))

    def _is_read_only(self) -> bool:
        if self._borrowed is not None:
            return not self._borrowed.flags.writeable
        return _native.ask_flag("argument_read_only", self._handle)

    def get_shape(self) -> shape:
        return self._shape

    def data_ptr(self) -> int:
        """The address of the first element, on the host or the GPU."""
        return _native.ask(c_void_p, "argument_buffer", self._handle) or 0

    def on_device(self) -> bool:
        return _native.ask_flag("argument_on_device", self._handle)

    def tolist(self) -> list[Any]:
        """The elements, flat."""
        return list(self.__array__().ravel().tolist())

    def save(self, filename: FileName) -> None:
        _native.call("argument_save", self._handle, _native.encode_path(filename))

    @staticmethod
    def load(filename: FileName) -> argument:
        """Reads what `save` wrote. It comes back dense, on the host."""
        return argument._made_by("argument_load", _native.encode_path(filename))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        from . import _numpy

        if self.on_device():
            return from_gpu(self).__array__(dtype)
        return _numpy.convert(
            _numpy.view(self._shape, self.data_ptr(), self, self._is_read_only()), dtype, copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._handle)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        moves = dl_device is not None and tuple(dl_device) != self.__dlpack_device__()
        if moves and (copy is False or dl_device is None or dl_device[0] != _dlpack.HOST):
            raise BufferError(f"the argument is on the device {self.__dlpack_device__()}, not {dl_device}")
        if copy and self.on_device() and not moves:
            raise BufferError("an argument on the GPU is shared, not copied: copy it after taking it")
        if moves or copy:
            return argument(self.__array__(copy=True)).__dlpack__(max_version=max_version)
        if self._borrowed is not None:
            # NumPy's capsule keeps the array alive.
            array: Any = self.__array__()
            return _dlpack.capsule_of(array, max_version)
        return _dlpack.lend(self._handle, stream, max_version)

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


def to_arguments(values: Mapping[str, object], stream: int | None = None) -> list[argument]:
    if not isinstance(values, Mapping):
        raise InvalidInputError(
            f"expected a dict from input names to arrays, but got a {type(values).__name__}"
        )
    return [x if isinstance(x, argument) else _named(name, x, stream) for name, x in values.items()]


def _named(name: str, value: object, stream: int | None) -> argument:
    try:
        return argument(value, stream=stream)
    except InvalidInputError as error:
        raise InvalidInputError(f"input {name!r}: {error}") from None


def create_argument(s: shape, values: Iterable[float]) -> argument:
    """From one value for each element, in row-major order."""
    from . import _numpy

    return argument(_numpy.from_values(expect(shape, s), list(values)))


def fill_argument(s: shape, value: float) -> argument:
    """With every element set to `value`."""
    from . import _numpy

    return argument(_numpy.from_values(expect(shape, s), value))


def generate_argument(s: shape, seed: int = 0) -> argument:
    """Seeded values: floats in [-1, 1), any byte, and 0 or 1 for wider integers."""
    return argument._made_by("argument_generate", shape_to_native(expect(shape, s)), c_size_t(seed))


def argument_from_pointer(shape: shape, address: int, *, device: int | None = None) -> argument:
    """Borrows memory, which the caller keeps alive. `device` is the GPU that it belongs to.

    If that is not given, a `gpu` program compiled with `offload_copy=False`, and `from_gpu`, take it for
    device memory, and all else for the host's.
    """
    native, buffer = shape_to_native(shape), c_void_p(address)
    if device is None:
        return argument._made_by("argument_create", native, buffer)
    return argument._made_by("argument_create_on_device", native, buffer, c_size_t(_native.to_size(device)))


def allocate_gpu(s: shape, host: bool = False, *, device: int = 0) -> argument:
    """Uninitialised device memory; or with `host`, host memory, which a `gpu` program takes too."""
    native = shape_to_native(expect(shape, s))
    if host:
        return argument._made_by("argument_create_empty", native)
    return argument._made_by("allocate_on_device", native, c_size_t(_native.to_size(device)))


def to_gpu(arg: object, host: bool = False, *, device: int | None = None) -> argument:
    """By default to the first GPU, unless it is on one already. `host` is as in `allocate_gpu`."""
    source = arg if isinstance(arg, argument) else argument(arg)
    if host:
        return argument(source.__array__(copy=True))
    if device is None:
        return argument._made_by("to_gpu", source._handle)
    return argument._made_by("to_device", source._handle, c_size_t(_native.to_size(device)))


def from_gpu(arg: argument) -> argument:
    """A copy on the host, or `arg` if it is there already."""
    if expect(argument, arg)._borrowed is not None:
        return arg
    return argument._made_by("from_gpu", arg._handle)


class Download:
    """A copy on its way to the host. See `from_gpu_async`."""

    def __init__(self, _source: argument, /) -> None:
        self._borrowed = expect(argument, _source)._borrowed
        self._handle = _native.new("download", _source._handle)

    def result(self) -> argument:
        """Waits for the copy, but not for work that was queued after it."""
        arrived = argument._made_by("download_wait", self._handle)
        arrived._borrowed = self._borrowed
        return arrived


def from_gpu_async(arg: argument) -> Download:
    """Queues a copy to the host."""
    return Download(arg)


def gpu_count() -> int:
    """0 if there is no driver."""
    return int(_native.ask(c_size_t, "gpu_count"))


def gpu_sync() -> None:
    """Waits for all that graphkiln has queued on the GPUs."""
    _native.call("gpu_sync")
