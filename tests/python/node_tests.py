"""ONNX's own node tests. As a script, it runs them all in parallel and lists the failures.

usage: node_tests.py [--device CPU|CUDA|REF] [--jobs N] [--all] [PATTERN]
"""

import argparse
import multiprocessing
import multiprocessing.connection
import os
import pickle
import re
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

import graphkiln
import graphkiln.backend

CACHE = (
    Path(__file__).resolve().parents[2] / "build" / f"node-tests-{onnx.__version__}-{np.__version__}.pickle"
)

# Patterns of test names, each with the reason why those tests are left out.
EXCLUSIONS = {
    r"string_|strnorm|regex_full_match|equal_string|tfidfvectorizer": (
        "Tensors of strings, and operators on text, are not supported."
    ),
    r"image_decoder": "Decoding image files is left to the application.",
    r"ai_onnx_ml_": "The ai.onnx.ml domain (trees, encoders) is not for neural networks.",
    r"adagrad|adam|(nesterov_)?momentum": "Optimisers are for training.",
    r"bernoulli|training_dropout(_default)?(_mask)?$": "The expected values are draws of NumPy's generator.",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The expected values count a window's overhang as padding, which ONNX Runtime does not."
    ),
    r"logsoftmax_small_log_probability_.*_expanded(_ver18)?$|attention_4d_causal_fp16_expanded": (
        "The expanded graph rounds where the operator does not, yet the operator's values are expected. "
        "The tests of the operator itself pass."
    ),
    r"dft_inverse(_opset19)?$": "Rounding noise above the tolerance is expected, where 0 is right.",
    r"affine_grid_3d_align_corners_expanded|loop16_seq_none": "The rank of a value depends on data.",
}


def exclusion(name: str) -> str | None:
    return next(
        (why for pattern, why in EXCLUSIONS.items() if re.match(pattern, name.removeprefix("test_"))), None
    )


def load_cases() -> list:
    """Generating them takes many seconds, so they are kept in the build folder."""
    if not CACHE.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cases = collect_testcases(None)
        CACHE.parent.mkdir(exist_ok=True)
        partial = CACHE.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(cases))
        partial.replace(CACHE)
    return pickle.loads(CACHE.read_bytes())


def assert_close(got, want, rtol: float, atol: float) -> None:
    """As ONNX's test runner compares."""
    if want is None:
        assert got is None
    elif isinstance(want, list | tuple):
        assert isinstance(got, list | tuple) and len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_close(*pair, rtol, atol)
    else:
        want = onnx.numpy_helper.to_array(want) if isinstance(want, onnx.TensorProto) else np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        )
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = max(rtol, 2**-6) if want.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol)


def check(case, device: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", graphkiln.CompileWarning)
        prepared = graphkiln.backend.prepare(case.model, device)
        for inputs, outputs in case.data_sets:
            assert_close(prepared.run(inputs), outputs, case.rtol, case.atol)


class Worker:
    """A process that checks cases in turn. A crash, a hang or a fault of the device costs only one case."""

    PATIENCE = 30  # Seconds for one case.

    def __init__(self, cases: list, device: str) -> None:
        self.cases = cases
        self.device = device
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=self.work, args=(sender,), daemon=True)
        self.process.start()
        sender.close()
        self.deadline = time.monotonic() + self.PATIENCE

    def work(self, sender) -> None:
        for case in self.cases:
            try:
                check(case, self.device)
                sender.send((None, True))
            except Exception as error:
                is_usable = not isinstance(error, graphkiln.DeviceError)
                sender.send((f"{type(error).__name__}: {' '.join(str(error).split())}", is_usable))

    def next_result(self) -> tuple[str, str | None]:
        try:
            failure, is_usable = self.pipe.recv() if self.pipe.poll() else ("timed out", False)
        except EOFError:
            failure, is_usable = "crashed", False
        name = self.cases.pop(0).name
        self.deadline = time.monotonic() + self.PATIENCE
        if not is_usable:
            self.process.kill()
            self.start()
        return name, failure


def run_all(cases: list, device: str, jobs: int) -> Iterator[tuple[str, str | None]]:
    """The name of each case, with why it failed or None."""
    workers = [Worker(cases[first::jobs], device) for first in range(jobs)]
    while workers := [worker for worker in workers if worker.cases]:
        ready = multiprocessing.connection.wait([worker.pipe for worker in workers], timeout=1)
        for worker in workers:
            if worker.pipe in ready or time.monotonic() > worker.deadline:
                yield worker.next_result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--all", action="store_true", help="run the excluded tests too")
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    cases = [case for case in load_cases() if re.search(arguments.pattern, case.name)]
    chosen = [case for case in cases if arguments.all or not exclusion(case.name)]
    passed = 0
    for name, failure in run_all(chosen, arguments.device, arguments.jobs):
        passed += failure is None
        if failure:
            print(f"{name}: {failure[:300]}", flush=True)
    print(
        f"onnx {onnx.__version__} on {arguments.device}: "
        f"{passed} of {len(cases)} pass ({passed / len(cases):.1%}), "
        f"{len(chosen) - passed} fail, {len(cases) - len(chosen)} are excluded"
    )
    return int(passed < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
