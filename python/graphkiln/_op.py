"""Operators and macros, under MIGraphX's names."""

from __future__ import annotations

import enum
import json
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._errors import InvalidInputError
from ._native import Handle
from ._shape import dynamic_dimension, shape


def _plain(value: Any) -> object:
    """What stands in JSON for an attribute that has no JSON type."""
    if isinstance(value, dynamic_dimension):
        return {"min": value.min, "max": value.max, "optimals": sorted(value.optimals), "name": value.name}
    if isinstance(value, shape):
        sizes = {"dyn_dims": value.dyn_dims()} if value.dynamic() else {"lens": value.lens()}
        return {"type": value.type_string(), **sizes}
    if isinstance(value, op):
        return {"name": value.name(), "operator": value.values()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__index__"):
        return operator.index(value)
    if isinstance(value, Iterable):
        return list(value)
    raise InvalidInputError(f"an attribute cannot be a {type(value).__name__}")


def _create(function: str, name: str, attributes: Mapping[str, object]) -> Handle:
    return Handle(
        "operation", function, _native.encode(name), b"%s", json.dumps(attributes, default=_plain).encode()
    )


def _spell(kind: str, name: str, attributes: Mapping[str, object]) -> str:
    keywords = (f"{key}={value!r}" for key, value in attributes.items())
    return f"{kind}({', '.join([repr(name), *keywords])})"


class op:
    """An operator with its attributes, as `op("transpose", permutation=[1, 0])`.

    An unknown name or attribute raises InvalidInputError. `graphkiln op --list` names them all.
    """

    class pooling_mode(enum.IntEnum):
        average = 0
        max = 1
        lpnorm = 2

    class rnn_direction(enum.IntEnum):
        forward = 0
        reverse = 1
        bidirectional = 2

    def __init__(self, name: str, /, **attributes: object) -> None:
        self._handle = _create("operation_create", name, attributes)

    @classmethod
    def _holding(cls, handle: Handle) -> op:
        self = cls.__new__(cls)
        self._handle = handle
        return self

    def name(self) -> str:
        return _native.ask_name("operation_name", self._handle)

    def values(self) -> dict[str, Any]:
        """The attributes, with the defaults filled in."""
        return dict(json.loads(_native.ask_text("operation_get_attributes", self._handle)))

    def __repr__(self) -> str:
        return _spell("op", self.name(), self.values())


class macro:
    """An op builder with its options, as `macro("gemm", transB=True)`. It broadcasts, as operators do not."""

    def __init__(self, name: str, /, **options: object) -> None:
        self._handle = _create("operation_create_macro", name, options)
        self._name, self._options = name, options

    def name(self) -> str:
        return self._name

    def options(self) -> dict[str, Any]:
        """Those that were given."""
        return dict(self._options)

    def __repr__(self) -> str:
        return _spell("macro", self._name, self._options)
