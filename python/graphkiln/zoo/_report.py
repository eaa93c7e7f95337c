"""Running test cases, for a table of error and speed."""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .._errors import Error
from .._numpy import Array
from .._onnx import parse_onnx
from .._program import program
from .._shape import dynamic_dimension
from ..pipelines._device import Device
from . import _cases

_TOLERANCES = {"fp32": 1e-3, "fp16": 1e-2}
_TIMING_SECONDS = 0.2


def _error(got: Array, want: Array) -> float:
    """Relative RMS, as in `graphkiln verify`. Against all zeros it is absolute."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return math.inf
    got, want = got.astype(np.float64), want.astype(np.float64)
    finite = np.isfinite(got) & np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return math.inf
    scale = np.linalg.norm(want[finite]) or math.sqrt(max(want.size, 1))
    return float(np.linalg.norm(got[finite] - want[finite]) / scale)


def _milliseconds(compiled: program, inputs: Mapping[str, object]) -> float:
    compiled.run(inputs)
    times: list[float] = []
    while len(times) < 3 or sum(times) < _TIMING_SECONDS:
        start = time.perf_counter()
        compiled.run(inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def _measure(case: Path, device: Device) -> tuple[float, float, float]:
    """The largest error of any output on any sample; the time of a run on the first; the time to compile."""
    model, data_sets = _cases.model_of(case), _cases.data_sets(case)
    shapes = parse_onnx(model).get_parameter_shapes()
    first = _cases.read_tensors(data_sets[0], "input", list(shapes))
    start = time.perf_counter()
    hints = {
        name: [dynamic_dimension(n, n) for n in x.shape]
        for name, x in first.items()
        if shapes[name].dynamic()
    }
    compiled = parse_onnx(model, map_dyn_input_dims=hints)
    device.compile(compiled, device.precision)
    seconds, names, errors = time.perf_counter() - start, compiled.get_output_names(), []
    for data_set in data_sets:
        got = dict(
            zip(names, compiled.run(_cases.read_tensors(data_set, "input", list(shapes))), strict=True)
        )
        wanted = _cases.read_tensors(data_set, "output", names)
        errors += [_error(np.asarray(got[name]), want) for name, want in wanted.items()]
    return max(errors), _milliseconds(compiled, {name: device.place(x) for name, x in first.items()}), seconds


def report(root: Path, target: str | None, precisions: Sequence[str]) -> bool:
    """Prints a row for each model in each precision. Gives whether all passed."""
    cases, target = _cases.find_cases(root), Device(target).target.name
    names = [str(case.relative_to(root)) if case != root else root.resolve().name for case in cases]
    row = (
        f"{{:<{max(map(len, ['model', *names]))}}}  {{:<9}}  {{:>7}}  {{:>7}}  {{:>9}}  {{:>10}}  {{}}".format
    )
    print(row("model", "precision", "samples", "error", "run, ms", "compile, s", "result"))
    failures = 0
    for case, name in zip(cases, names, strict=True):
        for precision in precisions:
            tolerance = _TOLERANCES[precision]
            try:
                error, milliseconds, seconds = _measure(case, Device(target, precision))
                figures = f"{error:.1e}", f"{milliseconds:.3f}", f"{seconds:.2f}"
                verdict = "ok" if error <= tolerance else f"FAILED: above {tolerance:.0e}"
            except Error as problem:
                figures, verdict = ("-", "-", "-"), f"FAILED: {' '.join(str(problem).split())}"
            failures += verdict != "ok"
            print(row(name, precision, len(_cases.data_sets(case)), *figures, verdict))
            sys.stdout.flush()
    total = len(cases) * len(precisions)
    print(f"{total - failures} of {total} passed on the {target}")
    return not failures
