"""The families of Stable Diffusion: what each one's denoising network is, and what it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import diffusers
import numpy as np

from ..._argument import argument
from ..._errors import InvalidInputError, UnsupportedError
from ..._numpy import Array
from .._device import Device
from .._folder import ModelFolder, first_line
from .._network import Network
from .._recipes import diffusion as recipes
from .loop import Loop, Predict
from .prompts import TextEncoder

_T5_LENGTH = 256
_AESTHETIC_SCORES = (2.5, 6.0)  # That a refiner is steered from, and towards.


@dataclass(frozen=True)
class Request:
    prompts: list[str]
    """With guidance, the negative prompt comes first."""
    has_negative: bool
    """Whether the user gave one."""
    width: int
    height: int
    control: Array | None
    control_scale: float


def has_component(folder: ModelFolder, name: str) -> bool:
    entry = folder.settings("model_index.json").get(name)
    return isinstance(entry, list) and entry[-1] is not None


def _timestep(network: Network, timestep: float, batch: int) -> Array:
    """Exports differ in whether it is a scalar, one number, or one for each prompt."""
    declared = network.inputs["timestep"]
    return np.full([batch] if declared.dynamic() else declared.lens(), timestep)


class Model(ABC):
    steps: ClassVar[int] = 50
    guidance: ClassVar[float]
    component: ClassVar[str] = "unet"
    patch = 1
    """The sides of the latents are multiples of this."""
    longest_side: int | None = None

    def __init__(self, device: Device, folder: ModelFolder, scheduler: str | None) -> None:
        self.device, self.folder = device, folder
        self.config = folder.settings(f"{self.component}/config.json")
        self._scheduler_config = folder.settings("scheduler/scheduler_config.json")
        name = scheduler or folder.settings("model_index.json")["scheduler"][1]
        self._scheduler_type = getattr(diffusers, name, None) if name.endswith("Scheduler") else None
        if self._scheduler_type is None:
            raise InvalidInputError(
                f"diffusers has no scheduler {name!r}: name one such as EulerDiscreteScheduler"
            )
        self._make_scheduler()
        self.loop = Loop(device, self._make_scheduler)

    def _make_scheduler(self) -> Any:
        assert self._scheduler_type is not None
        try:
            return self._scheduler_type.from_config(self._scheduler_config)
        except (ImportError, ValueError, NotImplementedError) as error:
            raise UnsupportedError(f"cannot use this scheduler: {first_line(error)}") from error

    def shift(self, height: int, width: int) -> float | None:
        """For the scheduler, from the sides of the latents."""
        return None

    @abstractmethod
    def load(self, controlnet: tuple[ModelFolder, str] | None) -> None:
        """Exports and reads the networks. A ControlNet is given as a folder and its component."""

    @abstractmethod
    def predictor(self, request: Request) -> Predict:
        """Encodes the prompts."""


class StableDiffusion(Model):
    """Versions 1 and 2."""

    guidance = 7.5

    def _load_encoders(self) -> int:
        """Gives the width of the pooled text."""
        self._encoders = [TextEncoder(self.device, self.folder, "", penultimate=False)]
        return 0

    def _conditions(self, request: Request) -> dict[str, argument]:
        return {"encoder_hidden_states": self._encoders[0].encode(request.prompts)["hidden"]}

    def load(self, controlnet: tuple[ModelFolder, str] | None) -> None:
        folder = self.folder
        for setting in ("time_cond_proj_dim", "class_embed_type", "num_class_embeds"):
            if self.config.get(setting):
                raise UnsupportedError(
                    f"the UNet of {folder.name!r} sets {setting}, so it needs more than a prompt: "
                    "choose a plain text-to-image model"
                )
        if type(self) is StableDiffusion and not controlnet:
            # Early checkpoints hold outdated settings, which diffusers' pipeline also overrides.
            self._scheduler_config |= {"steps_offset": 1, "clip_sample": False}
        pooled_width = self._load_encoders()
        self._controlnet = None
        if controlnet:
            source, part = controlnet
            self._check_controlnet(source.name, source.settings(f"{part}/config.json".lstrip("/")))
            name = f"{part}/model.onnx" if part else "model.onnx"
            path = source.network([name], lambda: recipes.controlnet(source, part, pooled_width), part)
            self._controlnet = Network(self.device, path)
        name = "unet/controlled.onnx" if controlnet else "unet/model.onnx"
        path = folder.network([name], lambda: recipes.unet(folder, pooled_width, bool(controlnet)), "unet")
        self._unet = Network(self.device, path)

    def _check_controlnet(self, name: str, config: dict[str, Any]) -> None:
        if config.get("_class_name") != "ControlNetModel" or config.get("global_pool_conditions"):
            raise UnsupportedError(f"{name!r} is not a plain ControlNet: choose one such as a Canny model")
        for setting in ("cross_attention_dim", "block_out_channels", "addition_embed_type"):
            if config.get(setting) != self.config.get(setting):
                raise InvalidInputError(
                    f"the ControlNet {name!r} does not fit {self.folder.name!r}, as their {setting} differ: "
                    "choose one that was trained for this version of Stable Diffusion"
                )

    def predictor(self, request: Request) -> Predict:
        conditions, unet, controlnet = self._conditions(request), self._unet, self._controlnet
        batch = len(request.prompts)
        if request.control is not None:
            conditions["controlnet_cond"] = self.device.place(request.control)
            conditions["conditioning_scale"] = self.device.place(
                np.array([request.control_scale], np.float32)
            )

        def predict(sample: Any, timestep: float) -> argument:
            offered = conditions | {"sample": sample, "timestep": _timestep(unet, timestep, batch)}
            return unet.run(offered | (controlnet.run(offered) if controlnet else {}))[unet.outputs[0]]

        return predict


def _encode_with_clips(encoders: list[TextEncoder], prompts: list[str]) -> tuple[Array, list[Array]]:
    """The hidden states side by side, and the pooled text of each encoder that gives it."""
    results = [(encoder.network.fetch, encoder.encode(prompts)) for encoder in encoders]
    hidden = np.concatenate([fetch(encoded["hidden"]) for fetch, encoded in results], -1)
    return hidden, [fetch(encoded["text_embeds"]) for fetch, encoded in results if "text_embeds" in encoded]


class StableDiffusionXL(StableDiffusion):
    """The base model, or the refiner, which has only the second text encoder."""

    guidance = 5.0

    def _load_encoders(self) -> int:
        suffixes = [suffix for suffix in ("", "_2") if has_component(self.folder, f"text_encoder{suffix}")]
        self._encoders = [
            TextEncoder(self.device, self.folder, suffix, penultimate=True) for suffix in suffixes
        ]
        self._encoders[-1].network.require_outputs("text_embeds")
        self._options = self.folder.settings("model_index.json")
        return int(self._encoders[-1].config.get("projection_dim", 512))

    def _conditions(self, request: Request) -> dict[str, argument]:
        hidden, (pooled, *_) = _encode_with_clips(self._encoders, request.prompts)
        if not request.has_negative and self._options.get("force_zeros_for_empty_prompt", True):
            hidden[:-1], pooled[:-1] = 0, 0
        size, uncropped = [request.height, request.width], [0, 0]
        rated = self._options.get("requires_aesthetics_score", False)
        framing = [
            size + uncropped + ([score] if rated else size) for score in _AESTHETIC_SCORES[-len(hidden) :]
        ]
        arrays = {
            "encoder_hidden_states": hidden,
            "text_embeds": pooled,
            "time_ids": np.array(framing, np.float32),
        }
        return {name: self.device.place(array) for name, array in arrays.items()}


class StableDiffusion3(Model):
    steps = 28
    guidance = 7.0
    component = "transformer"

    def load(self, controlnet: tuple[ModelFolder, str] | None) -> None:
        device, folder = self.device, self.folder
        if controlnet:
            raise UnsupportedError("ControlNet works with Stable Diffusion 1, 2 and XL, but not with 3")
        self.patch = self.config.get("patch_size", 2)
        self.longest_side = (self.config.get("pos_embed_max_size", 96) or 0) * self.patch or None
        self._clips = [TextEncoder(device, folder, suffix, penultimate=True) for suffix in ("", "_2")]
        has_t5 = has_component(folder, "text_encoder_3")
        self._t5 = TextEncoder(device, folder, "_3", penultimate=False, length=_T5_LENGTH) if has_t5 else None
        path = folder.network(["transformer/model.onnx"], lambda: recipes.transformer(folder), "transformer")
        self._transformer = Network(device, path)

    def shift(self, height: int, width: int) -> float | None:
        config = self._scheduler_config
        if not config.get("use_dynamic_shifting"):
            return None
        few, many = config.get("base_image_seq_len", 256), config.get("max_image_seq_len", 4096)
        low, high = config.get("base_shift", 0.5), config.get("max_shift", 1.15)
        return float(low + (high - low) * (height * width / self.patch**2 - few) / (many - few))

    def predictor(self, request: Request) -> Predict:
        clips, pooled = _encode_with_clips(self._clips, request.prompts)
        batch, length, width = clips.shape
        hidden = np.zeros(
            (batch, length + _T5_LENGTH, self.config.get("joint_attention_dim", 4096)), np.float32
        )
        hidden[:, :length, :width] = clips
        if self._t5:
            hidden[:, length:] = self._t5.network.fetch(self._t5.encode(request.prompts)["hidden"])
        network, place = self._transformer, self.device.place
        conditions = {
            "encoder_hidden_states": place(hidden),
            "pooled_projections": place(np.concatenate(pooled, -1)),
        }

        def predict(sample: Any, timestep: float) -> argument:
            offered = conditions | {"hidden_states": sample, "timestep": _timestep(network, timestep, batch)}
            return network.run(offered)[network.outputs[0]]

        return predict


def open_model(device: Device, folder: ModelFolder, scheduler: str | None) -> Model:
    kind = str(folder.settings("model_index.json").get("_class_name"))
    if "StableDiffusion3" in kind:
        return StableDiffusion3(device, folder, scheduler)
    if "StableDiffusion" not in kind or not has_component(folder, "unet"):
        raise UnsupportedError(f"{folder.name!r} is a {kind}: `draw` takes Stable Diffusion 1, 2, XL or 3")
    family = StableDiffusionXL if has_component(folder, "text_encoder_2") else StableDiffusion
    return family(device, folder, scheduler)
