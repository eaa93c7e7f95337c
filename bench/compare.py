#!/usr/bin/env python3
"""Prepares, checks and times workloads on both sides, then prints the ratios and their geometric mean.

On the GPU the peer is the best PyTorch in fp16; on the CPU it is ONNX Runtime in fp32, with OpenVINO beside
it if that is installed. A ratio is the peer's time over ours. It exits with 1 if a workload fails.
"""

import argparse
import fcntl
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import cpu_peers
import ours
from prepare import sharing_weights

HERE = Path(__file__).resolve().parent
RECORDED = json.loads((HERE / "recorded.json").read_text())["workloads"]
H100_LIMITS = ["--peak-tflops", "653", "--peak-gbs", "3070"]  # Those of the floor.
CPU_WORKLOADS = ["resnet50-b1", "bert-base-b1"]
CPU_ROUNDS, CPU_RUNS = 3, 20
PREPARED_BESIDE_PEERS = 3
START = time.monotonic()
COLUMNS = {
    "ours_ms": ("ours, ms", ".3f"),
    "peer_ms": ("peer, ms", ".3f"),
    "ratio": ("ratio", ".2f"),
    "error": ("error", ".1e"),
    "kernels": ("kernels", ".0f"),
    "cold_s": ("cold, s", ".2f"),
    "warm_s": ("warm, s", ".2f"),
}
GPU_COLUMNS = COLUMNS | {
    "measured_ms": ("measured", ".3f"),
    "recorded_ms": ("recorded", ".3f"),
    "floor_share": ("of floor", ".0%"),
    "memory_mib": ("GPU MiB", ".0f"),
}
CPU_COLUMNS = COLUMNS | {"openvino_ms": ("OpenVINO", ".3f")}

Row = dict[str, float]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Wave(NamedTuple):
    """The workloads whose peers compile while others are prepared, and those that we are then timed on."""

    peers: list[str]
    prepared: list[str]
    measured: list[str]


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> list[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(function, items))


def log(text: str) -> None:
    print(f"[{time.monotonic() - START:4.0f} s] {text}", file=sys.stderr, flush=True)


def run_script(name: str, *arguments: str) -> str | None:
    """Its output; or None, after saying why it failed."""
    line = [sys.executable, HERE / name, *arguments]
    # Files and not pipes: a killed compiler's workers would hold a pipe open.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        status = subprocess.run(line, stdout=output, stderr=errors).returncode
        output.seek(0)
        errors.seek(0)
        if status == 0:
            return output.read()
        log(f"{name} {' '.join(arguments)} ended with {status}: {errors.read()[-500:]}")
        return None


def is_prepared(folder: Path) -> bool:
    return (folder / "test_data_set_0" / "output_0.pb").exists()


def prepare(folder: Path, names: list[str], jobs: int) -> None:
    groups = sharing_weights([name for name in names if not is_prepared(folder / name)])
    in_parallel(lambda group: run_script("prepare.py", str(folder), *group), groups, jobs)
    if groups:
        log(f"prepared {' '.join(names)}")


def time_pytorch(mode: str, name: str, limit: int) -> float:
    output = run_script("peers.py", mode, name, f"--compile-limit={limit}")
    if output is None:
        return math.inf
    log(line := output.splitlines()[-1])
    row = json.loads(line)
    return min(row["plain_ms"], row["graph_ms"])


def prepare_beside_pytorch(arguments: argparse.Namespace, folder: Path, wave: Wave) -> dict[str, float]:
    """Prepares while the peers compile, and gives their best times, taken in turn on an idle GPU."""
    modes = arguments.modes.split(",") if arguments.modes else []
    tasks = [(mode, name) for name in wave.peers for mode in modes or [RECORDED[name]["best_mode"]]]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        with open(Path(tempfile.gettempdir()) / "peers.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            times = [
                (name, pool.submit(time_pytorch, mode, name, arguments.peer_limit)) for mode, name in tasks
            ]
            prepare(folder, wave.prepared, PREPARED_BESIDE_PEERS if tasks else arguments.jobs)
        return {name: min(ms.result() for other, ms in times if other == name) for name in wave.peers}


def measure_on_cpu(driver: ours.Driver) -> Row:
    """The sides take turns, so that all meet the same noise; each keeps its best round."""
    row = ours.check(driver)
    for _ in range(CPU_ROUNDS):
        times = ours.time(driver, CPU_RUNS) | cpu_peers.time_all(driver.folder, CPU_RUNS)
        row |= {key: min(value, row.get(key, value)) for key, value in times.items()}
    return row


def measure_on_gpu(driver: ours.Driver, measured_ms: float) -> Row:
    """The peer's time is the better of the one measured here, if any, and the recorded one."""
    recorded = RECORDED[driver.folder.name]
    row = ours.check(driver)
    with ours.watch_device_memory(row):
        row |= ours.time(driver, max(20, round(1000 / recorded["best_ms"])), *H100_LIMITS)
    row |= {"peer_ms": min(measured_ms, recorded["best_ms"]), "recorded_ms": recorded["best_ms"]}
    row["floor_share"] = recorded["floor_ms"] / row["ours_ms"]
    return row | ({"measured_ms": measured_ms} if math.isfinite(measured_ms) else {})


def measure(arguments: argparse.Namespace, folder: Path, measured_ms: float) -> Row:
    if not is_prepared(folder):
        raise RuntimeError("it could not be prepared")
    flags = ["--cpu"] if arguments.cpu else ["--gpu", "--fp16"]
    with tempfile.TemporaryDirectory() as cache:
        driver = ours.Driver(arguments.driver, folder, flags, Path(cache), arguments.log)
        row = measure_on_cpu(driver) if arguments.cpu else measure_on_gpu(driver, measured_ms)
    return row | {"ratio": row["peer_ms"] / row["ours_ms"]}


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"| {name:<21} | " + " | ".join(f"{cell:>8}" for cell in cells) + " |", flush=True)


def waves(names: list[str], with_peers: bool) -> list[Wave]:
    """Two, so that each fits in 80 GB of GPU memory: the Llamas' peers fill over half of it."""
    llamas = [name for name in names if name.startswith("llama")]
    large = [name for name in names if name in ("sdxl-unet", "sd3-transformer")]
    small = [name for name in names if name not in llamas + large]
    if not with_peers:
        return [Wave([], llamas + large + small, small + large + llamas)]
    return [Wave(large + small, llamas + small, small), Wave(llamas, large, large + llamas)]


def compare(arguments: argparse.Namespace, folder: Path) -> dict[str, Row]:
    rows = {}
    peers: dict[str, float] = {}
    columns = CPU_COLUMNS if arguments.cpu else GPU_COLUMNS
    print_row("workload", (heading for heading, _ in columns.values()))
    print_row("-" * 21, ["-------:"] * len(columns))
    for wave in waves(arguments.workloads, arguments.gpu and not arguments.recorded):
        peers |= prepare_beside_pytorch(arguments, folder, wave)
        for name in wave.measured:
            try:
                row = rows[name] = measure(arguments, folder / name, peers.get(name, math.inf))
                print_row(
                    name, (format(row[key], spec) if key in row else "" for key, (_, spec) in columns.items())
                )
            except RuntimeError as error:
                print_row(name, [f"FAILED: {error}"])
            if not arguments.folder:
                shutil.rmtree(folder / name, ignore_errors=True)
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"default: all on the GPU; {' and '.join(CPU_WORKLOADS)} on the CPU")
    side = parser.add_mutually_exclusive_group(required=True)
    side.add_argument("--gpu", action="store_true")
    side.add_argument("--cpu", action="store_true")
    add("--recorded", action="store_true", help="take PyTorch's times from recorded.json")
    add("--modes", help="of eager,compile,autotune; default: the one that was best when recorded")
    add(
        "--peer-limit",
        type=int,
        default=360,
        help="the seconds that a peer may compile for (%(default)s)",
    )
    add("--folder", type=Path, help="keep prepared workloads here, and reuse them")
    add("--driver", type=Path, default=ours.BUILT_DRIVER)
    add("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) * 3 // 4))
    add("--log", type=Path, help="append the driver's output, with its tables of kernels, to this file")
    arguments = parser.parse_args()
    arguments.workloads = list(
        dict.fromkeys(arguments.workloads or (CPU_WORKLOADS if arguments.cpu else RECORDED))
    )
    if unknown := [name for name in arguments.workloads if name not in RECORDED]:
        parser.error(f"there is no workload {unknown[0]}: choose from {', '.join(RECORDED)}")
    if not arguments.driver.is_file():
        parser.error(f"{arguments.driver} does not exist: run scripts/setup")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        rows = compare(arguments, arguments.folder or Path(scratch))
    if ratios := [row["ratio"] for row in rows.values()]:
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean of {len(ratios)} ratios: {mean:.3f}; the lowest is {min(ratios):.3f}")
    if failed := len(arguments.workloads) - len(rows):
        sys.exit(f"{failed} of {len(arguments.workloads)} workloads failed")


if __name__ == "__main__":
    main()
