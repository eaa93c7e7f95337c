"""Running any of diffusers' schedulers on the device.

A scheduler only adds up multiples of the first latents, the network's predictions and fresh noise. So it is
run once on the host, on unit vectors that stand for those terms, which yields the multiples for every step.
The device keeps the terms, and each step is then one weighted sum.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..._numpy import Array


@dataclass(frozen=True)
class Stretch:
    """A part of a schedule. `begin` and `end` are shares of the whole way from noise to picture."""

    steps: int
    begin: float = 0
    end: float = 1
    shift: float | None = None
    """For schedulers that adapt to the size of the picture."""


def _timesteps(scheduler: Any, stretch: Stretch) -> Tensor:
    scheduler.set_timesteps(stretch.steps, **({} if stretch.shift is None else {"mu": stretch.shift}))
    timesteps: Tensor = scheduler.timesteps

    def count_before(share: float) -> int:
        whole = scheduler.config.num_train_timesteps
        return int((timesteps >= round(whole - share * whole)).sum())

    first, end = 0, count_before(stretch.end) if stretch.end < 1 else len(timesteps)
    if stretch.begin:
        first = count_before(stretch.begin)
        if scheduler.order == 2 and first and (len(timesteps) - first) % 2 == 0:
            first -= 1  # Such a scheduler takes two turns for a step, and must not start with the second.
        if hasattr(scheduler, "set_begin_index"):
            scheduler.set_begin_index(first)
    return timesteps[first:end]


def follow(
    scheduler: Any,
    stretch: Stretch,
    start: Tensor,
    predict: Callable[[Tensor, float], Tensor],
    generator: Any,
) -> Tensor:
    """The plain loop. `start` is noise if the stretch is the first, and else the latents so far."""
    timesteps = _timesteps(scheduler, stretch)
    latents = start if stretch.begin else start * getattr(scheduler, "init_noise_sigma", 1)
    options = {"generator": generator} if "generator" in inspect.signature(scheduler.step).parameters else {}
    scale = getattr(scheduler, "scale_model_input", lambda sample, _: sample)
    for timestep in timesteps:
        prediction = predict(scale(latents, timestep), float(timestep))
        latents = scheduler.step(prediction, timestep, latents, return_dict=False, **options)[0]
    return latents


@dataclass(frozen=True)
class Plan:
    timesteps: list[float]
    terms: list[int]
    """The term that the start is, and then each prediction."""
    noises: list[int]
    """The terms that are noise, in the order in which it is drawn."""
    weights: Array
    """[len(terms), all terms]: the network's input after each of `terms` is known; at last, the result."""


class _Terms(TorchFunctionMode):
    """Hands out unit vectors, also in the place of noise. One more element holds an arbitrary large number,
    on which a scheduler that clips or rescales will contradict its multiples."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.probes = np.random.default_rng(0).normal(0, 100, most)
        self.count = 0
        self.noises: list[int] = []

    def new(self) -> Tensor:
        vector = torch.zeros(1, 1, 1, len(self.probes) + 1)
        vector[..., self.count], vector[..., -1] = 1, self.probes[self.count]
        self.count += 1
        return vector

    def __torch_function__(
        self,
        function: Any,
        _types: Any,
        arguments: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        if function in (torch.randn, torch.randn_like):
            self.noises.append(self.count)
            return self.new()
        return function(*arguments, **(options or {}))


def make_plan(scheduler: Any, stretch: Stretch) -> Plan | None:
    """None if the scheduler is not linear."""
    terms = _Terms(2 * len(_timesteps(scheduler, stretch)) + 1)
    timesteps, known, sums = [], [0], []

    def predict(sample: Tensor, timestep: float) -> Tensor:
        timesteps.append(timestep)
        known.append(terms.count)
        sums.append(sample.clone())
        return terms.new()

    try:
        with terms:
            sums.append(follow(scheduler, stretch, terms.new(), predict, None))
    except IndexError:  # It draws more noise than there are terms for.
        return None
    table = torch.cat(sums).flatten(1).numpy()
    weights, probed = table[:, :-1], table[:, -1]
    if not np.all(np.abs(weights @ terms.probes - probed) <= 1e-3 * (np.abs(weights) @ np.abs(terms.probes))):
        return None
    return Plan(timesteps, known, terms.noises, weights[:, : terms.count].astype(np.float32))
