"""The Python package, as a user meets it."""

import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from support import CASES, OVERFLOWS, compiled, driver_output, model_from_text, run, write_case

import graphkiln
import graphkiln.backend
from graphkiln import InvalidInputError

ADD = model_from_text("add (float[batch, 3] x, float[batch, 3] y) => (float[batch, 3] z) { z = Add(x, y) }")
LOOKUP = model_from_text("""
    lookup (int64[batch, length] ids, int64[batch, length] mask) => (float[batch, length] y) {
        table = Constant<value = float[5] {10, 11, 12, 13, 14}>()
        rows = Gather(table, ids)
        keep = Cast<to = 1>(mask)
        y = Mul(rows, keep)
    }""")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(model, **options):
    return graphkiln.parse_onnx_buffer(model.SerializeToString(), **options)


def test_a_program_describes_itself(tmp_path):
    program = graphkiln.parse_onnx(write_case(tmp_path, ADD) / "model.onnx", map_input_dims={"x": [4, 3]})
    fixed = graphkiln.shape(type="float", lens=[4, 3])
    assert program.get_parameter_shapes() == {"x": fixed, "y": fixed}
    assert (program.get_output_names(), program.get_output_shapes()) == (["z"], [fixed])
    assert "-> float_type, {4, 3}, {3, 1}" in str(program)
    assert not program.is_compiled()
    program.compile(graphkiln.get_target("cpu"))
    assert program.is_compiled()
    assert program.get_compile_report().kernels == 1


def test_open_dimensions_stay_open_unless_pinned():
    dimension = graphkiln.shape.dynamic_dimension
    hinted = parse(ADD, map_dyn_input_dims={"x": [dimension(1, 16, {8}), dimension(3, 3)]})
    shape = hinted.get_parameter_shapes()["y"]
    assert (shape.dynamic(), shape.lens()) == (True, [8, 3])
    assert [d.is_fixed() for d in shape.dyn_dims()] == [False, True]
    for options in ({"default_dim_value": 7}, {"dim_params": {"batch": dimension(7, 7)}}):
        assert parse(ADD, **options).get_parameter_shapes()["x"] == graphkiln.shape(lens=[7, 3])


def test_a_range_gives_a_named_dimension_its_typical_size():
    typical = graphkiln.shape.dynamic_dimension(1, 16, {8})
    for options in ({"dim_params": {"batch": typical}}, {"map_dyn_input_dims": {"x": [typical, 3]}}):
        shape = parse(ADD, **options).get_parameter_shapes()["y"]
        assert (shape.dynamic(), shape.lens()) == (True, [8, 3])
    with pytest.raises(InvalidInputError, match="batsh"):
        parse(ADD, dim_params={"batsh": typical})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphkiln.parse_onnx_buffer("model.onnx"), "use parse_onnx"),
        (lambda: graphkiln.generate_argument([2, 3]), "expected shape"),
        (lambda: graphkiln.from_gpu(X), "expected argument"),
        (lambda: graphkiln.quantize_fp16(parse(ADD), ["dott"]), 'no operator "dott"'),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(InvalidInputError, match=message):
        call()


def test_needless_options_are_ignored_but_misspelt_ones_are_not():
    looping = CASES / "loop_int64max_nested_if" / "model.onnx"
    loops = {"max_loop_iterations": 3, "limit_max_iterations": 3}
    assert graphkiln.parse_onnx(looping, **loops) == graphkiln.parse_onnx(looping)
    assert parse(ADD, print_program_on_error=True, use_debug_symbols=True) == parse(ADD)
    with pytest.raises(TypeError, match="map_input_dim"):
        parse(ADD, map_input_dim={})


@pytest.mark.parametrize(
    "x",
    [
        X,
        np.asfortranarray(X),
        X.astype(">f4"),
        np.repeat(X, 2, 1)[:, ::2],
        graphkiln.argument(X),
        memoryview(X),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
    ],
    ids=["dense", "fortran", "big-endian", "strided", "argument", "buffer", "unaligned"],
)
def test_inputs_may_have_any_layout(x, target):
    np.testing.assert_array_equal(run(compiled(ADD, target), {"y": X, "x": x})[0], 2 * X, strict=True)


def test_scalars_and_empty_arrays_keep_their_shape(target):
    negate = model_from_text("negate (float x) => (float y) { y = Neg(x) }")
    np.testing.assert_array_equal(
        run(compiled(negate, target), {"x": np.float32(2)})[0], np.float32(-2), strict=True
    )
    assert run(compiled(ADD, target), {"x": X[:0], "y": X[:0]})[0].shape == (0, 3)


def test_results_outlive_their_program_and_alias_nothing(target):
    program = compiled(model_from_text("same (float[2, 3] x) => (float[2, 3] y) { y = Identity(x) }"), target)
    x = X.copy()
    first = np.asarray(program.run({"x": x})[0])
    x += 1
    program.run({"x": x})
    del program
    gc.collect()
    np.testing.assert_array_equal(first, X)


def test_threads_share_a_program(target):
    program = compiled(ADD, target)

    def is_right(batch):
        x = np.full((batch % 13, 3), batch, np.float32)
        return np.array_equal(run(program, {"x": x, "y": x})[0], 2 * x)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(200)))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X}, r"input .y. is missing: expected float_type, \{batch, 3\}"),
        ({"x": X, "y": X, "w": X}, r"no input .w.: the model takes .x., .y."),
        (
            {"x": X, "y": X.astype(float)},
            r"input .y. .*float_type.*but .* double_type",
        ),
        ({"x": X[0], "y": X}, r"input .x. .*\{batch, 3\}.*but .* float_type, \{3\}"),
        ({"x": X, "y": X[:1]}, r"input .y. .*batch = 2.*\{1, 3\}"),
        ({"x": X, "y": "text"}, r"input .y.: expected an array of numbers"),
        ({"x": X, "y": None}, r"input .y.: expected an array of numbers"),
        ({"x": X, 1: X}, r"expected a name"),
        ([X, X], r"expected a dict"),
    ],
)
def test_bad_inputs_are_explained_and_harmless(inputs, message, target):
    program = compiled(ADD, target)
    with pytest.raises(InvalidInputError, match=message):
        program.run(inputs)
    assert program.run({"x": X, "y": X})[0].tolist() == [0, 2, 4, 6, 8, 10]


def test_an_index_out_of_range_fails_that_run_alone(target):
    program = compiled(LOOKUP, target)
    mask = np.ones((1, 2), np.int64)
    with pytest.raises(InvalidInputError, match="range"):
        program.run({"ids": np.array([[0, 1 << 40]]), "mask": mask})
    assert program.run({"ids": np.array([[0, -1]]), "mask": mask})[0].tolist() == [10, 14]


def test_errors_can_be_told_apart(tmp_path):
    with pytest.raises(graphkiln.FileError, match="absent"):
        graphkiln.parse_onnx(tmp_path / "absent.onnx")
    with pytest.raises(graphkiln.InvalidModelError):
        graphkiln.parse_onnx_buffer(ADD.SerializeToString()[:30])
    with pytest.raises(graphkiln.UnsupportedError, match="Glaze"):
        parse(model_from_text("g (float[1] x) => (float[1] y) { y = Glaze(x) }"))
    with pytest.raises(InvalidInputError, match="choose gpu, cpu or ref"):
        graphkiln.get_target("tpu")
    with pytest.raises(InvalidInputError, match="size of 0 or more"):
        parse(ADD, map_input_dims={"x": [-1, 3]})
    with pytest.raises(InvalidInputError, match="not compiled"):
        parse(ADD).run({"x": X, "y": X})
    with pytest.raises(InvalidInputError, match="quantize it first"):
        graphkiln.quantize_fp16(compiled(ADD, "cpu"))


def test_quantizing_asks_for_a_program():
    with pytest.raises(InvalidInputError, match="expected a program"):
        graphkiln.quantize_fp16("model.onnx")


def test_the_backend_takes_a_numbered_device():
    (z,) = graphkiln.backend.prepare(ADD, "CPU:0").run([X, X])
    np.testing.assert_array_equal(z, X + X)


def test_generated_inputs_suit_the_model():
    program = compiled(LOOKUP, "cpu", map_input_dims={"ids": [4, 50]})
    inputs = program.generate_inputs()
    assert set(inputs["ids"].tolist()) == {0, 1, 2, 3, 4}
    assert set(inputs["mask"].tolist()) == {1}
    assert inputs == program.generate_inputs() != program.generate_inputs(seed=1)
    by_shape = {
        name: graphkiln.generate_argument(shape) for name, shape in program.get_parameter_shapes().items()
    }
    assert program.run(by_shape)[0].get_shape().lens() == [4, 50]


def test_an_overflow_in_fp16_warns_once():
    program = compiled(OVERFLOWS, "cpu", fp16=True)
    with pytest.warns(RuntimeWarning, match="output 'y' holds NaN or infinity") as caught:
        for value in (1, 100, 100):
            program.run({"x": np.full((4, 64), value, np.float32)})
    assert len(caught) == 1


def test_samples_keep_an_overflowing_tensor_wide_with_a_warning():
    program = parse(OVERFLOWS)
    inputs = {"x": np.full((4, 64), 100, np.float32)}
    graphkiln.quantize_fp16(program, samples=[inputs])
    with pytest.warns(graphkiln.CompileWarning):
        program.compile(graphkiln.get_target("cpu"))
    np.testing.assert_allclose(
        run(program, inputs)[0], np.full((4, 64), 64 * 64 * 100 * 60 * 0.001), rtol=1e-2
    )


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, ml_dtypes.int4]
)
def test_arguments_round_trip(dtype):
    array = X.astype(dtype)
    argument = graphkiln.argument(array)
    assert argument.data_ptr() == array.ctypes.data
    assert argument.get_shape().bytes() == array.nbytes
    np.testing.assert_array_equal(np.array(argument), array, strict=True)
    assert pickle.loads(pickle.dumps(argument)) == argument


def test_arguments_are_made_from_shapes():
    shape = graphkiln.shape(type="int32", lens=[2, 2])
    assert graphkiln.fill_argument(shape, 3) == graphkiln.create_argument(shape, [3, 3, 3, 3])
    with pytest.raises(InvalidInputError, match="expected 4 values"):
        graphkiln.create_argument(shape, [1])

    transposed = graphkiln.shape(lens=[2, 3], strides=[1, 2])
    assert (transposed.transposed(), transposed.packed(), transposed.standard()) == (True, True, False)
    borrowed = graphkiln.argument_from_pointer(transposed, X.ctypes.data)
    assert borrowed.tolist() == [0, 2, 4, 1, 3, 5]
    assert compiled(ADD, "cpu").run({"x": borrowed, "y": 0 * X})[0].tolist() == [0, 2, 4, 1, 3, 5]


def test_device_buffers(gpu):
    program = parse(ADD)
    program.compile(gpu, offload_copy=False)
    assert program.get_parameter_names() == ["x", "y", "main:#output_0"]
    x = graphkiln.to_gpu(X)
    (double,) = program.run({"x": x, "y": X})
    assert double.on_device()

    room = graphkiln.allocate_gpu(graphkiln.shape(lens=[8, 3]))
    (triple,) = program.run({"x": x, "y": double, "main:#output_0": room})
    graphkiln.gpu_sync()
    assert triple.data_ptr() == room.data_ptr()
    np.testing.assert_array_equal(np.array(graphkiln.from_gpu(triple)), 3 * X)
    np.testing.assert_array_equal(np.array(double), 2 * X)
    with pytest.raises(InvalidInputError, match="room for"):
        program.run({"x": x, "y": x, "main:#output_0": graphkiln.allocate_gpu(graphkiln.shape(lens=[1]))})


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_a_cache_that_is_fed_back_grows_in_place_and_held_results_never_change(target):
    path = CASES / "kv_cache_empty_past" / "model.onnx"
    reference, program = compiled(path, "ref"), graphkiln.parse_onnx(path)
    program.compile(graphkiln.get_target(target), offload_copy=False)
    random = np.random.default_rng(0)

    def step(keys, values):
        inputs = {"x": random.standard_normal((2, 1, 16), np.float32), "past.key": keys, "past.value": values}
        results = program.run(inputs)
        for got, want in zip(results, run(reference, inputs), strict=True):
            np.testing.assert_allclose(np.array(got), want, rtol=1e-3, atol=1e-4)
        return results[1:]

    history = [[np.zeros((2, 2, 0, 8), np.float32)] * 2]
    for _ in range(6):
        history.append(step(*history[-1]))
    assert len({keys.data_ptr() for keys, _ in history[2:]}) == 1
    newest = np.array(history[-1][0])
    step(*history[3])
    np.testing.assert_array_equal(np.array(history[-1][0]), newest)


def test_an_absent_gpu_is_explained(no_gpu):
    with pytest.raises(graphkiln.UnavailableError, match="cannot run here"):
        graphkiln.to_gpu(X)


def test_importing_starts_no_thread_and_a_child_can_run(tmp_path):
    script = """
import os, sys
import graphkiln
assert len(os.listdir("/proc/self/task")) == 1
assert not any(name in open("/proc/self/maps").read() for name in ("libcuda", "libdnnl"))
if os.fork() == 0:
    program = graphkiln.parse_onnx(sys.argv[1], 100000)
    program.compile(graphkiln.get_target("cpu"))
    ones = graphkiln.fill_argument(program.get_parameter_shapes()["x"], 1)
    os._exit(int(set(program.run({"x": ones, "y": ones})[0].tolist()) != {2}))
assert os.wait()[1] == 0
"""
    subprocess.run(
        [sys.executable, "-c", script, write_case(tmp_path, ADD) / "model.onnx"], check=True, timeout=60
    )


def test_the_package_and_the_driver_agree():
    assert driver_output("--version") == f"graphkiln {graphkiln.__version__}\n"
    assert driver_output("onnx", "--list").split() == graphkiln.get_onnx_operators()


def test_an_argument_has_the_buffer_protocol():
    array = np.arange(6, dtype=np.int16).reshape(2, 3)
    view = memoryview(graphkiln.argument(array))
    assert (view.format, view.tolist()) == ("h", array.tolist())
    view[1, 2] = 9
    assert array[1, 2] == 9
    assert graphkiln.argument(view) == graphkiln.argument(array)
    with pytest.raises(ValueError, match="buffer"):
        memoryview(graphkiln.generate_argument(graphkiln.shape("bf16", [2])))


def test_shapes_describe_their_layout():
    turned = graphkiln.shape(type="int64_t", lens=[2, 3, 4], permutation=[0, 2, 1])
    assert (turned.type(), turned.type_string()) == (graphkiln.shape.type_t.int64_type, "int64_type")
    assert (turned.strides(), turned.ndim(), turned.elements()) == ([12, 1, 3], 3, 24)
    assert (turned.bytes(), turned.type_size()) == (192, 8)
    repeated, scalar = graphkiln.shape(lens=[2, 3], strides=[0, 1]), graphkiln.shape(lens=[1], strides=[0])
    for question, answers in {
        "packed": [True, False, True],
        "transposed": [True, False, False],
        "broadcasted": [False, True, False],
        "standard": [False, False, True],
        "scalar": [False, False, True],
        "dynamic": [False, False, False],
    }.items():
        assert [getattr(s, question)() for s in (turned, repeated, scalar)] == answers, question


def test_ranges_give_typical_sizes_and_open_what_the_model_fixes():
    dimension = graphkiln.shape.dynamic_dimension
    assert parse(ADD, default_dyn_dim_value=dimension(1, 16, {8})).get_output_shapes()[0].lens() == [8, 3]
    assert not parse(ADD, default_dyn_dim_value=dimension(2, 2)).get_output_shapes()[0].dynamic()
    fixed = model_from_text("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }")
    program = compiled(fixed, "cpu", map_dyn_input_dims={"x": [dimension(1, 4), dimension(3, 3)]})
    assert run(program, {"x": np.ones((4, 3), np.float32)})[0].shape == (4, 3)


def test_a_model_in_memory_finds_its_side_files():
    path = CASES / "external_data_side_files" / "model.onnx"
    in_memory = graphkiln.parse_onnx_buffer(path.read_bytes(), external_data_path=path.parent)
    assert in_memory == graphkiln.parse_onnx(path)


def test_bf16_and_the_compile_options_keep_the_results(target):
    program = parse(OVERFLOWS)
    graphkiln.quantize_bf16(program)
    assert "bf16_type" in str(program)
    program.compile(graphkiln.get_target(target), fast_math=False, exhaustive_tune=True)
    (y,) = run(program, {"x": np.full((4, 64), 100, np.float32)})
    np.testing.assert_allclose(y, 100 * 64 * 60 * 64 * 0.001, rtol=1e-2)


def test_host_buffers_serve_a_program_without_offload_copy(target):
    program = parse(ADD)
    program.compile(graphkiln.get_target(target), offload_copy=False)
    x, room = graphkiln.to_gpu(X, host=True), graphkiln.allocate_gpu(graphkiln.shape(lens=[2, 3]), host=True)
    program.run({"x": x, "y": x, "main:#output_0": room})
    np.testing.assert_array_equal(room, 2 * X)
