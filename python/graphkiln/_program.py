"""Programs and the targets that they compile for."""

from __future__ import annotations

import functools
import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from ctypes import c_bool, c_char_p, c_size_t
from dataclasses import dataclass, field

from . import _native, _run, _trace
from ._argument import argument, arguments_from_native, to_arguments
from ._errors import CompileWarning, InvalidInputError
from ._module import module
from ._native import Handle
from ._shape import TYPES_BY_NAME, shape, shape_from_native


class target:
    """Where a program runs. See `get_target`."""

    def __init__(self, name: str, *, arch: str = "", device: int = 0) -> None:
        if _native.to_size(device):
            if name != "gpu":
                raise InvalidInputError(f'only the target "gpu" takes a device, but got {name!r}')
            name = f"gpu:{device}"
        self._full_name = name
        self._handle = Handle(
            "target", "target_create_for_architecture", _native.encode(name), _native.encode(arch)
        )

    @property
    def name(self) -> str:
        """One of "gpu", "cpu" and "ref"."""
        return self._full_name.partition(":")[0]

    @property
    def device(self) -> int:
        """The number of its GPU."""
        return int(self._full_name.partition(":")[2] or 0)

    def __repr__(self) -> str:
        return f"target({self._full_name!r})"


def get_target(name: str, *, arch: str = "", device: int = 0) -> target:
    """The target "gpu", "cpu" or "ref". Raises UnavailableError, saying what is missing, if it cannot run.

    With a GPU architecture such as "sm_90a", compiling needs no device. `device` chooses among several GPUs,
    as does the name "gpu:1".
    """
    return target(name, arch=arch, device=device)


@dataclass(frozen=True, kw_only=True)
class CompileReport:
    """See `program.get_compile_report`."""

    kernels: int
    """In a run."""
    kernels_compiled: int
    """Distinct sources given to a device compiler."""
    kernels_cached: int
    """Distinct sources found in the cache."""
    notes: list[str]
    """Every fallback to the host, to a slow path or to a wider type."""
    seconds: dict[str, float]
    """For "import", "passes", "kernels", "device_open" and "weight_load"."""
    target: str
    """The name of what it is compiled for; empty if it is not."""
    offload_copy: bool
    """Whether results are copied to dense arrays on the host."""
    _fp16: bool = field(repr=False)


class _Parameters:
    """Named arguments, kept alive beside the handle that borrows their memory."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.handle = _native.new("program_parameters")
        self.arguments = to_arguments(values)
        for name, value in zip(values, self.arguments, strict=True):
            _native.call("program_parameters_add", self.handle, _native.encode(name), value._handle)


class program:
    """A model. Get one from `parse_onnx`, or build one from `program()`. Many threads may run it at once."""

    def __init__(self, _handle: Handle | None = None, /) -> None:
        if not isinstance(_handle, Handle | None):
            raise InvalidInputError("program() takes no argument: read a file with parse_onnx or load")
        self._handle = _native.new("program") if _handle is None else _handle
        self._watched_outputs = 0

    def get_main_module(self) -> module:
        """The instructions that the program runs, to read or edit."""
        return module(_native.borrow("program_get_main_module", self._handle), self._forget_outputs)

    def create_module(self, name: str) -> module:
        """An empty module, for the body of an operator such as "if" or "loop"."""
        pointer = _native.borrow("program_create_module", self._handle, _native.encode(name))
        return module(pointer, self._forget_outputs)

    def _forget_outputs(self) -> None:
        self.__dict__.pop("_output_count", None)

    @functools.cached_property
    def _output_count(self) -> int:
        return (
            _native.ask(c_size_t, "shapes_size", Handle("shapes", "program_get_output_shapes", self._handle))
            or 0
        )

    def compile(
        self, t: target, offload_copy: bool = True, fast_math: bool = True, exhaustive_tune: bool = False
    ) -> None:
        """Compiles once for every input shape. Each note of the compile report is raised as a CompileWarning.

        Without `offload_copy`, the results of a `gpu` program stay on the device.
        """
        if not isinstance(t, target):
            raise InvalidInputError(f'expected a target such as get_target("cpu"), but got {t!r}')
        options = _native.new("compile_options")
        _native.call("compile_options_set_offload_copy", options, c_bool(offload_copy))
        _native.call("compile_options_set_fast_math", options, c_bool(fast_math))
        _native.call("compile_options_set_exhaustive_tune_flag", options, c_bool(exhaustive_tune))
        _native.call("program_compile", self._handle, t._handle, options)
        self._follow_report(stacklevel=3)

    def _follow_report(self, stacklevel: int) -> None:
        report = self.get_compile_report()
        if report._fp16:
            # Without copies, a run must not read whole caches; on the GPU it reads nothing.
            self._watched_outputs = self._output_count if report.offload_copy else int(report.target != "gpu")
        for note in report.notes:
            warnings.warn(note, CompileWarning, stacklevel=stacklevel)

    def run(self, params: Mapping[str, object]) -> list[argument]:
        """Runs on arrays or arguments by name, and returns when the results are complete.

        Result N is written to the buffer "main:#output_N", if that is given.
        After `quantize_fp16`, the first result on the host with NaN or infinity raises a RuntimeWarning.
        """
        results = _run.run(self._handle, self._output_count, params, waits=True)
        if self._watched_outputs:
            self._warn_of_overflow(results[: self._watched_outputs])
        return results

    def run_async(
        self, params: Mapping[str, object], stream: int | None = None, stream_name: str = ""
    ) -> list[argument]:
        """Queues a run and gives its results at once, if they stay on the GPU. Otherwise it waits.

        `stream` is the address of a CUDA or HIP stream, 0 for the default one, or None for graphkiln's own.
        `stream_name` is not read.
        """
        return _run.run(self._handle, self._output_count, params, waits=False, stream=stream)

    def finish(self) -> None:
        """Waits for queued runs, and raises InvalidInputError if one met an index out of range."""
        _native.call("program_finish", self._handle)

    def run_trace(
        self, params: Mapping[str, object], callback: Callable[[_trace.trace_info], object]
    ) -> list[argument]:
        """As `run`, but waits for each instruction and calls back with each of its results.

        The callback must not run or change this program. What it raises ends the run and reaches the caller.
        """
        parameters = _Parameters(params)
        return _trace.run_trace(self._handle, parameters.handle, callback)

    def _warn_of_overflow(self, results: list[argument]) -> None:
        from . import _numpy

        for index, result in enumerate(results):
            if not _numpy.all_finite(result.__array__()):
                self._watched_outputs = 0
                warnings.warn(
                    f"output {self.get_output_names()[index]!r} holds NaN or infinity. If it does not in "
                    "fp32, half precision overflowed: quantize with samples= like these inputs, or use bf16. "
                    "`graphkiln verify --fp16` names the node.",
                    RuntimeWarning,
                    stacklevel=3,
                )
                return

    def is_compiled(self) -> bool:
        return _native.ask_flag("program_is_compiled", self._handle)

    def get_compile_report(self) -> CompileReport:
        return CompileReport(**json.loads(_native.ask_text("program_get_compile_report", self._handle)))

    def get_parameter_names(self) -> list[str]:
        return list(self.get_parameter_shapes())

    def get_parameter_shapes(self) -> dict[str, shape]:
        """In the model's order. A program that uses device buffers also lists "main:#output_N"."""
        shapes = Handle("program_parameter_shapes", "program_get_parameter_shapes", self._handle)
        names = (c_char_p * _native.ask(c_size_t, "program_parameter_shapes_size", shapes))()
        _native.call("program_parameter_shapes_names", names, shapes)
        return {
            _native.decode(name): shape_from_native(
                _native.borrow("program_parameter_shapes_get", shapes, name)
            )
            for name in names
        }

    def get_output_shapes(self) -> list[shape]:
        return [shape_from_native(s) for s in Handle("shapes", "program_get_output_shapes", self._handle)]

    def get_output_names(self) -> list[str]:
        return [
            _native.ask_text("program_get_output_name", self._handle, c_size_t(i))
            for i in range(self._output_count)
        ]

    def generate_inputs(self, seed: int = 0) -> dict[str, argument]:
        """Inputs that the model accepts: typical sizes, indices in range, masks of ones."""
        inputs = arguments_from_native(
            Handle("arguments", "program_generate_inputs", self._handle, c_size_t(seed))
        )
        return dict(zip(self.get_parameter_names(), inputs, strict=False))

    def sort(self) -> program:
        """Changes nothing: the order of instructions always follows from the graph."""
        return self

    def to_py(self) -> str:
        """A script that builds it again as `p`, with generated values in place of large weights."""
        return _native.ask_text("program_to_py", self._handle)

    def __eq__(self, other: object) -> bool:
        """Whether both have the same inputs, instructions and literals."""
        return isinstance(other, program) and _native.ask_flag("program_equal", self._handle, other._handle)

    __hash__ = object.__hash__

    def print(self) -> None:
        print(self)

    def __repr__(self) -> str:
        return _native.ask_text("program_to_text", self._handle)


def _quantize(
    prog: program, half: str, ins_names: Iterable[str], samples: Iterable[Mapping[str, object]]
) -> None:
    if not isinstance(prog, program):
        raise InvalidInputError(f"expected a program from parse_onnx, but got a {type(prog).__name__}")
    names = _native.new("quantize_op_names")
    for name in [ins_names] if isinstance(ins_names, str) else ins_names:
        _native.call("quantize_op_names_add", names, _native.encode(name))
    sets = [_Parameters(sample) for sample in ([samples] if isinstance(samples, Mapping) else samples)]
    handles = _native.handle_array([parameters.handle for parameters in sets])
    _native.call("quantize_half", prog._handle, int(TYPES_BY_NAME[half]), names, *handles)


def quantize_fp16(
    prog: program, ins_names: Iterable[str] = ("all",), *, samples: Iterable[Mapping[str, object]] = ()
) -> None:
    """Stores tensors in fp16 where that is safe. Arithmetic stays fp32; inputs and outputs keep their types.

    Ranges are measured on `samples`, if there are any, and what would overflow stays wide. With
    `ins_names` such as "dot" or "add", only those operators are narrowed.
    """
    _quantize(prog, "half", ins_names, samples)


def quantize_bf16(
    prog: program, ins_names: Iterable[str] = ("all",), *, samples: Iterable[Mapping[str, object]] = ()
) -> None:
    """As `quantize_fp16`, in bf16."""
    _quantize(prog, "bf16", ins_names, samples)
