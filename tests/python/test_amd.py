"""Compiling for AMD's GPUs, which needs none."""

import os
import shutil
import subprocess
from pathlib import Path

import code_objects
import pytest
from prepare import prepare_blank
from support import CASES, DRIVER, ROOT, drive, driver_output

import graphkiln

SMALL = CASES / "matmul_broadcast_dynamic_batch"


@pytest.fixture
def hiprtc():
    done = drive("compile", SMALL, "--arch", "gfx942")
    if "hipRTC is missing" in done.stderr:
        pytest.skip(done.stderr)


@pytest.mark.parametrize(
    ("graph", "architecture"),
    [*(("bert-base", name) for name in code_objects.ARCHITECTURES), ("sd-vae-decoder", "gfx1100")],
)
def test_matrix_kernels_use_the_matrix_cores_and_spill_nothing(hiprtc, tmp_path, graph, architecture):
    if not code_objects.llvm_tool("llvm-objdump"):
        pytest.skip("LLVM's tools are not installed: run scripts/setup-rocm")
    prepare_blank(graph, tmp_path)
    output = driver_output(
        "compile", tmp_path, "--gpu", "--arch", architecture, "--fp16", "--dump-kernels", tmp_path
    )
    assert "Note" not in output
    kernels = code_objects.dumped_kernels(tmp_path)
    assert [fault for kernel in kernels for fault in kernel.faults()] == []
    on_cores = " ".join(
        kernel.name for kernel in kernels if kernel.matrix_instructions and kernel.shared_bytes
    )
    assert "attention" in on_cores
    assert ("matmul" if graph == "bert-base" else "conv") in on_cores


def test_a_saved_program_keeps_its_code_objects(hiprtc, tmp_path, monkeypatch):
    driver_output("compile", SMALL, "--arch", "gfx942:sramecc+:xnack-", "-o", tmp_path / "saved.mxr")
    monkeypatch.setenv("GRAPHKILN_CACHE", str(tmp_path / "empty"))
    program = graphkiln.load(tmp_path / "saved.mxr", target=graphkiln.get_target("gpu", arch="gfx942"))
    assert program.is_compiled()
    assert program.get_compile_report().kernels_compiled == 0


def test_python_compiles_through_hiprtc(hiprtc, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHKILN_CACHE", str(tmp_path))
    program = graphkiln.parse_onnx(SMALL / "model.onnx")
    program.compile(graphkiln.get_target("gpu", arch="gfx1030"))
    assert program.get_compile_report().kernels_compiled > 0


@pytest.mark.parametrize("name", ["gfx9999", "gfx", "mi300"])
def test_an_unknown_architecture_lists_the_known_ones(name):
    done = drive("compile", SMALL, "--arch", name)
    assert done.returncode == 2
    assert name in done.stderr
    assert "gfx942" in done.stderr


def test_an_architecture_too_new_for_hiprtc_is_refused_without_a_crash(hiprtc):
    done = drive("compile", SMALL, "--arch", "gfx950")
    if done.returncode == 0:
        pytest.skip("this ROCm knows gfx950")
    assert done.returncode == 6
    assert "Install a newer ROCm" in done.stderr


def test_a_missing_rocm_is_named_with_its_remedy(tmp_path):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(DRIVER, tmp_path / "bin")
    environment = {"GRAPHKILN_CACHE": str(tmp_path), "GRAPHKILN_GPU_VENDOR": "amd"}
    for arguments, missing in (
        (["compile", SMALL, "--arch", "gfx942"], "hipRTC"),
        (["selftest"], "HIP runtime"),
    ):
        done = subprocess.run([alone, *arguments], env=environment, capture_output=True, text=True)
        if done.returncode == 0:
            pytest.skip("ROCm is installed on this machine")
        assert done.returncode == 6
        assert f"{missing} is missing" in done.stderr
        assert "ROCM_PATH" in done.stderr


def test_the_real_runtime_has_every_function_and_says_that_it_finds_no_gpu():
    rocm = ROOT / "build" / "rocm"
    if Path("/dev/kfd").exists() or not (rocm / "lib" / "libamdhip64.so.6").exists():
        pytest.skip("this needs ROCm's runtime and no AMD GPU")
    # conda-forge's build needs its own, newer libstdc++.
    settings = {"LD_LIBRARY_PATH": str(rocm / "lib"), "GRAPHKILN_GPU_VENDOR": "amd"}
    done = drive("selftest", env=os.environ | settings)
    assert done.returncode == 6
    assert "ROCm found no usable AMD GPU" in done.stderr


def test_an_unknown_vendor_is_refused():
    done = drive("selftest", env=os.environ | {"GRAPHKILN_GPU_VENDOR": "intel"})
    assert done.returncode == 2
    assert "nvidia or amd" in done.stderr


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_the_selftest_passes_and_names_the_device(target):
    report = driver_output("selftest", f"--{target}")
    assert "Device: " in report
    checks = report.count("  ok  ")
    assert checks > 20
    assert f"{checks} of {checks} checks passed" in report
