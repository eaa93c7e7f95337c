"""Text, transcripts, pictures and answers from a model's hub name or folder.

    print(graphkiln.pipelines.generate("distilbert/distilgpt2", "The kiln was", temperature=0))

Each function loads its model and uses it once. To use a model again, keep an object of the function's class.
"""

import typing as _typing

from . import _functions
from ._functions import answer, classify, detect, draw, generate, segment, transcribe

if _typing.TYPE_CHECKING:
    from ._diffusion.drawer import Drawer
    from ._questions import Answer, Answerer
    from ._speech import Phrase, Transcriber, Transcript
    from ._text import Completion, TextGenerator
    from ._vision import Classifier, Detection, Detector, Findings, Label, Region, Segmenter
else:
    __getattr__ = _functions.find_class

__all__ = [
    "Answer",
    "Answerer",
    "Classifier",
    "Completion",
    "Detection",
    "Detector",
    "Drawer",
    "Findings",
    "Label",
    "Phrase",
    "Region",
    "Segmenter",
    "TextGenerator",
    "Transcriber",
    "Transcript",
    "answer",
    "classify",
    "detect",
    "draw",
    "generate",
    "segment",
    "transcribe",
]
