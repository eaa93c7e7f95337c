"""Architectures from torchvision and transformers, a few layers deep, against eager PyTorch at two shapes."""

from functools import partial

import pytest
import torch
import transformers
from torch_checks import assert_agree, strict, varied
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, regnet, resnet, segmentation, video


def images(*sizes, name="x", channels=3):
    """`sizes` are the shapes, less the channels."""
    return [{name: torch.randn(batch, channels, *rest)} for batch, *rest in sizes]


def pictures(name="x"):
    return images((2, 64, 72), (3, 80, 96), name=name)


def squares(name="x"):
    return images((2, 32, 32), (5, 32, 32), name=name)


def tokens():
    batches = [torch.randint(3, 100, shape) for shape in ((2, 7), (3, 13))]
    masks = [torch.ones_like(ids) for ids in batches]
    for mask in masks:
        mask[0, -2:] = 0
    return [{"input_ids": ids, "attention_mask": mask} for ids, mask in zip(batches, masks, strict=True)]


def token_pairs():
    targets = (torch.randint(3, 100, shape) for shape in ((2, 5), (3, 9)))
    return [given | {"decoder_input_ids": ids} for given, ids in zip(tokens(), targets, strict=True)]


def speech():
    return [
        {
            "input_features": torch.randn(batch, 8, 24),
            "decoder_input_ids": torch.randint(3, 100, (batch, length)),
        }
        for batch, length in ((2, 5), (3, 9))
    ]


def mobilenet_v3():
    block = partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
    blocks = [block(16, 3, 16, 16, True, "RE", 1), block(16, 5, 32, 24, True, "HS", 2)]
    return models.MobileNetV3(blocks, 32, 10)


def efficientnet_v2():
    blocks = [efficientnet.FusedMBConvConfig(2, 3, 1, 8, 8, 1), efficientnet.MBConvConfig(4, 5, 2, 8, 16, 1)]
    return models.EfficientNet(blocks, 0.2, num_classes=10)


def lraspp():
    layers = {"layer1": "low", "layer2": "high"}
    trunk = models._utils.IntermediateLayerGetter(models.ResNet(resnet.BasicBlock, [1, 1, 1, 1]), layers)
    return segmentation.LRASPP(trunk, 64, 128, 5, 16)


def r3d():
    makers = [video.resnet.Conv3DSimple] + [video.resnet.Conv3DNoTemporal] * 3
    model = video.VideoResNet(video.resnet.BasicBlock, makers, [1, 1, 1, 1], video.resnet.BasicStem)
    return shallow(model, width=64)


def shallow(model, width):
    """A ResNet with its first stage alone."""
    model.layer2 = model.layer3 = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(width, 10)
    return model


def hugging_face(kind, **settings):
    def build():
        model = getattr(transformers, kind)
        return model(model.config_class(**settings))

    return build


SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
ENCODER = SMALL | {"intermediate_size": 48}
TEXT = ENCODER | {"vocab_size": 100, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
TRANSLATOR = {"vocab_size": 100, "d_model": 32, "use_cache": False, "pad_token_id": 1} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
}
PIXELS = "pixel_values"

MODELS = {
    "resnet": (lambda: shallow(models.ResNet(resnet.BasicBlock, [1] * 4), 64), pictures),
    "resnext": (
        lambda: shallow(models.ResNet(resnet.Bottleneck, [1] * 4, groups=4, width_per_group=4), 256),
        pictures,
    ),
    "densenet": (lambda: models.DenseNet(4, (2, 1), 8, num_classes=10), pictures),
    "mobilenet_v2": (lambda: models.MobileNetV2(10, 0.25, [[1, 32, 1, 1], [6, 32, 2, 2]]), pictures),
    "mobilenet_v3": (mobilenet_v3, pictures),
    "efficientnet_v2": (efficientnet_v2, pictures),
    "regnet": (lambda: models.RegNet(regnet.BlockParams([1], [16], [8], [1.0], [2], 0.25), 10), pictures),
    "convnext": (
        lambda: models.ConvNeXt(
            [convnext.CNBlockConfig(8, 16, 1), convnext.CNBlockConfig(16, None, 1)], layer_scale=0.5
        ),
        pictures,
    ),
    "vision_transformer": (lambda: models.VisionTransformer(32, 8, 1, 4, 32, 48), squares),
    "lraspp": (lraspp, lambda: pictures("input")),
    "r3d": (r3d, lambda: images((2, 4, 12, 16), (4, 5, 16, 20))),
    "bert": (hugging_face("BertModel", **TEXT), tokens),
    "roberta": (hugging_face("RobertaForSequenceClassification", **TEXT), tokens),
    "distilbert": (hugging_face("DistilBertForMaskedLM", **SMALL, vocab_size=100, hidden_dim=48), tokens),
    "gpt2": (hugging_face("GPT2LMHeadModel", **TEXT, use_cache=False), tokens),
    "gpt_neox": (hugging_face("GPTNeoXForCausalLM", **TEXT, use_cache=False), tokens),
    "llama": (hugging_face("LlamaForCausalLM", **DECODER), tokens),
    "gemma2": (hugging_face("Gemma2ForCausalLM", **DECODER, sliding_window=4), tokens),
    "t5": (
        hugging_face(
            "T5EncoderModel", vocab_size=100, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4
        ),
        tokens,
    ),
    "bart": (hugging_face("BartModel", **TRANSLATOR), token_pairs),
    "whisper": (hugging_face("WhisperModel", **TRANSLATOR, num_mel_bins=8, max_source_positions=12), speech),
    "clip_text": (hugging_face("CLIPTextModel", **TEXT), tokens),
    "dinov2": (hugging_face("Dinov2Model", **SMALL, image_size=32, patch_size=8), lambda: pictures(PIXELS)),
}


@pytest.mark.parametrize("name", MODELS)
def test_two_shapes_on_one_compile(name, device, compiles):
    build, make_inputs = MODELS[name]
    model = varied(build(), device)
    compiled = strict(model, dynamic=True)
    for inputs in make_inputs():
        inputs = {key: x.to(device) for key, x in inputs.items()}
        assert_agree(compiled(**inputs), model(**inputs))
    (program,) = compiles
    assert "double_type" not in {shape.type_string() for shape in program.get_parameter_shapes().values()}
