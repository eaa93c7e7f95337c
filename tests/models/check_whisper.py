"""Checks that pretrained whisper-tiny, exported with its cache, decodes to the same tokens as transformers.

usage: check_whisper.py FOLDER SPEECH.wav [--target gpu|cpu|ref] [--fp16]

It needs torch and transformers. The exports are kept in FOLDER. The speech is English, in 16-bit mono,
as from `espeak-ng -w SPEECH.wav "some words"`.
"""

import argparse
import sys
import wave
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor

import graphkiln

MODEL, RATE, MOST_TOKENS = "openai/whisper-tiny", 16000, 100
PARTS = [f"{layer}.{part}" for layer in range(4) for part in ("key", "value")]
PAST = [f"past_key_values.{part}" for part in PARTS]
CROSS = [f"cross.{part}" for part in PARTS]
HEADS, HEAD = 6, 64


def fill_cache(tensors: tuple[Tensor, ...]) -> transformers.DynamicCache:
    return transformers.DynamicCache(list(zip(tensors[0::2], tensors[1::2], strict=True)))


class Encoder(torch.nn.Module):
    """Gives the keys and values that the decoder attends to."""

    def __init__(self, whisper):
        super().__init__()
        self.model = whisper.model

    def forward(self, features):
        hidden = self.model.encoder(features).last_hidden_state
        attentions = [layer.encoder_attn for layer in self.model.decoder.layers]
        projected = [project(hidden) for a in attentions for project in (a.k_proj, a.v_proj)]
        return tuple(x.unflatten(-1, (HEADS, HEAD)).transpose(1, 2) for x in projected)


class Decoder(torch.nn.Module):
    def __init__(self, whisper):
        super().__init__()
        self.whisper = whisper

    def forward(self, ids, *flat):
        cache = transformers.EncoderDecoderCache(fill_cache(flat[: len(PAST)]), fill_cache(flat[len(PAST) :]))
        unread = torch.zeros(1, flat[-1].shape[2], HEADS * HEAD)  # The cross-attention cache stands for it.
        logits = self.whisper(encoder_outputs=(unread,), decoder_input_ids=ids, past_key_values=cache).logits
        return logits, *(x for layer in cache.self_attention_cache.layers for x in (layer.keys, layer.values))


def export(whisper, features: Tensor, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    encoder = Encoder(whisper).eval()
    torch.onnx.export(
        encoder,
        (features,),
        folder / "encoder.onnx",
        input_names=["features"],
        output_names=CROSS,
        verbose=False,
        optimize=False,
    )
    past = [torch.randn(1, HEADS, 5, HEAD) for _ in PAST]
    torch.onnx.export(
        Decoder(whisper).eval(),
        (torch.tensor([[1, 2, 3]]), *past, *(x.contiguous() for x in encoder(features))),
        folder / "decoder.onnx",
        input_names=["input_ids", *PAST, *CROSS],
        output_names=["logits", *(f"present.{part}" for part in PARTS)],
        dynamic_shapes=({1: "sequence"}, tuple([{2: "past"}] * len(PAST) + [{}] * len(CROSS))),
        verbose=False,
        optimize=False,
    )


def read_speech(path: Path) -> np.ndarray:
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        return np.interp(
            np.arange(0, len(samples), file.getframerate() / RATE), np.arange(len(samples)), samples
        )


def decode(arguments, features, prompt, config, offload_copy: bool) -> list[int]:
    """Greedy, with the tokens suppressed that transformers suppresses."""
    encoder, decoder = (
        graphkiln.parse_onnx(arguments.folder / f"{name}.onnx") for name in ("encoder", "decoder")
    )
    for program in (encoder, decoder):
        if arguments.fp16:
            graphkiln.quantize_fp16(program)
        program.compile(graphkiln.get_target(arguments.target), offload_copy=offload_copy)
    cross = dict(zip(CROSS, encoder.run({"features": features}), strict=True))
    past = [np.zeros((1, HEADS, 0, HEAD), np.float32)] * len(PAST)
    tokens: list[int] = []
    while len(tokens) < MOST_TOKENS:
        ids = np.array([tokens[-1:] or prompt])
        logits, *past = decoder.run({"input_ids": ids, **dict(zip(PAST, past, strict=True)), **cross})
        if offload_copy:
            past = [np.array(x) for x in past]
        scores = np.array(logits)[0, -1]
        scores[config.suppress_tokens + ([] if tokens else config.begin_suppress_tokens)] = -np.inf
        if scores.argmax() == config.eos_token_id:
            break
        tokens.append(int(scores.argmax()))
    return tokens


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--fp16", action="store_true")
    arguments = parser.parse_args()

    processor = transformers.WhisperProcessor.from_pretrained(MODEL)
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL).eval()
    features = processor(
        read_speech(arguments.speech), sampling_rate=RATE, return_tensors="pt"
    ).input_features
    want = whisper.generate(features, language="en", task="transcribe", max_new_tokens=MOST_TOKENS)[
        0
    ].tolist()
    print(f"transformers: {len(want)} tokens:{processor.decode(want)}", flush=True)
    if not (arguments.folder / "decoder.onnx").exists():
        export(whisper, features, arguments.folder)

    config = whisper.generation_config
    prompt = [
        config.decoder_start_token_id,
        config.lang_to_id["<|en|>"],
        config.task_to_id["transcribe"],
        config.no_timestamps_token_id,
    ]
    for offload_copy in (True, False):
        got = decode(arguments, features.numpy(), prompt, config, offload_copy)
        print(f"graphkiln with {offload_copy=}: {len(got)} tokens:{processor.decode(got)}", flush=True)
        if got != want:
            sys.exit(f"the tokens differ: {got} against {want}")


if __name__ == "__main__":
    main()
