"""The buffer protocol for a class with `__buffer__`, which Python itself gives only from 3.12."""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int, c_uint, c_void_p, py_object
from typing import Any

from . import _native

_GET_BUFFER_SLOT = 1
_CAN_BE_A_BASE = 1 << 10


class _Slot(ctypes.Structure):
    _fields_ = (("slot", c_int), ("function", c_void_p))


class _Spec(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("size", c_int),
        ("item_size", c_int),
        ("flags", c_uint),
        ("slots", POINTER(_Slot)),
    )


_subclasses: dict[type, type] = {}


def exporting(cls: type) -> Any:
    """The class to make instances of. It is made on first use, since that loads the library."""
    if sys.version_info >= (3, 12) or hasattr(cls, "_spec"):
        return cls
    return _subclasses.get(cls) or _subclasses.setdefault(cls, _subclass_of(cls))


def _subclass_of(cls: type) -> type:
    function = ctypes.cast(_native.library().graphkiln_private_get_buffer, c_void_p)
    spec = _Spec(b"graphkiln.buffer", 0, 0, _CAN_BE_A_BASE, (_Slot * 2)(_Slot(_GET_BUFFER_SLOT, function)))
    base = ctypes.PYFUNCTYPE(py_object, POINTER(_Spec))(("PyType_FromSpec", ctypes.pythonapi))(spec)
    return type(
        cls.__name__, (cls, base), {"__module__": cls.__module__, "__doc__": cls.__doc__, "_spec": spec}
    )
