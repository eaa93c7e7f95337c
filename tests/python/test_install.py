"""An installed copy, as C and C++ programs build against it."""

import re
import subprocess

import classify
import onnx
import pytest
from support import CASES, ROOT, driver_output, model_from_text, oracle, write_case


def shell(*line) -> str:
    return subprocess.check_output(line, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


def build(source, folder, prefix):
    shell("cmake", "-G", "Ninja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", folder, "--parallel", "2")
    return folder


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory):
    return build(ROOT / "examples", tmp_path_factory.mktemp("examples"), prefix)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = """g (float[batch, 3] x) => (float[batch, 2] y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
        product = MatMul(x, w)
        y = Relu(product)
    }"""
    return write_case(tmp_path_factory.mktemp("case"), model_from_text(text)) / "model.onnx"


def test_example_of_dynamic_batch(examples, model, target):
    assert "batch 4: the first output has 8 elements" in shell(examples / "dynamic_batch", model, target)


@pytest.mark.parametrize("format", ["msgpack", "json"])
def test_example_of_parse_save_load(examples, model, target, format, tmp_path):
    output = shell(examples / "parse_save_load", model, tmp_path / "saved.mxr", target, format)
    assert output == "the loaded program is ready to run\nits results are the same\n"


def test_example_of_a_trace_callback(examples, model, target):
    *steps, verdict = shell(examples / "trace_callback", model, target).splitlines()
    assert steps and all(step.startswith("@") for step in steps)
    assert verdict == "the first NaN: none"


def test_example_of_a_custom_operator(examples, target):
    assert shell(examples / "custom_operator", target) == "0 0 5 \n21 12 5 0 0 \n"


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_example_of_resnet50_in_the_callers_buffers(examples, target, tmp_path):
    model, image = classify.pretrained_resnet50(), classify.to_input(classify.sample_photograph())
    onnx.save(model, tmp_path / "resnet50.onnx")
    image.tofile(tmp_path / "pixels")
    output = shell(examples / "resnet50", tmp_path / "resnet50.onnx", tmp_path / "pixels", target)
    logits = oracle(model).run(None, {"image": image})[0][0]
    best = re.findall(r"class (\d+): (.+)", output)
    assert (len(best), int(best[0][0])) == (5, logits.argmax())
    assert [float(logit) for _, logit in best] == pytest.approx([logits[int(i)] for i, _ in best], abs=0.05)


LOOP = CASES / "loop_int64max_nested_if" / "model.onnx"
COMPARE_WITH_PARSED = "int main(int, char** argv) { return make_program() != migraphx::parse_onnx(argv[1]); }"


@pytest.fixture(scope="module")
def for_migraphx(prefix, tmp_path_factory):
    """Programs that name only MIGraphX, in their sources and in their build."""
    folder, sources = tmp_path_factory.mktemp("migraphx"), ROOT / "tests" / "compatibility"
    (folder / "written.cpp").write_text(driver_output("read", LOOP, "--cpp") + COMPARE_WITH_PARSED)
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app C CXX)
        set(CMAKE_C_STANDARD 99)
        set(CMAKE_CXX_STANDARD 14)
        set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
        add_compile_options(-Wall -Wpedantic -Werror)
        find_package(migraphx REQUIRED)
        link_libraries(migraphx::c)
        add_executable(every_function "{sources}/every_function.c")
        add_executable(written written.cpp)
        add_executable(idioms "{sources}/idioms.cpp")""")
    return build(folder, folder / "build", prefix)


def tensorflow_relu() -> bytes:
    """A GraphDef of y = Relu(x), for floats of any shape."""

    def field(number: int, *parts: bytes) -> bytes:
        return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)

    of_floats = field(5, field(1, b"dtype"), field(2, b"\x30\x01"))
    x = field(1, field(1, b"x"), field(2, b"Placeholder"), of_floats)
    return x + field(1, field(1, b"y"), field(2, b"Relu"), field(3, b"x"))


def test_a_c_program_for_migraphx_calls_all_167_functions(for_migraphx, model, tmp_path):
    needed = shell("nm", "--undefined-only", "--format=just-symbols", for_migraphx / "every_function").split()
    assert sum(name.startswith("graphkiln_") for name in needed) == 167
    (tmp_path / "relu.pb").write_bytes(tensorflow_relu())
    output = shell(for_migraphx / "every_function", model, tmp_path / "relu.pb", tmp_path)
    assert "= reduce_sum[axes={1}](" in output
    assert "@param:unattached" in output


def test_a_cpp_program_for_migraphx_compiles_unchanged(for_migraphx):
    assert shell(for_migraphx / "idioms") == "0 1 -1 0 "


def test_the_cpp_that_the_driver_writes_builds_the_same_program(for_migraphx):
    assert subprocess.run([for_migraphx / "written", LOOP]).returncode == 0


def test_the_library_exports_only_its_interface_and_needs_only_the_system(prefix):
    (library,) = prefix.rglob("libgraphkiln.so")
    exported = shell("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert [name for name in exported if not name.startswith("graphkiln_")] == []
    system = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libdl.", "libpthread.", "ld-linux")
    for binary in (library, prefix / "bin" / "graphkiln"):
        needed = [line.split()[1] for line in shell("objdump", "-p", binary).splitlines() if "NEEDED" in line]
        assert [name for name in needed if not name.startswith(system)] == []
