"""The denoising loop: guidance and the scheduler's steps, around a network."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._argument import argument
from ..._errors import CompileWarning, InvalidInputError
from ..._numpy import Array
from .._device import Device
from .._folder import first_line
from .._network import Arithmetic
from .schedule import Plan, Stretch, follow, make_plan

Predict = Callable[[Any, float], argument]
"""From a batch of equal latents and a timestep, to the prediction for each prompt."""

# Mixes the predictions for the prompts into one, files it as the term that `weights[0]` marks, and sums the
# terms by `weights[1]`.
_ADVANCE = """
advance (float[count, channels, height, width] terms, float[given, channels, height, width] predictions,
         float[given, 1, 1, 1] mix, float[2, count, 1, 1, 1] weights, float[batch, 1, 1, 1] ones)
    => (float[count, channels, height, width] filed, float[1, channels, height, width] latents,
        float[batch, channels, height, width] sample)
<int64 first = {0}, int64 second = {1}, int64[1] leading = {0}> {
    shares = Mul(predictions, mix)
    guided = ReduceSum(shares, leading)
    place = Gather(weights, first)
    placed = Mul(guided, place)
    filed = Add(terms, placed)
    multiples = Gather(weights, second)
    parts = Mul(filed, multiples)
    latents = ReduceSum(parts, leading)
    sample = Mul(latents, ones)
}"""


class Loop:
    def __init__(self, device: Device, make_scheduler: Callable[[], Any]) -> None:
        self._device, self._make_scheduler = device, make_scheduler
        self._advance = Arithmetic(device, _ADVANCE)
        self._plan = functools.lru_cache(8)(lambda stretch: _checked_plan(make_scheduler(), stretch))
        self._constant = functools.lru_cache(8)(self._upload)

    def _upload(self, values: tuple[float, ...], lens: tuple[int, ...]) -> argument:
        """One value for all, or one for each index of the first axis."""
        return self._device.place(np.full(lens, np.reshape(values, (-1, 1, 1, 1)), np.float32))

    def run(
        self, stretch: Stretch, start: argument, predict: Predict, mix: Sequence[float], generator: Any
    ) -> argument:
        """`mix` is the share of each prompt's prediction."""
        shares = np.array(mix, np.float32).reshape(-1, 1, 1, 1)
        plan = self._plan(stretch)
        if plan is None:
            return self._run_on_host(stretch, start, predict, shares, generator)

        lens, count = start.get_shape().lens(), plan.weights.shape[1]
        first_terms: Array | argument = self._constant((0,), (count, *lens[1:]))
        if plan.noises:
            first_terms = np.zeros((count, *lens[1:]), np.float32)
            for term in plan.noises:
                first_terms[term] = torch.randn(lens, generator=generator)[0].numpy()
        places = np.eye(count, dtype=np.float32)[plan.terms]
        weights = np.stack([places, plan.weights], 1)[..., None, None, None]
        advance = functools.partial(self._advance.run, ones=self._constant((1,), shares.shape))

        whole, mixed = self._constant((1,), (1, 1, 1, 1)), self._constant(tuple(mix), shares.shape)
        terms, latents, sample = advance(terms=first_terms, predictions=start, mix=whole, weights=weights[0])
        for timestep, row in zip(plan.timesteps, weights[1:], strict=True):
            predictions = predict(sample, timestep)
            terms, latents, sample = advance(terms=terms, predictions=predictions, mix=mixed, weights=row)
        return latents

    def _run_on_host(
        self, stretch: Stretch, start: argument, predict: Predict, shares: Any, generator: Any
    ) -> argument:
        scheduler = self._make_scheduler()
        warnings.warn(
            f"{type(scheduler).__name__} is set to clip or rescale the latents, so its steps run on the host",
            CompileWarning,
            stacklevel=4,
        )

        def guided(sample: Tensor, timestep: float) -> Tensor:
            predictions = np.asarray(predict(sample.numpy().repeat(len(shares), 0), timestep), np.float32)
            return torch.from_numpy((predictions * shares).sum(0, keepdims=True))

        latents = follow(scheduler, stretch, torch.from_numpy(np.array(start)), guided, generator)
        return self._device.place(latents.float().numpy())


def _checked_plan(scheduler: Any, stretch: Stretch) -> Plan | None:
    try:
        return make_plan(scheduler, stretch)
    except (ValueError, IndexError, TypeError) as error:
        raise InvalidInputError(
            f"{type(scheduler).__name__} cannot take {stretch.steps} steps with this model "
            f"({first_line(error)}): choose other steps, or another scheduler"
        ) from error
