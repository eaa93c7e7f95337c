"""Makes test cases from models and real data, and runs folders of them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ..pipelines import _console
from . import _datasets


def _generate(model: str, dataset: str, source: str | None, samples: int, output: Path) -> None:
    from ._generate import generate

    for folder in generate(model, _datasets.find(dataset)(source), samples, output):
        print(f"Wrote {folder}")


def _test(folder: Path, target: str | None, precision: str | None) -> bool:
    from ._report import report

    return not report(folder, target, [precision] if precision else ["fp32", "fp16"])


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m graphkiln.zoo", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    generate = commands.add_parser(
        "generate", help="write a model with samples and reference outputs", allow_abbrev=False
    )
    generate.set_defaults(action=_generate)
    add = generate.add_argument
    add("model", help="a hub name, or a folder with PyTorch weights or ONNX files")
    add("--dataset", required=True, choices=_datasets.names())
    add("--source", help="a folder that holds the dataset, or its hub name; default: its usual hub name")
    add("--samples", type=int, default=5, metavar="N", help="default: %(default)s")
    add("-o", "--output", type=Path, default=Path("zoo"), metavar="FOLDER", help="default: %(default)s")

    test = commands.add_parser(
        "test", help="print the error and the speed of each model in a folder", allow_abbrev=False
    )
    test.set_defaults(action=_test)
    test.add_argument("folder", type=Path, help="searched for models in ONNX's test-data layout")
    _console.add_target(test)
    _console.add_choice(test, "precision", fp32="only fp32", fp16="only fp16")
    return _console.run(parser, words)


if __name__ == "__main__":
    sys.exit(main())
