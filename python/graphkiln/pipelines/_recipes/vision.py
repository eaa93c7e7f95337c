"""Models that look at one picture."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from PIL import Image

from .._export import Recipe, Tensors
from .._folder import ModelFolder

_RESULTS = ("logits", "pred_boxes", "pred_masks", "class_queries_logits", "masks_queries_logits")
_TASKS = {
    "classify": ["ImageClassification"],
    "detect": ["ObjectDetection"],
    "segment": ["SemanticSegmentation", "UniversalSegmentation", "ImageSegmentation"],
}


def _call(model: Any, inputs: Tensors) -> Tensors:
    results = model(**inputs, return_dict=True)
    return {name: results[name] for name in _RESULTS if name in results}


def recipe(folder: ModelFolder, purpose: str, processor: Any) -> Recipe:
    """The height and width are open if the processor keeps a picture's proportions."""
    kinds = [getattr(transformers, f"AutoModelFor{task}") for task in _TASKS[purpose]]
    config_type = type(folder.config())
    model = folder.load_module(next((kind for kind in kinds if config_type in kind._model_mapping), kinds[0]))

    pictures = (Image.radial_gradient("L").resize(size).convert("RGB") for size in ((263, 251), (241, 269)))
    first, second = (processor(images=[image], return_tensors="pt")["pixel_values"] for image in pictures)
    if first.shape != second.shape:
        examples = [{"pixel_values": pixels} for pixels in (first, second)]
        return Recipe(model, _call, examples, {"pixel_values": {2: "height", 3: "width"}})
    return Recipe(model, _call, [{"pixel_values": first}, {"pixel_values": torch.flip(second, [1]) / 2}])
