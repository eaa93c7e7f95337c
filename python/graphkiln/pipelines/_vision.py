"""Classifying pictures, and finding objects and regions in them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
import transformers
from PIL import Image

from .._errors import InvalidInputError, UnsupportedError
from .._numpy import Array
from ._device import Device
from ._folder import ModelFolder, first_line
from ._network import Network
from ._pictures import Box, Picture, read_picture, with_boxes, with_masks
from ._recipes import vision

T = TypeVar("T")


@dataclass(frozen=True)
class Label:
    label: str
    score: float


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box
    """Left, top, right and bottom, in pixels."""


@dataclass(frozen=True)
class Region:
    label: str
    score: float | None
    """None from a model that only labels pixels."""
    mask: Array
    """Booleans, as [height, width]."""


@dataclass(frozen=True)
class Findings(Generic[T]):
    found: list[T]
    picture: Image.Image
    """With the findings drawn on it."""


def _check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InvalidInputError(f"the threshold must be from 0 to 1, not {threshold}")


class _VisionModel:
    _purpose: ClassVar[str]
    _readers: ClassVar[tuple[str, ...]] = ()
    """The image processor must have one of these methods, which read the network's results."""

    def __init__(self, model: str | Path, *, target: str | None = None, precision: str | None = None) -> None:
        self._device = Device(target, precision)
        folder = ModelFolder(model, self._purpose)
        self._config = folder.config()
        self._processor = folder.load(transformers.AutoImageProcessor)
        self._reader = next((name for name in self._readers if hasattr(self._processor, name)), "")
        if self._readers and not self._reader:
            raise UnsupportedError(
                f"{folder.name!r} is not a model for `{self._purpose}`: choose one that is"
            )
        path = folder.network(["model.onnx"], lambda: vision.recipe(folder, self._purpose, self._processor))
        self._network = Network(self._device, path)

    def _look(self, picture: Image.Image) -> dict[str, Any]:
        try:
            pixels = self._processor(images=[picture], return_tensors="pt")["pixel_values"].numpy()
        except (ValueError, RuntimeError) as error:
            raise InvalidInputError(
                f"the model cannot take a picture of {picture.width}x{picture.height} pixels "
                f"({first_line(error)}): crop it to a more usual shape"
            ) from error
        offered = {"pixel_values": pixels}
        if mask := self._network.inputs.get("pixel_mask"):
            is_open = mask.dynamic() and not mask.dyn_dims()[-1].is_fixed()
            offered["pixel_mask"] = np.ones((1, *(pixels.shape if is_open else mask.lens())[-2:]))
        results = self._network.run(offered)
        return {name: torch.from_numpy(self._network.fetch(result)) for name, result in results.items()}

    def _read(self, picture: Image.Image, **options: Any) -> Any:
        results, sizes = SimpleNamespace(**self._look(picture)), [(picture.height, picture.width)]
        try:
            return getattr(self._processor, self._reader)(results, target_sizes=sizes, **options)[0]
        except AttributeError as error:
            raise UnsupportedError(
                f"{self._network.path} lacks an output that `{self._purpose}` needs ({error}): "
                "choose a model that was trained for it"
            ) from error

    def _label(self, number: Any) -> str:
        return str(self._config.id2label.get(int(number), int(number)))


class Classifier(_VisionModel):
    """An image classifier from transformers or timm."""

    _purpose = "classify"

    def __call__(self, picture: Picture, *, top_k: int = 5) -> list[Label]:
        """The likeliest labels, the best first."""
        if top_k < 1:
            raise InvalidInputError(f"top_k must be 1 or more, not {top_k}")
        results = self._look(read_picture(picture))
        logits = results.get("logits", next(iter(results.values())))[0]
        if logits.ndim != 1:
            raise UnsupportedError(f"{self._network.path} gives no score for each class: choose a classifier")
        independent = self._config.problem_type == "multi_label_classification" or len(logits) == 1
        scores = logits.sigmoid() if independent else logits.softmax(0)
        return [Label(self._label(i), float(scores[i])) for i in scores.argsort(descending=True)[:top_k]]


class Detector(_VisionModel):
    """An object detector, such as DETR or YOLOS."""

    _purpose = "detect"
    _readers = ("post_process_object_detection",)

    def __call__(self, picture: Picture, *, threshold: float = 0.5) -> Findings[Detection]:
        """The objects whose score is above the threshold, the best first."""
        _check_threshold(threshold)
        image = read_picture(picture)
        read = self._read(image, threshold=threshold)
        rows = zip(read["labels"], read["scores"].tolist(), read["boxes"].tolist(), strict=True)
        found = [Detection(self._label(label), score, tuple(box)) for label, score, box in rows]
        found.sort(key=lambda detection: -detection.score)
        return Findings(found, with_boxes(image, ((d.label, d.score, d.box) for d in reversed(found))))


class Segmenter(_VisionModel):
    """A model that labels pixels, such as SegFormer, or that outlines each object, such as Mask2Former."""

    _purpose = "segment"
    _readers = tuple(f"post_process_{kind}_segmentation" for kind in ("panoptic", "instance", "semantic"))

    def __call__(self, picture: Picture, *, threshold: float = 0.9) -> Findings[Region]:
        """The regions. The threshold is for the score of a model that outlines objects."""
        _check_threshold(threshold)
        image = read_picture(picture)
        if "semantic" in self._reader:
            classes = self._read(image).numpy()
            found = [Region(self._label(number), None, classes == number) for number in np.unique(classes)]
        else:
            read = self._read(image, threshold=threshold, overlap_mask_area_threshold=0.5)
            found = [
                Region(
                    self._label(part["label_id"]), part["score"], read["segmentation"].numpy() == part["id"]
                )
                for part in read["segments_info"]
            ]
        return Findings(found, with_masks(image, [(region.label, region.mask) for region in found]))
