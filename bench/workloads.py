"""The benchmark workloads: public architectures at full size, with seeded random weights.

Each builder returns a module that takes and returns plain tensors, and its example inputs by name.
Needs torch, torchvision and transformers; the diffusion workloads need diffusers too.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

Workload = tuple[nn.Module, dict[str, Tensor]]


class Call(nn.Module):
    """Gives a library model a tensors-in, tensors-out signature."""

    def __init__(self, model: nn.Module, call: Callable[..., Tensor | tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.call(self.model, *inputs)


def resnet50(batch: int) -> Workload:
    from torchvision.models import resnet50

    return resnet50(), {"image": torch.randn(batch, 3, 224, 224)}


def fcn_resnet50() -> Workload:
    from torchvision.models.segmentation import fcn_resnet50

    model = Call(fcn_resnet50(weights_backbone=None), lambda m, x: m(x)["out"])
    return model, {"image": torch.randn(1, 3, 520, 520)}


def bert_base(batch: int, length: int) -> Workload:
    from transformers import BertConfig, BertModel

    model = Call(BertModel(BertConfig()), lambda m, ids, mask: m(ids, mask).last_hidden_state)
    ids = torch.randint(1000, 30000, (batch, length))
    mask = torch.ones_like(ids)
    mask[::2, -length // 8 :] = 0
    return model, {"input_ids": ids, "attention_mask": mask}


def whisper_small_encoder() -> Workload:
    from transformers import WhisperConfig, WhisperModel

    config = WhisperConfig(
        d_model=768,
        encoder_layers=12,
        encoder_attention_heads=12,
        encoder_ffn_dim=3072,
        decoder_layers=1,
        decoder_attention_heads=12,
        decoder_ffn_dim=3072,
    )
    model = Call(WhisperModel(config).encoder, lambda m, x: m(x).last_hidden_state)
    return model, {"input_features": torch.randn(1, 80, 3000)}


def llama2_7b_inputs(length: int, past: int) -> dict[str, Tensor]:
    from transformers import LlamaConfig

    config = LlamaConfig()
    inputs = {
        "input_ids": torch.randint(3, config.vocab_size, (1, length)),
        "attention_mask": torch.ones(1, past + length, dtype=torch.int64),
        "position_ids": torch.arange(past, past + length)[None],
    }
    for layer in range(config.num_hidden_layers):
        for part in ("key", "value"):
            shape = (1, config.num_key_value_heads, past, config.head_dim)
            inputs[f"past_key_values.{layer}.{part}"] = torch.randn(shape)
    return inputs


def llama2_7b(length: int, past: int) -> Workload:
    """As people export it: the cache comes in as past_key_values.* and goes out, longer, as present.*."""
    from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

    config = LlamaConfig()

    def call(m: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *flat: Tensor) -> tuple[Tensor, ...]:
        cache = DynamicCache(config=config)
        for layer, keys, values in zip(cache.layers, flat[0::2], flat[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = m(ids, mask, positions, past_key_values=cache, use_cache=True).logits
        return logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))

    inputs = llama2_7b_inputs(length, past)
    return Call(LlamaForCausalLM(config), call), inputs


def unet(text_width: int, **config: object) -> Workload:
    from diffusers import UNet2DConditionModel

    net = UNet2DConditionModel(cross_attention_dim=text_width, **config)
    inputs = {
        "sample": torch.randn(2, 4, 64, 64),
        "timestep": torch.tensor([500.0]),
        "encoder_hidden_states": torch.randn(2, 77, text_width),
    }
    return Call(net, lambda m, *xs: m(*xs, return_dict=False)[0]), inputs


def sdxl_unet() -> Workload:
    from diffusers import UNet2DConditionModel

    net = UNet2DConditionModel(
        block_out_channels=(320, 640, 1280),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        transformer_layers_per_block=(1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )

    def call(m: nn.Module, x: Tensor, t: Tensor, text: Tensor, pooled: Tensor, ids: Tensor) -> Tensor:
        extra = {"text_embeds": pooled, "time_ids": ids}
        return m(x, t, text, added_cond_kwargs=extra, return_dict=False)[0]

    return Call(net, call), {
        "sample": torch.randn(2, 4, 128, 128),
        "timestep": torch.tensor([500.0]),
        "encoder_hidden_states": torch.randn(2, 77, 2048),
        "text_embeds": torch.randn(2, 1280),
        "time_ids": torch.tensor([[1024.0, 1024, 0, 0, 1024, 1024]] * 2),
    }


def sd3_medium_transformer() -> Workload:
    from diffusers import SD3Transformer2DModel

    net = SD3Transformer2DModel(
        num_layers=24, num_attention_heads=24, caption_projection_dim=1536, pos_embed_max_size=192
    )
    return Call(net, lambda m, *xs: m(*xs, return_dict=False)[0]), {
        "hidden_states": torch.randn(2, 16, 128, 128),
        "encoder_hidden_states": torch.randn(2, 333, 4096),
        "pooled_projections": torch.randn(2, 2048),
        "timestep": torch.tensor([500.0, 500.0]),
    }


def sd_vae_decoder() -> Workload:
    from diffusers import AutoencoderKL

    net = AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
    )
    return Call(net, lambda m, z: m.decoder(m.post_quant_conv(z))), {"latent": torch.randn(1, 4, 64, 64)}


LLAMA_SIZES = {"llama2-7b-prefill": (256, 0), "llama2-7b-decode": (1, 255)}  # length and past
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "resnet50-b1": partial(resnet50, 1),
    "resnet50-b64": partial(resnet50, 64),
    "fcn-resnet50": fcn_resnet50,
    "bert-base-b1": partial(bert_base, 1, 128),
    "bert-base-b32": partial(bert_base, 32, 384),
    "whisper-small-encoder": whisper_small_encoder,
    "llama2-7b-prefill": partial(llama2_7b, *LLAMA_SIZES["llama2-7b-prefill"]),
    "llama2-7b-decode": partial(llama2_7b, *LLAMA_SIZES["llama2-7b-decode"]),
    "sd15-unet": partial(unet, 768),
    "sd21-unet": partial(unet, 1024, attention_head_dim=(5, 10, 20, 20), use_linear_projection=True),
    "sdxl-unet": sdxl_unet,
    "sd3-transformer": sd3_medium_transformer,
    "sd-vae-decoder": sd_vae_decoder,
}


def vary_vectors(model: nn.Module) -> None:
    """Fresh biases, gains and batch statistics are 0 or 1, which would hide a kernel that drops them."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1 and name.endswith(("weight", "running_var")):
            tensor.mul_(torch.empty_like(tensor).uniform_(0.7, 1.2))
        elif tensor.dim() == 1 and name.endswith(("bias", "running_mean")):
            tensor.add_(torch.randn_like(tensor), alpha=0.05)


def build(workload: Callable[[], Workload], device: str, dtype: torch.dtype) -> Workload:
    """Builds a workload on a device, with its weights and floating-point inputs in dtype."""
    torch.manual_seed(0)
    torch.set_default_dtype(dtype)
    with torch.device(device):
        model, inputs = workload()
    torch.set_default_dtype(torch.float32)
    vary_vectors(model)
    inputs = {k: v.to(dtype) if v.is_floating_point() else v for k, v in inputs.items()}
    return model.to(device, dtype).eval().requires_grad_(False), inputs
