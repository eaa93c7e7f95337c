"""ONNX's test-data layout: a model beside folders test_data_set_N, which hold input_N.pb and output_N.pb."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from .._errors import FileError, InvalidInputError
from .._numpy import Array

_PREFIX = "test_data_set_"


def find_cases(root: Path) -> list[Path]:
    cases = sorted({path.parent for path in root.rglob(f"{_PREFIX}*") if path.is_dir()})
    if not cases:
        raise FileError(
            f"found no model beside a folder {_PREFIX}0 in {str(root)!r}: "
            "make one with `python -m graphkiln.zoo generate`"
        )
    return cases


def model_of(case: Path) -> Path:
    models = list(case.glob("*.onnx"))
    return models[0] if len(models) == 1 else case / "model.onnx"


def data_sets(case: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, case.glob(f"{_PREFIX}*")), key=lambda path: (len(path.name), path.name))


def read_tensors(data_set: Path, kind: str, names: Sequence[str]) -> dict[str, Array]:
    """`kind` is "input" or "output". Files go by name if all have the model's names, else by position."""
    given = []
    for path in itertools.takewhile(Path.is_file, (data_set / f"{kind}_{i}.pb" for i in itertools.count())):
        try:
            tensor = onnx.load_tensor(path)
            given.append((tensor.name, onnx.numpy_helper.to_array(tensor, str(data_set))))
        except Exception as error:  # From protobuf, onnx or NumPy.
            raise FileError(f"{path} is not an ONNX tensor ({error}): generate it again") from error
    if len(given) > len(names) or (names and not given):
        raise InvalidInputError(
            f"{data_set} has {len(given)} {kind} files, but the model has {len(names)} {kind}s"
        )
    if len({name for name, _ in given} & set(names)) == len(given):
        return dict(given)
    return {name: array for name, (_, array) in zip(names, given, strict=False)}


def write_data_set(case: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
    folder = case / f"{_PREFIX}{len(data_sets(case))}"
    folder.mkdir()
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for position, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{kind}_{position}.pb")
