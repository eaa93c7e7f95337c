"""Selection, sampling, signal, random and quantized operators at symbolic sizes, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_checks import make_model
from support import compiled, oracle, run

MATRICES = [{"n": 9, "m": 2}, {"n": 1, "m": 1}, {"n": 12, "m": 5}]
RANDOM = np.random.default_rng(0)


def test_nonzero_and_compress(check):
    body = "y = NonZero(x) z = Compress<axis = 1>(x, c) w = Compress(x, c)"
    check("int64[n, m] x, bool[m] c", body, [*MATRICES, {"n": 3, "m": 0}], outputs="y z w")


@pytest.mark.parametrize(
    ("axis", "ordered"), list(itertools.product(["", ", axis = 0", ", axis = -1"], [0, 1]))
)
def test_unique(check, axis, ordered):
    body = f"y, i, j, c = Unique<sorted = {ordered}{axis}>(x)"
    check("int64[n, m] x", body, MATRICES, outputs="y i j c")


@pytest.mark.parametrize(
    ("mode", "padding"),
    list(itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"])),
)
def test_grid_sample(check, mode, padding):
    sample = f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {{}}>(x, g)'
    sizes = [{"n": 2, "h": 4, "w": 7, "k": 9}, {"n": 1, "h": 2, "w": 3, "k": 30}]
    body = f"y = {sample.format(0)} z = {sample.format(1)}"
    check("float[n, 3, h, w] x, float[n, k, 2, 2] g", body, sizes, 20, "y z")


@pytest.mark.parametrize(("mode", "samples"), list(itertools.product(["avg", "max"], [0, 2])))
def test_roi_align(check, mode, samples):
    body = f"""y = RoiAlign<mode = "{mode}", sampling_ratio = {samples}, spatial_scale = 0.5,
                            output_height = 2, output_width = 3>(x, r, i)"""
    regions = [[0, 0, 19, 17], [3.2, 4.1, 4, 6], [-6.3, 9, 30.1, 25], [5, 5, 5, 5]]
    sizes = [{"k": 4, "r": regions}, {"k": 0, "r": np.zeros((0, 4))}]
    check("float[2, 3, 9, 10] x, float[k, 4] r, int64[k] i", body, sizes)


@pytest.mark.parametrize(("length", "signal"), [(7, 5), (400, 500), (1536, 1536), (1031, 1031)])
def test_fourier_transforms_agree_with_numpy(target, length, signal):
    body = "y = DFT<onesided = 1>(x, length) z = DFT<onesided = 1, inverse = 1>(y, length)"
    program = compiled(
        make_model(f"float[n, {signal}, 1] x", body, 20, "y z", f"int64 length = {{{length}}}"), target
    )
    x = RANDOM.normal(size=(2, signal, 1)).astype(np.float32)
    spectrum, back = run(program, {"x": x})
    want = np.fft.rfft(x[..., 0].astype(np.float64), length)
    np.testing.assert_allclose(spectrum[..., 0] + 1j * spectrum[..., 1], want, atol=1e-3)
    np.testing.assert_allclose(back[..., 0], np.fft.irfft(want, length), atol=1e-4)


def test_stft_of_any_length(check):
    body = "w = HannWindow(size) y = STFT(x, step, w, size)"
    sizes = [{"n": 1, "s": 20}, {"n": 2, "s": 57}]
    check("float[n, s, 1] x", body, sizes, constants="int64 size = {20}, int64 step = {5}")


def test_random_operators_follow_their_distributions(target):
    body = """u = RandomUniformLike<low = 2.0, high = 4.0>(p)
              g = RandomNormal<shape = [20000], mean = 1.0, scale = 3.0>()
              b = Bernoulli(p) l = Log(odds) c = Multinomial<sample_size = 20000>(l)"""
    program = compiled(make_model("float[n] p, float[1, 3] odds", body, 19, "u g b c", ""), target)
    feed = {"p": np.full(20000, 0.25, np.float32), "odds": np.float32([[1, 0, 3]])}
    uniform, normal, coins, classes = run(program, feed)
    assert 2 <= uniform.min() < 2.01
    assert 3.99 < uniform.max() <= 4
    np.testing.assert_allclose([normal.mean(), normal.std()], [1, 3], atol=0.15)
    np.testing.assert_allclose(
        [coins.mean(), *np.bincount(classes[0]) / 20000], [0.25, 0.25, 0, 0.75], atol=0.025
    )
    assert not np.array_equal(run(program, feed)[0], uniform)


def codes(*shape, dtype=np.uint8):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def test_long_integer_products_are_exact(check):
    inputs = "uint8[n, 700] a, uint8[700, 3] b, uint8[1, 40, 4, 4] x, uint8[2, 40, 3, 3] w"
    sizes = {
        "n": 2,
        "a": codes(2, 700) | 224,
        "b": codes(700, 3) | 224,
        "x": codes(1, 40, 4, 4),
        "w": codes(2, 40, 3, 3),
    }
    body = """p = MatMulInteger(a, b) q = ConvInteger<pads = [1, 1, 1, 1]>(x, w, zero)
              y = BitwiseAnd(p, low) z = BitwiseAnd(q, low)"""
    check(inputs, body, [sizes], outputs="y z", constants="uint8 zero = {3}, int32 low = {255}")


SCALES = """float s = {0.021}, float t = {0.047}, float big = {0.4}, uint8 z = {120}, uint8 u = {7},
            float[3] ws = {0.01, 0.02, 0.004}, uint8[3] wz = {128, 128, 128},
            int32[3] bias = {900, -70, 4000}"""


@pytest.mark.parametrize(
    "node",
    [
        "QLinearConv<pads = [1, 0, 0, 1]>(x, s, z, k, ws, wz, t, z, bias)",
        "QLinearMatMul(m, s, z, w, ws, wz, t, z)",
        "com.microsoft.QGemm<alpha = 0.5>(m, s, z, w, ws, wz, bias, t, z)",
        "com.microsoft.QLinearAdd(x, s, z, x, t, u, big, u)",
        "com.microsoft.QLinearMul(x, s, z, x, t, u, big, z)",
        "com.microsoft.QLinearConcat<axis = 1>(t, z, x, s, z, x, t, u)",
        "com.microsoft.QLinearAveragePool<kernel_shape = [2, 3], channels_last = 1>(x, s, z, s, z)",
        "com.microsoft.QLinearGlobalAveragePool(x, s, z, s, z)",
        "com.microsoft.QLinearLeakyRelu<alpha = 0.2>(x, s, z, t, z)",
        "com.microsoft.QLinearSigmoid(x, s, z, s, u)",
    ],
)
def test_quantized_results_are_within_one_step(target, node):
    inputs = "uint8[n, 2, 5, 4] x, uint8[3, 2, 2, 2] k, uint8[rows, 6] m, uint8[6, 3] w"
    model = make_model(inputs, f"y = {node}", 19, "y", SCALES)
    feed = {"x": codes(64, 2, 5, 4), "k": codes(3, 2, 2, 2), "m": codes(4, 6), "w": codes(6, 3)}
    (got,), (want,) = run(compiled(model, target), feed), oracle(model).run(None, feed)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert np.abs(got.astype(int) - want).max() <= 1
    assert np.mean(got != want) < 0.1


def test_quantized_products_that_give_floats(check):
    body = """y = com.microsoft.MatMulIntegerToFloat(m, w, s, ws, z, wz, ws)
              f = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, ws)"""
    sizes = [{"n": 4, "m": codes(4, 6), "w": codes(6, 3)}]
    check("uint8[n, 6] m, float[n, 6] x, uint8[6, 3] w", body, sizes, outputs="y f", constants=SCALES)


@pytest.mark.parametrize("zero_points", ["", ", packed", ", real"])
def test_matmul_n_bits(check, zero_points):
    inputs = "float[n, 40] x, uint8[5, 3, 8] w, float[15] s, uint8[10] packed, float[15] real"
    body = f"y = com.microsoft.MatMulNBits<K = 40, N = 5, bits = 4, block_size = 16>(x, w, s{zero_points})"
    check(inputs, body, [{"n": 2, "w": codes(5, 3, 8), "packed": codes(10)}])


@pytest.mark.parametrize("kind", [0, 1])
def test_matmul_bnb4(check, kind):
    body = f"y = com.microsoft.MatMulBnb4<K = 24, N = 5, block_size = 16, quant_type = {kind}>(x, w, s)"
    check("float[n, 24] x, uint8[60] w, float[8] s", body, [{"n": 2, "w": codes(60)}])


GGUF_BYTES = {"q4_0": 144, "q4_1": 160, "q5_0": 176, "q5_1": 192, "q8_0": 272, "q8_1": 288, "iq4_nl": 144}
GGUF_BYTES |= {"mxfp4": 136, "q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="this onnx has no DequantizePacked")
@pytest.mark.parametrize(("name", "size"), GGUF_BYTES.items())
def test_gguf_blocks_agree_with_the_onnx_reference(target, name, size):
    body = f'y = DequantizePacked<format = "gguf:{name}", shape = [3, 256]>(x)'
    model = make_model(f"uint8[{3 * size}] x", body, 29, "y", "")
    feed = {"x": codes(3 * size)}
    (got,), (want,) = run(compiled(model, target), feed), ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_allclose(got, want, 1e-5, 1e-30, strict=True)
