"""Feeding a decoder token by token, with its key/value cache on the device."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._argument import argument
from .._errors import CompileWarning
from .._numpy import Array, dtype_of
from .._shape import shape
from ._device import Device
from ._folder import ModelFolder
from ._half_cache import PAST, PRESENT
from ._network import Network, Results

if TYPE_CHECKING:
    from ._export import Recipe

# What exports may ask for beside the tokens, from the positions of the first new token and after the last.
_BOOKKEEPING: dict[str, Callable[[int, int], object]] = {
    "attention_mask": lambda _, end: np.ones((1, end), np.int64),
    "position_ids": lambda start, end: np.arange(start, end)[None],
    "cache_position": np.arange,
    "use_cache_branch": lambda start, _: [start > 0],
    "num_logits_to_keep": lambda *_: 1,
}


def as_past(results: Results) -> Results:
    """The caches among the results, under the names that they have as inputs."""
    return {PAST + name.removeprefix(PRESENT): x for name, x in results.items() if name.startswith(PRESENT)}


def _blank(s: shape, rows: int) -> Array:
    """A cache for a batch of one."""
    dims, lens = s.dyn_dims(), s.lens()
    for axis in (axis for axis, dim in enumerate(dims) if not dim.is_fixed()):
        lens[axis] = rows if axis else 1
    return np.zeros(lens, dtype_of(s))


class Decoder:
    """One network that takes a cache, or Optimum's pair: one for the prompt and one for later tokens."""

    def __init__(self, device: Device, folder: ModelFolder, recipe: Callable[[], Recipe], name: str) -> None:
        pair = [folder.find([file]) for file in ("decoder_model.onnx", "decoder_with_past_model.onnx")]
        if pair[0] and pair[1] and not folder.has_weights():
            self.first, self.later = Network(device, pair[0]), Network(device, pair[1])
        else:
            names = [name, "decoder_model_merged.onnx", "decoder_model.onnx"]
            self.first = self.later = Network(device, folder.network(names, recipe))
        self.later.require_outputs("logits")
        self.past_names = [name for name in self.later.inputs if name.startswith(PAST)]
        # The keys and values of an encoder never change, and later steps give stand-ins for them, or nothing.
        self.growing = [
            (name, PRESENT + name.removeprefix(PAST)) for name in self.past_names if ".encoder." not in name
        ]
        if self.past_names:
            self.later.require_outputs(*(present for _, present in self.growing))
            self.later.typical = {"input_ids": [1, 1]}
        else:
            warnings.warn(
                f"{self.later.path} takes no key/value cache, so each token reads all before it again. "
                "Export the model with its past, or give its PyTorch weights",
                CompileWarning,
                stacklevel=3,
            )


class Decoding:
    """One growing sequence. `context` holds the results of an encoder."""

    def __init__(self, decoder: Decoder, context: Mapping[str, Any] | None = None) -> None:
        self._length = 0
        self._to_read_again: list[int] = []
        self._decoder, self._context = decoder, dict(context or {})
        # A merged decoder does not read the encoder's keys at its first step, but they must have their size.
        hidden = self._context.get("encoder_hidden_states")
        heard = hidden.get_shape().lens()[1] if hidden is not None else 0
        self._cache: dict[str, Any] = {
            name: self._context.pop(name)
            if name in self._context
            else _blank(s, heard * (".encoder." in name))
            for name, s in decoder.first.inputs.items()
            if name.startswith(PAST)
        }

    def extend(self, tokens: Sequence[int] | argument) -> argument:
        """The logits, whose last row is for the token after these. An argument is one token, as [1, 1]."""
        decoder, is_first = self._decoder, self._length == 0
        network = decoder.first if is_first else decoder.later
        start = self._length if decoder.past_names else 0
        self._length += 1 if isinstance(tokens, argument) else len(tokens)
        if not decoder.past_names:
            self._to_read_again += np.ravel(np.asarray(tokens)).tolist()
            tokens = self._to_read_again
        offered = {"input_ids": tokens if isinstance(tokens, argument) else [tokens], **self._context}
        for name in _BOOKKEEPING.keys() & network.inputs.keys():
            offered[name] = _BOOKKEEPING[name](start, self._length)
        results = network.run(offered, self._cache)
        if is_first:
            known = self._cache | as_past(results)
            self._cache = {name: known[name] for name in decoder.past_names if name in known}
        else:
            self._cache.update({past: results[present] for past, present in decoder.growing})
        return results["logits"]
