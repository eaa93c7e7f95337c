"""Starting a run while Dynamo is still checking the model, which takes as long as a small one takes on a GPU.

A program writes only its results. So a call that looks like an earlier one is started at once, and the
results are handed over if the call does arrive, with the same tensors and for the same program.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from .._errors import InvalidInputError
from .runner import Rehearsal, Runner, Shapes

_MOST_KINDS_OF_CALL = 1024
# Calls that get no head start after the first wasted one. Each further one multiplies them.
_FIRST_PAUSE, _PAUSE_GROWTH = 16, 4

_Kind = tuple[Hashable, ...]
"""The modules of a call, and the shapes of its tensors."""


class _Precedent(NamedTuple):
    """A call that passed Dynamo's guards, without which its sizes would not be safe to run with."""

    owners: Hashable
    tensors: TensorGuards
    runner: weakref.ref[Runner]
    sizes: list[int]
    rehearsal: Rehearsal


class _Started(NamedTuple):
    precedent: _Precedent
    context: tuple[int, ...]
    results: list[Tensor]


def _kind_of(owners: Hashable, tensors: Sequence[Tensor]) -> _Kind:
    return owners, *(tensor.shape for tensor in tensors)


def _context(runner: Runner, tensors: Sequence[Tensor]) -> tuple[int, ...]:
    return threading.get_ident(), runner.stream() or 0, *map(id, tensors)


class HeadStart:
    """Its caller holds a lock around each method."""

    def __init__(self) -> None:
        self._precedents: dict[_Kind, _Precedent] = {}
        self._latest: _Precedent | None = None
        self._kind: _Kind | None = None
        """Of the call that was last announced, if it is a new one."""
        self._started: _Started | None = None
        self._earlier_fault: InvalidInputError | None = None
        self._pause, self._next_pause = 0, _FIRST_PAUSE

    def announce(self, owners: Hashable, tensors: list[Tensor]) -> None:
        """A call may be on its way. This raises nothing, since it runs among the guards."""
        if self._started:
            self._discard()
        precedent = self._latest
        if not (precedent and precedent.owners == owners and precedent.tensors.check(*tensors)):
            precedent = self._precedents.get(_kind_of(owners, tensors))
            precedent = self._latest = precedent if precedent and precedent.tensors.check(*tensors) else None
        runner = precedent.runner() if precedent else None
        self._kind = None if runner else _kind_of(owners, tensors)
        if precedent is None or runner is None:
            return
        if self._pause:
            self._pause -= 1
        # A busy GPU gains nothing. And once earlier runs have ended, a later fault is known to be this one's.
        elif self._earlier_fault is None and runner.is_idle():
            try:
                results = runner.repeat(precedent.rehearsal, tensors)
            except InvalidInputError as fault:
                self._earlier_fault = fault
            except Exception:  # The call itself will meet it again.
                self._rest()
            else:
                self._started = _Started(precedent, _context(runner, tensors), results)

    def run(
        self, runner: Runner, tensors: Sequence[Tensor], sizes: list[int], shapes: Shapes
    ) -> list[Tensor]:
        """The results of `runner`, which may be under way."""
        if started := self._started:
            precedent = started.precedent
            is_alike = precedent.runner() is runner and precedent.sizes == sizes
            if is_alike and started.context == _context(runner, tensors):
                self._started = None
                return started.results
            self._precedents.clear()
            self._latest = None
            self._discard()
        fault, self._earlier_fault = self._earlier_fault, None
        if fault:
            raise fault
        results = runner(tensors, sizes, shapes)
        kind, self._kind = self._kind, None
        if (
            kind is not None
            and None not in shapes
            and (rehearsal := runner.rehearse(tensors, sizes, results))
        ):
            if len(self._precedents) >= _MOST_KINDS_OF_CALL:
                self._precedents.clear()
            guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
            self._latest = self._precedents[kind] = _Precedent(
                kind[0], guards, weakref.ref(runner), sizes, rehearsal
            )
        return results

    def _discard(self) -> None:
        started, self._started = self._started, None
        if started:
            self._rest()
            if runner := started.precedent.runner():
                runner.forget_faults()

    def _rest(self) -> None:
        self._pause = self._next_pause
        self._next_pause *= _PAUSE_GROWTH
