"""The buffer protocol for a class that is written in Python, which has it through `__buffer__` from 3.12."""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int, c_uint, c_void_p, py_object
from typing import TYPE_CHECKING, Any

_GET_BUFFER_SLOT = 1
_CAN_BE_A_BASE = 1 << 10
_GetBuffer = ctypes.PYFUNCTYPE(c_int, py_object, c_void_p, c_int)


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


def _make_base() -> Any:
    forward = _GetBuffer(("PyObject_GetBuffer", ctypes.pythonapi))

    def get_buffer(exporter: Any, view: int, flags: int) -> int:
        try:
            return int(forward(exporter.__buffer__(flags), view, flags))
        except Exception:
            # No exception can leave a ctypes callback. NumPy goes on to `__array__`, which tells the cause.
            return -1

    callback = _GetBuffer(get_buffer)
    slots = (_Slot * 2)((_GET_BUFFER_SLOT, ctypes.cast(callback, c_void_p)), (0, None))
    spec = _Spec(b"graphkiln.Buffer", 0, 0, _CAN_BE_A_BASE, slots)
    base = ctypes.PYFUNCTYPE(py_object, POINTER(_Spec))(("PyType_FromSpec", ctypes.pythonapi))(spec)
    base._kept = callback, spec
    return base


if TYPE_CHECKING or sys.version_info >= (3, 12):
    Buffer = object
else:
    Buffer = _make_base()
