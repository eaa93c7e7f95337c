"""Transcripts from Whisper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import transformers

from .._errors import UnsupportedError
from .._numpy import Array
from ._audio import Recording, read_recording
from ._decoder import Decoder, Decoding, as_past
from ._device import Device
from ._folder import ModelFolder
from ._network import Network, Results
from ._recipes import language as recipes
from ._whisper_tokens import WhisperTokens

_FRAMES_IN_A_TICK = 2  # The time tokens count the encoder's positions, each of which covers two frames.


@dataclass(frozen=True)
class Phrase:
    start: float
    """In seconds."""
    end: float
    text: str


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str
    """The code of the spoken language, such as "en"."""
    phrases: list[Phrase]
    """Without timestamps, a short recording is one phrase."""

    def __str__(self) -> str:
        return self.text


class Transcriber:
    """A Whisper model."""

    def __init__(self, model: str | Path, *, target: str | None = None, precision: str | None = None) -> None:
        self._device = device = Device(target, precision)
        folder = ModelFolder(model, "transcribe")
        config = folder.config()
        if config.model_type != "whisper":
            raise UnsupportedError(
                f"{folder.name!r} is a {config.model_type} model: `transcribe` takes a Whisper one, "
                "such as openai/whisper-tiny"
            )
        self._extractor = folder.load(transformers.AutoFeatureExtractor)
        self._tokenizer = folder.tokenizer()
        self._tokens = WhisperTokens(device, folder.generation_config(), config.vocab_size, folder.name)
        self._longest = config.max_target_positions
        self._window = config.max_source_positions * _FRAMES_IN_A_TICK
        encoder = folder.network(["encoder_model.onnx"], lambda: recipes.whisper_encoder(folder))
        self._encoder = Network(device, encoder)
        self._decoder = Decoder(
            device, folder, lambda: recipes.whisper_decoder(folder), "decoder_with_past_model.onnx"
        )

    def _encode(self, features: Array) -> Results:
        padded = np.pad(features, [(0, 0), (0, 0), (0, self._window - features.shape[-1])])
        results = self._encoder.run({"input_features": padded})
        return as_past(results) or {"encoder_hidden_states": results[self._encoder.outputs[0]]}

    def _decode(self, sound: Results, prompt: list[int], timed: bool) -> list[int]:
        decoding = Decoding(self._decoder, sound)
        said: list[int] = []
        while len(prompt) + len(said) < self._longest:
            token = self._tokens.choose(decoding.extend(said[-1:] or prompt), said, timed)
            if token == self._tokens.end:
                break
            said.append(token)
        return said

    def _split(self, said: list[int], frames: int) -> tuple[list[tuple[int, int, list[int]]], int]:
        """The finished phrases of a window, with their first and last frames; and the frames dealt with.

        A phrase that the window's end cut off is left for the next window.
        """
        zero = self._tokens.first_time
        at = {i: (token - zero) * _FRAMES_IN_A_TICK for i, token in enumerate(said) if token >= zero}
        cuts = [i for i in at if i - 1 in at]
        if not cuts:
            return [(0, max(at.values(), default=0) or frames, said)], frames
        is_finished = len(said) - 1 in at and len(said) - 2 not in at
        if is_finished:
            cuts.append(len(said))
        phrases = [(at.get(first, 0), at[end - 1], said[first:end]) for first, end in pairwise([0, *cuts])]
        return phrases, frames if is_finished else phrases[-1][1] or frames

    def _spell(self, tokens: list[int]) -> str:
        words = [token for token in tokens if token < self._tokens.end]
        return str(self._tokenizer.decode(words, clean_up_tokenization_spaces=False))

    def __call__(
        self,
        recording: Recording,
        *,
        language: str | None = None,
        translate: bool = False,
        timestamps: bool = False,
        on_phrase: Callable[[Phrase], object] | None = None,
    ) -> Transcript:
        """Transcribes a file, its bytes, or (samples, rate), of any length; or translates it into English.

        The language is detected unless it is given. `on_phrase` gets each phrase as it comes.
        """
        language, rate = self._tokens.language_code(language), self._extractor.sampling_rate
        samples = read_recording(recording, rate)
        is_long = len(samples) > self._extractor.n_samples
        timed = timestamps or is_long
        features = self._extractor(
            samples, sampling_rate=rate, truncation=False, padding="longest" if is_long else "max_length"
        ).input_features
        features, duration = np.asarray(features), len(samples) / rate

        def seconds(frame: int) -> float:
            return round(float(min(frame * self._extractor.hop_length / rate, duration)), 2)

        phrases, tokens, position = [], [], 0
        while position < features.shape[-1]:
            window = features[..., position : position + self._window]
            sound = self._encode(window)
            if language is None:
                language = self._tokens.choose_language(
                    Decoding(self._decoder, sound).extend([self._tokens.start])
                )
            said = self._decode(sound, self._tokens.prompt(language, translate, timed), timed)
            finished, frames = self._split(said, window.shape[-1])
            for first, last, words in finished:
                tokens += words
                phrases.append(
                    Phrase(seconds(position + first), seconds(position + last), self._spell(words).strip())
                )
                if on_phrase:
                    on_phrase(phrases[-1])
            position += frames
        self._device.finish()
        assert language is not None
        return Transcript(self._spell(tokens).strip(), language, phrases)
