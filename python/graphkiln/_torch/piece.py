"""A part of a graph that graphkiln runs, and the programs that it has for the weights that it has seen."""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.fx import Node

from .._errors import CompileWarning
from .describe import Description, memory_order, value_of
from .head_start import HeadStart
from .options import Options
from .runner import Layout, Runner
from .sizes import evaluator, expression
from .watch import Identity, State, Watch, identify, state_of

# Weights are no longer built in once this many programs in a row were outdated within so few calls.
_MOST_WASTED_PROGRAMS = 3
_FEW_CALLS = 100
# Devices that work while the host goes on.
_ASYNCHRONOUS = ("cuda",)


@dataclass
class _Variant:
    """Modules of one class share a graph, so there is one of these for each."""

    runner: Runner
    watch: Watch
    calls: int = 0
    owners: list[object] = field(default_factory=list)


class Piece:
    """Called with the values of `weights`, `tensors` and `symbols`, it gives those of the outputs."""

    def __init__(
        self,
        calls: Sequence[Node],
        outputs: Sequence[Node],
        static: Collection[Node],
        constants: dict[Node, Tensor],
        device: torch.device,
        options: Options,
    ) -> None:
        description = Description(guarded=True)
        for node in calls:
            description.add_call(node)
        for node in outputs:
            description.add_output(node.name, node, memory_order(value_of(node)))
        self.symbols = description.sizes.symbols
        parts = [part for symbol in self.symbols for part in description.sizes.parts_of(symbol)]
        description.add_size_input([term for term, _ in parts])
        shapes = [[expression(size) for size in value_of(node).shape] for node in outputs]
        known = [s if all(size.free_symbols <= set(self.symbols) for size in s) else None for s in shapes]
        self._sizes_and_shapes = evaluator([[value for _, value in parts], known], self.symbols)

        self._inputs = {node: Layout.of(value_of(node)) for node in description.inputs}
        self._constants = {node: x for node, x in constants.items() if node in self._inputs and x.numel()}
        self.weights = [node for node in self._inputs if node in static]
        self.tensors = [node for node in self._inputs if node not in static and node not in self._constants]
        self._outputs = [Layout.of(value_of(node)) for node in outputs]
        self._description = description.to_json()
        self._device, self._options = device, options
        self.is_asynchronous = device.type in _ASYNCHRONOUS

        self._frozen = list(range(len(self.weights)))
        """Which weights are built in."""
        self._order: list[int] | None = None
        """The places of a program's inputs among the weights and then the tensors, if some are weights."""
        self._variants: dict[Identity, _Variant] = {}
        self._by_first_weight: dict[int, _Variant] = {}
        self._wasted = 0
        self._outdated: list[State | None] = []
        self._head_start = HeadStart()
        self._lock = threading.RLock()

    def announce(self, owners: Hashable, tensors: list[Tensor]) -> None:
        """These modules may be about to call it, with these tensors."""
        if self._order is None and self._lock.acquire(blocking=False):
            try:
                self._head_start.announce(owners, tensors)
            finally:
                self._lock.release()

    def __call__(
        self, weights: Sequence[Tensor], tensors: Sequence[Tensor], symbols: Sequence[int]
    ) -> list[Tensor]:
        sizes, shapes = self._sizes_and_shapes(*symbols)
        run = self._head_start.run
        with self._lock:
            frozen, passed = self._divide(weights, tensors)
            first = id(frozen[0]) if frozen else 0
            # A program writes only its results, so the GPU may work while the weights are checked.
            likely = self._by_first_weight.get(first)
            early = run(likely.runner, passed, sizes, shapes) if likely and self.is_asynchronous else None
            if likely and likely.watch.is_untouched(frozen):
                likely.calls += 1
                return run(likely.runner, passed, sizes, shapes) if early is None else early
            key = identify(frozen)
            if variant := self._variants.get(key):
                variant.calls += 1
                if variant.watch.holds(frozen):
                    if early is not None and variant is likely:
                        return early
                    self._by_first_weight[first] = variant
                    return run(variant.runner, passed, sizes, shapes)
                self._drop(key)
            del variant, likely  # Their memory is free before the next program needs it.
            runner = self._build(weights)
            return run(runner, self._divide(weights, tensors)[1], sizes, shapes)

    def _divide(
        self, weights: Sequence[Tensor], tensors: Sequence[Tensor]
    ) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """What is built into a program, and what is passed to it."""
        if self._order is None:
            return weights, tensors
        given = (*weights, *tensors)
        return [weights[place] for place in self._frozen], [given[place] for place in self._order]

    def _drop(self, key: Identity) -> None:
        if variant := self._variants.pop(key, None):
            self._wasted = self._wasted + 1 if variant.calls < _FEW_CALLS else 0
            self._outdated = variant.watch.states
            self._by_first_weight.clear()

    def _thaw(self, places: list[int], why: str) -> None:
        if not places:
            return
        warnings.warn(
            f"{len(places)} weights {why}, so each call reads them as inputs, which is slower",
            CompileWarning,
            stacklevel=2,
        )
        self._frozen = sorted(set(self._frozen) - set(places))
        built_in = {self.weights[place] for place in self._frozen} | self._constants.keys()
        place_of = {node: place for place, node in enumerate(self.weights + self.tensors)}
        self._order = [place_of[node] for node in self._inputs if node not in built_in]
        self._variants.clear()
        self._by_first_weight.clear()
        self._wasted = 0

    def _build(self, weights: Sequence[Tensor]) -> Runner:
        states = {place: state_of(weights[place]) for place in self._frozen}
        if self._wasted >= _MOST_WASTED_PROGRAMS:
            changed = [
                place for place, old in zip(states, self._outdated, strict=True) if states[place] != old
            ]
            self._thaw(changed, "keep changing")
        shared = [place for place in self._frozen if states[place] is None]
        self._thaw(shared, "share memory with NumPy, a file or another process (clone them to end that)")

        values = self._constants | {self.weights[place]: weights[place] for place in self._frozen}
        inputs = [(layout, values.get(node)) for node, layout in self._inputs.items()]
        runner = Runner(self._description, inputs, self._outputs, self._device, self._options)
        key = identify([weights[place] for place in self._frozen])
        variant = self._variants[key] = _Variant(runner, Watch([states[place] for place in self._frozen]))
        # Storages are watched, not tensors: `Module.to` may swap those, which a weak reference forbids.
        storages = [weights[place].untyped_storage() for place in self._frozen]
        variant.owners = [weakref.ref(storage, lambda _: self._drop(key)) for storage in storages]
        return runner
