"""Text from a causal language model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InvalidInputError, UnsupportedError
from ._decoder import Decoder, Decoding
from ._device import Device
from ._files import check_text
from ._folder import ModelFolder, first_line
from ._recipes import language
from ._sampling import Sampler, Sampling

Prompt = str | Sequence[Mapping[str, str]]

_CONTEXT_NAMES = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_LEAD = 8  # The tokens of a prompt that may affect how the next is spelled.
_NOT_APPLIED = {"num_beams": 1, "no_repeat_ngram_size": 0, "bad_words_ids": [], "suppress_tokens": []}


@dataclass(frozen=True)
class Completion:
    text: str
    """Without the prompt."""
    tokens: list[int]
    """The new ones, with the one that ends the text, if it came."""
    finish_reason: str
    """ "stop" if the model ended the text, or "length"."""

    def __str__(self) -> str:
        return self.text


def _context_of(config: Any) -> int | None:
    """LongRoPE turns to other angles past its first context, which would make the cache wrong."""
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [rope.get("original_max_position_embeddings")] if rope.get("rope_type") == "longrope" else []
    limits += [getattr(config, name, None) for name in _CONTEXT_NAMES]
    return next((limit for limit in limits if limit and limit > 0), None)


class _Speller:
    """Turns tokens into text as they come. A token's spelling depends on the one before it, and a character
    may take several."""

    def __init__(self, tokenizer: Any, before: list[int], on_text: Callable[[str], object] | None) -> None:
        self.text = ""
        self._tokenizer, self._on_text = tokenizer, on_text
        self._said, self._waiting = before, list[int]()

    def _decode(self, tokens: list[int]) -> str:
        return str(
            self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )

    def add(self, *tokens: int) -> None:
        """With no tokens, gives up waiting for the rest of a character."""
        self._waiting += tokens
        piece = self._decode(self._said + self._waiting)[len(self._decode(self._said)) :]
        if piece and not (tokens and piece.endswith("\N{REPLACEMENT CHARACTER}")):
            self._said, self._waiting = self._waiting, []
            self.text += piece
            if self._on_text:
                self._on_text(piece)


class TextGenerator:
    """A causal language model, such as Llama-2 or GPT-2."""

    def __init__(self, model: str | Path, *, target: str | None = None, precision: str | None = None) -> None:
        self._device = Device(target, precision)
        folder = ModelFolder(model, "generate")
        config = folder.config()
        if config.is_encoder_decoder:
            raise UnsupportedError(
                f"{folder.name!r} is an encoder-decoder model: `generate` takes causal ones, such as Llama"
            )
        self._defaults = folder.generation_config()
        self._tokenizer = folder.tokenizer()
        self._context = _context_of(config.get_text_config())
        self._decoder = Decoder(self._device, folder, lambda: language.causal(folder), "model.onnx")
        self._sampler = Sampler(self._device)
        for name, neutral in _NOT_APPLIED.items():
            if getattr(self._defaults, name, None) not in (None, neutral):
                warnings.warn(f"the setting {name} of {folder.name!r} is not applied", stacklevel=2)

    def _encode(self, prompt: Prompt, chat: bool, system: str | None) -> list[int]:
        tokenizer = self._tokenizer
        if not chat:
            if system is not None or not isinstance(prompt, str):
                raise InvalidInputError("messages and a system prompt need the chat template: leave it on")
            tokens: list[int] = tokenizer(check_text(prompt, "the prompt"), verbose=False).input_ids
            if not tokens and tokenizer.bos_token_id is None:
                raise InvalidInputError("the prompt is empty: give this model some text to continue")
            return tokens or [tokenizer.bos_token_id]
        if not tokenizer.chat_template:
            raise InvalidInputError(
                "this model has no chat template: give it plain text with no system prompt, "
                "or choose a model that was tuned for chat"
            )
        messages = (
            [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(map(dict, prompt))
        )
        if system is not None:
            messages.insert(0, {"role": "system", "content": system})
        try:
            text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        except Exception as error:  # A template may raise anything.
            raise InvalidInputError(
                f"the chat template refuses these messages: {first_line(error)}"
            ) from error
        return list(
            tokenizer(check_text(text, "the prompt"), add_special_tokens=False, verbose=False).input_ids
        )

    def _room(self, length: int, wanted: int) -> int:
        if wanted < 0:
            raise InvalidInputError(f"max_new_tokens must be 0 or more, not {wanted}")
        if self._context is None:
            return wanted
        if length >= self._context:
            raise InvalidInputError(
                f"the prompt is {length} tokens long, but the model's context holds {self._context} with the "
                f"answer. Shorten the prompt by at least {length - self._context + 1} tokens, or choose a "
                "model with a longer context"
            )
        return min(wanted, self._context - length)

    def _sampling(self, temperature: float | None, **given: Any) -> Sampling:
        def choose(name: str, usual: float) -> Any:
            choices = (given.get(name), getattr(self._defaults, name, None), usual)
            return next(value for value in choices if value is not None)

        if temperature is None:
            asks = any(given[name] is not None for name in ("top_k", "top_p", "min_p"))
            temperature = choose("temperature", 1) if asks or self._defaults.do_sample else 0
        usual = {"top_k": 50, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
        return Sampling(temperature, **{name: choose(name, value) for name, value in usual.items()})

    def __call__(
        self,
        prompt: Prompt,
        *,
        max_new_tokens: int = 256,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        chat: bool | None = None,
        system: str | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Completion:
        """Continues a text, or answers a list of messages. What is left at None is as the model sets it.

        A temperature of 0 takes the likeliest token. `on_text` gets each piece of the text as it comes.
        """
        if chat is None:
            chat = bool(self._tokenizer.chat_template) or system is not None or not isinstance(prompt, str)
        if seed is not None and seed < 0:
            raise InvalidInputError(f"the seed must be 0 or more, not {seed}")
        how = self._sampling(
            temperature, top_k=top_k, top_p=top_p, min_p=min_p, repetition_penalty=repetition_penalty
        )
        unread = self._encode(prompt, chat, system)
        room = self._room(len(unread), max_new_tokens)
        ends = self._defaults.eos_token_id
        ends = set(np.ravel(self._tokenizer.eos_token_id if ends is None else ends).tolist())

        speller = _Speller(self._tokenizer, [] if chat else unread[-_LEAD:], on_text)
        tokens: list[int] = []
        reason = "length"
        for token in self._sampler.tokens(Decoding(self._decoder), unread, room, how, seed):
            tokens.append(token)
            if token in ends:
                reason = "stop"
                break
            speller.add(token)
        self._device.finish()
        speller.add()
        if reason == "length" and room < max_new_tokens:
            warnings.warn(
                f"the text stops after {room} tokens, as the model's context of {self._context} is full. "
                "Shorten the prompt to get more",
                stacklevel=2,
            )
        return Completion(speller.text, tokens, reason)
