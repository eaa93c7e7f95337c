"""The functions that load a model and use it once."""

from __future__ import annotations

import importlib
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._extra import needing_the_extra

if TYPE_CHECKING:
    from PIL import Image

    from ._audio import Recording
    from ._pictures import Picture
    from ._questions import Answer
    from ._speech import Transcript
    from ._text import Completion, Prompt
    from ._vision import Detection, Findings, Label, Region

# Their libraries take seconds to import, so each is imported when it is first used.
_CLASSES = {
    "._diffusion.drawer": ("Drawer",),
    "._questions": ("Answer", "Answerer"),
    "._speech": ("Phrase", "Transcriber", "Transcript"),
    "._text": ("Completion", "TextGenerator"),
    "._vision": ("Classifier", "Detection", "Detector", "Findings", "Label", "Region", "Segmenter"),
}


def find_class(name: str) -> Any:
    for module, names in _CLASSES.items():
        if name in names:
            with needing_the_extra():
                return getattr(importlib.import_module(module, __package__), name)
    raise AttributeError(f"module {__package__!r} has no attribute {name!r}")


def _once(name: str, model: str | Path, *inputs: object, **options: Any) -> Any:
    """Each option goes to the class or to its call, whichever takes it."""
    kind = find_class(name)
    settings = {key: options.pop(key) for key in inspect.signature(kind).parameters if key in options}
    inspect.signature(kind.__call__).bind(None, *inputs, **options)  # A misspelling fails before the export.
    return kind(model, **settings)(*inputs, **options)


def generate(model: str | Path, prompt: Prompt, **options: Any) -> Completion:
    """Continues a text, or answers messages. The options are those of `TextGenerator` and its call."""
    completion: Completion = _once("TextGenerator", model, prompt, **options)
    return completion


def transcribe(model: str | Path, recording: Recording, **options: Any) -> Transcript:
    """Writes down speech. The options are those of `Transcriber` and its call."""
    transcript: Transcript = _once("Transcriber", model, recording, **options)
    return transcript


def draw(model: str | Path, prompt: str, **options: Any) -> Image.Image:
    """Draws a picture. The options are those of `Drawer` and its call."""
    picture: Image.Image = _once("Drawer", model, prompt, **options)
    return picture


def classify(model: str | Path, picture: Picture, **options: Any) -> list[Label]:
    """Says what a picture shows. The options are those of `Classifier` and its call."""
    labels: list[Label] = _once("Classifier", model, picture, **options)
    return labels


def detect(model: str | Path, picture: Picture, **options: Any) -> Findings[Detection]:
    """Finds the objects in a picture. The options are those of `Detector` and its call."""
    findings: Findings[Detection] = _once("Detector", model, picture, **options)
    return findings


def segment(model: str | Path, picture: Picture, **options: Any) -> Findings[Region]:
    """Divides a picture into regions. The options are those of `Segmenter` and its call."""
    findings: Findings[Region] = _once("Segmenter", model, picture, **options)
    return findings


def answer(model: str | Path, question: str, context: str, **options: Any) -> Answer:
    """Finds the answer to a question in a text. The options are those of `Answerer` and its call."""
    found: Answer = _once("Answerer", model, question, context, **options)
    return found
