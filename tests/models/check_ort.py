"""Runs models wholly in graphkiln's provider for ONNX Runtime, and compares with ONNX Runtime's CPU provider.

usage: check_ort.py [--target TARGET] [--precision PRECISION] FOLDER...

Each folder is in ONNX test-data layout, as export_varied.py, export_zoo.py and bench/prepare.py write them.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import graphkiln.ort

# The relative RMS error that is allowed.
BARS = {"fp32": 1e-3, "fp16": 1e-2}


def feeds(folder: Path, session: onnxruntime.InferenceSession) -> list[dict[str, np.ndarray]]:
    return [
        {
            value.name: onnx.numpy_helper.to_array(onnx.load_tensor(data_set / f"input_{index}.pb"))
            for index, value in enumerate(session.get_inputs())
        }
        for data_set in sorted(folder.glob("test_data_set_*"))
    ]


def error_of(got: np.ndarray, want: np.ndarray) -> float:
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    distance = np.linalg.norm(got.astype(np.float64) - want)
    return float(distance / max(float(np.linalg.norm(want.astype(np.float64))), 1e-30))


def errors(folder: Path, target: str, precision: str = "fp32") -> list[float]:
    """That of each output in each data set, all from one session."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    graphkiln.ort.add_provider(options, target, precision=precision)
    ours = onnxruntime.InferenceSession(folder / "model.onnx", options, enable_fallback=False)
    assert ours.get_providers()[0] == graphkiln.ort.PROVIDER_NAME
    plain = onnxruntime.SessionOptions()  # Some of its optimisations change results.
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(folder / "model.onnx", plain, ["CPUExecutionProvider"])
    return [
        error_of(got, want)
        for feed in feeds(folder, theirs)
        for got, want in zip(ours.run(None, feed), theirs.run(None, feed), strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=BARS)
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    passed = 0
    for folder in arguments.folders:
        try:
            worst = np.max(errors(folder, arguments.target, arguments.precision))
        except Exception as error:
            print(f"FAIL {folder.name}: {type(error).__name__}: {error}", flush=True)
            continue
        agrees = bool(worst < BARS[arguments.precision])
        passed += agrees
        print(f"{'ok  ' if agrees else 'FAIL'} {folder.name}: {worst:.1e}", flush=True)
    print(f"{passed} of {len(arguments.folders)} agree, in ONNX Runtime {onnxruntime.__version__}")
    return int(passed < len(arguments.folders))


if __name__ == "__main__":
    sys.exit(main())
