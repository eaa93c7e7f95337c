"""The whole way from a prompt to a picture."""

from __future__ import annotations

import math
import secrets
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..._argument import argument, from_gpu_async
from ..._errors import InvalidInputError, UnsupportedError
from .._device import Device
from .._extra import needing_the_extra
from .._files import check_text
from .._folder import ModelFolder
from .._pictures import Picture, read_picture
from .loop import Predict
from .models import Request, StableDiffusionXL, has_component, open_model
from .pixels import LatentDecoder, SafetyChecker
from .schedule import Stretch

_CANNY_THRESHOLDS = (100, 200)
_LONGEST_SIDE = 2048  # Of the latents. It is far beyond what any device has the memory for.


def _edges(picture: Image.Image) -> Image.Image:
    with needing_the_extra():
        import cv2

    return Image.fromarray(cv2.Canny(np.asarray(picture), *_CANNY_THRESHOLDS)).convert("RGB")


def _reporting(predict: Predict, on_step: Callable[[], object], device: Device) -> Predict:
    def reported(sample: Any, timestep: float) -> argument:
        # Waiting for the step before keeps the count true, and still leaves the device this one to work on.
        earlier = from_gpu_async(marker)
        predictions = predict(sample, timestep)
        earlier.result()
        on_step()
        return predictions

    marker = device.place(np.zeros(1, np.float32))
    return reported


def _open_checker(device: Device, folder: ModelFolder) -> SafetyChecker | None:
    if not has_component(folder, "safety_checker"):
        return None
    if not folder.has_weights("unet") and not (folder.source / "safety_checker").is_dir():
        # Optimum leaves it out of its exports, but not out of their index.
        warnings.warn(
            f"{folder.name!r} was exported without its safety checker, so none is run", stacklevel=3
        )
        return None
    return SafetyChecker(device, folder)


class Drawer:
    """Stable Diffusion 1.5, 2.1, XL or 3, perhaps with a ControlNet or with XL's refiner.

    `scheduler` names one of diffusers' classes to use instead of the model's own.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        refiner: str | Path | None = None,
        controlnet: str | Path | None = None,
        scheduler: str | None = None,
        safety_checker: bool = True,
        target: str | None = None,
        precision: str | None = None,
    ) -> None:
        self._device = device = Device(target, precision)
        folder = ModelFolder(model, "draw")
        self._base = open_model(device, folder, scheduler)
        self._refiner = open_model(device, ModelFolder(refiner, "draw"), scheduler) if refiner else None
        is_xl = isinstance(self._base, StableDiffusionXL)
        if self._refiner and not (is_xl and isinstance(self._refiner, StableDiffusionXL)):
            raise InvalidInputError("a refiner follows Stable Diffusion XL, and must be an XL model too")
        control = (folder, "controlnet") if has_component(folder, "controlnet") else None
        if controlnet:
            control = (ModelFolder(controlnet, "draw"), "")
        self._is_controlled = control is not None

        self._decoder = LatentDecoder(device, (self._refiner or self._base).folder, may_overflow=is_xl)
        if self._base.config.get("in_channels", self._decoder.channels) != self._decoder.channels:
            raise UnsupportedError(f"{folder.name!r} edits pictures: choose a text-to-image model")
        self._base.load(control)
        if self._refiner:
            self._refiner.load(None)
        self._checker = _open_checker(device, folder) if safety_checker else None

    def _guide(self, control_image: Picture | None, canny: Picture | None) -> Image.Image | None:
        given = (control_image is not None) + (canny is not None)
        if given and not self._is_controlled:
            raise InvalidInputError("a picture to follow needs a ControlNet: name one with --controlnet")
        if given != self._is_controlled:
            raise InvalidInputError(
                "a ControlNet needs one picture to follow: give its edges with --control-image, "
                "or a photograph with --canny"
            )
        if canny is not None:
            return _edges(read_picture(canny))
        return None if control_image is None else read_picture(control_image)

    def _size(self, width: int | None, height: int | None, guide: Image.Image | None) -> tuple[int, int]:
        scale = self._decoder.scale
        unit, longest = scale * self._base.patch, scale * (self._base.longest_side or _LONGEST_SIDE)
        usual_height, usual_width = np.broadcast_to(self._base.config.get("sample_size") or 64, 2) * scale
        if guide:
            usual_width, usual_height = (max(side - side % unit, unit) for side in guide.size)
        size = int(usual_width if width is None else width), int(usual_height if height is None else height)
        for name, side in zip(("width", "height"), size, strict=True):
            if side < unit or side % unit:
                nearest = max(round(side / unit), 1) * unit
                raise InvalidInputError(
                    f"the {name} must be a multiple of {unit}, such as {nearest}, not {side}"
                )
            if side > longest:
                raise InvalidInputError(f"the {name} must be at most {longest} for this model, not {side}")
        return size

    def __call__(
        self,
        prompt: str,
        *,
        negative_prompt: str | None = None,
        seed: int | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        width: int | None = None,
        height: int | None = None,
        control_image: Picture | None = None,
        canny: Picture | None = None,
        control_scale: float = 1.0,
        refiner_start: float = 0.8,
        on_step: Callable[[], object] | None = None,
    ) -> Image.Image:
        """Draws one picture, whose `info["seed"]` repeats it. What is left at None is as in diffusers.

        A ControlNet follows `control_image` as it is, or the edges found in `canny`. A refiner takes over
        at `refiner_start` of the way. `on_step` is called after each run of the denoising network.
        """
        seed = secrets.randbits(32) if seed is None else seed
        steps = self._base.steps if steps is None else steps
        guidance = self._base.guidance if guidance is None else guidance
        for legal, rule in (
            (0 <= seed < 2**64, f"the seed must be from 0 to 2^64 - 1, not {seed}"),
            (1 <= steps < 1000, f"the steps must be from 1 to 999, not {steps}"),
            (math.isfinite(guidance + control_scale), "the guidance and the control scale must be finite"),
            (0 < refiner_start < 1, f"refiner_start must be between 0 and 1, not {refiner_start}"),
        ):
            if not legal:
                raise InvalidInputError(rule)
        guide = self._guide(control_image, canny)
        width, height = self._size(width, height, guide)
        control = None
        if guide:
            resized = np.asarray(guide.resize((width, height), Image.Resampling.LANCZOS), np.float32)
            control = resized.transpose(2, 0, 1)[None] / 255
        mix = [1 - guidance, guidance] if guidance > 1 else [1.0]
        prompts = [check_text(text, "a prompt") for text in (negative_prompt or "", prompt)][-len(mix) :]
        request = Request(prompts, negative_prompt is not None, width, height, control, control_scale)

        generator = torch.Generator().manual_seed(seed)
        sides = height // self._decoder.scale, width // self._decoder.scale
        latents = self._device.place(
            torch.randn(1, self._decoder.channels, *sides, generator=generator).numpy()
        )
        stages = [(self._base, Stretch(steps, shift=self._base.shift(*sides)))]
        if self._refiner:
            stages = [
                (self._base, Stretch(steps, end=refiner_start)),
                (self._refiner, Stretch(steps, begin=refiner_start)),
            ]
        for model, stretch in stages:
            predict = model.predictor(request)
            if on_step:
                predict = _reporting(predict, on_step, self._device)
            latents = model.loop.run(stretch, latents, predict, mix, generator)

        pixels = self._decoder.decode(latents)
        picture = self._checker.screen(pixels) if self._checker else pixels.fetch()
        picture.info["seed"] = seed
        return picture
