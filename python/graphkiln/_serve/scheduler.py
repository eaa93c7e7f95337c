"""The queue of requests, from which each free replica is sent the oldest and those that can join it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .batching import BatchAxes, Tensors
from .protocol import Refusal

if TYPE_CHECKING:
    from .replica import Answer

    Runner = Callable[[list[Tensors], BatchAxes | None], Awaitable[list[Answer | Refusal]]]


@dataclass(eq=False)
class _Waiting:
    inputs: Tensors
    rows: int
    """0 if it must run alone."""
    kind: Hashable
    outcome: asyncio.Future[Answer | Refusal]


class Scheduler:
    """No request is held back for mates: batches are those that gather while the replicas are busy."""

    def __init__(self, run: Runner, slots: int, axes: BatchAxes | None, max_rows: int) -> None:
        """`run` is given at most `slots` batches at a time."""
        self._run, self._slots, self._axes, self._max_rows = run, slots, axes, max_rows
        self._queue: list[_Waiting] = []
        self._running: set[asyncio.Task[None]] = set()

    async def submit(self, inputs: Tensors) -> Answer:
        rows, kind = (self._axes.rows(inputs), self._axes.kind(inputs)) if self._axes else (0, None)
        waiting = _Waiting(inputs, rows, kind, asyncio.get_running_loop().create_future())
        self._queue.append(waiting)
        self._dispatch()
        try:
            outcome = await waiting.outcome
        except asyncio.CancelledError:
            if waiting in self._queue:
                self._queue.remove(waiting)
            raise
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def _dispatch(self) -> None:
        while self._queue and len(self._running) < self._slots:
            task = asyncio.create_task(self._send(self._take_batch()))
            self._running.add(task)
            task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        self._dispatch()

    def _take_batch(self) -> list[_Waiting]:
        first, *others = self._queue
        batch, self._queue = [first], []
        room = self._max_rows - first.rows if first.rows else 0
        for other in others:
            if 0 < other.rows <= room and other.kind == first.kind:
                batch.append(other)
                room -= other.rows
            else:
                self._queue.append(other)
        return batch

    async def _send(self, batch: list[_Waiting]) -> None:
        try:
            outcomes = await self._run([waiting.inputs for waiting in batch], self._axes)
        except Exception as error:
            outcomes = [Refusal(500, f"internal error: {error}") for _ in batch]
        for waiting, outcome in zip(batch, outcomes, strict=True):
            if not waiting.outcome.done():
                waiting.outcome.set_result(outcome)
