"""Checks and times graphkiln on a prepared workload, through its command line."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BUILT_DRIVER = Path(__file__).resolve().parent.parent / "build" / "bin" / "graphkiln"
LIMIT_S = 300


def with_caches_in(folder: Path) -> dict[str, str]:
    """An environment whose kernel caches, ours and NVIDIA's, are there."""
    return os.environ | {
        "GRAPHKILN_CACHE": str(folder / "graphkiln"),
        "CUDA_CACHE_PATH": str(folder / "cuda"),
    }


@dataclass
class Driver:
    """Runs commands on one workload, with a kernel cache that starts empty."""

    program: Path
    folder: Path
    flags: list[str]
    cache: Path
    log: Path | None

    def __call__(self, command: str, *flags: str) -> str:
        line = [str(self.program), command, str(self.folder), *self.flags, *flags]
        try:
            done = subprocess.run(
                line, env=with_caches_in(self.cache), capture_output=True, text=True, timeout=LIMIT_S
            )
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"{command} took over {LIMIT_S} s") from None
        if self.log:
            with self.log.open("a") as log:
                log.write(f"$ {' '.join(line)}\n{done.stdout}{done.stderr}\n")
        if done.returncode != 0:
            last_lines = (done.stdout + done.stderr).splitlines()[-4:]
            raise RuntimeError(f"{command} ended with {done.returncode}: " + " | ".join(last_lines))
        return done.stdout


def figure(label: str, output: str) -> float:
    match = re.search(rf"{label} ([-+.\deE]+)", output)
    if not match:
        raise RuntimeError(f"the driver printed no {label!r}")
    return float(match[1])


def check(driver: Driver) -> dict[str, float]:
    """The error, and the time from file to first result, less opening the device and loading weights."""
    output = driver("verify")
    return {
        "error": figure("relative RMS error", output),
        "cold_s": figure("Compile time:", output) + figure("ran in", output) / 1e3,
        "kernels": figure("Kernels:", output),
    }


def time(driver: Driver, iterations: int, *perf_flags: str) -> dict[str, float]:
    """The table of kernels is asked for only if there is a log to keep it."""
    output = driver(
        "perf" if driver.log else "time", "-n", str(iterations), *(perf_flags if driver.log else ())
    )
    return {
        "ours_ms": figure("Total time:", output),
        "warm_s": figure("Compile time:", output) + figure("First run:", output) / 1e3,
    }


@contextmanager
def watch_device_memory(row: dict[str, float]) -> Iterator[None]:
    """Sets row["memory_mib"] to the most that use of the first GPU's memory rose by, its context included."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    before = float(subprocess.check_output(query))
    with tempfile.TemporaryFile("w+") as samples:
        with subprocess.Popen([*query, "--loop-ms=100"], stdout=samples) as sampler:
            try:
                yield
            finally:
                sampler.terminate()
        samples.seek(0)
        row["memory_mib"] = max(map(float, samples.read().split()), default=before) - before
