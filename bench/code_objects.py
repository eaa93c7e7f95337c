#!/usr/bin/env python3
"""Compiles the workloads for AMD's GPUs in fp16, with no GPU, and inspects the code objects.

The exit status is 1 if a compile fails or needs 2 GiB, or if a kernel has a fault: see Kernel.faults.
Each compile is cold, unless --cache names a folder for kernels. It needs the tools of scripts/setup-rocm.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ours
from prepare import GRAPHS, prepare_blank

ARCHITECTURES = ["gfx90a", "gfx942", "gfx1100", "gfx1201"]
LIMIT_MIB = 2048
SHARED_LIMIT = 64 * 1024
# As KernelSet names those from tiled.cuh, for products and for attention.
MATRIX_KERNEL = re.compile(r"_(tile\d+x\d+|tiles)_[0-9a-f]+$")


@dataclass(frozen=True)
class Kernel:
    name: str
    source: str
    spills: int
    """Vector registers that go to memory. Scalar ones go to lanes of vector registers, and not to memory."""
    scalar_spills: int
    scratch_bytes: int
    shared_bytes: int
    matrix_instructions: int

    @property
    def is_tiled(self) -> bool:
        return MATRIX_KERNEL.search(self.name) is not None

    def faults(self) -> list[str]:
        # RDNA has no matrix instruction for fp32.
        wants_matrix_cores = self.is_tiled and not re.search(r"Scalar(Sums|Products)", self.source)
        found = {
            f"spills {self.spills} registers": self.spills > 0,
            f"spills {self.scalar_spills} scalar registers": self.is_tiled and self.scalar_spills > 0,
            f"keeps {self.scratch_bytes} bytes a thread in memory": self.is_tiled and self.scratch_bytes > 0,
            f"declares {self.shared_bytes} bytes of shared memory": self.shared_bytes > SHARED_LIMIT,
            "has no matrix instruction": wants_matrix_cores and self.matrix_instructions == 0,
        }
        return [f"{self.name} {fault}" for fault, is_present in found.items() if is_present]


def llvm_tool(name: str) -> str | None:
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    folders = [ours.BUILT_DRIVER.parents[1] / "rocm" / "bin", rocm / "llvm" / "bin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def kernels_in(code_object: Path) -> list[Kernel]:
    """Reads a file that --dump-kernels wrote, and the sources beside it."""

    def output(tool: str, flag: str) -> str:
        return subprocess.check_output([llvm_tool(tool) or tool, flag, code_object], text=True)

    parts = re.split(r"^[0-9a-f]+ <(\w+)>:$", output("llvm-objdump", "-d"), flags=re.MULTILINE)
    listings = dict(zip(parts[1::2], parts[2::2], strict=True))
    kernels = []
    for entry in re.split(r"^  - ", output("llvm-readelf", "--notes"), flags=re.MULTILINE)[1:]:
        fields = dict(re.findall(r"^    \.(\w+): +(\S+)$", entry, flags=re.MULTILINE))
        source = code_object.with_name(f"{fields.get('name')}.hip")
        # A cached code object may hold other programs' kernels too.
        if source.exists():
            numbers = (
                "vgpr_spill_count",
                "sgpr_spill_count",
                "private_segment_fixed_size",
                "group_segment_fixed_size",
            )
            spills, scalar_spills, scratch, shared = (int(fields[key]) for key in numbers)
            count = len(re.findall(r"\bv_(mfma|wmma)_", listings[fields["name"]]))
            kernels.append(
                Kernel(fields["name"], source.read_text(), spills, scalar_spills, scratch, shared, count)
            )
    return kernels


def dumped_kernels(folder: Path) -> list[Kernel]:
    kernels = {kernel.name: kernel for path in folder.glob("*.hsaco") for kernel in kernels_in(path)}
    assert set(kernels) == {path.stem for path in folder.glob("*.hip")}, "a source has no code"
    return list(kernels.values())


def check(driver: Path, graph: str, architecture: str, cache: Path | None) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare_blank(graph, folder)
        line = [
            driver,
            "compile",
            folder,
            "--gpu",
            "--arch",
            architecture,
            "--fp16",
            "--dump-kernels",
            folder,
        ]
        process = subprocess.Popen(line, env=ours.with_caches_in(cache or folder), stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode != 0:
            sys.exit(f"{graph} did not compile for {architecture}")
        kernels = dumped_kernels(folder)
    on_cores = sum(kernel.matrix_instructions > 0 for kernel in kernels)
    shared = max(kernel.shared_bytes for kernel in kernels)
    print(
        f"| {graph} | {architecture} | {len(kernels)} | {on_cores} | {shared / 1024:.1f} "
        f"| {usage.ru_maxrss / 1024:.0f} | {usage.ru_utime + usage.ru_stime:.0f} |",
        flush=True,
    )
    faults = [f"{graph} for {architecture}: {fault}" for kernel in kernels for fault in kernel.faults()]
    print("".join(f"{fault}\n" for fault in faults), end="", file=sys.stderr)
    return not faults and usage.ru_maxrss / 1024 < LIMIT_MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # Workloads that differ only in their sizes share a graph, and so its kernels.
    parser.add_argument("graphs", nargs="*", default=sorted(path.stem for path in GRAPHS.glob("*.onnx")))
    parser.add_argument("--arch", action="append", help=f"by default, each of {', '.join(ARCHITECTURES)}")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--driver", type=Path, default=ours.BUILT_DRIVER)
    arguments = parser.parse_args()
    print("| graph | for | kernels | on matrix cores | most shared KiB | peak MiB | processor seconds |")
    print("|---|---|---:|---:|---:|---:|---:|")
    results = [
        check(arguments.driver, graph, architecture, arguments.cache)
        for architecture in arguments.arch or ARCHITECTURES
        for graph in arguments.graphs
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
