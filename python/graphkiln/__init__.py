"""Compiles ONNX, PyTorch and TensorFlow models, and runs them on a GPU or the CPU.

    program = graphkiln.parse_onnx("model.onnx")
    program.compile(graphkiln.get_target("gpu"))
    outputs = [numpy.array(x) for x in program.run({"image": image})]

The names follow MIGraphX's. Importing the package loads no library, not even NumPy, whose BLAS starts
threads, so a process may fork after it.
"""

from . import match, ort
from ._argument import (
    Download,
    allocate_gpu,
    argument,
    argument_from_pointer,
    create_argument,
    fill_argument,
    from_gpu,
    from_gpu_async,
    generate_argument,
    gpu_count,
    gpu_sync,
    to_gpu,
)
from ._errors import (
    CompileWarning,
    DeviceError,
    Error,
    FileError,
    InternalError,
    InvalidInputError,
    InvalidModelError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from ._files import load, load_buffer, save, save_buffer
from ._module import instruction_ref, module
from ._onnx import get_onnx_operators, parse_onnx, parse_onnx_buffer
from ._op import macro, op
from ._program import CompileReport, get_target, program, quantize_bf16, quantize_fp16, target
from ._quantize import (
    LayerReport,
    QuantizationReport,
    autocast_fp8,
    quantize_fp8,
    quantize_int4_weights,
    quantize_int8,
)
from ._shape import shape
from ._tf import parse_tf
from ._torch import from_torch
from ._trace import trace_info

__version__ = "0.1.0"

__all__ = [
    "CompileReport",
    "CompileWarning",
    "DeviceError",
    "Download",
    "Error",
    "FileError",
    "InternalError",
    "InvalidInputError",
    "InvalidModelError",
    "LayerReport",
    "OutOfMemoryError",
    "QuantizationReport",
    "UnavailableError",
    "UnsupportedError",
    "allocate_gpu",
    "argument",
    "argument_from_pointer",
    "autocast_fp8",
    "create_argument",
    "fill_argument",
    "from_gpu",
    "from_gpu_async",
    "from_torch",
    "generate_argument",
    "get_onnx_operators",
    "get_target",
    "gpu_count",
    "gpu_sync",
    "instruction_ref",
    "load",
    "load_buffer",
    "macro",
    "match",
    "module",
    "op",
    "ort",
    "parse_onnx",
    "parse_onnx_buffer",
    "parse_tf",
    "program",
    "quantize_bf16",
    "quantize_fp8",
    "quantize_fp16",
    "quantize_int4_weights",
    "quantize_int8",
    "save",
    "save_buffer",
    "shape",
    "target",
    "to_gpu",
    "trace_info",
]
