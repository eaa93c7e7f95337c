"""Reading ONNX models."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from ctypes import c_bool, c_char_p, c_int64, c_size_t

from . import _native
from ._errors import InvalidInputError
from ._native import FileName, Handle, encode_path
from ._program import program
from ._shape import dimension_to_native, dimensions_to_native, dynamic_dimension

_Sizes = Mapping[str, int | dynamic_dimension] | None
_Lengths = Mapping[str, Iterable[int]] | None
_Ranges = Mapping[str, Iterable[int | dynamic_dimension]] | None


def _options(
    default_dim_value: int,
    default_dyn_dim_value: dynamic_dimension | None,
    dim_params: _Sizes,
    map_input_dims: _Lengths,
    map_dyn_input_dims: _Ranges,
    input_lengths: Mapping[str, int] | None,
    skip_unknown_operators: bool,
) -> Handle:
    options = _native.new("onnx_options")

    def put(setting: str, *value: object) -> None:
        _native.call(f"onnx_options_set_{setting}", options, *value)

    put("skip_unknown_operators", c_bool(skip_unknown_operators))
    if default_dyn_dim_value is not None:
        put("default_dyn_dim_value", dimension_to_native(default_dyn_dim_value))
    if size := _native.to_size(default_dim_value):
        put("default_dim_value", c_size_t(size))
    for name, dimension in (dim_params or {}).items():
        put("dyn_dim_param", _native.encode(name), dimension_to_native(dimension))
    for name, lens in (map_input_dims or {}).items():
        put("input_parameter_shape", _native.encode(name), *_native.size_array(lens))
    for name, dimensions in (map_dyn_input_dims or {}).items():
        put("dyn_input_parameter_shape", _native.encode(name), dimensions_to_native(dimensions))
    for name, length in (input_lengths or {}).items():
        put("input_length", _native.encode(name), c_int64(length))
    return options


def parse_onnx(
    filename: FileName,
    default_dim_value: int = 0,
    default_dyn_dim_value: dynamic_dimension | None = None,
    dim_params: _Sizes = None,
    map_input_dims: _Lengths = None,
    map_dyn_input_dims: _Ranges = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
    max_loop_iterations: int = 0,
    limit_max_iterations: int = 0,
    use_debug_symbols: bool = False,
    *,
    input_lengths: Mapping[str, int] | None = None,
) -> program:
    """Reads a model. A dimension that it leaves open stays open, unless it is pinned here.

    Args:
        filename: The model. Its side files are found beside it.
        default_dim_value: Pins every dimension that is still open.
        default_dyn_dim_value: Gives those a typical size, to tune for; or pins them if it is fixed.
        dim_params: Pins dimensions by their names in the model; a range gives one a typical size.
        map_input_dims: Pins all dimensions of inputs.
        map_dyn_input_dims: Gives typical dimensions of inputs, to tune for. Other sizes still run. A range
            opens a dimension that the model fixes.
        skip_unknown_operators: Keeps each operator that graphkiln lacks as a placeholder with the type of its
            first input, so that the program can be read. It cannot be run.
        print_program_on_error: Ignored: an error names the model's node.
        max_loop_iterations: Ignored: loops run as ONNX defines.
        limit_max_iterations: Likewise.
        use_debug_symbols: Ignored: instructions always know their nodes.
        input_lengths: The lengths of inputs that are sequences, whose elements become the parameters
            "name[0]", "name[1]" and so on; or -1 for an optional input that is left empty.
    """
    del print_program_on_error, max_loop_iterations, limit_max_iterations, use_debug_symbols
    sizes = default_dim_value, default_dyn_dim_value, dim_params, map_input_dims, map_dyn_input_dims
    options = _options(*sizes, input_lengths, skip_unknown_operators)
    return program(Handle("program", "parse_onnx", encode_path(filename), options))


def parse_onnx_buffer(
    buffer: bytes,
    default_dim_value: int = 0,
    default_dyn_dim_value: dynamic_dimension | None = None,
    map_input_dims: _Lengths = None,
    map_dyn_input_dims: _Ranges = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
    external_data_path: FileName = "",
    use_debug_symbols: bool = False,
    *,
    dim_params: _Sizes = None,
    input_lengths: Mapping[str, int] | None = None,
) -> program:
    """As `parse_onnx`, from a model's bytes, with its side files in the folder `external_data_path`."""
    del print_program_on_error, use_debug_symbols
    sizes = default_dim_value, default_dyn_dim_value, dim_params, map_input_dims, map_dyn_input_dims
    options = _options(*sizes, input_lengths, skip_unknown_operators)
    _native.call("onnx_options_set_external_data_path", options, encode_path(external_data_path))
    if isinstance(buffer, str | os.PathLike):
        raise InvalidInputError("expected a model's bytes, but got a path: use parse_onnx")
    data = buffer if isinstance(buffer, bytes) else bytes(memoryview(buffer))
    return program(Handle("program", "parse_onnx_buffer", data, c_size_t(len(data)), options))


def get_onnx_operators() -> list[str]:
    """The names of the operators that can be read, sorted."""
    count = _native.ask(c_size_t, "get_onnx_operators_size")
    names = (_native.ask(c_char_p, "get_onnx_operator_name_at_index", c_size_t(i)) for i in range(count))
    return [_native.decode(name) for name in names]
