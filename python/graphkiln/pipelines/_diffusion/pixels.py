"""From latents to a picture."""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass

import numpy as np
import transformers
from PIL import Image

from ..._argument import argument
from ..._numpy import Array
from .._device import Device
from .._folder import ModelFolder
from .._network import Arithmetic, Network
from .._recipes import diffusion as recipes

_UNSCALE = """
unscale (float[1, channels, height, width] latents, float[channels, 1, 1] scale, float[channels, 1, 1] shift)
    => (float[1, channels, height, width] plain) {
    scaled = Mul(latents, scale)
    plain = Add(scaled, shift)
}"""
_TO_BYTES = """
to_bytes (float[1, 3, height, width] sample) => (uint8[1, height, width, 3] pixels, float[1, 3, height] sums)
<float half = {127.5}, float black = {0}, float white = {255}, int64[1] last = {3}> {
    sums = ReduceSum<keepdims = 0>(sample, last)
    spread = Mul(sample, half)
    levels = Add(spread, half)
    clipped = Clip(levels, black, white)
    rounded = Round(clipped)
    bytes = Cast<to = 2>(rounded)
    pixels = Transpose<perm = [0, 2, 3, 1]>(bytes)
}"""
_PREPARE = """
prepare (uint8[1, height, width, 3] pixels, float[side, height] rows, float[width, side] columns,
         float[3, 1, 1] mean, float[3, 1, 1] deviation) => (float[1, 3, side, side] prepared)
<float black = {0}, float white = {255}> {
    levels = Cast<to = 1>(pixels)
    planes = Transpose<perm = [0, 3, 1, 2]>(levels)
    narrowed = MatMul(planes, columns)
    resized = MatMul(rows, narrowed)
    clipped = Clip(resized, black, white)
    centred = Sub(clipped, mean)
    prepared = Div(centred, deviation)
}"""


@dataclass(frozen=True)
class Pixels:
    """A picture on the device."""

    device: Device
    levels: argument
    sums: argument
    """Of each row before it was rounded, which would hide NaN."""

    def fetch(self) -> Image.Image:
        self.device.finish()
        if not np.isfinite(np.asarray(self.sums)).all():
            raise self.device.not_finite("the picture")
        return Image.fromarray(np.asarray(self.levels)[0])


class LatentDecoder:
    def __init__(self, device: Device, folder: ModelFolder, may_overflow: bool) -> None:
        part = "vae" if (folder.source / "vae").is_dir() else "vae_decoder"
        config = folder.settings(f"{part}/config.json")
        self.channels: int = config.get("latent_channels", 4)
        self.scale: int = 2 ** (len(config["block_out_channels"]) - 1)
        """Pixels along each side of a latent."""
        overflows = may_overflow and config.get("force_upcast", True) and device.precision == "fp16"
        path = folder.network(["vae_decoder/model.onnx"], lambda: recipes.vae_decoder(folder), "vae")
        self._network = Network(device, path, "bf16" if overflows else None)
        self._unscale, self._to_bytes = Arithmetic(device, _UNSCALE), Arithmetic(device, _TO_BYTES)

        def by_channel(values: object) -> argument:
            return device.place(np.full(self.channels, values, np.float32)[:, None, None])

        self._scale = by_channel(
            np.divide(config.get("latents_std") or 1, config.get("scaling_factor", 0.18215))
        )
        self._shift = by_channel(config.get("latents_mean") or config.get("shift_factor") or 0)

    def decode(self, latents: argument) -> Pixels:
        (plain,) = self._unscale.run(latents=latents, scale=self._scale, shift=self._shift)
        sample = self._network.run({"latent_sample": plain})[self._network.outputs[0]]
        return Pixels(self._network.device, *self._to_bytes.run(sample=sample))


def _resizing(side: int, resized: int, cropped: int, method: int) -> Array:
    """The matrix that resizes one axis of a picture, and crops it to its middle."""
    matrix = np.asarray(Image.fromarray(np.eye(side, dtype=np.float32)).resize((side, resized), method))
    return matrix[(resized - cropped) // 2 :][:cropped]


class SafetyChecker:
    """The picture is prepared for it on the device, as its image processor is set to."""

    def __init__(self, device: Device, folder: ModelFolder) -> None:
        self._processor = folder.load(transformers.CLIPImageProcessor, "feature_extractor")
        path = folder.network(
            ["safety_checker/model.onnx"], lambda: recipes.safety_checker(folder), "safety_checker"
        )
        self._network = Network(device, path)
        self._network.require_outputs("has_nsfw_concepts")
        self._prepare = Arithmetic(device, _PREPARE)
        self._settings = functools.lru_cache(4)(self._make_settings)

    def _make_settings(self, height: int, width: int) -> dict[str, argument]:
        processor, shortest = self._processor, min(height, width)
        rows, columns = (
            _resizing(side, side * processor.size["shortest_edge"] // shortest, crop, int(processor.resample))
            for side, crop in ((height, processor.crop_size["height"]), (width, processor.crop_size["width"]))
        )
        mean, deviation = (
            np.reshape(x, (3, 1, 1)) * 255 for x in (processor.image_mean, processor.image_std)
        )
        arrays = {"rows": rows, "columns": columns.T, "mean": mean, "deviation": deviation}
        return {name: self._network.device.place(array.astype(np.float32)) for name, array in arrays.items()}

    def screen(self, pixels: Pixels) -> Image.Image:
        _, height, width, _ = pixels.levels.get_shape().lens()
        (prepared,) = self._prepare.run(pixels=pixels.levels, **self._settings(height, width))
        flags = self._network.run({"clip_input": prepared, "images": pixels.levels})["has_nsfw_concepts"]
        picture = pixels.fetch()
        if not any(flags.tolist()):
            return picture
        warnings.warn(
            "the model's safety checker flagged this picture, so it is black. Try another prompt or seed",
            stacklevel=3,
        )
        return Image.new("RGB", picture.size)
