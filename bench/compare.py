#!/usr/bin/env python3
"""Prepares, checks and times workloads on both sides, then prints the ratios and their geometric mean.

On the GPU the peer is the best PyTorch in fp16; on the CPU it is ONNX Runtime in fp32, with OpenVINO beside
it if that is installed. A ratio is the peer's time over ours. It exits with 1 if a workload fails.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cpu_peers
import ours

HERE = Path(__file__).resolve().parent
RECORDED = json.loads((HERE / "recorded.json").read_text())["workloads"]
H100_LIMITS = ["--peak-tflops", "653", "--peak-gbs", "3070"]  # Those of the floor.
CPU_WORKLOADS = ["resnet50-b1", "bert-base-b1"]
CPU_ROUNDS, CPU_RUNS = 3, 20
COLUMNS = {
    "ours_ms": ("ours, ms", ".3f"),
    "peer_ms": ("peer, ms", ".3f"),
    "ratio": ("ratio", ".2f"),
    "error": ("error", ".1e"),
    "kernels": ("kernels", ".0f"),
    "cold_s": ("cold, s", ".2f"),
    "warm_s": ("warm, s", ".2f"),
}
GPU_COLUMNS = COLUMNS | {"floor_share": ("of floor", ".0%"), "memory_mib": ("GPU MiB", ".0f")}
CPU_COLUMNS = COLUMNS | {"openvino_ms": ("OpenVINO", ".3f")}

Row = dict[str, float]
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> list[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(function, items))


def run_script(name: str, *arguments: str) -> str | None:
    """Its output; or None, after saying why it failed."""
    done = subprocess.run([sys.executable, HERE / name, *arguments], capture_output=True, text=True)
    if done.returncode == 0:
        return done.stdout
    print(f"{name} {' '.join(arguments)} failed: {done.stderr[-500:]}", file=sys.stderr, flush=True)
    return None


def is_prepared(folder: Path) -> bool:
    return (folder / "test_data_set_0" / "output_0.pb").exists()


def prepare(folder: Path, name: str) -> None:
    if not is_prepared(folder / name):
        run_script("prepare.py", str(folder), name)


def time_pytorch(names: list[str], modes: list[str], jobs: int) -> dict[str, float]:
    """The best time of each workload. The copies compile at once, and take turns to be timed."""
    tasks = [(mode, name) for mode in modes for name in names]
    best: dict[str, float] = {}
    for output in in_parallel(lambda task: run_script("peers.py", *task), tasks, jobs):
        if output is not None:
            row = json.loads(output.splitlines()[-1])
            print(json.dumps(row), file=sys.stderr, flush=True)
            best[row["workload"]] = min(
                row["plain_ms"], row["graph_ms"], best.get(row["workload"], float("inf"))
            )
    return best


def measure_on_cpu(driver: ours.Driver) -> Row:
    """The sides take turns, so that all meet the same noise; each keeps its best round."""
    row = ours.check(driver)
    for _ in range(CPU_ROUNDS):
        times = ours.time(driver, CPU_RUNS) | cpu_peers.time_all(driver.folder, CPU_RUNS)
        row |= {key: min(value, row.get(key, value)) for key, value in times.items()}
    return row


def measure_on_gpu(driver: ours.Driver, peer_ms: float | None) -> Row:
    if peer_ms is None:
        raise RuntimeError("PyTorch could not be timed")
    row = ours.check(driver)
    with ours.watch_device_memory(row):
        row |= ours.time(driver, max(20, round(1000 / peer_ms)), *H100_LIMITS)
    return row | {
        "peer_ms": peer_ms,
        "floor_share": RECORDED[driver.folder.name]["floor_ms"] / row["ours_ms"],
    }


def measure(arguments: argparse.Namespace, folder: Path, peer_ms: float | None) -> Row:
    if not is_prepared(folder):
        raise RuntimeError("it could not be prepared")
    flags = ["--cpu"] if arguments.cpu else ["--gpu", "--fp16"]
    with tempfile.TemporaryDirectory() as cache:
        driver = ours.Driver(arguments.driver, folder, flags, Path(cache), arguments.log)
        row = measure_on_cpu(driver) if arguments.cpu else measure_on_gpu(driver, peer_ms)
    return row | {"ratio": row["peer_ms"] / row["ours_ms"]}


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"| {name:<21} | " + " | ".join(f"{cell:>8}" for cell in cells) + " |", flush=True)


def waves(names: list[str]) -> list[list[str]]:
    """The workloads that are prepared together. Each Llama fills half the GPU's memory, so it goes alone."""
    together = [name for name in names if not name.startswith("llama")]
    return ([together] if together else []) + [[name] for name in names if name not in together]


def compare(arguments: argparse.Namespace, folder: Path) -> dict[str, Row]:
    rows = {}
    columns = CPU_COLUMNS if arguments.cpu else GPU_COLUMNS
    print_row("workload", (heading for heading, _ in columns.values()))
    print_row("-" * 21, ["-------:"] * len(columns))
    for wave in waves(arguments.workloads):
        in_parallel(lambda name: prepare(folder, name), wave, arguments.jobs)
        if arguments.cpu or arguments.recorded:
            peers = {name: RECORDED[name]["best_ms"] for name in wave}
        else:
            peers = time_pytorch(wave, arguments.modes.split(","), arguments.jobs)
        for name in wave:
            try:
                row = rows[name] = measure(arguments, folder / name, peers.get(name))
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
    add("--modes", default="eager,compile,autotune", help="PyTorch's modes to time (%(default)s)")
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
