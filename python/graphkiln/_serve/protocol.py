"""Requests and answers of the Open Inference Protocol (KServe v2), with its binary tensor extension."""

from __future__ import annotations

import itertools
import json
import math
import reprlib
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._errors import UnsupportedError
from .._numpy import Array, dtype_of
from .._program import program
from .._shape import shape

_T = TypeVar("_T")

OPEN = -1
_LARGEST_SIZE = 2**31 - 1
_DATATYPES = {"bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64", "bfloat16": "BF16"} | {
    f"{kind}{bits}": f"{kind.upper()}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_JSON_TYPES = {dict: "an object", list: "a list", str: "a string", int: "an integer", bool: "true or false"}
_ELEMENT_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}}
_ABSENT_EXTENSIONS = ("classification", "shared_memory_region")


class Refusal(Exception):
    """A request that is answered with an HTTP error."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(status, cause)
        self.status, self.cause = status, cause


def _malformed(cause: str) -> Refusal:
    return Refusal(400, cause)


@dataclass(frozen=True)
class Port:
    """An input or output of the model."""

    dtype: np.dtype[Any]
    lens: list[int]

    @staticmethod
    def of(name: str, s: shape) -> Port:
        dtype = dtype_of(s)
        if dtype.name not in _DATATYPES:
            raise UnsupportedError(f"{name!r} has the type {dtype}, which the Open Inference Protocol lacks")
        return Port(dtype, [d.max if d.is_fixed() else OPEN for d in s.dyn_dims()] or s.lens())

    @property
    def datatype(self) -> str:
        return _DATATYPES[self.dtype.name]


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Port]
    outputs: dict[str, Port]

    @staticmethod
    def of(model: program) -> Signature:
        outputs = zip(model.get_output_names(), model.get_output_shapes(), strict=True)
        return Signature(
            {name: Port.of(name, s) for name, s in model.get_parameter_shapes().items()},
            {name: Port.of(name, s) for name, s in outputs},
        )

    def metadata(self) -> dict[str, object]:
        return {
            side: [{"name": name, "datatype": p.datatype, "shape": p.lens} for name, p in ports.items()]
            for side, ports in (("inputs", self.inputs), ("outputs", self.outputs))
        }


@dataclass(frozen=True)
class Request:
    id: str | None
    inputs: dict[str, Array]
    outputs: dict[str, bool]
    """Those that are asked for, and whether each is wanted in binary."""


def _expect(kind: type[_T], value: object, what: str) -> _T:
    if type(value) is not kind:
        found = "missing" if value is None else reprlib.repr(value)
        raise _malformed(f"{what} must be {_JSON_TYPES[kind]}, but is {found}")
    return value


def _parameters(owner: dict[str, Any], what: str) -> dict[str, Any]:
    parameters = _expect(dict, owner.get("parameters") or {}, f'"parameters" of {what}')
    for name in _ABSENT_EXTENSIONS:
        if parameters.get(name):
            raise _malformed(f'{what} has the parameter "{name}", whose extension this server lacks')
    return parameters


def _by_name(entries: object, side: str, ports: dict[str, Port]) -> dict[str, dict[str, Any]]:
    named = {}
    for entry in _expect(list, entries, f'"{side}s"'):
        name = _expect(str, _expect(dict, entry, f"an {side}").get("name"), f"the name of an {side}")
        if name not in ports:
            raise _malformed(f"the model has no {side} {reprlib.repr(name)}, but has {list(ports)}")
        if name in named:
            raise _malformed(f"{side} {name!r} is named twice")
        named[name] = entry
    return named


def _lens(entry: dict[str, Any], port: Port, what: str) -> list[int]:
    lens = _expect(list, entry.get("shape"), f"the shape of {what}")
    if len(lens) != len(port.lens) or not all(
        type(size) is int and 0 <= size <= _LARGEST_SIZE and want in (OPEN, size)
        for size, want in zip(lens, port.lens, strict=True)
    ):
        raise _malformed(f"the shape of {what} must fit {port.lens}, but is {reprlib.repr(lens)}")
    # An empty tensor costs its sender nothing, whatever its other sizes.
    if math.prod(filter(None, lens)) > _LARGEST_SIZE:
        raise Refusal(413, f"the shape {lens} of {what} is too large")
    return lens


def _from_json(data: object, port: Port, count: int, what: str) -> Array:
    values = _expect(list, data, f"the data of {what}")
    while (kinds := set(map(type, values))) == {list}:
        values = list(itertools.chain.from_iterable(values))
    if len(values) != count:
        raise _malformed(f"the shape of {what} has {count} elements, but its data has {len(values)}")
    allowed = _ELEMENT_TYPES.get(port.dtype.kind, {int, float})
    if not kinds <= allowed:
        stray = next(value for value in values if type(value) not in allowed)
        raise _malformed(f"{what} is {port.datatype}, but its data holds {reprlib.repr(stray)}")
    try:
        if float in allowed:
            with np.errstate(over="raise"):
                return np.array(values, np.float64).astype(port.dtype)
        if (
            int in kinds
            and not np.iinfo(port.dtype).min <= min(values) <= max(values) <= np.iinfo(port.dtype).max
        ):
            raise OverflowError
        return np.array(values, port.dtype)
    except (OverflowError, FloatingPointError):
        raise _malformed(f"{what} holds a number outside the range of {port.datatype}") from None


def _from_bytes(data: memoryview, size: int, port: Port, count: int, what: str) -> Array:
    if size != (needed := count * port.dtype.itemsize):
        raise _malformed(f"the shape of {what} needs {needed} bytes, but its binary_data_size is {size}")
    if size > len(data):
        raise _malformed(f"{what} needs {size} bytes, but the body has only {len(data)} left")
    raw = np.frombuffer(data[:size], np.uint8)
    return raw.astype(bool) if port.dtype.kind == "b" else raw.view(port.dtype)


def _inputs(entries: object, data: memoryview, ports: dict[str, Port]) -> dict[str, Array]:
    inputs = {}
    for name, entry in _by_name(entries, "input", ports).items():
        port, what = ports[name], f"input {name!r}"
        if (datatype := entry.get("datatype")) != port.datatype:
            raise _malformed(
                f"the datatype of {what} must be {port.datatype}, but is {reprlib.repr(datatype)}"
            )
        lens = _lens(entry, port, what)
        size = _parameters(entry, what).get("binary_data_size")
        if size is None:
            flat = _from_json(entry.get("data"), port, math.prod(lens), what)
        else:
            size = _expect(int, size, f"the binary_data_size of {what}")
            flat, data = _from_bytes(data, size, port, math.prod(lens), what), data[size:]
        inputs[name] = flat.reshape(lens)
    if missing := [name for name in ports if name not in inputs]:
        raise _malformed(f"these inputs are missing: {missing}")
    if data:
        raise _malformed(f"the body ends with {len(data)} bytes that belong to no input")
    return {name: inputs[name] for name in ports}


def _outputs(request: dict[str, Any], ports: dict[str, Port]) -> dict[str, bool]:
    default = _parameters(request, "the request").get("binary_data_output", False)
    entries = _by_name(request.get("outputs") or [], "output", ports) or {name: {} for name in ports}
    return {
        name: _expect(bool, _parameters(entry, f"output {name!r}").get("binary_data", default), "binary_data")
        for name, entry in entries.items()
    }


def decode(body: bytes, json_size: int | None, signature: Signature) -> Request:
    """`json_size` is where the binary data starts, if there is any."""
    if json_size is None:
        json_size = len(body)
    if json_size > len(body):
        raise _malformed(
            f"Inference-Header-Content-Length is {json_size}, but the body has {len(body)} bytes"
        )
    try:
        request = _expect(dict, json.loads(body[:json_size]), "the request")
    except (ValueError, RecursionError) as error:
        raise _malformed(f"the request is not valid JSON: {error}") from None
    identifier = request.get("id")
    return Request(
        None if identifier is None else _expect(str, identifier, '"id"'),
        _inputs(request.get("inputs"), memoryview(body)[json_size:], signature.inputs),
        _outputs(request, signature.outputs),
    )


def encode(request: Request, results: dict[str, Array], fields: dict[str, object]) -> list[bytes]:
    """The answer's JSON, which starts with `fields`, and then each binary output."""
    outputs: list[dict[str, object]] = []
    binary = []
    for name, in_binary in request.outputs.items():
        array = results[name]
        output: dict[str, object] = {
            "name": name,
            "datatype": _DATATYPES[array.dtype.name],
            "shape": array.shape,
        }
        if in_binary:
            binary.append(array.tobytes())
            outputs.append(output | {"parameters": {"binary_data_size": array.nbytes}})
        else:
            outputs.append(output | {"data": array.ravel().tolist()})
    answer = fields | ({} if request.id is None else {"id": request.id}) | {"outputs": outputs}
    return [json.dumps(answer, separators=(",", ":")).encode(), *binary]
