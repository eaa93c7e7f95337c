"""`draw`, against diffusers from the same seed. The weights are random."""

import functools
import shutil

import cv2
import diffusers
import numpy as np
import pytest
import tiny_diffusion
import torch
from PIL import Image
from pipeline_support import loaded, on_each_device, output_of, photograph
from untrained import SD_NOISE

import graphkiln
from graphkiln import pipelines
from graphkiln.pipelines.__main__ import main
from graphkiln.pipelines._device import Device
from graphkiln.pipelines._diffusion.loop import Loop
from graphkiln.pipelines._diffusion.pixels import Pixels, SafetyChecker
from graphkiln.pipelines._diffusion.schedule import Stretch
from graphkiln.pipelines._folder import ModelFolder

PROMPT = "a kiln at dawn"


def theirs(pipeline, seed=7, steps=4, guidance=None, **options):
    options |= {} if guidance is None else {"guidance_scale": guidance}
    options.setdefault("generator", torch.Generator().manual_seed(seed))
    return pipeline(PROMPT, num_inference_steps=steps, **options).images[0]


def assert_same_picture(got, want, half=False):
    got, want = np.asarray(got, int), np.asarray(want, int)
    assert got.shape == want.shape
    assert want.std() > 10
    assert np.abs(got - want).mean() < (1 if half else 0.01)
    assert half or np.abs(got - want).max() <= 1


@on_each_device
@pytest.mark.parametrize("family", ["sd15", "sd21", "xl", "sd3"])
def test_each_family_draws_diffusers_picture(tiny, family, target):
    folder, peer = tiny(family)
    drawer = pipelines.Drawer(folder, target=target)
    for options in (
        {},
        {"negative_prompt": "smoke", "guidance": 3, "width": 40, "height": 24},
        {"guidance": 1},
    ):
        assert_same_picture(
            drawer(PROMPT, seed=7, steps=4, **options), theirs(peer, **options), target == "gpu"
        )


@on_each_device
def test_the_refiner_takes_over_from_xl(tiny, target):
    (folder, base), (refiner_folder, refiner) = tiny("xl"), tiny("refiner")
    latents = theirs(base, steps=6, denoising_end=0.6, output_type="latent")
    want = theirs(refiner, steps=6, denoising_start=0.6, image=latents[None])
    got = pipelines.draw(
        folder, PROMPT, refiner=refiner_folder, refiner_start=0.6, seed=7, steps=6, target=target
    )
    assert_same_picture(got, want, target == "gpu")


@on_each_device
def test_controlnet_follows_the_edges_of_a_photograph(tiny, target, tmp_path, capsys):
    (folder, plain), (control_folder, control) = tiny("sd15"), tiny("controlnet")
    peer = diffusers.StableDiffusionControlNetPipeline(controlnet=control, **plain.components)
    photograph("coffee").resize((48, 32)).save(tmp_path / "cup.png")
    edges = Image.fromarray(cv2.Canny(np.asarray(Image.open(tmp_path / "cup.png")), 100, 200))
    want = theirs(peer, image=edges, controlnet_conditioning_scale=0.7)
    assert np.abs(np.asarray(want, int) - theirs(plain, width=48, height=32)).mean() > 5

    flags = ["--controlnet", control_folder, "--canny", tmp_path / "cup.png", "--control-scale", 0.7]
    flags += ["--seed", 7, "--steps", 4, "-o", tmp_path / "out.png", f"--{target}"]
    assert "48x32, seed 7" in output_of(main, capsys, "draw", folder, PROMPT, *flags)
    assert_same_picture(Image.open(tmp_path / "out.png"), want, target == "gpu")


def test_the_export_is_a_model_itself(tiny, tmp_path):
    folder, peer = tiny("sd15")
    export = shutil.copytree(pipelines.Drawer(folder, target="cpu")._base.folder.path, tmp_path / "model")
    assert not list(export.rglob("*.safetensors"))
    shutil.rmtree(export / "safety_checker")
    with pytest.warns(UserWarning, match="without its safety checker"):
        assert_same_picture(pipelines.draw(export, PROMPT, seed=7, steps=4, target="cpu"), theirs(peer))


def test_sides_that_do_not_halve_evenly_and_half_precision(tiny):
    folder, peer = tiny("sd21")
    drawer, steps = pipelines.Drawer(folder, target="cpu", precision="fp16"), []
    got = drawer(PROMPT, seed=7, steps=4, width=18, height=22, on_step=lambda: steps.append(1))
    noise = torch.randn(1, 4, 11, 9, generator=torch.Generator().manual_seed(7))
    assert_same_picture(got, theirs(peer, latents=noise), half=True)
    assert len(steps) == 4


def test_the_safety_checker_sees_what_diffusers_shows_it_and_blacks_out(tmp_path):
    peer = tiny_diffusion.save(tiny_diffusion.sd15, tmp_path)
    peer.safety_checker.concept_embeds_weights.data.fill_(-1)  # Everything is flagged.
    peer.safety_checker.save_pretrained(tmp_path / "safety_checker")
    device, picture, shown = Device("cpu"), photograph("chelsea").resize((64, 40)), {}
    device.observer = lambda _, inputs: shown.update(inputs)
    pixels = Pixels(device, device.place(np.asarray(picture)[None]), device.place(np.zeros(1)))
    with pytest.warns(UserWarning, match="flagged"):
        assert not np.asarray(SafetyChecker(device, ModelFolder(tmp_path, "draw")).screen(pixels)).any()
    want = peer.feature_extractor(picture, return_tensors="pt").pixel_values
    np.testing.assert_allclose(shown["clip_input"], want, atol=0.02)  # Theirs is rounded to bytes twice.


SCHEDULERS = ["DDIM", "DDPM", "PNDM", "EulerAncestralDiscrete", "HeunDiscrete", "LMSDiscrete", "LCM"]
SCHEDULERS += ["DPMSolverMultistep", "DPMSolverSinglestep", "UniPCMultistep", "KDPM2AncestralDiscrete"]


@pytest.mark.parametrize(("name", "clips"), [*((name, False) for name in SCHEDULERS), ("DDIM", True)])
def test_a_scheduler_on_the_device_takes_diffusers_steps(name, clips, recwarn):
    make = functools.partial(
        getattr(diffusers, f"{name}Scheduler").from_config, SD_NOISE | {"clip_sample": clips}
    )
    start = torch.randn(1, 2, 3, 3, generator=torch.Generator().manual_seed(0))

    def predict(sample, timestep):
        return np.tanh(np.asarray(sample)[:, ::-1] + np.float32(timestep / 1000))

    loop = Loop(Device("cpu"), make)
    got = loop.run(
        Stretch(14),
        graphkiln.argument(start.numpy()),
        lambda *x: graphkiln.argument(predict(*x)),
        [1],
        torch.Generator().manual_seed(1),
    )
    assert any("run on the host" in str(warning.message) for warning in recwarn) == clips

    scheduler, generator = make(), torch.Generator().manual_seed(1)
    scheduler.set_timesteps(14)
    want = start * scheduler.init_noise_sigma
    options = {"generator": generator} if name in ("DDPM", "LCM") or "Ancestral" in name else {}
    for timestep in scheduler.timesteps:
        prediction = torch.from_numpy(predict(scheduler.scale_model_input(want, timestep), float(timestep)))
        want = scheduler.step(prediction, timestep, want, **options).prev_sample
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 33}, "multiple of 2, such as 32"),
        ({"height": 2_000_000}, "height must be at most"),
        ({"steps": 0}, "steps must be from 1"),
        ({"seed": -1}, "seed must be from 0"),
        ({"canny": "photo.png"}, "needs a ControlNet"),
    ],
)
def test_bad_requests_get_the_remedy(tiny, options, message):
    with pytest.raises(graphkiln.InvalidInputError, match=message):
        loaded("Drawer", tiny("sd21")[0], "cpu")(PROMPT, **options)


def test_a_long_prompt_is_cut_with_a_warning(tiny):
    with pytest.warns(UserWarning, match="102 tokens long.* context of 77"):
        loaded("Drawer", tiny("sd21")[0], "cpu")("k" * 100, steps=1)
