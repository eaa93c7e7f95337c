"""Times ONNX Runtime, and OpenVINO if it is installed, on a prepared workload: in fp32, on every core."""

import importlib.util
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

WARM_UP_RUNS = 3
CORES = len(os.sched_getaffinity(0))

Run = Callable[[dict[str, object]], object]


def load_onnxruntime(model: Path, _inputs: dict) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def load_openvino(model: Path, inputs: dict) -> Run:
    """At fixed shapes, which it is fastest at."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": CORES,
    }
    return core.compile_model(graph, "CPU", settings).create_infer_request().infer


def median_ms(run: Run, inputs: dict, runs: int) -> float:
    times = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        run(inputs)
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[WARM_UP_RUNS:])


def read_inputs(folder: Path) -> dict:
    import onnx

    tensors = map(onnx.load_tensor, (folder / "test_data_set_0").glob("input_*.pb"))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def time_all(folder: Path, runs: int) -> dict[str, float]:
    inputs = read_inputs(folder)
    peers = {"peer_ms": load_onnxruntime}
    if importlib.util.find_spec("openvino"):
        peers["openvino_ms"] = load_openvino
    return {key: median_ms(load(folder / "model.onnx", inputs), inputs, runs) for key, load in peers.items()}
