"""The networks of diffusion pipelines."""

from __future__ import annotations

from typing import Any

import diffusers
import torch
import transformers

from .._export import Recipe, Tensors
from .._folder import ModelFolder

# With odd sides a UNet takes its general path, which enlarges to whatever size it came down from.
_SIZES = ((2, 9, 11), (3, 13, 17))
_BATCH, _IMAGE = {0: "batch"}, {0: "batch", 2: "height", 3: "width"}
_ADDED = ("text_embeds", "time_ids")


def text_encoder(folder: ModelFolder, component: str, length: int, result: str) -> Recipe:
    """Gives `result`, which is "last_hidden_state" or "hidden_states.N", and the pooled text if it has it."""
    kind = folder.settings("model_index.json")[component][1]
    model = folder.load_module(getattr(transformers, kind, transformers.AutoModel), component)

    def call(model: Any, inputs: Tensors) -> Tensors:
        mask = inputs["attention_mask"] if getattr(model.config, "use_attention_mask", False) else None
        results = model(inputs["input_ids"], attention_mask=mask, output_hidden_states=True, return_dict=True)
        name, _, layer = result.partition(".")
        pooled = {"text_embeds": results["text_embeds"]} if "text_embeds" in results else {}
        return {result: results[name][int(layer)] if layer else results[name]} | pooled

    names = ("input_ids", "attention_mask")
    examples = [{name: torch.ones(batch, length, dtype=torch.int64) for name in names} for batch in (2, 3)]
    return Recipe(model, call, examples, dict.fromkeys(names, _BATCH))


def _unet_inputs(config: Any, pooled_width: int, batch: int, height: int, width: int) -> Tensors:
    text_width = config.get("encoder_hid_dim") or torch.tensor(config.cross_attention_dim).max().item()
    inputs = {
        "sample": torch.zeros(batch, config.in_channels, height, width),
        "timestep": torch.ones(1),
        "encoder_hidden_states": torch.zeros(batch, 2 * batch + 1, int(text_width)),
    }
    if config.addition_embed_type == "text_time":
        count = (
            config.projection_class_embeddings_input_dim - pooled_width
        ) // config.addition_time_embed_dim
        inputs |= {"text_embeds": torch.zeros(batch, pooled_width), "time_ids": torch.zeros(batch, count)}
    return inputs


_UNET_AXES = {"sample": _IMAGE, "encoder_hidden_states": {0: "batch", 1: "sequence"}} | dict.fromkeys(
    _ADDED, _BATCH
)


def _call_like_unet(model: Any, inputs: Tensors, **more: Any) -> Any:
    usual = (inputs[name] for name in ("sample", "timestep", "encoder_hidden_states"))
    added = {name: inputs[name] for name in _ADDED if name in inputs}
    return model(*usual, added_cond_kwargs=added, return_dict=False, **more)


def _skip_connections(unet: Any) -> list[tuple[int, int]]:
    """The channels of each, and how often its sides were halved. The last is the middle block's."""
    skips, level = [(unet.conv_in.out_channels, 0)], 0
    for block in unet.down_blocks:
        skips += [(resnet.out_channels, level) for resnet in block.resnets]
        if block.downsamplers:
            level += 1
            skips.append((skips[-1][0], level))
    return [*skips, skips[-1]]


def unet(folder: ModelFolder, pooled_width: int, controlled: bool) -> Recipe:
    """A controlled one also takes the results of a ControlNet."""
    model = folder.load_module(diffusers.UNet2DConditionModel, "unet")
    skips = {f"residual.{i}": skip for i, skip in enumerate(_skip_connections(model) if controlled else [])}

    def example(batch: int, height: int, width: int) -> Tensors:
        return _unet_inputs(model.config, pooled_width, batch, height, width) | {
            name: torch.zeros(batch, channels, -(-height >> level), -(-width >> level))
            for name, (channels, level) in skips.items()
        }

    def call(model: Any, inputs: Tensors) -> Tensors:
        residuals = {}
        if controlled:
            *down, middle = (inputs[name] for name in skips)
            residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        return {"out_sample": _call_like_unet(model, inputs, **residuals)[0]}

    axes = {
        name: {0: "batch", 2: f"height_{level}", 3: f"width_{level}"} if level else _IMAGE
        for name, (_, level) in skips.items()
    }
    return Recipe(model, call, [example(*sizes) for sizes in _SIZES], _UNET_AXES | axes)


def controlnet(folder: ModelFolder, component: str, pooled_width: int) -> Recipe:
    model = folder.load_module(diffusers.ControlNetModel, component)
    scale = 2 ** (len(model.config.conditioning_embedding_out_channels) - 1)

    def example(batch: int, height: int, width: int) -> Tensors:
        guide = torch.zeros(1, model.config.conditioning_channels, height * scale, width * scale)
        more = {"controlnet_cond": guide, "conditioning_scale": torch.ones(1)}
        return _unet_inputs(model.config, pooled_width, batch, height, width) | more

    def call(model: Any, inputs: Tensors) -> Tensors:
        more = {name: inputs[name] for name in ("controlnet_cond", "conditioning_scale")}
        down, middle = _call_like_unet(model, inputs, **more)
        return {f"residual.{i}": residual for i, residual in enumerate([*down, middle])}

    axes = _UNET_AXES | {"controlnet_cond": {2: "picture_height", 3: "picture_width"}}
    return Recipe(model, call, [example(*sizes) for sizes in _SIZES], axes)


def transformer(folder: ModelFolder) -> Recipe:
    model = folder.load_module(diffusers.SD3Transformer2DModel, "transformer")
    config = model.config
    examples = [
        {
            "hidden_states": torch.zeros(
                n, config.in_channels, n * config.patch_size, (n + 1) * config.patch_size
            ),
            "encoder_hidden_states": torch.zeros(n, 2 * n + 1, config.joint_attention_dim),
            "pooled_projections": torch.zeros(n, config.pooled_projection_dim),
            "timestep": torch.ones(n),
        }
        for n in (2, 3)
    ]
    axes = _UNET_AXES | {"hidden_states": _IMAGE, "pooled_projections": _BATCH, "timestep": _BATCH}
    return Recipe(model, lambda m, x: {"out_hidden_states": m(**x, return_dict=False)[0]}, examples, axes)


def vae_decoder(folder: ModelFolder) -> Recipe:
    model = folder.load_module(diffusers.AutoencoderKL, "vae")
    examples = [{"latent_sample": torch.zeros(1, model.config.latent_channels, n, n + 1)} for n in (2, 4)]
    axes = {"latent_sample": {2: "height", 3: "width"}}
    return Recipe(
        model, lambda m, x: {"sample": m.decode(x["latent_sample"], return_dict=False)[0]}, examples, axes
    )


def safety_checker(folder: ModelFolder) -> Recipe:
    from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker

    model = folder.load_module(StableDiffusionSafetyChecker, "safety_checker")
    side = model.config.vision_config.image_size

    def call(model: Any, inputs: Tensors) -> Tensors:
        return {"has_nsfw_concepts": model.forward_onnx(inputs["clip_input"], torch.zeros(1, 1))[1]}

    return Recipe(model, call, [{"clip_input": torch.zeros(1, 3, side, side)}])
