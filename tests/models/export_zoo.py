"""Exports small random-weight transformers through both of PyTorch's ONNX exporters.

usage: export_zoo.py FOLDER [ARCHITECTURE...]

Each becomes FOLDER/ARCHITECTURE-EXPORTER in ONNX test-data layout, with symbolic axes and two data sets of
different shapes, whose expected outputs are PyTorch's. Folders that exist are left alone.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from onnx import numpy_helper
from torch import Tensor

Inputs = dict[str, Tensor]
VOCABULARY = 120
SHAPES = ((2, 9), (3, 14))  # batch and length
TOKENS = {0: "batch", 1: "sequence"}
AXES = {
    "input_ids": TOKENS,
    "attention_mask": TOKENS,
    "decoder_input_ids": {0: "batch", 1: "target"},
    "decoder_attention_mask": {0: "batch", 1: "target"},
    "pixel_values": {0: "batch"},
    "input_features": {0: "batch"},
    "input_values": {0: "batch", 1: "samples"},
}


def text(batch: int, length: int) -> Inputs:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1, -3:] = 0
    return {"input_ids": torch.randint(3, VOCABULARY, (batch, length)), "attention_mask": mask}


def target(batch: int, length: int) -> Inputs:
    return {"decoder_input_ids": torch.randint(3, VOCABULARY, (batch, length - 4))}


def text_pair(batch: int, length: int) -> Inputs:
    return text(batch, length) | target(batch, length)


def image(batch: int, _length: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def spectrogram(batch: int, length: int) -> Inputs:
    tokens = target(batch, length)
    mask = torch.ones_like(tokens["decoder_input_ids"])
    return {"input_features": torch.randn(batch, 16, 40)} | tokens | {"decoder_attention_mask": mask}


def waveform(batch: int, length: int) -> Inputs:
    return {"input_values": torch.randn(batch, 40 * length)}


@dataclass
class Architecture:
    model: str
    inputs: Callable[[int, int], Inputs]
    config: dict[str, Any] = field(default_factory=dict)
    attention: str | None = None  # "eager" spells attention out by hand; the default is PyTorch's own.


ENCODER = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 192}
TEXT = ENCODER | {"vocab_size": VOCABULARY, "max_position_embeddings": 64}
GROUPED = TEXT | {"num_attention_heads": 4, "num_key_value_heads": 2, "use_cache": False}
VISION = ENCODER | {"image_size": 32, "patch_size": 8}
SPECIAL_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SEQ2SEQ = SPECIAL_TOKENS | {
    "vocab_size": VOCABULARY, "d_model": 128, "use_cache": False, "decoder_start_token_id": 1,
    "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 192,
    "decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 192,
}  # fmt: skip
GPT2 = SPECIAL_TOKENS | {
    "vocab_size": VOCABULARY,
    "n_embd": 128,
    "n_layer": 2,
    "n_head": 2,
    "use_cache": False,
}
ARCHITECTURES = {
    "bert": Architecture("BertModel", text, TEXT),
    "llama": Architecture("LlamaModel", text, TEXT | {"use_cache": False}),
    "gpt2": Architecture("GPT2Model", text, GPT2, "eager"),
    "qwen2": Architecture("Qwen2Model", text, GROUPED),
    "t5": Architecture(
        "T5Model", text_pair,
        {"vocab_size": VOCABULARY, "d_model": 128, "d_kv": 64, "d_ff": 192, "num_layers": 2, "num_heads": 2,
         "feed_forward_proj": "gated-gelu", "use_cache": False},
        "eager",
    ),
    "vit": Architecture("ViTModel", image, VISION),
    "swin": Architecture(
        "SwinModel", image,
        {"image_size": 32, "patch_size": 2, "embed_dim": 32, "depths": [2, 2], "num_heads": [1, 2],
         "window_size": 4},
        "eager",
    ),
    "whisper": Architecture(
        "WhisperModel", spectrogram,
        SEQ2SEQ | {"num_mel_bins": 16, "max_source_positions": 20, "max_target_positions": 32},
    ),
    "wav2vec2": Architecture(
        "Wav2Vec2Model", waveform,
        ENCODER | {"conv_dim": [32, 32], "conv_stride": [5, 2], "conv_kernel": [10, 3],
                   "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4},
    ),
    "roberta": Architecture("RobertaModel", text, TEXT, "eager"),
    "distilbert": Architecture(
        "DistilBertModel", text,
        {"vocab_size": VOCABULARY, "dim": 128, "n_layers": 2, "n_heads": 2, "hidden_dim": 192},
    ),
    "mistral": Architecture("MistralModel", text, GROUPED | {"sliding_window": 6}, "eager"),
    "bart": Architecture("BartModel", text_pair, SEQ2SEQ | {"max_position_embeddings": 64}),
    "clip-text": Architecture("CLIPTextModel", text, TEXT | SPECIAL_TOKENS, "eager"),
}  # fmt: skip


class LastHiddenState(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Tensor) -> Tensor:
        hidden: Tensor = self.model(**dict(zip(self.names, inputs, strict=True))).last_hidden_state
        return hidden


def build(architecture: Architecture, names: list[str]) -> torch.nn.Module:
    kind = getattr(transformers, architecture.model)
    model = kind(kind.config_class(**architecture.config, attn_implementation=architecture.attention))
    # Fresh biases are 0, gains are 1 and attention is nearly uniform, all of which would hide mistakes.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return LastHiddenState(model, names).eval()


def export(module: torch.nn.Module, inputs: Inputs, exporter: str, path: Path) -> None:
    axes = {name: AXES[name] for name in inputs}
    options: dict[str, Any] = (
        {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),), "external_data": False, "verbose": False}
        if exporter == "dynamo"
        else {"dynamo": False, "dynamic_axes": axes | {"hidden": TOKENS}}
    )
    torch.onnx.export(
        module, tuple(inputs.values()), path, input_names=list(inputs), output_names=["hidden"], **options
    )


def write_data_set(module: torch.nn.Module, inputs: Inputs, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    files = {f"input_{index}.pb": item for index, item in enumerate(inputs.items())}
    with torch.no_grad():
        files["output_0.pb"] = ("hidden", module(*inputs.values()))
    for file, (name, tensor) in files.items():
        (folder / file).write_bytes(numpy_helper.from_array(tensor.numpy(), name).SerializeToString())


def write_case(architecture: Architecture, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    data_sets = [architecture.inputs(*shape) for shape in SHAPES]
    module = build(architecture, list(data_sets[0]))
    unfinished = folder.with_name(f".{folder.name}")
    unfinished.mkdir(parents=True, exist_ok=True)
    for index, inputs in enumerate(data_sets):
        write_data_set(module, inputs, unfinished / f"test_data_set_{index}")
    export(module, data_sets[0], exporter, unfinished / "model.onnx")
    unfinished.rename(folder)


def main(root: Path, names: list[str]) -> int:
    failures = 0
    for exporter in ("torchscript", "dynamo"):
        for name in names or ARCHITECTURES:
            folder = root / f"{name}-{exporter}"
            if folder.exists():
                continue
            try:
                write_case(ARCHITECTURES[name], exporter, folder)
            except Exception as error:  # One failure should not cost the other models.
                failures += 1
                print(f"{folder.name}: PyTorch could not export it: {error}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
