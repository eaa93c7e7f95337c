"""Reading frozen TensorFlow graphs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from ctypes import c_char_p, c_size_t

from . import _native
from ._native import FileName, Handle, encode_path
from ._program import program


def parse_tf(
    filename: FileName,
    is_nhwc: bool = True,
    batch_size: int = 0,
    map_input_dims: Mapping[str, Iterable[int]] | None = None,
    output_names: Iterable[str] = (),
) -> program:
    """Reads a frozen GraphDef. A dimension that it leaves open stays open, unless it is pinned here.

    Args:
        filename: The graph.
        is_nhwc: Ignored: each node states its layout, and inputs and outputs keep the graph's own.
        batch_size: Pins the first dimension of each input that leaves it open.
        map_input_dims: Pins all dimensions of inputs.
        output_names: As "node" or "node:1". By default they are the computed nodes that no other reads.
    """
    del is_nhwc
    options = _native.new("tf_options")
    _native.call("tf_options_set_default_dim_value", options, c_size_t(_native.to_size(batch_size)))
    for name, lens in (map_input_dims or {}).items():
        shape = _native.size_array(lens)
        _native.call("tf_options_set_input_parameter_shape", options, _native.encode(name), *shape)
    names = [
        _native.encode(name) for name in ([output_names] if isinstance(output_names, str) else output_names)
    ]
    _native.call(
        "tf_options_set_output_names", options, (c_char_p * len(names))(*names), c_size_t(len(names))
    )
    return program(Handle("program", "parse_tf", encode_path(filename), options))
