"""Exporting by tracing, which is many times quicker than torch.export, and finding out when it is wrong.

A trace follows one run. Wherever the model's Python code takes a number out of a tensor or a size, the
trace keeps that number for good. So the model is traced on each example, and those numbers must not differ.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.tensor_adapters import TorchTensor
from torch import Tensor
from torch.overrides import TorchFunctionMode

OPSET = 18

_READS = {"__bool__", "__int__", "__index__", "__float__", "__len__", "item", "tolist"}
_SIZED_BY_DATA = {"nonzero", "unique", "bincount", "histc"}


class UntraceableError(Exception):
    pass


def _rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    squares = input.pow(2).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    scaled = input * torch.rsqrt(squares + (torch.finfo(input.dtype).eps if eps is None else eps))
    return scaled if weight is None else scaled * weight


# The tracing exporter lacks these.
_SPELLED_OUT: dict[str, Callable[..., Tensor]] = {"rms_norm": _rms_norm}


class _Watch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.read: list[object] = []

    def __torch_function__(
        self,
        function: Any,
        _types: Any,
        arguments: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in _SIZED_BY_DATA:
            raise UntraceableError(f"it uses {name}, whose size depends on data")
        result = _SPELLED_OUT.get(name, function)(*arguments, **(options or {}))
        if name in _READS:
            self.read.append(result)
        return result


class _Watched(torch.nn.Module):
    """Takes its model's weights as further inputs. The exporter would copy parameters many times over."""

    def __init__(self, model: torch.nn.Module, input_count: int) -> None:
        super().__init__()
        self.model, self.input_count = model, input_count
        self.runs: list[list[object]] = []

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return {}

    def forward(self, *inputs: Tensor) -> Any:
        torch._C._jit_set_onnx_log_enabled(False)  # Else an export that fails prints its whole graph.
        with _Watch() as watch:
            results = self.model(*inputs[: self.input_count])
        self.runs.append(watch.read)
        return results


def trace(
    module: torch.nn.Module,
    examples: Sequence[Mapping[str, Tensor]],
    open_axes: Mapping[str, Mapping[int, str]],
    output_names: list[str],
) -> ir.Model:
    """The weights are never copied: the exporter leaves them as inputs, and they are attached afterwards."""
    first, *others = examples
    watched, file = _Watched(module, len(first)).eval(), io.BytesIO()
    weights = dict((*module.named_parameters(), *module.named_buffers()))
    # As a function, since tracing a module would also compile each of its parts.
    for example in others or [first]:
        torch.jit.trace(lambda *inputs: watched(*inputs), tuple(example.values()), check_trace=False)
    torch.onnx.export(
        watched,
        (*first.values(), *weights.values()),
        file,  # type: ignore[arg-type]
        input_names=[*first, *weights],
        output_names=output_names,
        dynamic_axes={name: dict(open_axes[name]) for name in first if name in open_axes},
        opset_version=OPSET,
        dynamo=False,
        do_constant_folding=False,
    )
    if any(run != watched.runs[0] for run in watched.runs):
        raise UntraceableError("its Python code depends on the sizes or values of its inputs")

    model = ir.from_proto(onnx.load_from_string(file.getvalue()))
    graph = model.graph
    for value in [value for value in graph.inputs if value.name not in first]:
        graph.inputs.remove(value)
        value.const_value = TorchTensor(weights[value.name or ""].detach(), value.name)
        graph.register_initializer(value)
    return model
