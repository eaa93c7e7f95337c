#!/usr/bin/env python3
"""Compiles full-size graphs for Hopper in fp16, cold and with no GPU, and prints the peak resident memory.

The exit status is 1 if a compile fails or needs 2 GiB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ours
from prepare import prepare_blank

LIMIT_MIB = 2048


def peak_mib(driver: Path, workload: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        prepare_blank(workload, Path(folder))
        line = [driver, "compile", folder, "--gpu", "--arch", "sm_90a", "--fp16"]
        process = subprocess.Popen(line, env=ours.with_caches_in(Path(folder)), stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode != 0:
        sys.exit(f"{workload} did not compile")
    print(
        f"| {workload} | {usage.ru_maxrss / 1024:.0f} | {usage.ru_utime + usage.ru_stime:.1f} |", flush=True
    )
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["sd21-unet", "sdxl-unet", "llama2-7b-decode"])
    parser.add_argument("--driver", type=Path, default=ours.BUILT_DRIVER)
    arguments = parser.parse_args()
    print("| workload | peak MiB | processor seconds |\n|---|---:|---:|")
    sys.exit(max(peak_mib(arguments.driver, workload) for workload in arguments.workloads) >= LIMIT_MIB)


if __name__ == "__main__":
    main()
