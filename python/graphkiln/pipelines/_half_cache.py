"""Storing a decoder's key/value cache in half precision.

Quantizing keeps the types of inputs and outputs, and attention reads a cache in place. So with an fp32
cache it would stay in fp32.
"""

from __future__ import annotations

from pathlib import Path

import onnx_ir as ir

from .._program import program

PAST, PRESENT = "past_key_values.", "present."
_HALVES = {"fp16": ir.DataType.FLOAT16, "bf16": ir.DataType.BFLOAT16}


def has_wide_cache(parsed: program) -> bool:
    shapes = parsed.get_parameter_shapes()
    shapes.update(zip(parsed.get_output_names(), parsed.get_output_shapes(), strict=True))
    return any(
        name.startswith((PAST, PRESENT)) and s.type_string() == "float_type" for name, s in shapes.items()
    )


def _wide(values: list[ir.Value], prefix: str) -> list[ir.Value]:
    return [v for v in values if (v.name or "").startswith(prefix) and v.dtype == ir.DataType.FLOAT]


def _cast(value: ir.Value, to: ir.DataType, name: str) -> ir.Node:
    return ir.node("Cast", [value], {"to": to}, outputs=[ir.val(name, to)], name=name)


def _widen_for_readers(graph: ir.Graph, value: ir.Value, half: ir.DataType) -> ir.Value:
    readers = list(value.uses())
    value.dtype = half
    cast = _cast(value, ir.DataType.FLOAT, f"{value.name}.fp32")
    graph.append(cast)
    for node, index in readers:
        node.replace_input_with(index, cast.outputs[0])
    return cast.outputs[0]


def _narrow_graph(graph: ir.Graph, half: ir.DataType) -> None:
    """The order of nodes is left to the importer."""
    pasts = {_widen_for_readers(graph, past, half): past for past in _wide(list(graph.inputs), PAST)}
    for present in _wide(list(graph.outputs), PRESENT):
        name, source = present.name or "", present.producer()
        if source and source.op_type == "Concat" and len(source.inputs) == 2 and source.inputs[0] in pasts:
            past, rows = source.inputs
            assert past is not None and rows is not None
            graph.append(cast := _cast(rows, half, f"{name}.rows"))
            source.replace_input_with(0, pasts[past])
            source.replace_input_with(1, cast.outputs[0])
            _widen_for_readers(graph, present, half)
        else:
            present.name = f"{name}.fp32"
            graph.append(cast := _cast(present, half, name))
            graph.outputs[graph.outputs.index(present)] = cast.outputs[0]


def _follow_links(graph: ir.Graph, path: Path) -> Path:
    """In a hub's cache, the model and its side files are links into one other folder. Gives that folder."""
    home = path.resolve().parent
    weights = [v for v in graph.initializers.values() if isinstance(v.const_value, ir.ExternalTensor)]
    files = {value: Path(value.const_value.path).resolve() for value in weights}  # type: ignore[union-attr]
    if not path.is_symlink() or any(file.parent != home for file in files.values()):
        return path.parent
    for value, file in files.items():
        old = value.const_value
        assert isinstance(old, ir.ExternalTensor)
        value.const_value = ir.ExternalTensor(
            file.name, old.offset, old.length, old.dtype, shape=old.shape, name=old.name or ""
        )
    return home


def narrow(path: Path, precision: str) -> tuple[bytes, Path]:
    """The changed model, and the folder of its side files."""
    model = ir.load(path, format="protobuf")
    _narrow_graph(model.graph, _HALVES[precision])
    folder = _follow_links(model.graph, path)
    return ir.to_proto(model).SerializeToString(), folder
