"""Whole models with seeded random weights and made-up tokenizers, saved as their libraries save them."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

SD_NOISE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}


def word_tokenizer(size: int) -> Any:
    """Its words are w0, w1 and so on."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(size)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words)


def clip_tokenizer() -> Any:
    """A token for each byte."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77)


def clip_config(**sizes: Any) -> Any:
    return transformers.CLIPTextConfig(bos_token_id=512, eos_token_id=513, pad_token_id=513, **sizes)


def save_causal(config: Any, folder: Path, dtype: torch.dtype = torch.float32, device: str = "cpu") -> Path:
    """It never ends a text."""
    torch.manual_seed(0)
    config.eos_token_id = None
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    model.save_pretrained(folder)
    word_tokenizer(config.vocab_size).save_pretrained(folder)
    return folder


def save_llama2_7b(folder: Path, device: str) -> None:
    save_causal(transformers.LlamaConfig(max_position_embeddings=4096), folder, torch.float16, device)


def save_sd15(folder: Path, device: str) -> None:
    """With its usual scheduler and its safety checker."""
    import diffusers
    from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker

    torch.manual_seed(0)
    text = clip_config(hidden_size=768, intermediate_size=3072, num_attention_heads=12)
    vision = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    vision |= {"num_hidden_layers": 24, "patch_size": 14}
    scheduler = diffusers.PNDMScheduler(skip_prk_steps=True, **SD_NOISE)
    with torch.device(device):
        pipeline = diffusers.StableDiffusionPipeline(
            vae=diffusers.AutoencoderKL(
                block_out_channels=(128, 256, 512, 512),
                layers_per_block=2,
                down_block_types=("DownEncoderBlock2D",) * 4,
                up_block_types=("UpDecoderBlock2D",) * 4,
            ),
            text_encoder=transformers.CLIPTextModel(text),
            tokenizer=clip_tokenizer(),
            unet=diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768),
            scheduler=scheduler,
            safety_checker=StableDiffusionSafetyChecker(
                transformers.CLIPConfig(vision_config=vision, projection_dim=768)
            ),
            feature_extractor=transformers.CLIPImageProcessor(),
        )
    pipeline.save_pretrained(folder)
