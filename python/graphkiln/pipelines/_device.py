"""Where a pipeline runs, and in which precision."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._argument import argument, to_gpu
from .._errors import CompileWarning, Error, InvalidInputError, UnavailableError
from .._program import get_target, program, quantize_bf16, quantize_fp16, target

if TYPE_CHECKING:
    from ._network import Network

_QUANTIZERS = {"fp16": quantize_fp16, "bf16": quantize_bf16}
PRECISIONS = ("fp32", *_QUANTIZERS)


def _best_target() -> target:
    try:
        return get_target("gpu")
    except UnavailableError:
        print("Using the CPU, as no GPU is usable (--gpu says why)", file=sys.stderr)
        return get_target("cpu")


class Device:
    def __init__(self, name: str | None = None, precision: str | None = None) -> None:
        if name not in (None, "gpu", "cpu"):
            raise InvalidInputError(f'the target is "gpu" or "cpu", not {name!r}')
        if precision not in (None, *PRECISIONS):
            raise InvalidInputError(f"the precision is one of {', '.join(PRECISIONS)}, not {precision!r}")
        self.target = get_target(name) if name else _best_target()
        self.precision = precision or ("fp16" if self.target.name == "gpu" else "fp32")
        self.observer: Callable[[Network, Mapping[str, Any]], object] | None = None
        """Is shown the inputs of each run of a network."""
        self._unfinished: set[program] = set()

    def compile(self, parsed: program, precision: str) -> None:
        if precision in _QUANTIZERS:
            _QUANTIZERS[precision](parsed)
        with warnings.catch_warnings():
            if self.target.name == "cpu":  # That a sort or a running sum runs on the host is no news there.
                warnings.filterwarnings("ignore", "(topk|scan) at .* runs on the host", CompileWarning)
            parsed.compile(self.target, offload_copy=False)

    def queue(self, compiled: program, inputs: Mapping[str, object]) -> list[argument]:
        """On a GPU, the host goes on while the run is under way."""
        self._unfinished.add(compiled)
        return compiled.run_async(inputs)

    def finish(self) -> None:
        """Waits for the queued runs, and raises what went wrong in them."""
        unfinished, self._unfinished = self._unfinished, set()
        for compiled in list(unfinished):
            compiled.finish()

    def place(self, array: object) -> argument:
        """Uploads what many runs will read."""
        return to_gpu(array) if self.target.name == "gpu" else argument(array)

    def not_finite(self, what: str) -> Error:
        remedy = {
            "fp16": 'Half precision overflowed: use --bf16 or --fp32 (in Python, precision="bf16")',
            "bf16": 'Try --fp32 (in Python, precision="fp32")',
            "fp32": "The model's weights may be damaged: fetch them again",
        }
        return Error(f"{what} came out as NaN or infinity. {remedy[self.precision]}")
