"""Calls into the C interface (graphkiln.h). ctypes releases the GIL for the length of each call."""

from __future__ import annotations

import ctypes
import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_bool, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn

from ._errors import ERRORS, InternalError, InvalidInputError, UnavailableError

FileName = str | bytes | os.PathLike[str]


def built_file(name: str) -> str:
    """A file of the installed package, or else of the checkout's build folder."""
    package = Path(__file__).resolve().parent
    paths = [package / name, package.parent.parent / "build" / name]
    for path in paths:
        if path.exists():
            return str(path)
    raise UnavailableError(f"neither {paths[0]} nor {paths[1]} exists: build graphkiln first")


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(built_file("lib/libgraphkiln.so"))
    loaded.graphkiln_last_error.restype = c_char_p
    return loaded


@functools.cache
def _function(name: str) -> Callable[..., int]:
    return library()["graphkiln_" + name]


def call(name: str, *arguments: object) -> None:
    """Calls graphkiln_NAME. Integers that are not a C int must be wrapped in their ctypes type."""
    if status := _function(name)(*arguments):
        raise ERRORS.get(status, InternalError)(library().graphkiln_last_error().decode(errors="replace"))


def ask(kind: Any, name: str, *arguments: object) -> Any:
    """Calls a function whose first parameter receives a value of the ctypes type `kind`."""
    result = kind()
    call(name, byref(result), *arguments)
    return result.value


def ask_flag(name: str, *arguments: object) -> bool:
    return bool(ask(c_bool, name, *arguments))


def borrow(name: str, *arguments: object) -> c_void_p:
    """Asks for a handle that is valid only as long as the object that gave it."""
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result


class Handle:
    """Owns the graphkiln_KIND_t that the function `name` makes."""

    __slots__ = ("_as_parameter_", "_destroy", "kind")

    def __init__(self, kind: str, name: str, *arguments: object) -> None:
        self.kind = kind
        self._as_parameter_ = c_void_p()
        self._destroy = _function(kind + "_destroy")
        call(name, byref(self._as_parameter_), *arguments)

    @classmethod
    def adopt(cls, kind: str, addresses: Iterable[int | None]) -> list[Handle]:
        """Takes over handles that a function has already made."""
        destroy = _function(kind + "_destroy")
        handles = []
        for address in addresses:
            handle = cls.__new__(cls)
            handle.kind, handle._as_parameter_, handle._destroy = kind, c_void_p(address), destroy
            handles.append(handle)
        return handles

    def __del__(self) -> None:
        if self._as_parameter_:
            self._destroy(self._as_parameter_)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a graphkiln {self.kind} cannot be copied or pickled")

    def __iter__(self) -> Iterator[c_void_p]:
        """The borrowed items of a list."""
        get = f"{self.kind}_get"
        for index in range(ask(c_size_t, f"{self.kind}_size", self)):
            yield borrow(get, self, c_size_t(index))


def new(kind: str, *arguments: object) -> Handle:
    return Handle(kind, f"{kind}_create", *arguments)


def ask_text(name: str, *arguments: object) -> str:
    text = Handle("text", name, *arguments)
    return decode(ask(c_char_p, "text_get", text))


def ask_name(name: str, *arguments: object) -> str:
    """Calls a function that writes a short text to a buffer."""
    buffer = ctypes.create_string_buffer(1024)
    call(name, buffer, c_size_t(len(buffer)), *arguments)
    return decode(buffer.value)


def encode(text: str) -> bytes:
    """Names in a model need not be valid UTF-8; `decode` and this round-trip any."""
    if not isinstance(text, str) or "\0" in text:
        raise InvalidInputError(f"expected a name as a str without NUL, but got {text!r}")
    return text.encode(errors="surrogateescape")


def encode_path(path: FileName) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidInputError(
            "expected a path, but got a NUL byte: for a model's bytes, use parse_onnx_buffer or load_buffer"
        )
    return encoded


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def to_size(value: int) -> int:
    try:
        size = operator.index(value)
    except TypeError:
        size = -1
    if not 0 <= size < 2**63:
        raise InvalidInputError(f"expected a size of 0 or more, but got {value!r}")
    return size


def size_array(values: Iterable[int]) -> tuple[object, c_size_t]:
    """A pointer and a count."""
    sizes = [to_size(value) for value in values]
    return (c_size_t * len(sizes))(*sizes), c_size_t(len(sizes))


def handle_array(handles: list[Handle]) -> tuple[object, c_size_t]:
    """A pointer and a count. The caller keeps the handles alive."""
    array = (c_void_p * len(handles))()
    array[:] = [handle._as_parameter_.value for handle in handles]
    return array, c_size_t(len(handles))
