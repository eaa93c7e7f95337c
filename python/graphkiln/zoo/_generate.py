"""Making test cases: a pipeline runs on real samples, and what its networks were given is kept.

The reference outputs are ONNX Runtime's, so they owe nothing to graphkiln.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime

from .. import pipelines
from .._errors import Error, FileError, InvalidInputError, UnsupportedError
from .._numpy import Array
from ..pipelines._folder import ModelFolder, first_line
from ..pipelines._network import Network
from ._cases import write_data_set
from ._datasets import Dataset, Sample


@dataclass(frozen=True)
class _Task:
    pipeline: str
    architectures: tuple[str, ...]
    """How the names of its models' classes end."""
    needs: tuple[str, ...]
    """The fields of a sample that its pipeline is called with."""
    options: Mapping[str, Any] | None = None


_TASKS = (
    _Task("Classifier", ("ImageClassification", "ImageClassificationWithTeacher"), ("picture",)),
    _Task("Detector", ("ObjectDetection",), ("picture",)),
    _Task("Segmenter", ("Segmentation",), ("picture",)),
    _Task("Answerer", ("QuestionAnswering",), ("question", "text")),
    _Task("Transcriber", ("WhisperForConditionalGeneration",), ("recording",)),
    _Task("TextGenerator", ("CausalLM", "LMHeadModel"), ("text",), {"max_new_tokens": 2, "temperature": 0}),
)


def _choose_task(model: str, sample: Sample) -> _Task:
    config = ModelFolder(model, "zoo generate").config()
    # timm's models name no class, and are classifiers.
    architecture = (config.architectures or ["ImageClassification"])[0]
    task = next((task for task in _TASKS if architecture.endswith(task.architectures)), None)
    if task is None:
        raise UnsupportedError(
            f"{model!r} is a {architecture}, which no pipeline runs: choose an image classifier, detector or "
            "segmenter, a model for questions, Whisper, or a causal language model"
        )
    if missing := [field for field in task.needs if getattr(sample, field) is None]:
        raise InvalidInputError(f"{model!r} takes a {missing[0]}, and this dataset has none: choose another")
    return task


def _copy_model(source: Path, case: Path) -> None:
    case.mkdir()
    shutil.copyfile(source, case / "model.onnx")
    tensors = [
        value.const_value for graph in ir.load(source).graphs() for value in graph.initializers.values()
    ]
    for name in {tensor.location for tensor in tensors if isinstance(tensor, ir.ExternalTensor)}:
        if not (case / name).resolve().is_relative_to(case.resolve()):
            raise UnsupportedError(f"{source} keeps weights outside its folder, in {name}: move them into it")
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.parent / name, case / name)


def _write_case(case: Path, source: Path, input_sets: list[dict[str, Array]]) -> None:
    _copy_model(source, case)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(case / "model.onnx", options, ["CPUExecutionProvider"])
        output_sets = [session.run(None, inputs) for inputs in input_sets]
    except Exception as error:  # Its errors have no common base.
        raise UnsupportedError(
            f"ONNX Runtime gives no reference for {source}: {first_line(error)}"
        ) from error
    names = [output.name for output in session.get_outputs()]
    for inputs, outputs in zip(input_sets, output_sets, strict=True):
        write_data_set(case, inputs, dict(zip(names, outputs, strict=True)))


def _network_inputs(pipeline: Any, task: _Task, samples: list[Sample]) -> dict[Path, list[dict[str, Array]]]:
    """For each network, the inputs of its last run on each sample. So a decoder's have a real cache."""
    latest: dict[Network, Mapping[str, Any]] = {}
    pipeline._device.observer = latest.__setitem__
    kept: dict[Path, list[dict[str, Array]]] = {}
    for sample in samples:
        pipeline(*(getattr(sample, field) for field in task.needs), **(task.options or {}))
        for network, inputs in latest.items():
            kept.setdefault(network.path, []).append(
                {name: np.array(inputs[name]) for name in network.inputs}
            )
        latest.clear()
    return kept


def generate(model: str, dataset: Dataset, count: int, root: Path) -> list[Path]:
    """Writes ROOT/MODEL-DATASET, with a folder for each network if there are several. Gives the cases."""
    samples = dataset.take(count)
    name = Path(model).resolve().name if Path(model).is_dir() else Path(model).name
    destination = root / f"{name}-{type(dataset).__module__.rpartition('.')[2]}"
    if destination.exists():
        raise FileError(f"{destination} is there already: remove it, or choose another folder with -o")
    task = _choose_task(model, samples[0])
    kind: Callable[..., Any] = getattr(pipelines, task.pipeline)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished", dir=root) as scratch:
            networks, draft = (
                _network_inputs(kind(model, target="cpu"), task, samples),
                Path(scratch) / "case",
            )
            parts = {source: source.stem if len(networks) > 1 else "" for source in networks}
            if len(networks) > 1:
                draft.mkdir()
            for source, input_sets in networks.items():
                _write_case(draft / parts[source], source, input_sets)
            draft.rename(destination)
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise FileError(f"cannot write {destination} ({error}): choose another folder with -o") from error
    return [destination / part for part in parts.values()]
