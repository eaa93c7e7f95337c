"""Exporting a PyTorch module to an ONNX graph that computes in fp32, whatever its weights are stored in."""

from __future__ import annotations

import gc
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common
from onnx_ir.tensor_adapters import TorchTensor
from torch import Tensor

from .._errors import UnsupportedError
from . import _tracing
from ._folder import first_line

Tensors = dict[str, Tensor]

_LARGE = 1 << 16


@dataclass
class Recipe:
    module: torch.nn.Module
    call: Callable[[Any, Tensors], Tensors]
    """From the module and named inputs to named outputs."""
    examples: list[Tensors]
    """They differ in each open axis. None of those may have size 0 or 1, which would be taken for a fact."""
    open_axes: dict[str, dict[int, str]] = field(default_factory=dict)


class _Flat(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, call: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.model, self.call = module, call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.call(self.model, *inputs)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of much that users can do nothing about. It also makes millions of objects that
    live to its end, so looking for garbage among them is a large part of its time."""
    disabled, collecting = logging.root.manager.disable, gc.isenabled()
    logging.disable(logging.CRITICAL)
    gc.disable()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
        if collecting:
            gc.enable()


def _pose_as_fp32(module: torch.nn.Module) -> Tensors:
    """Widens the module, but stands blanks in for its large half weights: zeros that are only read take no
    memory. Gives those weights, under each of their names."""
    halves = {}
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.dtype in (torch.float16, torch.bfloat16):
            if isinstance(tensor, torch.nn.Parameter) and tensor.numel() >= _LARGE:
                halves[id(tensor)] = tensor.data
                tensor.data = torch.from_numpy(np.zeros(tensor.shape, np.float32))
            else:
                tensor.data = tensor.float()
    named = module.named_parameters(remove_duplicate=False)
    return {name: halves[id(tensor)] for name, tensor in named if id(tensor) in halves}


def _store_in_half(graph: ir.Graph, halves: Tensors) -> None:
    for name in halves.keys() & graph.initializers.keys():
        wide = graph.initializers.pop(name)
        stored = ir.val(name, const_value=TorchTensor(halves[name], name))
        graph.register_initializer(stored)
        cast = ir.node("Cast", [stored], {"to": ir.DataType.FLOAT}, name=f"{name}.widen")
        cast.outputs[0].name = f"{name}.fp32"
        graph.insert_before(graph[0], cast)
        wide.replace_all_uses_with(cast.outputs[0])


def _capture(module: torch.nn.Module, recipe: Recipe, output_names: list[str]) -> ir.Model:
    inputs = recipe.examples[0]
    program = torch.onnx.export(
        module,
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=output_names,
        dynamic_shapes=(tuple(recipe.open_axes.get(name, {}) for name in inputs),),
        opset_version=_tracing.OPSET,
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    model: ir.Model = program.model
    return model


def export(recipe: Recipe, model_name: str) -> ir.Model:
    """The recipe's module is of no use afterwards."""
    output_names: list[str] = []  # Known once the module has run, which is before the exporters read them.

    def call(module: torch.nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = recipe.call(module, dict(zip(recipe.examples[0], inputs, strict=True)))
        output_names[:] = outputs
        return tuple(outputs.values())

    flat = _Flat(recipe.module, call).eval().requires_grad_(False)
    halves = _pose_as_fp32(flat)
    with _quietly():
        try:
            model = _tracing.trace(flat, recipe.examples, recipe.open_axes, output_names)
        except Exception as untraced:  # The model's code and the exporter may raise anything.
            print(f"  tracing will not do ({first_line(untraced)}); using torch.export", file=sys.stderr)
            try:
                model = _capture(flat, recipe, output_names)
            except torch.onnx.OnnxExporterError as error:
                raise UnsupportedError(
                    f"PyTorch could not export {type(recipe.module).__name__} of {model_name!r} "
                    f"({first_line(error.__cause__ or error)}). "
                    "Export it to ONNX another way, and give that folder"
                ) from error
    common.RemoveUnusedNodesPass()(model)
    common.ClearMetadataAndDocStringPass()(model)
    _store_in_half(model.graph, halves)
    return model


def save(model: ir.Model, path: Path) -> None:
    """The weights go to a side file one by one, so a model may be of any size."""
    ir.save(model, path, external_data=f"{path.name}_data")
