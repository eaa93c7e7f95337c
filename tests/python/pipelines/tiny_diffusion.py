"""Each family of Stable Diffusion, with random weights and as small as its structure allows."""

import diffusers
import torch
import transformers
from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker
from untrained import SD_NOISE, clip_config, clip_tokenizer
from workloads import vary_vectors

WIDTH = 16
LAYER = {"hidden_size": WIDTH, "intermediate_size": 24, "num_attention_heads": 2}
BLOCKS = {
    "block_out_channels": (8, 16),
    "layers_per_block": 1,
    "norm_num_groups": 4,
    "attention_head_dim": 2,
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
}


def clip(kind=transformers.CLIPTextModel):
    return kind(clip_config(vocab_size=514, num_hidden_layers=2, projection_dim=WIDTH, **LAYER))


def unet(text_width=WIDTH, **settings):
    ups = ("CrossAttnUpBlock2D", "UpBlock2D")
    return diffusers.UNet2DConditionModel(
        16, up_block_types=ups, cross_attention_dim=text_width, **BLOCKS, **settings
    )


def xl_unet(text_width, numbers):
    return unet(
        text_width,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=WIDTH + 4 * numbers,
    )


def vae(**settings):
    return diffusers.AutoencoderKL(
        block_out_channels=(8, 8),
        norm_num_groups=4,
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        **settings,
    )


def sd15():
    vision = {"num_hidden_layers": 1, "image_size": 24, "patch_size": 8, **LAYER}
    return diffusers.StableDiffusionPipeline(
        vae=vae(),
        text_encoder=clip(),
        tokenizer=clip_tokenizer(),
        unet=unet(),
        scheduler=diffusers.PNDMScheduler(skip_prk_steps=True, **SD_NOISE),
        safety_checker=StableDiffusionSafetyChecker(
            transformers.CLIPConfig(vision_config=vision, projection_dim=8)
        ),
        feature_extractor=transformers.CLIPImageProcessor(size={"shortest_edge": 24}, crop_size=24),
    )


def sd21():
    return diffusers.StableDiffusionPipeline(
        vae=vae(),
        text_encoder=clip(),
        tokenizer=clip_tokenizer(),
        unet=unet(use_linear_projection=True, upcast_attention=True),
        scheduler=diffusers.DDIMScheduler(prediction_type="v_prediction", clip_sample=False, **SD_NOISE),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def xl():
    return diffusers.StableDiffusionXLPipeline(
        vae=vae(scaling_factor=0.13025),
        text_encoder=clip(),
        text_encoder_2=clip(transformers.CLIPTextModelWithProjection),
        tokenizer=clip_tokenizer(),
        tokenizer_2=clip_tokenizer(),
        unet=xl_unet(2 * WIDTH, 6),
        scheduler=diffusers.EulerDiscreteScheduler(timestep_spacing="leading", **SD_NOISE),
        add_watermarker=False,
    )


def refiner():
    return diffusers.StableDiffusionXLImg2ImgPipeline(
        vae=vae(scaling_factor=0.13025),
        text_encoder=None,
        text_encoder_2=clip(transformers.CLIPTextModelWithProjection),
        tokenizer=None,
        tokenizer_2=clip_tokenizer(),
        unet=xl_unet(WIDTH, 5),
        scheduler=diffusers.EulerDiscreteScheduler(timestep_spacing="leading", **SD_NOISE),
        requires_aesthetics_score=True,
        force_zeros_for_empty_prompt=False,
        add_watermarker=False,
    )


def sd3():
    t5 = transformers.T5Config(vocab_size=32, d_model=48, d_kv=8, d_ff=24, num_layers=1, num_heads=2)
    pieces = ["<pad>", "</s>", "<unk>", *"\N{LOWER ONE EIGHTH BLOCK}abcdefghijklmnopqrstuvwxyz"]
    return diffusers.StableDiffusion3Pipeline(
        transformer=diffusers.SD3Transformer2DModel(
            sample_size=16,
            num_layers=2,
            attention_head_dim=8,
            num_attention_heads=2,
            joint_attention_dim=48,
            caption_projection_dim=16,
            pooled_projection_dim=2 * WIDTH,
            pos_embed_max_size=24,
        ),
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        vae=vae(latent_channels=16, scaling_factor=1.5305, shift_factor=0.0609, use_post_quant_conv=False),
        text_encoder=clip(transformers.CLIPTextModelWithProjection),
        tokenizer=clip_tokenizer(),
        text_encoder_2=clip(transformers.CLIPTextModelWithProjection),
        tokenizer_2=clip_tokenizer(),
        text_encoder_3=transformers.T5EncoderModel(t5),
        tokenizer_3=transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0),
    )


def controlnet():
    model = diffusers.ControlNetModel(
        cross_attention_dim=WIDTH, conditioning_embedding_out_channels=(4, 8), **BLOCKS
    )
    for weight in model.parameters():
        if weight.ndim == 4 and not weight.any():  # Its last layers start as zeros, and would have no effect.
            torch.nn.init.normal_(weight, std=1)
    return model


def save(make, folder):
    """Gives the model, ready to run."""
    torch.manual_seed(0)
    model = make()
    for part in getattr(model, "components", {"": model}).values():
        if isinstance(part, torch.nn.Module):
            vary_vectors(part.eval())
    model.save_pretrained(folder)
    return model
