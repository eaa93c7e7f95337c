"""Programs that take what a pipeline has to offer, and leave their results on the device."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

from .._argument import argument
from .._errors import UnsupportedError
from .._numpy import Array, dtype_of
from .._onnx import parse_onnx, parse_onnx_buffer
from .._program import program
from .._shape import dynamic_dimension
from . import _half_cache
from ._device import Device
from ._progress import activity

Results = dict[str, argument]


class _Adapted:
    """Picks a program's inputs from those offered, and gives each the type that it must have."""

    def __init__(self, device: Device, parsed: program, name: str) -> None:
        self.device, self.name = device, name
        self._describe(parsed)

    def _describe(self, parsed: program) -> None:
        self.inputs = parsed.get_parameter_shapes()
        self.outputs = parsed.get_output_names()
        self._types = {name: dtype_of(s) for name, s in self.inputs.items()}

    def _adapt(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        inputs = {}
        for name, value in offered.items():
            if (wanted := self._types.get(name)) is None:
                continue
            if not isinstance(value, argument):
                value = np.asarray(value, wanted)
            elif (s := value.get_shape()).type() != self.inputs[name].type():
                (value,) = _converter(self.device, dtype_of(s), wanted, s.ndim()).run(x=value)
            inputs[name] = value
        return inputs


class Arithmetic(_Adapted):
    """The small steps between networks, from a graph in ONNX's text form. They are never narrowed."""

    def __init__(self, device: Device, graph: str) -> None:
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]>\n{graph}')
        self._program = parse_onnx_buffer(model.SerializeToString())
        super().__init__(device, self._program, model.graph.name)
        device.compile(self._program, "fp32")

    def run(self, **offered: Any) -> list[argument]:
        return self.device.queue(self._program, self._adapt(offered))


@functools.lru_cache(16)
def _converter(device: Device, given: np.dtype[Any], wanted: np.dtype[Any], rank: int) -> Arithmetic:
    codes = [onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in (given, wanted)]
    x, y = (onnx.TensorProto.DataType.Name(code).lower() for code in codes)
    dims = f"[{', '.join(f'axis{i}' for i in range(rank))}]" if rank else ""
    return Arithmetic(device, f"convert ({x}{dims} x) => ({y}{dims} y) {{ y = Cast<to = {codes[1]}>(x) }}")


class Network(_Adapted):
    """An ONNX file. It is compiled at its first run, whose sizes are those to tune for."""

    def __init__(self, device: Device, path: Path, precision: str | None = None) -> None:
        self.path, self.precision = path, precision or device.precision
        self.typical: Mapping[str, Sequence[int]] | None = None
        """Sizes to tune for instead."""
        self._program: program | None = None
        self._parse = functools.partial(parse_onnx, path)
        parsed = self._parse()
        if self.precision != "fp32" and _half_cache.has_wide_cache(parsed):
            model, folder = _half_cache.narrow(path, self.precision)
            self._parse = functools.partial(parse_onnx_buffer, model, external_data_path=folder)
            parsed = self._parse()
        super().__init__(device, parsed, f"{path.parent.name}/{path.name}")

    def _compile(self, inputs: Mapping[str, Any]) -> program:
        if missing := [name for name in self.inputs if name not in inputs]:
            raise UnsupportedError(
                f"{self.path} has the input {missing[0]!r}, which this pipeline cannot supply. Give the "
                "model's PyTorch weights instead, or run the file with graphkiln.parse_onnx"
            )
        sizes = self.typical or {
            name: value.get_shape().lens() if isinstance(value, argument) else value.shape
            for name, value in inputs.items()
        }
        hints = {
            name: [dynamic_dimension(size, size) for size in lens]
            for name, lens in sizes.items()
            if self.inputs[name].dynamic()
        }
        with activity(f"Compiling {self.name} for the {self.device.target.name} in {self.precision}"):
            compiled = self._parse(map_dyn_input_dims=hints)
            self.device.compile(compiled, self.precision)
        return compiled

    def run(self, offered: Mapping[str, Any], exact: Mapping[str, Any] | None = None) -> Results:
        """`exact` are further inputs, known to be right: a cache has too many to look at for each token."""
        inputs = self._adapt(offered)
        inputs.update(exact or {})
        if self._program is None:
            self._program = self._compile(inputs)
        if self.device.observer:
            self.device.observer(self, inputs)
        return dict(zip(self.outputs, self.device.queue(self._program, inputs), strict=True))

    def require_outputs(self, *names: str) -> None:
        for name in names:
            if name not in self.outputs:
                raise UnsupportedError(
                    f"{self.path} has no output {name!r}, so it was exported for another task. "
                    "Give the model's PyTorch weights instead"
                )

    def fetch(self, result: argument) -> Array:
        """A result on the host, in fp32."""
        self.device.finish()
        values = np.array(result, np.float32)
        if not np.isfinite(values).all():
            raise self.device.not_finite(f"a result of {self.name}")
        return values
