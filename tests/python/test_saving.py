"""Saved programs: what comes back, and files that are old, foreign, damaged or hostile."""

import copy
import json
import random
import warnings

import numpy as np
import onnx.parser
import pytest
import saved_format
from support import CASES, OVERFLOWS, ROOT, compiled, model_from_text, oracle, run

import graphkiln

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on the host")

SAVED = ROOT / "tests" / "saved"
MODEL = onnx.parser.parse_model((SAVED / "model.txt").read_text())
SMALL = model_from_text("""
    g (float[n, 2] x) => (float[n, 2] y) <float[2] w = {2, 3}> { a = Mul(x, w) y = Softmax(a) }""")


def inputs(batch=2, side=5, flag=True):
    x = np.random.default_rng(side).standard_normal((batch, 2, side, side), np.float32)
    return {"x": x, "picks": np.array([3, 0, -1]), "flag": np.array(flag)}


def assert_runs_as_the_model(program, tolerance=1e-4):
    for given in (inputs(), inputs(1, 8, False)):
        for got, want in zip(run(program, given), oracle(MODEL).run(None, given), strict=True):
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def for_architecture(name):
    try:
        program = graphkiln.parse_onnx_buffer(SMALL.SerializeToString())
        program.compile(graphkiln.get_target("gpu", arch=name))
    except graphkiln.UnavailableError as error:
        pytest.skip(str(error))
    return program


@pytest.mark.parametrize("format", ["msgpack", "json"])
def test_a_compiled_program_loads_ready_to_run(target, format, tmp_path, monkeypatch):
    program = compiled(MODEL, target)
    graphkiln.save(program, tmp_path / "any name", format=format)
    monkeypatch.setenv("GRAPHKILN_CACHE", str(tmp_path / "empty"))
    loaded = graphkiln.load(tmp_path / "any name")
    report = loaded.get_compile_report()
    assert (report.target, report.kernels_compiled) == (target, 0)
    assert (report.notes, report.kernels) == (
        program.get_compile_report().notes,
        program.get_compile_report().kernels,
    )
    assert loaded.get_parameter_shapes() == program.get_parameter_shapes()
    assert_runs_as_the_model(loaded)
    assert graphkiln.save_buffer(loaded, format) == (tmp_path / "any name").read_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["any name"]


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_a_graph_comes_back_as_it_was(case):
    program = graphkiln.parse_onnx(CASES / case / "model.onnx")
    file = graphkiln.save_buffer(program)
    loaded = graphkiln.load_buffer(file)
    assert not loaded.is_compiled()
    assert graphkiln.save_buffer(loaded) == file


def test_any_text_and_number_survives_json():
    model = model_from_text("g (float[N] QQQQ) => (float[N] y) { y = LeakyRelu<alpha = 1e-42>(QQQQ) }")
    name = b'\xff%"\n'
    program = graphkiln.parse_onnx_buffer(model.SerializeToString().replace(b"QQQQ", name))
    loaded = graphkiln.load_buffer(graphkiln.save_buffer(program, "json"))
    assert loaded.get_parameter_names() == [name.decode(errors="surrogateescape")]
    assert str(loaded) == str(program)


def test_a_half_precision_program_still_warns_of_overflow():
    loaded = graphkiln.load_buffer(graphkiln.save_buffer(compiled(OVERFLOWS, "cpu", fp16=True)))
    with pytest.warns(RuntimeWarning, match="NaN or infinity"):
        loaded.run({"x": np.full((4, 64), 100, np.float32)})


@pytest.mark.filterwarnings("ignore::graphkiln.CompileWarning")
@pytest.mark.parametrize("precision", ["int8", "fp8", "int4_weights"])
def test_a_quantized_program_comes_back_quantized(target, precision):
    chance = np.random.default_rng(0)
    model = model_from_text("g (float[n, 256] x) => (float[n, 128] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(chance.random((256, 128), np.float32), "w"))
    given = {"x": chance.random((64, 256), np.float32)}
    program = graphkiln.parse_onnx_buffer(model.SerializeToString())
    getattr(graphkiln, f"quantize_{precision}")(program, graphkiln.get_target(target), [given])
    program.compile(graphkiln.get_target(target))
    loaded = graphkiln.load_buffer(graphkiln.save_buffer(program))
    assert loaded.get_compile_report().kernels_compiled == 0
    assert loaded.run(given) == program.run(given) != compiled(model, target).run(given)


def test_saved_kernels_serve_their_architecture_and_another_recompiles_saying_so(tmp_path, monkeypatch):
    file = graphkiln.save_buffer(for_architecture("sm_80"))
    monkeypatch.setenv("GRAPHKILN_CACHE", str(tmp_path))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = graphkiln.load_buffer(
            file, target=graphkiln.get_target("gpu", arch="sm_80")
        ).get_compile_report()
    assert (report.kernels_compiled, report.kernels_cached) == (0, 1)
    with pytest.warns(graphkiln.CompileWarning, match="saved for .sm_80.*recompiled for sm_90a"):
        other = graphkiln.load_buffer(file, target=graphkiln.get_target("gpu", arch="sm_90a"))
    assert other.get_compile_report().kernels_compiled == 1


def test_a_program_for_another_device_runs_here_saying_so():
    file = graphkiln.save_buffer(for_architecture("sm_87"))
    with pytest.warns(graphkiln.CompileWarning, match="sm_87.*recompiled"):
        loaded = graphkiln.load_buffer(file)
    np.testing.assert_allclose(run(loaded, {"x": np.zeros((3, 2), np.float32)})[0], 0.5, rtol=1e-5)


def test_kernels_that_the_driver_refuses_are_recompiled(gpu):
    content, data = saved_format.read(graphkiln.save_buffer(compiled(SMALL, "gpu")))
    data[content["build"]["binaries"][0]["data"]] = bytes(256)
    with pytest.warns(graphkiln.CompileWarning, match="recompiled"):
        loaded = graphkiln.load_buffer(saved_format.write_json(content, data))
    np.testing.assert_allclose(run(loaded, {"x": np.zeros((3, 2), np.float32)})[0], 0.5, rtol=1e-5)


def test_an_argument_is_saved_and_loaded(tmp_path):
    original = graphkiln.generate_argument(graphkiln.shape("bf16", [2, 3]), 1)
    original.save(tmp_path / "x")
    assert graphkiln.argument.load(tmp_path / "x") == original
    with pytest.raises(graphkiln.InvalidModelError, match=r"holds a saved .argument"):
        graphkiln.load(tmp_path / "x")


# Never make these files anew: they stand for those that users have saved.
@pytest.mark.filterwarnings("ignore:.*recompiled")
@pytest.mark.parametrize(("name", "tolerance"), [("v1_cpu.json", 1e-4), ("v1_sm_90a_fp16.mxr", 5e-2)])
def test_version_1_still_opens(name, tolerance):
    assert_runs_as_the_model(graphkiln.load(SAVED / name), tolerance)


def test_the_names_of_version_1_are_still_known():
    content, data = saved_format.read((SAVED / "v1_cpu.json").read_bytes())
    names = json.loads((SAVED / "v1_names.json").read_text())
    del content["build"]
    first = content["graph"]["main"]["instructions"][0]
    for kind in ("type", "function"):
        first["attributes"].update({name: {kind: name} for name in names[kind]})
    graphkiln.load_buffer(saved_format.write_json(content, data))
    for op in names["op"][1:]:
        content["graph"]["main"]["instructions"][0] = {"op": op, "origin": "", "attributes": {}}
        with pytest.raises(graphkiln.InvalidModelError):
            graphkiln.load_buffer(saved_format.write_json(content, data))
    content["graph"]["main"]["instructions"][0]["op"] = "teleport"
    with pytest.raises(graphkiln.UnsupportedError, match=r"teleport.*install a later one"):
        graphkiln.load_buffer(saved_format.write_json(content, data))


def test_the_format_is_as_documented():
    program = compiled(MODEL, "cpu")
    content, data = saved_format.read(graphkiln.save_buffer(program))
    assert (content, data) == saved_format.read(graphkiln.save_buffer(program, "json"))
    # A tensor over 4 GiB comes in pieces like these.
    assert_runs_as_the_model(
        graphkiln.load_buffer(saved_format.write_msgpack(content, data, largest_piece=20))
    )


def test_a_file_that_is_too_large_to_copy_is_mapped_and_may_be_saved_over(tmp_path):
    weights = np.arange(17 << 20, dtype=np.int32)
    model = model_from_text("g (int64[n] i) => (int32[n] y) { y = Gather(w, i) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    graphkiln.save(compiled(model, "cpu"), tmp_path / "large.mxr")
    loaded = graphkiln.load(tmp_path / "large.mxr")
    graphkiln.save(loaded, tmp_path / "large.mxr")
    saved_format.read((tmp_path / "large.mxr").read_bytes())
    graphkiln.save(compiled(SMALL, "cpu"), tmp_path / "large.mxr")
    assert loaded.run({"i": np.array([5, -1])})[0].tolist() == [5, weights[-1]]


@pytest.mark.parametrize("format", ["msgpack", "json"])
def test_every_cut_and_every_changed_byte_is_refused(format):
    file = graphkiln.save_buffer(compiled(SMALL, "cpu"), format)
    for position in range(len(file)):
        with pytest.raises(graphkiln.InvalidModelError, match=r"cut short|empty"):
            graphkiln.load_buffer(file[:position])
        with pytest.raises((graphkiln.InvalidModelError, graphkiln.UnsupportedError)):
            graphkiln.load_buffer(file[:position] + bytes([file[position] ^ 2]) + file[position + 1 :])


@pytest.mark.parametrize(
    ("file", "error", "message"),
    [
        (
            b"\x85\xa7version\x07\xb0migraphx_version\xa62.16.0",
            graphkiln.UnsupportedError,
            "MIGraphX.*ONNX model",
        ),
        (b'{"contexts":[],"migraphx_version":"2.16.0"}', graphkiln.UnsupportedError, "MIGraphX.*ONNX model"),
        (b'{"format": "graphkiln",\n "version": 2}', graphkiln.UnsupportedError, "version 2"),
        (b'{"format": "graphkiln",\n "version": 1}', graphkiln.InvalidModelError, "changed after"),
        (SMALL.SerializeToString(), graphkiln.InvalidModelError, "parse_onnx"),
    ],
    ids=["migraphx", "migraphx json", "later", "edited", "onnx"],
)
def test_another_kind_of_file_is_named(file, error, message, tmp_path):
    (tmp_path / "model.mxr").write_bytes(file)
    with pytest.raises(error, match=rf"model\.mxr.*{message}"):
        graphkiln.load(tmp_path / "model.mxr")


def test_mistakes_in_saving_and_loading_are_named(tmp_path):
    program = compiled(SMALL, "cpu")
    with pytest.raises(graphkiln.FileError, match="No such file"):
        graphkiln.load(tmp_path / "absent")
    for path, cause in ((tmp_path / "absent" / "x", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(graphkiln.FileError, match=cause):
            graphkiln.save(program, path)
    with pytest.raises(graphkiln.InvalidInputError, match="msgpack or json"):
        graphkiln.save(program, tmp_path / "x", format="yaml")
    with pytest.raises(graphkiln.InvalidModelError, match="Read it with load"):
        graphkiln.parse_onnx_buffer(graphkiln.save_buffer(program))


def test_saving_over_a_link_keeps_it_and_the_permissions(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    graphkiln.save(compiled(SMALL, "cpu"), link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert graphkiln.load(real).is_compiled()


def places(item):
    for key, value in item.items() if isinstance(item, dict) else enumerate(item):
        yield item, key
        if isinstance(value, dict | list):
            yield from places(value)


def mutant(content, chance):
    content = copy.deepcopy(content)
    everywhere = list(places(content["graph"]))
    holder, key = chance.choice(everywhere)
    value = holder[key]
    if chance.random() < 0.15:
        del holder[key]
    elif isinstance(value, int):
        holder[key] = chance.choice([-1, 0, 1, value + 1, value - 1, 2**63 - 1, -(2**63), "x"])
    else:
        holder[key] = copy.deepcopy(chance.choice([h[k] for h, k in everywhere if type(h[k]) is type(value)]))
    return content


def test_a_false_graph_under_a_true_checksum_gives_an_error_or_runs():
    content, data = saved_format.read((SAVED / "v1_cpu.json").read_bytes())
    chance, refused = random.Random(0), 0
    for _ in range(200):
        try:
            graphkiln.load_buffer(saved_format.write_json(mutant(content, chance), data)).run(inputs())
        except graphkiln.Error:
            refused += 1
    assert refused > 100
    with pytest.raises(graphkiln.InvalidModelError, match="nested"):
        graphkiln.load_buffer(saved_format.write_json("[" * 100_000, []))
