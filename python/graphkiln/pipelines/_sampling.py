"""Choosing tokens on the device, so that the next step can be queued before the host knows the last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._argument import Download, from_gpu_async
from .._errors import InvalidInputError
from ._decoder import Decoding
from ._device import Device
from ._network import Arithmetic

_PENALISE = """
    negative = Less(raw, zero)
    multiplied = Mul(raw, penalty)
    divided = Div(raw, penalty)
    lowered = Where(negative, multiplied, divided)
    scores = Where(seen, lowered, raw)
"""
_REMEMBER = """
    is_chosen = Equal(every_id, safe)
    now_seen = Or(seen, is_chosen)
"""
# The likeliest candidate has the level 0 and the weight 1.
_WEIGH = """
    temperature, top_p, min_p, chance = Split<num_outputs = 4>(settings)
    below = Sub(candidates, top)
    levels = Div(below, temperature)
    weights = Exp(levels)
    whole = ReduceSum(weights)
    nucleus = Mul(whole, top_p)
"""
# Top-p needs no sort. Each round tries many levels at once, and keeps the highest with a nucleus above it.
_RAISE_FLOOR = """
    marks{n} = Add(floor{n}, rungs{n})
    above{n} = GreaterOrEqual(levels, marks{n})
    counted{n} = Where(above{n}, weights, zero)
    mass{n} = ReduceSum(counted{n}, flat)
    enough{n} = GreaterOrEqual(mass{n}, nucleus)
    good{n} = Where(enough{n}, marks{n}, floor{n})
    floor{next} = ReduceMax<keepdims = 0>(good{n})
"""
_DEPTH, _RUNGS, _ROUNDS = 32, 16, 6  # Levels from -32 to 0, to within 2e-6.
_DRAW = """
    in_nucleus = GreaterOrEqual(levels, floor{rounds})
    likely = GreaterOrEqual(weights, min_p)
    eligible = And(in_nucleus, likely)
    kept = Where(eligible, weights, zero)
    running = CumSum(kept, last)
    total = Gather(running, last)
    mark = Mul(total, chance)
    short = Less(running, mark)
    ones = Cast<to = 7>(short)
    place = ReduceSum(ones)
"""


@dataclass(frozen=True)
class _Form:
    """The settings that need a program of their own."""

    vocabulary: int
    draws: bool
    top_k: int
    has_top_p: bool
    penalises: bool

    def _choose(self) -> str:
        if not self.draws:
            return "chosen = ArgMax(scores)"
        rounds = _ROUNDS if self.has_top_p else 0
        steps = _WEIGH
        for n in range(rounds):
            rungs = ", ".join(f"{i * _DEPTH / _RUNGS ** (n + 1):.9e}" for i in range(_RUNGS))
            steps += f"rungs{n} = Constant<value = float[{_RUNGS}, 1] {{{rungs}}}>()"
            steps += _RAISE_FLOOR.format(n=n, next=n + 1)
        steps += _DRAW.format(rounds=rounds)
        if self.top_k:
            return f"candidates, ids = TopK(scores, k) {steps} chosen = Gather(ids, place)"
        return f"candidates = Identity(scores) {steps} chosen = Identity(place)"

    def graph(self) -> str:
        """`report` is the token, and whether the logits were broken."""
        size = self.vocabulary
        inputs, outputs = f"float[1, length, {size}] logits", "int64[1, 1] token, int64[2] report"
        if self.draws:
            inputs += ", float[4] settings"
        if self.penalises:
            inputs += f", bool[{size}] seen, float[1] penalty"
            outputs += f", bool[{size}] now_seen"
        return f"""
        choose ({inputs}) => ({outputs})
        <int64 last = {{-1}}, int64[1] flat = {{-1}}, int64[1] k = {{{self.top_k}}}, float[1] zero = {{0}},
         int64 first = {{0}}, int64 one = {{1}}, int64 size = {{{size}}}, float floor0 = {{{-_DEPTH}}}> {{
            every_id = Range(first, size, one)
            row = Gather<axis = 1>(logits, last)
            raw = Reshape(row, flat)
            {_PENALISE if self.penalises else "scores = Identity(raw)"}
            top = ReduceMax(scores)
            {self._choose()}
            gaps = Sub(scores, top)
            undefined = IsNaN(gaps)
            flags = Cast<to = 7>(undefined)
            broken = ReduceMax(flags)
            is_broken = Greater(broken, first)
            safe = Where(is_broken, first, chosen)
            token = Unsqueeze(safe, flat)
            report = Concat<axis = 0>(safe, broken)
            {_REMEMBER if self.penalises else ""}
        }}"""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float

    def __post_init__(self) -> None:
        for name, legal, allowed in (
            ("temperature", 0 <= self.temperature < math.inf, "0 or more"),
            ("top_k", self.top_k >= 0, "0 or more"),
            ("top_p", 0 <= self.top_p <= 1, "from 0 to 1"),
            ("min_p", 0 <= self.min_p <= 1, "from 0 to 1"),
            ("repetition_penalty", 0 < self.repetition_penalty < math.inf, "above 0"),
        ):
            if not legal:
                raise InvalidInputError(f"{name} must be {allowed}, not {getattr(self, name)}")


class Sampler:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._programs: dict[_Form, Arithmetic] = {}

    def _program(self, vocabulary: int, how: Sampling) -> Arithmetic:
        draws = how.temperature > 0
        top_k = how.top_k if draws and how.top_k < vocabulary else 0
        form = _Form(vocabulary, draws, top_k, draws and how.top_p < 1, how.repetition_penalty != 1)
        if form not in self._programs:
            self._programs[form] = Arithmetic(self._device, form.graph())
        return self._programs[form]

    def _queue(
        self, decoding: Decoding, prompt: Sequence[int], how: Sampling, seed: int | None
    ) -> Iterator[Download]:
        """Queues one step for each report that is asked for."""
        logits = decoding.extend(prompt)
        self._device.finish()  # A token that the model lacks is found now, and not after the whole text.
        vocabulary = logits.get_shape().lens()[-1]
        program, random = self._program(vocabulary, how), np.random.default_rng(seed)
        state: dict[str, object] = {
            "seen": np.isin(np.arange(vocabulary), prompt),
            "penalty": [how.repetition_penalty],
        }
        while True:
            settings = max(how.temperature, 1e-30), how.top_p, how.min_p * (1 - 1e-6), 1 - random.random()
            token, report, *seen = program.run(logits=logits, settings=settings, **state)
            if seen:
                state["seen"] = seen[0]
            yield from_gpu_async(report)
            logits = decoding.extend(token)

    def tokens(
        self, decoding: Decoding, prompt: Sequence[int], count: int, how: Sampling, seed: int | None
    ) -> Iterator[int]:
        """While the caller deals with one token, the device is already at work on the next."""
        reports = itertools.islice(self._queue(decoding, prompt, how, seed), count)
        for report, _ahead in itertools.pairwise(itertools.chain(reports, [None])):
            assert report is not None
            token, broken = report.result().tolist()
            if broken:
                raise self._device.not_finite("the model's logits")
            yield token
