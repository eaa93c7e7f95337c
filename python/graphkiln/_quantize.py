"""8-bit layers and 4-bit weights. See docs/quantization.md."""

from __future__ import annotations

import json
import numbers
import warnings
from collections.abc import Iterable, Mapping
from ctypes import c_double, c_size_t
from dataclasses import dataclass, field

from . import _native
from ._errors import CompileWarning, InvalidInputError
from ._native import Handle
from ._program import _Parameters, program, target

_Calibration = Iterable[Mapping[str, object]]


@dataclass(frozen=True, kw_only=True)
class LayerReport:
    name: str
    """The model's node."""
    op: str
    precision: str
    """One of "int8", "fp8" and "int4"; or for a layer that stays wide, "fp32", "fp16" or "bf16"."""
    error: float | None
    """Of the outputs when this layer alone is narrow. It is measured if there is an error budget."""
    reason: str
    """Why the layer stays wide."""


@dataclass(frozen=True, kw_only=True)
class QuantizationReport:
    """Printing it gives a table."""

    layers: list[LayerReport]
    error: float | None
    """The relative RMS error of the worst output on the calibration data, if it was measured."""
    notes: list[str]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def _check_program(prog: program) -> None:
    if not isinstance(prog, program):
        raise InvalidInputError(f"expected a program from parse_onnx, but got a {type(prog).__name__}")


def _options(precision: str, calibration: _Calibration, error_budget: float | None) -> Handle:
    options = _native.new(f"quantize_{precision}_options")
    if not isinstance(calibration, Iterable):
        raise InvalidInputError(f"expected calibration data as a list of dicts, but got {calibration!r}")
    for index, inputs in enumerate([calibration] if isinstance(calibration, Mapping) else calibration):
        try:
            parameters = _Parameters(inputs)
        except InvalidInputError as error:
            raise InvalidInputError(f"calibration set {index}: {error}") from None
        _native.call(f"{options.kind}_add_calibration_data", options, parameters.handle)
    if error_budget is not None:
        if not isinstance(error_budget, numbers.Real):
            raise InvalidInputError(f"expected an error budget such as 0.02, but got {error_budget!r}")
        _native.call(f"{options.kind}_set_error_budget", options, c_double(error_budget))
    return options


def _with_op_names(options: Handle, names: Iterable[str]) -> Handle:
    for name in [names] if isinstance(names, str) else names:
        _native.call(f"{options.kind}_add_op_name", options, _native.encode(name))
    return options


def _quantize(function: str, prog: program, t: target | None, options: Handle) -> QuantizationReport:
    _check_program(prog)
    if t is not None and not isinstance(t, target):
        raise InvalidInputError(f'expected a target such as get_target("cpu"), but got a {type(t).__name__}')
    _native.call(function, prog._handle, t and t._handle, options)
    fields = json.loads(_native.ask_text("program_get_quantization_report", prog._handle))
    layers = [LayerReport(**layer) for layer in fields["layers"]]
    for note in fields["notes"]:
        warnings.warn(note, CompileWarning, stacklevel=3)
    return QuantizationReport(
        layers=layers, error=fields["error"], notes=fields["notes"], _text=fields["text"]
    )


def quantize_int8(
    prog: program,
    t: target,
    calibration: _Calibration = (),
    ins_names: Iterable[str] = ("dot", "convolution"),
    *,
    error_budget: float | None = None,
) -> QuantizationReport:
    """Runs matrix products and convolutions in int8, with ranges measured on `t` from typical inputs.

    With an `error_budget`, the most sensitive layers stay wide until no output's relative RMS error on the
    calibration data exceeds it. If this raises, the program is as it was.
    """
    options = _with_op_names(_options("int8", calibration, error_budget), ins_names)
    return _quantize("quantize_int8", prog, t, options)


def quantize_fp8(
    prog: program,
    t: target,
    calibration: _Calibration = (),
    ins_names: Iterable[str] = ("dot", "convolution"),
    *,
    error_budget: float | None = None,
) -> QuantizationReport:
    """As `quantize_int8`, in fp8 (e4m3fn)."""
    options = _with_op_names(_options("fp8", calibration, error_budget), ins_names)
    return _quantize("quantize_fp8", prog, t, options)


def quantize_int4_weights(
    prog: program,
    t: target | None = None,
    calibration: _Calibration = (),
    *,
    group_size: int = 128,
    error_budget: float | None = None,
) -> QuantizationReport:
    """Stores the weights of matrix products in 4 bits, with a scale and a zero for each group of rows.

    Only an `error_budget` needs a target and calibration data.
    """
    options = _options("int4", calibration, error_budget)
    _native.call("quantize_int4_options_set_group_size", options, c_size_t(_native.to_size(group_size)))
    return _quantize("quantize_int4_weights", prog, t, options)


def autocast_fp8(prog: program) -> None:
    """Makes each fp8 input and output fp32, and converts inside the program."""
    _check_program(prog)
    _native.call("autocast_fp8", prog._handle)
