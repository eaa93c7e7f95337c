"""More public architectures at full size, of kinds that the thirteen workloads lack. Weights are random."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from workloads import Call, Workload


def classifier(name: str, *shape: int, **settings: Any) -> Workload:
    from torchvision.models import get_model

    return get_model(name, **settings), {"image": torch.randn(shape)}


def from_transformers(name: str, **settings: Any) -> Call:
    import transformers

    kind = getattr(transformers, name)
    return Call(kind(kind.config_class(**settings)), lambda m, *inputs: m(*inputs)[0])


def on_signal(name: str, *shape: int, **settings: Any) -> Workload:
    return from_transformers(name, **settings), {"signal": torch.randn(shape)}


def encoder(name: str, batch: int, length: int, **settings: Any) -> Workload:
    ids = torch.randint(1000, 30000, (batch, length))
    mask = torch.ones_like(ids)
    mask[::2, -length // 8 :] = 0
    return from_transformers(name, **settings), {"input_ids": ids, "attention_mask": mask}


def decoder(name: str, batch: int, length: int, **settings: Any) -> Workload:
    model = from_transformers(name, use_cache=False, **settings)
    return model, {"input_ids": torch.randint(1000, 30000, (batch, length))}


BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
DEBERTA_V3 = BASE | {
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
QWEN3_SMALL = {
    "hidden_size": 1024,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "intermediate_size": 3072,
}
T5_BASE = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}

OTHER_WORKLOADS: dict[str, Callable[[], Workload]] = {
    "densenet121-b32": partial(classifier, "densenet121", 32, 3, 224, 224),
    "swin-t-b32": partial(classifier, "swin_t", 32, 3, 224, 224),
    "deberta-v3-base-b8": partial(encoder, "DebertaV2Model", 8, 512, **DEBERTA_V3),
    "qwen3-0.6b-prefill": partial(decoder, "Qwen3Model", 1, 1024, **QWEN3_SMALL),
    "modernbert-base-b8": partial(encoder, "ModernBertModel", 8, 512),
    "segformer-b0-b8": partial(on_signal, "SegformerForSemanticSegmentation", 8, 3, 512, 512),
    "inception-v3-b32": partial(classifier, "inception_v3", 32, 3, 299, 299, init_weights=False),
    "efficientnet-b0-b32": partial(classifier, "efficientnet_b0", 32, 3, 224, 224),
    "mobilenet-v3-b32": partial(classifier, "mobilenet_v3_large", 32, 3, 224, 224),
    "mobilenet-v2-b1": partial(classifier, "mobilenet_v2", 1, 3, 224, 224),
    "regnet-y-3.2gf-b32": partial(classifier, "regnet_y_3_2gf", 32, 3, 224, 224),
    "convnext-t-b32": partial(classifier, "convnext_tiny", 32, 3, 224, 224),
    "shufflenet-v2-b32": partial(classifier, "shufflenet_v2_x1_0", 32, 3, 224, 224),
    "r3d-18-b8": partial(classifier, "r3d_18", 8, 3, 16, 112, 112),
    "vit-base-b32": partial(on_signal, "ViTModel", 32, 3, 224, 224),
    "wav2vec2-base-b4": partial(on_signal, "Wav2Vec2Model", 4, 160000),
    "t5-base-encoder-b16": partial(encoder, "T5EncoderModel", 16, 512, **T5_BASE),
    "gpt2-b8": partial(decoder, "GPT2Model", 8, 1024),
}
