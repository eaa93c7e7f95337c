"""Telling whether weights have changed, without reading them.

A tensor's version misses writes through `.data`, and inference tensors have none. So a watched storage is
marked copy-on-write, with no one to share it: PyTorch then drops the mark, and copies nothing, as soon as
anything asks for a pointer that it could write through. A fingerprint then tells whether something did.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from .snapshot import Snapshot

_is_marked: Callable[[Tensor], bool] = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_storage_address: Callable[[Tensor], int] = torch._C._data_address  # type: ignore[attr-defined]
_WORDS_AT_ONCE = 1 << 20

State = tuple[object, ...]
Identity = tuple[object, ...]


class _Marks:
    """Shared by all watches, so that one that renews a mark does not hide the write from the others."""

    lock = threading.Lock()
    fingerprints: ClassVar[weakref.WeakKeyDictionary[object, int]] = weakref.WeakKeyDictionary()
    renewals = 0


@functools.cache
def _multipliers(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    numbers = torch.randint(-(2**63), 2**63 - 1, (_WORDS_AT_ONCE,), generator=generator, device="cpu")
    return (numbers | 1).to(device)


def _fingerprint(tensor: Tensor) -> int:
    """Of its whole storage: a random linear function of the words, modulo 2**64."""
    storage = tensor.untyped_storage()
    word = torch.int32 if storage.nbytes() % 4 == 0 else torch.uint8
    words = torch.empty(0, dtype=word, device=tensor.device).set_(storage)
    multipliers = _multipliers(tensor.device)
    sums = [(part * multipliers[: len(part)]).sum() for part in words.split(_WORDS_AT_ONCE)]
    return hash(torch.stack(sums).cpu().numpy().tobytes())


def state_of(tensor: Tensor) -> State | None:
    """What a weight is now; or None if its memory is shared with NumPy, a file or another process."""
    storage = tensor.untyped_storage()
    with _Marks.lock:
        if not storage.resizable() or (not tensor.is_cuda and storage.is_shared()):
            return None
        if not _is_marked(tensor) or storage not in _Marks.fingerprints:
            _Marks.fingerprints[storage] = _fingerprint(tensor)
            _Marks.renewals += 1
            try:
                torch._lazy_clone(tensor.detach())
            except RuntimeError:
                return None
        return (
            _Marks.fingerprints[storage],
            _storage_address(tensor),
            tensor.storage_offset(),
            tensor.stride(),
        )


def identify(weights: Sequence[Tensor]) -> Identity:
    """Where they lie, for as long as their storages live. Dynamo's guards cover their shapes and strides."""
    return *map(id, map(Tensor.untyped_storage, weights)), *map(Tensor.storage_offset, weights)


class Watch:
    """The states of some weights, at the time when a program took their values."""

    def __init__(self, states: Sequence[State | None]) -> None:
        self.states = list(states)
        self._renewals = -1
        self._snapshot = Snapshot(())

    def is_untouched(self, weights: Sequence[Tensor]) -> bool:
        """Quick, and false if in doubt."""
        return self._renewals == _Marks.renewals and self._snapshot.matches(weights)

    def holds(self, weights: Sequence[Tensor]) -> bool:
        """`weights` have the identity of those that it was made for."""
        if self.is_untouched(weights):
            return True
        # Taken first: if a mark was missing then, its renewal outdates the snapshot.
        renewals, snapshot = _Marks.renewals, Snapshot(weights)
        if list(map(state_of, weights)) != self.states:
            return False
        self._renewals, self._snapshot = renewals, snapshot
        return True
