"""An installed copy, as C and C++ programs build against it."""

import subprocess

import pytest
from support import ROOT, model_from_text, write_case


def shell(*line) -> str:
    return subprocess.check_output(line, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


def test_the_example_builds_with_find_package_and_runs(prefix, tmp_path):
    shell("cmake", "-G", "Ninja", "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", tmp_path)
    model = model_from_text("g (float[batch, 5] x) => (float[batch, 5] y) { y = Relu(x) }")
    output = shell(tmp_path / "dynamic_batch", write_case(tmp_path / "case", model) / "model.onnx")
    assert "batch 4: the first output has 20 elements" in output
    output = shell(tmp_path / "trace_callback", tmp_path / "case" / "model.onnx")
    assert "5 elements, from" in output
    assert "the first NaN: none" in output


def test_a_c_program_for_migraphx_compiles_unchanged(prefix, tmp_path):
    (tmp_path / "main.c").write_text("""
        #include <migraphx/migraphx.h>
        int main(void) {
          migraphx_shape_t shape;
          size_t lengths[] = {2, 3}, bytes = 0;
          migraphx_status status = migraphx_shape_create(&shape, migraphx_shape_half_type, lengths, 2);
          if (status != migraphx_status_success) return 1;
          migraphx_shape_bytes(&bytes, shape);
          migraphx_shape_destroy(shape);
          return bytes != 12;
        }""")
    (library,) = prefix.rglob("libgraphkiln.so")
    flags = ["-std=c99", "-Wall", "-Wpedantic", "-Werror", f"-I{prefix}/include"]
    shell("cc", *flags, tmp_path / "main.c", library, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "main")
    assert subprocess.run([tmp_path / "main"]).returncode == 0


def test_the_library_exports_only_its_interface_and_needs_only_the_system(prefix):
    (library,) = prefix.rglob("libgraphkiln.so")
    exported = shell("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert [name for name in exported if not name.startswith("graphkiln_")] == []
    system = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libdl.", "libpthread.", "ld-linux")
    for binary in (library, prefix / "bin" / "graphkiln"):
        needed = [line.split()[1] for line in shell("objdump", "-p", binary).splitlines() if "NEEDED" in line]
        assert [name for name in needed if not name.startswith(system)] == []
