#!/usr/bin/env python3
"""Times quantized workloads on the GPU against our own fp16, and gives each its error against fp32.

Calibration uses other inputs than those that the error is measured on.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import ours
from compare import H100_LIMITS, RECORDED, is_prepared, prepare, print_row
from onnx import numpy_helper

PRECISIONS = {
    "resnet50-b64": "int8",
    "bert-base-b32": "fp8",
    "llama2-7b-prefill": "fp8",
    "llama2-7b-decode": "int4-weights",
}
HEADINGS = ["precision", "fp16, ms", "ours, ms", "ratio", "fp16 error", "error"]


def write_calibration(workload: Path, folder: Path) -> None:
    """The workload's inputs, with its images and tokens drawn again."""
    random = np.random.default_rng(1)
    (folder / "test_data_set_0").mkdir(parents=True)
    for path in (workload / "test_data_set_0").glob("input_*.pb"):
        tensor = onnx.load_tensor(path)
        values = numpy_helper.to_array(tensor)
        if values.dtype.kind == "f":
            values = random.standard_normal(values.shape).astype(values.dtype)
        elif tensor.name == "input_ids":
            values = random.integers(values.min(), values.max(), values.shape, values.dtype, endpoint=True)
        onnx.save_tensor(numpy_helper.from_array(values, tensor.name), folder / "test_data_set_0" / path.name)


def measure(driver: ours.Driver) -> tuple[float, float]:
    """The time in milliseconds, and the error, however large it is."""
    error = ours.figure("relative RMS error", driver("verify", "--rms-tol", "inf"))
    iterations = round(1000 / RECORDED[driver.folder.name]["best_ms"])
    return ours.time(driver, iterations, *H100_LIMITS)["ours_ms"], error


def compare(arguments: argparse.Namespace, workload: Path) -> list[str]:
    if not is_prepared(workload):
        raise RuntimeError("it could not be prepared")
    precision = PRECISIONS[workload.name]
    with tempfile.TemporaryDirectory() as scratch:
        narrow = [f"--{precision}"]
        if precision != "int4-weights":
            write_calibration(workload, Path(scratch) / "calibration")
            narrow += ["--calibration-data", str(Path(scratch) / "calibration")]
        (wide_ms, wide_error), (ms, error) = (
            measure(
                ours.Driver(
                    arguments.driver, workload, ["--gpu", "--fp16", *flags], Path(scratch), arguments.log
                )
            )
            for flags in ([], narrow)
        )
    return [
        precision,
        f"{wide_ms:.3f}",
        f"{ms:.3f}",
        f"{wide_ms / ms:.2f}",
        f"{wide_error:.1e}",
        f"{error:.1e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(PRECISIONS)}")
    parser.add_argument("--folder", type=Path, help="keep prepared workloads here, and reuse them")
    parser.add_argument("--driver", type=Path, default=ours.BUILT_DRIVER)
    parser.add_argument("--log", type=Path, help="append the driver's tables of kernels to this file")
    arguments = parser.parse_args()
    names = arguments.workloads or list(PRECISIONS)
    if unknown := [name for name in names if name not in PRECISIONS]:
        parser.error(f"there is no workload {unknown[0]}: choose from {', '.join(PRECISIONS)}")

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        prepare(folder, names, len(names))
        print_row("workload", HEADINGS)
        print_row("-" * 21, ["-------:"] * len(HEADINGS))
        for name in names:
            try:
                print_row(name, compare(arguments, folder / name))
            except RuntimeError as error:
                print_row(name, [f"FAILED: {error}"])
                failures += 1
    if failures:
        sys.exit(f"{failures} of {len(names)} workloads failed")


if __name__ == "__main__":
    main()
