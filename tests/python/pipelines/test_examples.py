"""The examples that do a pipeline's job through the plain interface. test_pretrained.py runs ResNet-50's."""

import subprocess
import sys

import bert
import diffusers
import numpy as np
import torch
from PIL import Image
from pipeline_support import on_each_device
from support import ROOT
from untrained import SD_NOISE

import graphkiln
from graphkiln import pipelines


@on_each_device
def test_bert_ranks_the_sentence_about_pottery_first(target):
    output = subprocess.check_output([sys.executable, bert.__file__, "--target", target], text=True)
    scores, sentences = zip(*(line.split(maxsplit=1) for line in output.splitlines()), strict=True)
    assert list(sentences) == [bert.SENTENCES[i] for i in (0, 2, 1)]
    assert float(scores[1]) > float(scores[2]) + 0.2


@on_each_device
def test_the_denoising_loop_in_cpp_draws_diffusers_picture(tiny, target, tmp_path):
    folder, model = tiny("sd15")
    export = pipelines.Drawer(folder, target="cpu")._base.folder.path
    scheduler = diffusers.DDIMScheduler(clip_sample=False, set_alpha_to_one=False, **SD_NOISE)
    peer = diffusers.StableDiffusionPipeline(**model.components | {"scheduler": scheduler})
    noise = torch.randn(1, 4, 16, 12, generator=torch.Generator().manual_seed(0))
    want = peer("a kiln", negative_prompt="smoke", num_inference_steps=20, latents=noise).images[0]

    graphkiln.argument(model.tokenizer(["smoke", "a kiln"], padding="max_length").input_ids).save(
        tmp_path / "tokens"
    )
    graphkiln.argument(noise).save(tmp_path / "noise")
    line = [ROOT / "build/bin/stable_diffusion", export, "tokens", "noise", "out.ppm", target]
    subprocess.run(line, cwd=tmp_path, check=True)
    difference = np.abs(np.asarray(Image.open(tmp_path / "out.ppm"), int) - want)
    assert difference.mean() < (1 if target == "gpu" else 0.01)
