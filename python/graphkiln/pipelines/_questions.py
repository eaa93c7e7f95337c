"""Finding the answer to a question in a text."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InvalidInputError
from .._numpy import Array
from ._device import Device
from ._files import check_text
from ._folder import ModelFolder
from ._network import Network
from ._recipes import language

# In tokens, as models are trained for SQuAD.
_WINDOW, _OVERLAP = 384, 128


@dataclass(frozen=True)
class Answer:
    text: str
    """`context[start:end]`, which is empty if the text holds no answer."""
    score: float
    start: int
    end: int

    def __str__(self) -> str:
        return self.text


def _probabilities(logits: Array, allowed: Array) -> Array:
    odds = np.exp(np.where(allowed, logits - logits[allowed].max(), -np.inf))
    return np.asarray(odds / odds.sum())


class Answerer:
    """A model that was trained on SQuAD, or on questions like its own."""

    def __init__(self, model: str | Path, *, target: str | None = None, precision: str | None = None) -> None:
        self._device = Device(target, precision)
        folder = ModelFolder(model, "answer")
        positions = getattr(folder.config(), "max_position_embeddings", None) or -1
        self._tokenizer = folder.tokenizer()
        self._window = min(_WINDOW, self._tokenizer.model_max_length, positions if positions > 0 else _WINDOW)
        path = folder.network(["model.onnx"], lambda: language.answering(folder, self._tokenizer))
        self._network = Network(self._device, path)
        self._network.require_outputs("start_logits", "end_logits")

    def _windows(self, tokens: Any, in_context: Array) -> list[Array]:
        """The positions of the tokens in each window: all of the question, and a stretch of the context."""
        context = np.flatnonzero(in_context)
        if len(context) == 0:
            raise InvalidInputError("the context is empty: give the text that holds the answer")
        room = self._window - (len(tokens) - len(context))
        if room < min(len(context), self._window // 4):
            raise InvalidInputError(
                f"the question is {len(tokens) - len(context)} tokens long, which leaves too little of the "
                f"model's context of {self._window} for the text: shorten the question"
            )
        overlap = min(_OVERLAP, room // 2)
        starts = range(0, max(len(context) - overlap, 1) if len(context) > room else 1, room - overlap)
        return [np.union1d(np.flatnonzero(~in_context), context[start : start + room]) for start in starts]

    def __call__(
        self, question: str, context: str, *, max_answer_tokens: int = 15, allow_no_answer: bool = False
    ) -> Answer:
        """The likeliest run of whole words in the context, which may be of any length.

        `allow_no_answer` is for models that were trained on SQuAD 2.
        """
        check_text(context, "the context")
        if not check_text(question, "the question").strip():
            raise InvalidInputError("the question is empty: ask one")
        if max_answer_tokens < 1:
            raise InvalidInputError(f"max_answer_tokens must be 1 or more, not {max_answer_tokens}")
        side = int(self._tokenizer.padding_side == "right")
        pair = (question, context) if side else (context, question)
        encoded = self._tokenizer(
            *pair, return_token_type_ids=True, return_attention_mask=True, verbose=False
        )
        tokens = np.array(encoded["input_ids"])
        in_context = np.array([part == side for part in encoded.sequence_ids()], bool)

        best, unanswerable = (-1.0, 0, 0), 1.0
        for window in self._windows(tokens, in_context):
            results = self._network.run({name: np.array(row)[None, window] for name, row in encoded.items()})
            inside, is_marker = in_context[window], tokens[window] == self._tokenizer.cls_token_id
            starts, ends = (
                _probabilities(self._network.fetch(results[name])[0], inside | is_marker)
                for name in ("start_logits", "end_logits")
            )
            unanswerable = min(unanswerable, float(starts[is_marker] @ ends[is_marker]))
            spans = np.tril(np.triu(np.outer(starts * inside, ends * inside)), max_answer_tokens - 1)
            first, last = np.unravel_index(spans.argmax(), spans.shape)
            if spans[first, last] > max(best[0], 0):
                best = (float(spans[first, last]), int(window[first]), int(window[last]))

        if best[0] < 0 or (allow_no_answer and unanswerable > best[0]):
            return Answer("", unanswerable, 0, 0)
        first_word, last_word = (encoded.word_to_chars(0, encoded.token_to_word(at), side) for at in best[1:])
        found = context[first_word.start : last_word.end]
        start = last_word.end - len(found.lstrip())
        return Answer(found.lstrip(), best[0], start, last_word.end)
