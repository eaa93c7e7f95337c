"""Times ResNet-50 in int8 on the CPU: graphkiln against ONNX Runtime, taking turns in one process.

ONNX Runtime quantizes the model with its own tools, in both of its formats. On one core, the time is
the thread's own, which other processes hardly disturb.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from quantized_accuracy import Inputs, classify, crops, photographs, relative_rms

import graphkiln

Run = Callable[[Inputs], list]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, sets: list[Inputs]) -> None:
        self.sets = iter(sets)

    def get_next(self) -> Inputs | None:
        return next(self.sets, None)


def session(path: Path, optimized: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.log_severity_level = 3
    if optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(optimized)
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def peer(path: Path) -> Run:
    loaded = session(path)
    return lambda inputs: loaded.run(None, inputs)


def ours(path: Path, calibration: list[Inputs] | None = None) -> Run:
    program, cpu = graphkiln.parse_onnx(path), graphkiln.get_target("cpu")
    if calibration:
        graphkiln.quantize_int8(program, cpu, calibration)
    program.compile(cpu)
    return program.run


def without_biases(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each convolution has a computed bias of 0, which keeps the peer from folding the batch norms."""
    for node in model.graph.node:
        if node.op_type == "Conv":
            del node.input[2:]
    return model


def contestants(source: Path | None, folder: Path, calibration: list[Inputs]) -> dict[str, Run]:
    model, folded = folder / "model.onnx", folder / "folded.onnx"
    formats = {"QDQ": quantization.QuantFormat.QDQ, "QLinear": quantization.QuantFormat.QOperator}
    if not model.exists():
        onnx.save(without_biases(onnx.load(source) if source else classify.pretrained_resnet50()), model)
        session(model, folded)
    runs = {"graphkiln fp32": ours(model), "graphkiln int8": ours(model, calibration)}
    for name, form in formats.items():
        if not (path := folder / f"{name}.onnx").exists():
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                folded, path, Reader(calibration), form, per_channel=True, activation_type=unsigned
            )
        runs[f"ONNX Runtime int8, {name}"] = peer(path)
        runs[f"graphkiln on that {name} file"] = ours(path)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", type=Path, help="as prepare.py writes it; default: with pretrained weights"
    )
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10, help="of 10 runs each")
    parser.add_argument("--folder", type=Path, help="keeps the model files")
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # The peer's quantizer is talkative.
    images = photographs()
    inputs = {"image": np.concatenate([one["image"] for one in crops(images, given.batch, seed=1)])}
    with tempfile.TemporaryDirectory() as scratch:
        runs = contestants(given.model, given.folder or Path(scratch), crops(images, len(images), seed=0))

    clock = time.thread_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(given.rounds):
        for name, run in runs.items():
            time.sleep(0.1)  # Lets the last pool's threads stop spinning.
            run(inputs)
            for _ in range(10):
                start = clock()
                run(inputs)
                times[name].append((clock() - start) * 1e3)

    want = np.array(runs["graphkiln fp32"](inputs)[0])
    print(f"{'':34}{'median ms':>10}{'least ms':>10}{'error':>8}")
    for name, run in runs.items():
        error = relative_rms(np.array(run(inputs)[0]), want)
        print(f"{name:34}{statistics.median(times[name]):10.2f}{min(times[name]):10.2f}{error:8.1%}")


if __name__ == "__main__":
    main()
