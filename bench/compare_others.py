"""Checks and times other_workloads.py on the GPU in fp16, through torch.export, beside torch.compile."""

import argparse
import math
import multiprocessing
import statistics
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import ours
import torch
from compare import H100_LIMITS, log, print_row, time_pytorch
from onnx import numpy_helper
from other_workloads import OTHER_WORKLOADS
from workloads import build

import graphkiln


@torch.no_grad()
def prepare(name: str, folder: Path) -> float:
    """Saves the compiled program and its inputs, and gives its error against PyTorch's fp32 result."""
    warnings.simplefilter("ignore", FutureWarning)
    torch.backends.cudnn.allow_tf32 = False
    model, named = build(OTHER_WORKLOADS[name], "cuda", torch.float32)
    expected = model(*named.values()).cpu()
    exported = torch.export.export(model, tuple(named.values()))
    program = graphkiln.from_torch(exported)
    inputs = dict(zip(program.get_parameter_names(), named.values(), strict=True))
    graphkiln.quantize_fp16(program)
    program.compile(graphkiln.get_target("gpu"), offload_copy=False)
    folder.mkdir()
    graphkiln.save(program, folder / "program.mxr")
    for key, x in inputs.items():
        (folder / f"{key}.pb").write_bytes(numpy_helper.from_array(x.cpu().numpy()).SerializeToString())
    result = torch.from_dlpack(program.run(inputs)[0]).cpu()
    return float((result - expected).norm() / expected.norm())


def time_ours(folder: Path, log_file: Path | None) -> float:
    inputs = [word for path in folder.glob("*.pb") for word in ("--load-arg", f"@{path.stem}", str(path))]
    driver = ours.Driver(ours.BUILT_DRIVER, folder / "program.mxr", inputs, folder, log_file)
    return ours.time(driver, 50, *H100_LIMITS)["ours_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(OTHER_WORKLOADS)}")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--peer-limit", type=int, default=360, help="the seconds that a peer may compile for")
    parser.add_argument("--log", type=Path, help="append the tables of kernels to this file")
    arguments = parser.parse_args()
    names = arguments.workloads or list(OTHER_WORKLOADS)
    if unknown := set(names) - OTHER_WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)}")

    ratios, failures = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(len(names), multiprocessing.get_context("fork")) as pool:
            errors = {name: pool.submit(prepare, name, Path(scratch, name)) for name in names}
        log("prepared")
        peers = dict.fromkeys(names, math.inf)
        if not arguments.no_peer:
            with ThreadPoolExecutor(len(names)) as threads:
                times = threads.map(lambda name: time_pytorch("compile", name, arguments.peer_limit), names)
                peers = dict(zip(names, times, strict=True))
        print_row("workload", ["ours, ms", "peer, ms", "ratio", "error"])
        for name in names:
            try:
                error, time = errors[name].result(), time_ours(Path(scratch, name), arguments.log)
            except Exception as failure:
                print_row(name, [f"FAILED: {failure}"])
                failures += 1
                continue
            failures += not error <= 1e-2
            peer = ["", ""]
            if math.isfinite(peers[name]):
                ratios.append(peers[name] / time)
                peer = [f"{peers[name]:.3f}", f"{ratios[-1]:.2f}"]
            print_row(name, [f"{time:.3f}", *peer, f"{error:.1e}"])
    if ratios:
        print(f"\nGeometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.3f}")
    raise SystemExit(f"{failures} workloads failed or are wrong" if failures else 0)


if __name__ == "__main__":
    main()
