"""ONNX's standard backend interface, for `graphkiln.backend`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._errors import InvalidInputError, UnavailableError
from ._onnx import parse_onnx_buffer
from ._program import get_target, program, target

_TARGETS = {"CPU": "cpu", "CPU:0": "cpu", "CUDA": "gpu", "CUDA:0": "gpu", "REF": "ref"}


def _target_of(device: str) -> target:
    if device not in _TARGETS:
        raise InvalidInputError(f"expected one of the devices {', '.join(_TARGETS)}, but got {device!r}")
    return get_target(_TARGETS[device])


def _held_type(declared: onnx.TypeProto) -> onnx.TypeProto:
    return declared.optional_type.elem_type if declared.HasField("optional_type") else declared


def _to_array(value: object) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


class _Feed:
    """The parameters of one run, and what a program must be told of them that the model leaves open."""

    def __init__(self, inputs: Sequence[onnx.ValueInfoProto], values: Mapping[str, Any]) -> None:
        self.arrays: dict[str, Any] = {}
        self.lengths: dict[str, int] = {}
        self.pins: dict[str, tuple[int, ...]] = {}
        for info in inputs:
            self._add(info.name, info.type, values.get(info.name))

    def _add(self, name: str, declared: onnx.TypeProto, value: Any) -> None:
        held = _held_type(declared)
        if value is None:
            if not declared.HasField("optional_type"):
                raise InvalidInputError(f"expected a value for the input {name!r}, but got none")
            self.lengths[name] = -1
        elif held.HasField("sequence_type"):
            self.lengths[name] = len(value)
            for index, element in enumerate(value):
                self._add(f"{name}[{index}]", held.sequence_type.elem_type, element)
        else:
            self.arrays[name] = _to_array(value)
            if not held.tensor_type.HasField("shape"):
                self.pins[name] = self.arrays[name].shape


class PreparedModel(base.BackendRep):
    """A model compiled once for all shapes.

    One whose inputs include a sequence, an optional or a tensor of unknown rank is compiled when it is run,
    for each new length or shape of those.
    """

    def __init__(self, _model: onnx.ModelProto, _device: str, /) -> None:
        graph = _model.graph
        constants = {tensor.name for tensor in graph.initializer}
        constants |= {tensor.values.name for tensor in graph.sparse_initializer}
        self._inputs = [info for info in graph.input if info.name not in constants]
        self._outputs = list(graph.output)
        self._results = base.namedtupledict("Outputs", [info.name for info in self._outputs])
        self._bytes = _model.SerializeToString()
        self._target = _target_of(_device)
        self._programs: dict[object, program] = {}
        if all(info.type.tensor_type.HasField("shape") for info in self._inputs):
            self._program(_Feed([], {}))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs in the model's order or by name; a lone array stands for a list of one."""
        feed = _Feed(self._inputs, self._by_name(inputs))
        compiled = self._program(feed)
        arrays = dict(zip(compiled.get_output_names(), map(np.array, compiled.run(feed.arrays)), strict=True))
        return self._results(*(self._collect(info, arrays) for info in self._outputs))

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        names = [info.name for info in self._inputs]
        if isinstance(inputs, Mapping):
            if unknown := [name for name in inputs if name not in names]:
                raise InvalidInputError(f"expected the inputs {names}, but got {unknown} too")
            return inputs
        values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
        if len(values) != len(names):
            raise InvalidInputError(f"expected {len(names)} inputs, {names}, but got {len(values)}")
        return dict(zip(names, values, strict=True))

    def _program(self, feed: _Feed) -> program:
        key = (tuple(feed.lengths.items()), tuple(feed.pins.items()))
        if key not in self._programs:
            parsed = parse_onnx_buffer(self._bytes, map_input_dims=feed.pins, input_lengths=feed.lengths)
            parsed.compile(self._target)
            self._programs[key] = parsed
        return self._programs[key]

    @staticmethod
    def _collect(info: onnx.ValueInfoProto, arrays: Mapping[str, Any]) -> Any:
        if not info.type.HasField("tensor_type") and not arrays.get(f"{info.name}.present", True):
            return None
        if info.name in arrays:
            if not _held_type(info.type).HasField("sequence_type"):
                return arrays[info.name]
            # A sequence whose length depends on data comes padded and stacked, beside its true shapes.
            stacked = zip(arrays[info.name], arrays[f"{info.name}.shapes"], strict=True)
            return [np.asarray(element[tuple(map(slice, shape))]) for element, shape in stacked]
        elements: list[Any] = []
        while (name := f"{info.name}[{len(elements)}]") in arrays:
            elements.append(arrays[name])
        return elements if elements or info.type.HasField("sequence_type") else None


class Backend(base.Backend):
    """The devices are "CPU", "CUDA" and "REF", the reference interpreter."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        return PreparedModel(model, device)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on an array for each input that it names, at `opset_version` or else the newest."""
        arrays = dict(zip(filter(None, node.input), map(_to_array, inputs), strict=True))
        helper = onnx.helper
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _target_of(device)
        except (InvalidInputError, UnavailableError):
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
