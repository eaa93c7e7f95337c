"""Quantizing to int8, fp8 and 4-bit weights, from Python and from the command line."""

import re

import ml_dtypes
import numpy as np
import pytest
from quantizable import (
    IMAGES,
    TOKENS,
    UNSEEN_IMAGE,
    UNSEEN_TOKENS,
    convnet,
    drawn,
    inputs_of,
    transformer,
    with_weights,
)
from support import drive, driver_output, model_from_text, oracle, relative_rms, run, write_case

import graphkiln

# Only some GPUs multiply in fp8. Any other warning is a failure.
pytestmark = pytest.mark.filterwarnings("error::graphkiln.CompileWarning", "ignore:.*has no 8-bit kernel")

CPU = graphkiln.get_target("cpu")
MODELS = {"convnet": (convnet(), IMAGES, UNSEEN_IMAGE), "transformer": (transformer(), TOKENS, UNSEEN_TOKENS)}
QUANTIZE = {"int8": graphkiln.quantize_int8, "fp8": graphkiln.quantize_fp8}


def parse(model):
    return graphkiln.parse_onnx_buffer(model.SerializeToString())


def errors(program, model, sets, target="cpu"):
    program.compile(graphkiln.get_target(target))
    return [relative_rms(run(program, inputs)[0], oracle(model).run(None, inputs)[0]) for inputs in sets]


def precisions(report):
    return {layer.name: layer.precision for layer in report.layers}


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(("precision", "limit"), [("int8", 0.02), ("fp8", 0.08)])
@pytest.mark.parametrize("name", MODELS)
def test_8_bits_stay_close_at_an_unseen_shape(name, precision, limit, half, target):
    model, calibration, unseen = MODELS[name]
    program = parse(model)
    if half:
        graphkiln.quantize_fp16(program)
    report = QUANTIZE[precision](program, graphkiln.get_target(target), calibration)
    # Nothing is gained on the three colours of an image.
    assert [layer.name for layer in report.layers if layer.precision != precision] in ([], ["stem"])
    assert {"int8": "int8_type", "fp8": "fp8e4m3fn_type"}[precision] in str(program)
    assert 1e-3 < errors(program, model, [unseen], target)[0] < limit


def test_outlier_channels_are_smoothed():
    program = parse(model := transformer(outlier=60))
    report = graphkiln.quantize_int8(program, CPU, TOKENS)
    assert set(precisions(report).values()) == {"int8"}
    assert errors(program, model, [UNSEEN_TOKENS])[0] < 0.04


def test_one_freak_among_the_calibration_data_does_not_spoil_the_ranges():
    program = parse(model := convnet())
    graphkiln.quantize_int8(program, CPU, [*IMAGES, {"x": IMAGES[2]["x"] * 1000}])
    assert errors(program, model, [UNSEEN_IMAGE])[0] < 0.02


@pytest.mark.parametrize("group_size", [16, 128])
def test_int4_weights_need_no_calibration(group_size, target):
    program = parse(model := transformer())
    report = graphkiln.quantize_int4_weights(program, group_size=group_size)
    assert set(precisions(report).values()) == {"int4"}
    assert f"int4_group={group_size}" in str(program)
    assert all(0.01 < error < 0.12 for error in errors(program, model, TOKENS, target))


def test_only_the_named_operators_are_quantized():
    report = graphkiln.quantize_int8(parse(convnet()), CPU, IMAGES, ["dot"])
    assert [name for name, precision in precisions(report).items() if precision == "int8"] == ["y"]
    assert report.layers[0].reason == "not among the operators asked for"


def test_half_precision_takes_operator_names():
    program = parse(convnet())
    graphkiln.quantize_fp16(program, ["dot"])
    halves = [line for line in str(program).splitlines() if "half_type" in line]
    assert any("= dot" in line for line in halves)
    assert not any("= convolution" in line for line in halves)


def cancelling_layer():
    """The middle layer takes the difference of two nearly equal halves, which rounding ruins."""
    weights = drawn(2, w0=(64, 32), small=(64, 32), w1=(32, 64), w2=(64, 64), side=(64, 64))
    graph = """
        g (float[n, t, 64] x) => (float[n, t, 64] y) {
            twins = MatMul(x, w0)
            bent = Tanh(twins)
            touchy = MatMul(bent, w1)
            a = Tanh(touchy)
            calm = MatMul(a, w2)
            b = Sin(x)
            aside = MatMul(b, side)
            y = Add(calm, aside)
        }"""
    w0, w1, small = weights["w0"], weights["w1"] * 20, weights.pop("small") / 20
    return with_weights(graph, weights | {"w0": np.hstack([w0, w0 + small]), "w1": np.vstack([w1, -w1])})


@pytest.mark.parametrize(
    ("quantize", "budget"),
    [
        (graphkiln.quantize_int8, 0.015),
        (graphkiln.quantize_fp8, 0.06),
        (graphkiln.quantize_int4_weights, 0.15),
    ],
)
def test_a_budget_keeps_the_sensitive_layers_wide(quantize, budget):
    program = parse(model := cancelling_layer())
    report = quantize(program, CPU, TOKENS[:2], error_budget=budget)
    wide = [layer for layer in report.layers if layer.precision == "fp32"]
    narrow = [layer for layer in report.layers if layer.precision != "fp32"]
    assert {layer.name for layer in narrow} == {"calm", "aside"}
    assert {layer.reason for layer in wide} == {"the error budget"}
    assert min(layer.error for layer in wide) > max(layer.error for layer in narrow) > 0
    assert max(errors(program, model, TOKENS[:2])) == pytest.approx(report.error, rel=0.01)
    assert report.error <= budget
    assert re.search(r"fp32 +[\d.e+]+% +matmul +.touchy", str(report))


def test_a_budget_of_nothing_keeps_all_wide_and_says_so():
    program = parse(model := convnet())
    with pytest.warns(graphkiln.CompileWarning, match="no layer was quantized"):
        graphkiln.quantize_int8(program, CPU, IMAGES, error_budget=0)
    assert errors(program, model, IMAGES[:1])[0] < 1e-5


def test_weights_are_rounded_together_before_any_layer_is_widened():
    """The channels are near copies of each other, and two large weights make the others coarse."""
    random = np.random.default_rng(0)
    w = random.normal(size=(64, 32))
    w[:2] = [[12], [-12]]
    model = with_weights("g (float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }", {"w": w - w.mean(0)})
    sets = [
        {"x": (random.normal(size=(500, 1)) + random.normal(0, 0.2, (500, 64))).astype("f")} for _ in "ab"
    ]
    graphkiln.quantize_int8(plain := parse(model), CPU, sets[:1], error_budget=np.inf)
    calibrated, unseen = errors(plain, model, sets)
    report = graphkiln.quantize_int8(careful := parse(model), CPU, sets[:1], error_budget=0.9 * calibrated)
    assert precisions(report) == {"y": "int8"}
    assert errors(careful, model, sets[1:])[0] < 0.9 * unseen


def test_int8_keeps_ruinous_layers_wide_by_default():
    program = parse(model := cancelling_layer())
    with pytest.warns(graphkiln.CompileWarning, match="of 4 layers stay wide"):
        graphkiln.quantize_int8(program, CPU, TOKENS)
    assert errors(program, model, [UNSEEN_TOKENS])[0] < 0.08


def spoiled(value):
    image = IMAGES[0]["x"].copy()
    image[1, 2, 3, 4] = value
    return [IMAGES[1], {"x": image}]


@pytest.mark.parametrize("precision", QUANTIZE)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs calibration data"),
        ({"calibration": None}, "list of dicts"),
        ({"calibration": [IMAGES[0]["x"]]}, "calibration set 0"),
        ({"calibration": [IMAGES[0], {}]}, "calibration set 1.*x"),
        ({"calibration": [{"z": IMAGES[0]["x"]}]}, "calibration set 0.*[xz]"),
        ({"calibration": inputs_of((1, 4, 8, 8))}, "calibration set 0.*x.*4"),
        ({"calibration": inputs_of((3, 8, 8))}, "calibration set 0.*x"),
        ({"calibration": spoiled(np.nan)}, "calibration set 1.*x.*NaN"),
        ({"calibration": spoiled(np.inf)}, "calibration set 1.*infinity"),
        ({"calibration": IMAGES, "ins_names": ["relu"]}, "relu.*cannot be quantized"),
        ({"calibration": IMAGES, "error_budget": -1}, "budget must be 0 or more"),
        ({"calibration": IMAGES, "error_budget": "2%"}, "error budget"),
    ],
)
def test_bad_calibration_is_refused_and_changes_nothing(precision, arguments, message):
    program = parse(model := convnet())
    before = str(program)
    with pytest.raises(graphkiln.InvalidInputError, match=message):
        QUANTIZE[precision](program, CPU, **arguments)
    assert str(program) == before
    assert errors(program, model, IMAGES[:1])[0] < 1e-5


def test_other_misuse_is_explained():
    program = parse(convnet())
    with pytest.raises(graphkiln.InvalidInputError, match="power of two"):
        graphkiln.quantize_int4_weights(program, group_size=48)
    with pytest.raises(graphkiln.InvalidInputError, match="needs a target"):
        graphkiln.quantize_int4_weights(program, None, IMAGES, error_budget=0.1)
    program.compile(CPU)
    with pytest.raises(graphkiln.InvalidInputError, match="already compiled"):
        graphkiln.quantize_int8(program, CPU, IMAGES)


def test_generated_calibration_data_warns():
    generated = graphkiln.generate_argument(graphkiln.shape(type="float_type", lens=[2, 3, 8, 8]))
    with pytest.warns(graphkiln.CompileWarning, match="generated"):
        graphkiln.quantize_int8(parse(convnet()), CPU, [{"x": generated}])


def test_layers_that_saw_only_zeros_stay_wide():
    program = parse(model := convnet())
    report = graphkiln.quantize_fp8(program, CPU, [{"x": np.zeros((1, 3, 8, 8), np.float32)}])
    assert (report.layers[0].precision, report.layers[0].name) == ("fp32", "stem")
    assert np.isfinite(errors(program, model, IMAGES)).all()


def test_autocast_gives_fp8_models_a_float_interface(target):
    program = parse(
        model_from_text(
            """g (float8e4m3fn[4] x) => (float8e4m3fn[4] y) {
                wide = Cast<to = 1>(x)
                twice = Add(wide, wide)
                y = Cast<to = 17>(twice)
            }""",
            opset=19,
        )
    )
    graphkiln.autocast_fp8(program)
    program.compile(graphkiln.get_target(target))
    x = np.array([0.3, -1.1, 17, 100], np.float32)
    want = x.astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * 2
    np.testing.assert_array_equal(run(program, {"x": x})[0], want, strict=True)


@pytest.fixture
def case(tmp_path):
    model = transformer()
    return write_case(tmp_path / "case", model, *(([s["x"]], oracle(model).run(None, s)) for s in TOKENS))


@pytest.mark.parametrize("flag", ["--int8", "--fp8", "--int4-weights"])
def test_the_driver_calibrates_on_the_test_data(case, flag):
    output = driver_output("verify", case, "--cpu", flag)
    assert re.search(rf"Quantized: (\d+) of \1 layers in {flag[2:6]}", output)
    assert "Verification passed" in output


def test_the_driver_reports_on_a_budget_and_warns_of_generated_data(case):
    model = case / "model.onnx"
    output = driver_output("run", model, "--cpu", "--fp8", "--calibration-data", case, "--error-budget", 0.03)
    assert "(the error budget)" in output
    assert "int8_type" in driver_output("read", case, "--cpu", "--int8")
    done = drive("compile", model, "--cpu", "--int8")
    assert done.returncode == 0
    assert "calibration data is generated" in done.stderr


def test_the_driver_refuses_bad_flags_and_folders(case, tmp_path):
    for flags, message in [
        (["--int8", "--calibration-data", tmp_path], "no calibration data"),
        (["--int8", "--fp8"], "excludes"),
        (["--error-budget", 0.1], "need --int8"),
    ]:
        done = drive("run", case, "--cpu", *flags)
        assert done.returncode != 0
        assert message in done.stderr
