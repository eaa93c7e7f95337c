"""Finding a model's batch dimension, and joining and splitting requests along it."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from .._errors import Error, InvalidInputError
from .._numpy import Array
from .._program import program

Tensors = dict[str, Array]

# Relative errors. Other mates leave the kernels the same, but another batch size may change how they round.
_MATE_TOLERANCE = 1e-4
_SIZE_TOLERANCE = 5e-2


class Unbatchable(Exception):
    """Says why a model's requests must run one by one."""


def run(model: program, inputs: Tensors) -> Tensors:
    return dict(zip(model.get_output_names(), map(np.asarray, model.run(inputs)), strict=True))


@dataclass(frozen=True)
class BatchAxes:
    """Where the batch dimension lies in each output, and in each input that has it."""

    dimension: str
    inputs: dict[str, int]
    outputs: dict[str, int]

    def rows(self, request: Tensors) -> int:
        """0 if its inputs disagree."""
        sizes = {int(request[name].shape[axis]) for name, axis in self.inputs.items()}
        return sizes.pop() if len(sizes) == 1 else 0

    def kind(self, request: Tensors) -> Hashable:
        """Equal for requests that can be joined: their other sizes agree, and their other inputs whole."""
        return tuple(
            x.shape[: self.inputs[name]] + x.shape[self.inputs[name] + 1 :]
            if name in self.inputs
            else (x.shape, hashlib.blake2b(x.tobytes()).digest())
            for name, x in request.items()
        )

    def join(self, requests: list[Tensors]) -> Tensors:
        return requests[0] | {
            name: np.concatenate([request[name] for request in requests], axis)
            for name, axis in self.inputs.items()
        }

    def split(self, results: Tensors, rows: list[int]) -> list[Tensors]:
        if any(results[name].shape[axis] != sum(rows) for name, axis in self.outputs.items()):
            raise InvalidInputError("an output does not have one row for each row of the batch")
        ends = np.cumsum(rows[:-1])
        pieces = {name: np.split(results[name], ends, axis) for name, axis in self.outputs.items()}
        return [{name: parts[i] for name, parts in pieces.items()} for i in range(len(rows))]


def _candidates(open_axes: dict[str, list[str]]) -> Iterator[tuple[str, dict[str, int]]]:
    """The first open dimension, with its axis in each input. `open_axes` holds "" for a fixed size."""
    symbol = next(filter(None, (s for axes in open_axes.values() for s in axes)), None)
    if symbol is None:
        raise Unbatchable("no input has an open dimension")
    named = {name: axes.index(symbol) for name, axes in open_axes.items() if symbol in axes}
    # Exporters often give each input's batch dimension a name of its own.
    leading = {name: 0 for name, axes in open_axes.items() if axes and axes[0]} | named
    yield symbol, leading
    if leading != named:
        yield symbol, named


def _row(model: program, axes: dict[str, int], seed: int) -> Tensors:
    inputs = model.generate_inputs(seed)
    return {name: np.take(np.asarray(inputs[name]), [0], axis) for name, axis in axes.items()}


def _unlike(row: Tensors, integers_too: bool) -> Tensors:
    """With floats of another range, and with zeros in integers, which are generated as all ones."""
    changed = {}
    for name, x in row.items():
        changed[name] = x.copy()
        if x.dtype.kind not in "biu":
            changed[name] *= x.dtype.type(8)
        elif integers_too:
            changed[name].reshape(-1)[x.size // 2 :] = 0
    return changed


def _agree(got: Tensors, want: Tensors, tolerance: float) -> bool:
    for name in want:
        a, b = got[name].astype(np.float64), want[name].astype(np.float64)
        finite = np.isfinite(b)
        if a.shape != b.shape or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return False
        if not np.linalg.norm(a[finite] - b[finite]) <= tolerance * np.linalg.norm(b[finite]):
            return False
    return True


def _output_axis(name: str, alone: Array, together: Array) -> int:
    grown = [axis for axis, size in enumerate(alone.shape) if size != together.shape[axis]]
    if len(grown) != 1 or (alone.shape[grown[0]], together.shape[grown[0]]) != (1, 3):
        raise Unbatchable(f"output {name!r} does not have one row for each row of the inputs")
    return grown[0]


def _try(model: program, symbol: str, input_axes: dict[str, int]) -> BatchAxes:
    """Runs one row alone, and between two different pairs of mates."""
    shared = {name: np.asarray(x) for name, x in model.generate_inputs().items()}
    row, *mates = (shared | _row(model, input_axes, seed) for seed in range(3))
    axes = BatchAxes(symbol, input_axes, {})

    def between(before: Tensors, after: Tensors) -> Tensors:
        return run(model, shared | axes.join([before, row, after]))

    def between_others(integers_too: bool) -> Tensors:
        return between(*(shared | _unlike(_row(model, input_axes, seed), integers_too) for seed in (3, 4)))

    alone, together = run(model, row), between(*mates)
    for name, result in alone.items():
        if result.size and not np.isfinite(result.astype(np.float64)).any():
            raise Unbatchable(f"output {name!r} is not finite on generated inputs, so a trial shows nothing")
    axes.outputs.update({name: _output_axis(name, alone[name], together[name]) for name in alone})
    try:
        with_others = between_others(integers_too=True)
    except InvalidInputError:
        with_others = between_others(integers_too=False)
    first, second = (axes.split(results, [1, 1, 1])[1] for results in (together, with_others))
    if not (_agree(first, alone, _SIZE_TOLERANCE) and _agree(second, first, _MATE_TOLERANCE)):
        raise Unbatchable(f"along {symbol!r}, the result of one row depends on the other rows")
    return axes


def find_batch_axes(model: program) -> BatchAxes:
    """Raises Unbatchable unless a trial shows that requests can be joined without changing their results."""
    open_axes = {
        name: ["" if d.is_fixed() else d.name for d in s.dyn_dims()]
        for name, s in model.get_parameter_shapes().items()
    }
    given = {symbol for axes in open_axes.values() for symbol in axes}
    for name, s in zip(model.get_output_names(), model.get_output_shapes(), strict=True):
        if any(d.name and d.name not in given for d in s.dyn_dims()):
            raise Unbatchable(f"the size of output {name!r} depends on the data")
    for symbol, input_axes in _candidates(open_axes):
        try:
            return _try(model, symbol, input_axes)
        except Unbatchable as error:
            reason = str(error)
        except Error as error:
            reason = f"a trial batch along {symbol!r} failed: {error}"
    raise Unbatchable(reason)
