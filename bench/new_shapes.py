#!/usr/bin/env python3
"""Compiles BERT once, then times the first run at each of several shapes against a steady run there.

The exit status is 1 if a shape compiles a kernel, or if its first run takes 100 ms more than a steady one.
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from prepare import prepare_blank

import graphkiln

LIMIT_MS = 100


def milliseconds(program: graphkiln.program, inputs: dict[str, object]) -> float:
    start = time.perf_counter()
    program.run(inputs)
    return (time.perf_counter() - start) * 1e3


def compile_bert(folder: Path, on_gpu: bool) -> graphkiln.program:
    prepare_blank("bert-base-b1", folder)
    program = graphkiln.parse_onnx(folder / "model.onnx")
    if on_gpu:
        graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target("gpu" if on_gpu else "cpu"), offload_copy=False)
    return program


def extra_milliseconds(program: graphkiln.program, batch: int, length: int, on_gpu: bool) -> float:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    place = graphkiln.to_gpu if on_gpu else graphkiln.argument
    inputs: dict[str, object] = {"input_ids": place(ids), "attention_mask": place(np.ones_like(ids))}
    first = milliseconds(program, inputs)
    steady = statistics.median(milliseconds(program, inputs) for _ in range(9 if on_gpu else 3))
    print(f"| {batch:5} | {length:6} | {first:9.2f} | {steady:10.2f} | {first - steady:9.2f} |", flush=True)
    return first - steady


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="in fp32; the default is the GPU in fp16")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 3, 32])
    parser.add_argument("--lengths", type=int, nargs="+", default=[7, 128, 384])
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHKILN_CACHE"] = cache
        program = compile_bert(Path(folder), not arguments.cpu)
        cached = set(Path(cache).rglob("*"))
        print("| batch | length | first, ms | steady, ms | extra, ms |\n|---:|---:|---:|---:|---:|")
        shapes = itertools.product(arguments.batches, arguments.lengths)
        worst = max(extra_milliseconds(program, batch, length, not arguments.cpu) for batch, length in shapes)
        added = set(Path(cache).rglob("*")) - cached
    print(f"\nThe most extra time was {worst:.2f} ms; {len(added)} files were added to the kernel cache")
    sys.exit(bool(added) or worst >= LIMIT_MS)


if __name__ == "__main__":
    main()
