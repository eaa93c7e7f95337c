"""Language and speech models."""

from __future__ import annotations

import inspect
from typing import Any

import torch
import transformers

from ..._errors import UnsupportedError
from .._export import Recipe, Tensors
from .._folder import ModelFolder, first_line
from .._half_cache import PAST, PRESENT

_LENGTHS = ((3, 5), (6, 11))  # Of the new tokens and of the cache, in each example.


def _fill(inputs: Tensors, part: str = "") -> Any:
    """With no configuration every layer keeps all its rows, and a sliding window is left to the mask."""
    cache, layer = transformers.DynamicCache(), 0
    while (keys := inputs.get(f"{PAST}{layer}{part}.key")) is not None:
        values = inputs[f"{PAST}{layer}{part}.value"]
        cache.update(keys, values, layer)
        cache.layers[layer].keys, cache.layers[layer].values = keys, values
        layer += 1
    return cache


def _contents(cache: Any, prefix: str, part: str = "") -> Tensors:
    return {
        f"{prefix}{number}{part}.{name}": tensor
        for number, layer in enumerate(cache.layers)
        for name, tensor in (("key", layer.keys), ("value", layer.values))
    }


def _run(model: Any, cache: Any, **inputs: Any) -> Any:
    """The logits of the last token."""
    takes = inspect.signature(model.forward).parameters
    inputs["cache" if "cache" in takes else "past_key_values"] = cache
    if "logits_to_keep" in takes:
        inputs["logits_to_keep"] = 1
    return model(**inputs, use_cache=True, return_dict=True).logits[:, -1:]


def _decoder_recipe(model: Any, call: Any, growing: Tensors, fixed: Tensors) -> Recipe:
    examples = [
        {"input_ids": torch.arange(1, length + 1)[None]}
        | {name: torch.ones(*x.shape[:2], past, x.shape[3]) for name, x in growing.items()}
        | fixed
        for length, past in _LENGTHS
    ]
    return Recipe(
        model, call, examples, {"input_ids": {1: "sequence"}} | {name: {2: "past"} for name in growing}
    )


def causal(folder: ModelFolder) -> Recipe:
    model = folder.load_module(transformers.AutoModelForCausalLM)
    if hasattr(model, "set_experts_implementation") and any("experts" in name for name in model.state_dict()):
        model.set_experts_implementation("batched_mm")  # The others loop over the experts in Python.

    probe, problem = transformers.DynamicCache(), "it keeps no keys and values"
    try:
        with torch.no_grad():
            _run(model, probe, input_ids=torch.ones(1, 1, dtype=torch.int64))
        shapes = _contents(probe, PAST)
    except Exception as error:
        shapes, problem = {}, first_line(error)
    if not shapes or any(x is None or x.ndim != 4 for x in shapes.values()):
        raise UnsupportedError(
            f"{folder.name!r} does not decode with a plain key/value cache ({problem}): "
            "choose a causal transformer, such as Llama or GPT-2"
        )

    def call(model: Any, inputs: Tensors) -> Tensors:
        cache = _fill(inputs)
        return {"logits": _run(model, cache, input_ids=inputs["input_ids"])} | _contents(cache, PRESENT)

    return _decoder_recipe(model, call, shapes, {})


def whisper_encoder(folder: ModelFolder) -> Recipe:
    """Gives the keys and values that the decoder attends to, so that one decoder serves for every token."""
    whisper = folder.load_module(transformers.WhisperForConditionalGeneration)
    config = whisper.config

    def call(whisper: Any, inputs: Tensors) -> Tensors:
        hidden = whisper.model.encoder(inputs["input_features"])[0]
        split = (1, config.max_source_positions, config.decoder_attention_heads, -1)
        return {
            f"{PRESENT}{number}.encoder.{name}": project(hidden).view(split).transpose(1, 2)
            for number, layer in enumerate(whisper.model.decoder.layers)
            for name, project in (("key", layer.encoder_attn.k_proj), ("value", layer.encoder_attn.v_proj))
        }

    features = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
    return Recipe(whisper, call, [{"input_features": features}])


def whisper_decoder(folder: ModelFolder) -> Recipe:
    whisper = folder.load_module(transformers.WhisperForConditionalGeneration)
    config = whisper.config
    heads = config.decoder_attention_heads

    def blank(part: str) -> Tensors:
        return {
            f"{PAST}{layer}.{part}.{name}": torch.zeros(
                1, heads, config.max_source_positions, config.d_model // heads
            )
            for layer in range(config.decoder_layers)
            for name in ("key", "value")
        }

    def call(whisper: Any, inputs: Tensors) -> Tensors:
        own = _fill(inputs, ".decoder")
        cache = transformers.EncoderDecoderCache(own, _fill(inputs, ".encoder"))
        unread = torch.zeros(1, 1, config.d_model)  # The encoder's keys and values stand for it.
        logits = _run(whisper, cache, encoder_outputs=(unread,), decoder_input_ids=inputs["input_ids"])
        return {"logits": logits} | _contents(own, PRESENT, ".decoder")

    return _decoder_recipe(whisper, call, blank("decoder"), blank("encoder"))


def answering(folder: ModelFolder, tokenizer: Any) -> Recipe:
    def call(model: Any, inputs: Tensors) -> Tensors:
        results = model(**inputs, return_dict=True)
        return {name: results[name] for name in ("start_logits", "end_logits")}

    model = folder.load_module(transformers.AutoModelForQuestionAnswering)
    takes = inspect.signature(model.forward).parameters
    batches = (
        tokenizer(["Who?"] * rows, [text] * rows, return_tensors="pt")
        for rows, text in ((2, "It was I."), (3, "Nobody knows who it was."))
    )
    examples = [{name: x for name, x in batch.items() if name in takes} for batch in batches]
    return Recipe(model, call, examples, {name: {0: "batch", 1: "sequence"} for name in examples[0]})
