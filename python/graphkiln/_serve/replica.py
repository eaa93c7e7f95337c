"""The process that holds a copy of the program and runs batches on it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from ray import serve

from .._errors import DeviceError, Error, InvalidInputError, OutOfMemoryError
from .._files import load
from .._program import get_target, program
from . import batching, isolation
from .batching import BatchAxes, Tensors, Unbatchable
from .protocol import Refusal, Signature

_PIECE_BYTES = 64 << 20


@dataclass(frozen=True)
class Answer:
    results: Tensors
    batch_size: int
    """The requests that ran together."""
    replica: str


@dataclass(frozen=True)
class Description:
    signature: Signature
    axes: BatchAxes | None
    why_unbatched: str
    notes: list[str]
    """Those of loading the program, such as that its kernels had to be compiled again."""


def share(path: str) -> list[Any]:
    """Puts a file in the cluster's object store, for replicas on other machines."""
    with open(path, "rb") as file:
        return [
            ray.put(np.frombuffer(piece, np.uint8)) for piece in iter(lambda: file.read(_PIECE_BYTES), b"")
        ]


def _load(source: str | list[Any], target: str) -> program:
    if isinstance(source, str):
        return load(source, target=get_target(target))
    with tempfile.NamedTemporaryFile() as file:
        for piece in source:
            file.write(ray.get(piece).data)
        file.flush()
        return load(file.name, target=get_target(target))


def _load_for_cores(source: str | list[Any], target: str, cores: int) -> program:
    """The CPU target takes a thread for each core that it first sees. Afterwards they may run on any."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        return _load(source, target)
    finally:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), allowed)


class Replica:
    def __init__(self, source: str | list[Any], target: str, cores: int) -> None:
        """`source` is a saved program's path, or what `share` gave. Ray shows it only its own GPU."""
        isolation.confine_replica()
        self._name = serve.get_replica_context().replica_id.unique_id
        self._thread = ThreadPoolExecutor(1)
        self._model = self._thread.submit(_load_for_cores, source, target, cores).result()
        self._failure: DeviceError | None = None

    async def check_health(self) -> None:
        """After a device has failed only a new process can use it, which Ray Serve starts if this raises."""
        if self._failure:
            raise self._failure

    async def describe(self, batched: bool) -> Description:
        return await asyncio.wrap_future(self._thread.submit(self._describe, batched))

    async def run(self, requests: list[Tensors], axes: BatchAxes | None) -> list[Answer | Refusal]:
        return await asyncio.wrap_future(self._thread.submit(self._run, requests, axes))

    def _describe(self, batched: bool) -> Description:
        signature = Signature.of(self._model)
        notes = self._model.get_compile_report().notes
        try:
            axes = batching.find_batch_axes(self._model) if batched else None
        except Unbatchable as reason:
            return Description(signature, None, str(reason), notes)
        return Description(signature, axes, "", notes)

    def _run(self, requests: list[Tensors], axes: BatchAxes | None) -> list[Answer | Refusal]:
        if axes and len(requests) > 1:
            # If the batch fails, its requests run one by one, so that only the one at fault is refused.
            with contextlib.suppress(Error, MemoryError):
                joined = batching.run(self._model, axes.join(requests))
                parts = axes.split(joined, [axes.rows(request) for request in requests])
                return [Answer(results, len(requests), self._name) for results in parts]
        return [self._run_alone(request) for request in requests]

    def _run_alone(self, request: Tensors) -> Answer | Refusal:
        try:
            return Answer(batching.run(self._model, request), 1, self._name)
        except InvalidInputError as error:
            return Refusal(400, str(error))
        except OutOfMemoryError as error:
            return Refusal(413, f"the request needs too much memory: {error}")
        except DeviceError as error:
            self._failure = error
            return Refusal(503, f"the replica's device failed: {error}")
        except Error as error:
            return Refusal(500, str(error))
