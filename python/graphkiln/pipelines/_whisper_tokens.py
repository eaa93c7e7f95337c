"""Whisper's special tokens, and the rules for which token may come next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from .._argument import argument
from .._errors import InvalidInputError, UnsupportedError
from ._device import Device
from ._network import Arithmetic

_NEVER = -1e30

# Words from `limits[0]` on may come, and times from `limits[1]` to before `limits[2]`. A time is taken if
# all times together, with `limits[3]` added to their logarithm, are likelier than the best word.
_CHOOSE = """
choose (float[1, length, {size}] logits, float[{size}] bias, float[4] limits) => (float[2] choice)
<int64 last = {{-1}}, int64[1] flat = {{-1}}, float zero = {{0}}, float one = {{1}}, float size = {{{size}}},
 float first_time = {{{first_time}}}, float never = {{{never}}}> {{
    first_word, earliest, too_late, lead = Split<num_outputs = 4>(limits)
    row = Gather<axis = 1>(logits, last)
    raw = Reshape(row, flat)
    scores = Add(raw, bias)
    ids = Range(zero, size, one)
    is_word = Less(ids, first_time)
    is_free = GreaterOrEqual(ids, first_word)
    word_may_come = And(is_word, is_free)
    is_later = GreaterOrEqual(ids, earliest)
    is_in_reach = Less(ids, too_late)
    time_may_come = And(is_later, is_in_reach)
    words = Where(word_may_come, scores, never)
    times = Where(time_may_come, scores, never)
    best_word = ReduceMax(words)
    best_time = ReduceMax(times)
    all_times = ReduceLogSumExp(times)
    led = Add(all_times, lead)
    case_for_time = Max(led, best_time)
    takes_time = Greater(case_for_time, best_word)
    chosen = Where(takes_time, times, words)
    token = ArgMax(chosen)
    number = Cast<to = 1>(token)
    checksum = ReduceSum(raw)
    choice = Concat<axis = 0>(number, checksum)
}}"""


class WhisperTokens:
    def __init__(self, device: Device, config: Any, size: int, model_name: str) -> None:
        if getattr(config, "no_timestamps_token_id", None) is None:
            raise UnsupportedError(
                f"{model_name!r} does not name Whisper's special tokens: copy generation_config.json into "
                "its folder from the Whisper model that it was trained from"
            )
        self._device, self._config, self._size = device, config, size
        self.start: int = config.decoder_start_token_id
        self.end = int(np.ravel(config.eos_token_id)[0])
        self.first_time: int = config.no_timestamps_token_id + 1
        multilingual = getattr(config, "is_multilingual", True) and getattr(config, "lang_to_id", None)
        self.languages: dict[str, int] = {mark[2:-2]: id for mark, id in (multilingual or {}).items()}
        self._program = Arithmetic(
            device, _CHOOSE.format(size=size, first_time=self.first_time, never=_NEVER)
        )

        always, at_first = list(config.suppress_tokens or []), list(config.begin_suppress_tokens or [])
        self._all_but_languages = self._forbid(set(range(size)) - set(self.languages.values()))
        self._forbidden = {
            (timed, first): self._forbid(always + at_first * first + [config.no_timestamps_token_id] * timed)
            for timed in (False, True)
            for first in (False, True)
        }

    def _forbid(self, tokens: Iterable[int]) -> argument:
        bias = np.zeros(self._size, np.float32)
        bias[[token for token in tokens if token < self._size]] = _NEVER
        return self._device.place(bias)

    def language_code(self, language: str | None) -> str | None:
        """From a code or an English name. None if it is to be detected."""
        language = language or getattr(self._config, "language", None)
        if language is None:
            return None if self.languages else "en"
        name = language.lower().strip("<|>")
        code: str = TO_LANGUAGE_CODE.get(name, name)
        if code not in (known := sorted(self.languages) or ["en"]):
            raise InvalidInputError(
                f"this model does not know the language {language!r}: it has {', '.join(known)}"
            )
        return code

    def prompt(self, language: str, translate: bool, timed: bool) -> list[int]:
        tokens = [self.start]
        if self.languages:
            tokens += [
                self.languages[language],
                self._config.task_to_id["translate" if translate else "transcribe"],
            ]
        return tokens if timed else [*tokens, self._config.no_timestamps_token_id]

    def _choose(self, logits: argument, bias: argument, limits: Sequence[float]) -> int:
        token, checksum = self._program.run(logits=logits, bias=bias, limits=limits)[0].tolist()
        if not np.isfinite(checksum):
            raise self._device.not_finite("the model's logits")
        return int(token)

    def choose_language(self, logits: argument) -> str:
        token = self._choose(logits, self._all_but_languages, (0, 0, 0, _NEVER))
        return next(code for code, id in self.languages.items() if id == token)

    def choose(self, logits: argument, said: Sequence[int], timed: bool) -> int:
        limits = (*self._timed_limits(said), 0) if timed else (0, self.first_time, self._size, _NEVER)
        return self._choose(logits, self._forbidden[timed, not said], limits)

    def _timed_limits(self, said: Sequence[int]) -> tuple[int, int, int]:
        """A phrase is a time, words and a later time. The next phrase starts no earlier than that."""
        if not said:
            reach = getattr(self._config, "max_initial_timestamp_index", None)
            return self._size, self.first_time, self._size if reach is None else self.first_time + reach + 1
        latest = max(said)
        if said[-1] < self.first_time:
            return 0, latest + 1, self._size
        if len(said) == 1 or said[-2] >= self.first_time:
            return 0, self._size, self._size
        return self.end, latest, self._size
