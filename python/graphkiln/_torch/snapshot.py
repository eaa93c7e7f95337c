"""Telling in one native call that hundreds of tensors still have the same storage, with the same mark.

Asking PyTorch that of each weight takes longer than a small model takes on a GPU. So the few words of its
objects that hold the answers are remembered, and compared. Their places are found by trying them on a sample.
"""

from __future__ import annotations

import functools
from array import array
from collections.abc import Sequence
from ctypes import c_size_t, c_uint64, c_void_p, string_at

import torch
from torch import Tensor

from .. import _native

_WORD = 8
# No more than the sizes of c10::TensorImpl and c10::StorageImpl.
_TENSOR_WORDS, _STORAGE_WORDS = 20, 8
_SAMPLE_OFFSET = 1237


def _objects(tensor: Tensor) -> tuple[int, int, int]:
    """The addresses of the Python object, its TensorImpl and its StorageImpl. Each keeps the next alive."""
    return id(tensor), tensor._cdata, tensor.untyped_storage()._cdata


def _words(address: int, count: int) -> list[int]:
    return list((c_uint64 * count).from_address(address))


def _identities(tensors: Sequence[Tensor]) -> bytes:
    """As a tuple holds them. Asking for each is slow, since `id` calls any audit hooks."""
    items = tuple(tensors)
    return string_at(id(items) + tuple.__basicsize__, len(items) * _WORD)


@functools.cache
def _places() -> list[list[int]] | None:
    """The words that matter in each object, or None if PyTorch does not lay them out as expected."""
    sample = torch.empty(_SAMPLE_OFFSET + 1, device="cpu")[_SAMPLE_OFFSET:]
    wrapper, tensor, storage = _objects(sample)
    unmarked = _words(storage, _STORAGE_WORDS)
    torch._lazy_clone(sample)
    marked = _words(storage, _STORAGE_WORDS)
    mark = [place for place in range(_STORAGE_WORDS) if marked[place] != unmarked[place]]
    fields = _words(tensor, _TENSOR_WORDS)
    try:
        links = [_words(wrapper, torch._C.TensorBase.__basicsize__ // _WORD).index(tensor)]
        return [links, [fields.index(storage), fields.index(_SAMPLE_OFFSET)], mark] if mark else None
    except ValueError:
        return None


class Snapshot:
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._ids = _identities(tensors) if _places() else None
        # A word comes after the one that points at its object, so no freed object is read.
        self._pairs = array("Q")
        for tensor in tensors:
            for start, places in zip(_objects(tensor), _places() or (), strict=False):
                for address in (start + place * _WORD for place in places):
                    self._pairs.extend((address, *_words(address, 1)))
        address, count = self._pairs.buffer_info()
        self._arguments = c_void_p(address), c_size_t(count)

    def matches(self, tensors: Sequence[Tensor]) -> bool:
        return _identities(tensors) == self._ids and _native.ask_flag(
            "private_aten_words_hold", *self._arguments
        )
