#!/usr/bin/env python3
"""Runs one program 10,000 times at random shapes, and prints the memory in use after each tenth.

The exit status is 1 if the most in the second half is over 2 MiB more than the most in the first.
"""

import argparse
import ctypes
import os
import sys
from pathlib import Path

import numpy as np
import onnx.parser

import graphkiln

SLACK_MIB = 2

# A convolution, attention, and a size that depends on data.
MODEL = """<ir_version: 9, opset_import: ["": 18]>
mixed (float[batch, 8, height, width] x) => (float[batch, ?, 32] y, int64[3, ?] found)
<int64[3] flat = {0, 32, -1}, float zero = {0}> {
    features = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, filters)
    keys = Reshape(features, flat)
    tokens = Transpose<perm = [0, 2, 1]>(keys)
    queries = MatMul(tokens, projection)
    scores = MatMul(queries, keys)
    shares = Softmax(scores)
    y = MatMul(shares, tokens)
    positive = Greater(y, zero)
    found = NonZero(positive)
}"""


def make_program(random: np.random.Generator) -> graphkiln.program:
    model = onnx.parser.parse_model(MODEL)
    for name, lens in (("filters", (32, 8, 3, 3)), ("projection", (32, 32))):
        weights = random.standard_normal(lens, np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return graphkiln.parse_onnx_buffer(model.SerializeToString())


def host_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def device_mib() -> float:
    """Of the whole first NVIDIA card, so nothing else should be using it."""
    driver = ctypes.CDLL("libcuda.so.1")
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    if driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) != 0:
        sys.exit("the driver does not tell how much memory is in use")
    return (total.value - free.value) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--fp16", action="store_true")
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    program = make_program(random)
    if arguments.fp16:
        graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target(arguments.target))
    pixels = random.standard_normal(8 * 8 * 40 * 40, np.float32)
    seen, used = np.zeros((9, 41, 41), bool), []
    print("| runs | distinct shapes | host, MiB | device, MiB |\n|---:|---:|---:|---:|")
    for tenth in range(1, 11):
        for batch, height, width in random.integers(1, seen.shape, (arguments.runs // 10, 3)).tolist():
            seen[batch, height, width] = True
            program.run({"x": pixels[: batch * 8 * height * width].reshape(batch, 8, height, width)})
        used.append((host_mib(), device_mib() if arguments.target == "gpu" else 0))
        print(f"| {arguments.runs // 10 * tenth} | {seen.sum()} | {used[-1][0]:.1f} | {used[-1][1]:.1f} |")
    sys.exit(bool((np.max(used[5:], axis=0) > np.max(used[:5], axis=0) + SLACK_MIB).any()))


if __name__ == "__main__":
    main()
