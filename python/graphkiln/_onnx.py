"""Reading ONNX models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from ctypes import c_bool, c_char_p, c_int64, c_size_t

from . import _native
from ._native import FileName, Handle, encode_path
from ._program import program
from ._shape import dimensions_to_native, dynamic_dimension

# Every open dimension is dynamic, loops run as ONNX defines, and errors always name the model's node.
_NEEDLESS = {
    "default_dyn_dim_value",
    "limit_max_iterations",
    "max_loop_iterations",
    "print_program_on_error",
    "use_debug_symbols",
}


def _check_needless(options: Mapping[str, object]) -> None:
    for name in options:
        if name not in _NEEDLESS:
            raise TypeError(f"unexpected keyword argument {name!r}")


def _options(
    default_dim_value: int,
    dim_params: Mapping[str, int | dynamic_dimension] | None,
    map_input_dims: Mapping[str, Iterable[int]] | None,
    map_dyn_input_dims: Mapping[str, Iterable[dynamic_dimension]] | None,
    input_lengths: Mapping[str, int] | None,
    skip_unknown_operators: bool,
) -> Handle:
    options = _native.new("onnx_options")
    _native.call("onnx_options_set_skip_unknown_operators", options, c_bool(skip_unknown_operators))

    def put(setting: str, name: str, *value: object) -> None:
        _native.call(f"onnx_options_set_{setting}", options, _native.encode(name), *value)

    _native.call("onnx_options_set_default_dim_value", options, c_size_t(_native.to_size(default_dim_value)))
    for name, size in (dim_params or {}).items():
        dimension = size if isinstance(size, dynamic_dimension) else dynamic_dimension(size, size)
        if dimension.is_fixed():
            put("dim_param", name, c_size_t(dimension.max))
    for name, lens in (map_input_dims or {}).items():
        put("input_parameter_shape", name, *_native.size_array(lens))
    for name, dimensions in (map_dyn_input_dims or {}).items():
        put("dyn_input_parameter_shape", name, dimensions_to_native(dimensions))
    for name, length in (input_lengths or {}).items():
        put("input_length", name, c_int64(length))
    return options


def parse_onnx(
    filename: FileName,
    default_dim_value: int = 0,
    *,
    dim_params: Mapping[str, int | dynamic_dimension] | None = None,
    map_input_dims: Mapping[str, Iterable[int]] | None = None,
    map_dyn_input_dims: Mapping[str, Iterable[dynamic_dimension]] | None = None,
    input_lengths: Mapping[str, int] | None = None,
    skip_unknown_operators: bool = False,
    **needless: object,
) -> program:
    """Reads a model. A dimension that it leaves open stays open, unless it is pinned here.

    Args:
        filename: The model. Its side files are found beside it.
        default_dim_value: Pins every dimension that is still open.
        dim_params: Pins dimensions by their names in the model.
        map_input_dims: Pins all dimensions of inputs.
        map_dyn_input_dims: Gives typical dimensions of inputs, to tune for. Other sizes still run.
        input_lengths: The lengths of inputs that are sequences, whose elements become the parameters
            "name[0]", "name[1]" and so on; or -1 for an optional input that is left empty.
        skip_unknown_operators: Keeps each operator that graphkiln lacks as a placeholder with the type of its
            first input, so that the program can be read. It cannot be run.
        needless: MIGraphX's options that have no use here, such as `max_loop_iterations`, are ignored.
    """
    _check_needless(needless)
    options = _options(
        default_dim_value,
        dim_params,
        map_input_dims,
        map_dyn_input_dims,
        input_lengths,
        skip_unknown_operators,
    )
    return program(Handle("program", "parse_onnx", encode_path(filename), options))


def parse_onnx_buffer(
    buffer: bytes,
    default_dim_value: int = 0,
    *,
    dim_params: Mapping[str, int | dynamic_dimension] | None = None,
    map_input_dims: Mapping[str, Iterable[int]] | None = None,
    map_dyn_input_dims: Mapping[str, Iterable[dynamic_dimension]] | None = None,
    input_lengths: Mapping[str, int] | None = None,
    skip_unknown_operators: bool = False,
    external_data_path: FileName = "",
    **needless: object,
) -> program:
    """As `parse_onnx`, from a model's bytes, with its side files in the folder `external_data_path`."""
    _check_needless(needless)
    options = _options(
        default_dim_value,
        dim_params,
        map_input_dims,
        map_dyn_input_dims,
        input_lengths,
        skip_unknown_operators,
    )
    _native.call("onnx_options_set_external_data_path", options, encode_path(external_data_path))
    data = buffer if isinstance(buffer, bytes) else bytes(memoryview(buffer))
    return program(Handle("program", "parse_onnx_buffer", data, c_size_t(len(data)), options))


def get_onnx_operators() -> list[str]:
    count = _native.ask(c_size_t, "get_onnx_operators_size")
    names = (_native.ask(c_char_p, "get_onnx_operator_name_at_index", c_size_t(i)) for i in range(count))
    return [_native.decode(name) for name in names]
