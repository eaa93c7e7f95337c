"""Exports small random-weight vision, detection, speech and text models, with symbolic sizes.

usage: export_varied.py FOLDER [ARCHITECTURE...]

The layout is that of export_zoo.py. The expected outputs are ONNX Runtime's, with its optimisations off.
"""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import export_zoo as zoo
import onnxruntime
import timm
import torch
import torchvision
import transformers
from onnx import numpy_helper
from torch import Tensor
from torchvision.models import detection


@dataclass
class Inputs:
    axes: dict[int, str]
    samples: Callable[[], list[Tensor]]


def normal(*shapes: tuple[int, ...]) -> Callable[[], list[Tensor]]:
    return lambda: [torch.randn(shape) for shape in shapes]


IMAGES = Inputs({0: "batch", 2: "height", 3: "width"}, normal((2, 3, 64, 96), (3, 3, 96, 80)))
ODD_IMAGES = Inputs(IMAGES.axes, normal((2, 3, 67, 90), (1, 3, 100, 75)))
PHOTO = Inputs({2: "height", 3: "width"}, normal((1, 3, 70, 96), (1, 3, 110, 83)))
SOUND = Inputs({0: "batch", 1: "samples"}, normal((2, 400), (3, 731)))
TOKENS = Inputs(zoo.TOKENS, lambda: [torch.randint(3, zoo.VOCABULARY, shape) for shape in zoo.SHAPES])


def transformer(name: str, **config: Any) -> Callable[[], torch.nn.Module]:
    kind = getattr(transformers, name)
    return lambda: kind(kind.config_class(**config))


def from_timm(name: str, **options: Any) -> Callable[[], torch.nn.Module]:
    return lambda: timm.create_model(name, num_classes=10, **options)


def from_torchvision(name: str, **options: Any) -> Callable[[], torch.nn.Module]:
    return lambda: torchvision.models.get_model(name, num_classes=10, **options)


def mask_rcnn() -> torch.nn.Module:
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 5, 4), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3, 2))
    backbone.out_channels = 8
    return detection.MaskRCNN(
        backbone, 3, min_size=96, max_size=160, rpn_post_nms_top_n_test=20, box_detections_per_img=5,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0),)),
        box_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 3, 2),
        mask_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 4, 2),
    )  # fmt: skip


SPEECH = zoo.ENCODER | {
    "conv_dim": [32, 32], "conv_stride": [5, 2], "conv_kernel": [10, 3],
    "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4,
}  # fmt: skip
DECODER = zoo.SPECIAL_TOKENS | {"vocab_size": zoo.VOCABULARY, "use_cache": False}
DETECTOR = {
    "backbone_config": transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    ),
    "d_model": 32, "num_queries": 6, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2,
}  # fmt: skip
ARCHITECTURES = {
    "mobilenet-v3": (from_torchvision("mobilenet_v3_small"), ODD_IMAGES),
    "shufflenet": (from_torchvision("shufflenet_v2_x0_5"), ODD_IMAGES),
    "squeezenet": (from_torchvision("squeezenet1_1"), ODD_IMAGES),
    "lraspp": (from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None), ODD_IMAGES),
    "mask-rcnn": (mask_rcnn, PHOTO),
    "convnext": (from_timm("test_convnext"), ODD_IMAGES),
    "efficientnet": (from_timm("test_efficientnet_gn", pad_type="same"), ODD_IMAGES),
    "nfnet": (from_timm("test_nfnet"), ODD_IMAGES),
    "segformer": (
        transformer(
            "SegformerForSemanticSegmentation",
            num_encoder_blocks=2,
            depths=[1, 1],
            sr_ratios=[4, 2],
            hidden_sizes=[16, 32],
            patch_sizes=[7, 3],
            strides=[4, 2],
            num_attention_heads=[1, 2],
            decoder_hidden_size=16,
        ),
        ODD_IMAGES,
    ),
    "dinov2": (transformer("Dinov2Model", **zoo.VISION), IMAGES),
    "detr": (transformer("DetrForObjectDetection", **DETECTOR), ODD_IMAGES),
    "wavlm": (transformer("WavLMModel", **SPEECH), SOUND),
    "conformer": (transformer("Wav2Vec2ConformerModel", max_source_positions=100, **SPEECH), SOUND),
    "deberta": (
        transformer(
            "DebertaV2Model",
            relative_attention=True,
            position_buckets=8,
            pos_att_type=["c2p", "p2c"],
            **zoo.TEXT,
        ),
        TOKENS,
    ),
    "xlnet": (
        transformer("XLNetModel", vocab_size=zoo.VOCABULARY, d_model=32, n_layer=1, n_head=2, d_inner=32),
        TOKENS,
    ),
    "bloom": (transformer("BloomModel", hidden_size=32, n_layer=1, n_head=4, **DECODER), TOKENS),
}


class Tensors(torch.nn.Module):
    """A model whose results are a flat tuple."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        result = self.model(x)
        if isinstance(result, list):
            return tuple(result[0].values())
        values = list(result.values())[:2] if isinstance(result, dict) else [result]
        return tuple(value for value in values if isinstance(value, Tensor))


def build(make: Callable[[], torch.nn.Module], sample: Tensor) -> torch.nn.Module:
    module = Tensors(make()).eval()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        # With made-up statistics, a deep network's activations die out or blow up.
        for norm in module.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.momentum = 1.0
                norm.train()
        module(sample)
    return module.eval()


def write_case(name: str, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    make, inputs = ARCHITECTURES[name]
    samples = inputs.samples()
    options: dict[str, Any] = (
        {"dynamic_shapes": (inputs.axes,), "external_data": False, "verbose": False}
        if exporter == "dynamo"
        else {"dynamic_axes": {"x": inputs.axes}}
    )
    (unfinished := folder.with_name(f".{folder.name}")).mkdir(parents=True, exist_ok=True)
    path = unfinished / "model.onnx"
    torch.onnx.export(
        build(make, samples[0]),
        (samples[0],),
        path,
        input_names=["x"],
        dynamo=exporter == "dynamo",
        **options,
    )

    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, settings)
    for index, sample in enumerate(samples):
        (data_set := unfinished / f"test_data_set_{index}").mkdir(exist_ok=True)
        outputs = session.run(None, {"x": sample.numpy()})
        for file, array in {
            "input_0": sample.numpy(),
            **{f"output_{i}": y for i, y in enumerate(outputs)},
        }.items():
            (data_set / f"{file}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    unfinished.rename(folder)


if __name__ == "__main__":
    for exporter, name in itertools.product(("torchscript", "dynamo"), sys.argv[2:] or ARCHITECTURES):
        if not (folder := Path(sys.argv[1]) / f"{name}-{exporter}").exists():
            try:
                write_case(name, exporter, folder)
            except Exception as error:  # Neither exporter handles every architecture.
                print(f"{folder.name} is left out: {str(error)[:300]}", flush=True)
